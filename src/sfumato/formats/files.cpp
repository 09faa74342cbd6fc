#include "sfumato/formats/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <csignal>
#include <cstdio>
#include <random>
#include <system_error>

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot(std::string_view verb, const fs::path& file, int cause = errno) {
  fail("cannot {} {}: {}", verb, file.string(), std::generic_category().message(cause));
}

constexpr std::string_view kDraftPrefix = ".sfumato-";

/// A hidden file that is removed with its owner, unless it has been renamed by then.
class Draft {
 public:
  Draft(const fs::path& folder, const fs::path& name, const FileWriter& write)
      : path_(folder /
              fmt::format("{}{}-{:x}.tmp", kDraftPrefix, getpid(), std::random_device()())) {
    const File file(path_, O_WRONLY | O_CREAT | O_EXCL, name);
    try {
      write(file);
      file.sync();
    } catch (...) {
      unlink(path_.c_str());
      throw;
    }
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(path_.c_str()); }

  const char* path() const { return path_.c_str(); }

 private:
  fs::path path_;
};

FileWriter writer_of(std::string_view bytes) {
  return [bytes](const File& file) { file.write(bytes); };
}

bool is_abandoned_draft(std::string_view name) {
  if (!name.starts_with(kDraftPrefix) || !name.ends_with(".tmp")) return false;
  pid_t writer = 0;
  std::from_chars(name.data() + kDraftPrefix.size(), name.data() + name.size(), writer);
  // In a container each start may get the same number. Signal 0 only asks if the process exists.
  return writer == getpid() || (writer > 0 && kill(writer, 0) != 0 && errno == ESRCH);
}

/// The status of a file that is about to be written, which may be missing but not protected.
fs::file_status writable_status(const fs::path& file) {
  require(!file.empty(), "cannot write a file that has no name");
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  if (fs::is_directory(status) || !file.has_filename()) cannot("write", file, EISDIR);
  if (error && error.value() != ENOENT) cannot("write", file, error.value());
  if (!error && access(file.c_str(), W_OK) != 0) cannot("write", file);
  return status;
}

/// Writes a byte into the nearest folder that exists. Permission bits would not tell: they mean
/// little to root, and nothing on a full disk or in /proc.
void probe(const fs::path& folder, const fs::path& name) {
  for (const fs::path& part : name) {
    if (part.native().size() > NAME_MAX) cannot("write", name, ENAMETOOLONG);
  }
  fs::path nearest = folder;
  std::error_code ignored;
  while (nearest.has_relative_path() && !fs::exists(fs::symlink_status(nearest, ignored))) {
    nearest = nearest.parent_path();
  }
  const Draft draft(nearest, name, writer_of("?"));
}

}  // namespace

File::File(const fs::path& path, int flags, const fs::path& name)
    : name_(name.empty() ? path : name), descriptor_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) cannot((flags & O_ACCMODE) == O_RDONLY ? "read" : "write", name_);
}

File::~File() { close(descriptor_); }

int64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) cannot("read", name_);
  return status.st_size;
}

std::string_view File::read(std::span<char> buffer) const {
  const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor_, buffer.data(), buffer.size()));
  if (count < 0) cannot("read", name_);
  return {buffer.data(), static_cast<size_t>(count)};
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) cannot("write", name_);
    bytes.remove_prefix(count);
  }
}

void File::truncate(int64_t size) const {
  if (ftruncate(descriptor_, size) != 0) cannot("write", name_);
}

void File::sync() const {
  if (fsync(descriptor_) != 0) cannot("write", name_);
}

bool File::try_lock() const {
  return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

std::string read_file(const fs::path& file, int64_t max_bytes) {
  const File source(file, O_RDONLY);
  std::string text;
  std::array<char, 1 << 16> buffer;
  // Pipes and the files of /proc have no size, so only reading finds their end.
  for (std::string_view part; !(part = source.read(buffer)).empty(); text += part) {
    if (std::max(source.size(), std::ssize(text) + std::ssize(part)) > max_bytes) {
      fail("{} is larger than the {} bytes allowed for such a file", file.string(), max_bytes);
    }
  }
  return text;
}

void check_not_a_stand_in(std::string_view content, std::string_view name) {
  const std::string start = ascii_lower(trim(content.substr(0, 256)));
  require(!content.empty(), "{} is empty: download it again", name);
  require(!start.starts_with("version https://git-lfs"),
          "{} is a Git LFS pointer, not the file itself: run `git lfs pull` in its repository",
          name);
  require(!start.starts_with("<!doctype html") && !start.starts_with("<html"),
          "{} is an HTML page, such as a site's login or error page: download the file itself",
          name);
}

void make_folders(const fs::path& folder) {
  std::error_code error;
  if (!folder.empty()) fs::create_directories(folder, error);
  if (error) cannot("make the folder", folder, error.value());
}

void write_file_atomically(const fs::path& file, std::string_view bytes) {
  write_file_atomically(file, writer_of(bytes));
}

void write_file_atomically(const fs::path& file, const FileWriter& write) {
  const fs::file_status old = writable_status(file);
  if (fs::is_other(old)) {
    write(File(file, O_WRONLY));
    return;
  }
  // Replacing a file keeps its permissions, and the links that lead to it.
  const fs::path target = fs::exists(old) ? fs::canonical(file) : file;
  make_folders(target.parent_path());
  const Draft draft(target.parent_path(), file, write);
  if (fs::exists(old)) chmod(draft.path(), static_cast<mode_t>(old.permissions()));
  if (std::rename(draft.path(), target.c_str()) != 0) cannot("write", file);
}

bool write_new_file(const fs::path& file, std::string_view bytes) {
  make_folders(file.parent_path());
  const Draft draft(file.parent_path(), file, writer_of(bytes));
  if (renameat2(AT_FDCWD, draft.path(), AT_FDCWD, file.c_str(), RENAME_NOREPLACE) == 0) return true;
  // NFS has no such rename, and FAT has no links.
  if ((errno == EINVAL || errno == ENOSYS) && link(draft.path(), file.c_str()) == 0) return true;
  if (errno != EEXIST) cannot("write", file);
  return false;
}

std::vector<fs::path> abandoned_drafts(const fs::path& folder) {
  std::vector<fs::path> drafts;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::end(entry); entry.increment(error)) {
    if (entry.depth() == 2) entry.disable_recursion_pending();
    if (is_abandoned_draft(entry->path().filename().native())) drafts.push_back(entry->path());
  }
  return drafts;
}

void check_writable_file(const fs::path& file) {
  const fs::file_status old = writable_status(file);
  if (!fs::is_other(old)) probe((fs::exists(old) ? fs::canonical(file) : file).parent_path(), file);
}

void check_new_file(const fs::path& file) {
  std::error_code ignored;
  require(!fs::exists(file, ignored), "{} exists already: remove it, or choose another name",
          file.string());
  check_writable_file(file);
}

void check_writable_folder(const fs::path& folder) { probe(folder, folder.empty() ? "." : folder); }

}  // namespace sfumato
