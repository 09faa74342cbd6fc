#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sfumato {

/// An open file, closed with its owner. Every failure is an Error that names the file.
class File {
 public:
  /// `flags` are open(2)'s. Errors speak of `name`, if there is one, in place of `path`.
  File(const std::filesystem::path& path, int flags, const std::filesystem::path& name = {});
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  int64_t size() const;

  /// The next bytes, as a part of `buffer`. Empty at the end of the file.
  std::string_view read(std::span<char> buffer) const;

  void write(std::string_view bytes) const;
  void truncate(int64_t size = 0) const;

  /// Returns when what was written is on the disk.
  void sync() const;

  /// Takes the file's lock, until it is closed or the process ends. False only if another holds
  /// that: a file system with no locks keeps nobody out.
  [[nodiscard]] bool try_lock() const;

 private:
  std::filesystem::path name_;
  int descriptor_;
};

/// The whole file. One longer than `max_bytes` is refused.
std::string read_file(const std::filesystem::path& file, int64_t max_bytes = int64_t{1} << 30);

/// Refuses what a failed download leaves in place of a file, and says which it is: nothing at all,
/// a Git LFS pointer or an HTML page.
void check_not_a_stand_in(std::string_view content, std::string_view name);

/// Makes a folder and those above it, unless they exist.
void make_folders(const std::filesystem::path& folder);

/// Writes a file, and the folders above it, so that it appears whole or not at all. An existing
/// file is replaced; a device or a pipe, such as /dev/stdout, is written to.
void write_file_atomically(const std::filesystem::path& file, std::string_view bytes);

/// The same for content that is made piece by piece. If `write` throws, nothing is left.
using FileWriter = std::function<void(const File&)>;
void write_file_atomically(const std::filesystem::path& file, const FileWriter& write);

/// The same, but returns false and changes nothing if the name is taken, even by a racing process.
[[nodiscard]] bool write_new_file(const std::filesystem::path& file, std::string_view bytes);

/// The temporary files of such writes, in `folder` and up to two folders down, whose process has
/// ended. The caller must not be writing there itself.
std::vector<std::filesystem::path> abandoned_drafts(const std::filesystem::path& folder);

/// Throw now the error that writing would throw later. They find out by trying, and leave nothing
/// behind. Folders that do not exist yet pass if they can be made.
void check_writable_file(const std::filesystem::path& file);
void check_writable_folder(const std::filesystem::path& folder);

/// As check_writable_file, but it also refuses a name that is taken.
void check_new_file(const std::filesystem::path& file);

}  // namespace sfumato
