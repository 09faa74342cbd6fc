#include "sfumato/formats/hub.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <memory>
#include <thread>

#include "sfumato/core/interrupt.h"
#include "sfumato/core/strings.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/formats/config.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/sha256.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kTick{100};
constexpr int kRetries = 4;  // After 0.2, 0.6, 1.8 and 5.4 seconds.
constexpr size_t kMaxListingBytes = size_t{64} << 20;
constexpr int64_t kMaxFileBytes = int64_t{1} << 44;

void wait_ticks(int ticks) {
  for (int i = 0; i < ticks; ++i) {
    check_interrupt();
    std::this_thread::sleep_for(kTick);
  }
}

/// Runs `attempt` until it gets through, or has failed `retries` more times in a row without
/// raising `furthest`, the most that any attempt has achieved.
void with_retries(int retries, const std::function<void()>& attempt, const int64_t& furthest = 0) {
  for (int failures = 0, ticks = 2;; ++failures, ticks *= 3) {
    const int64_t before = furthest;
    try {
      attempt();
      return;
    } catch (const NetworkError&) {
      if (furthest > before) {
        failures = 0;
        ticks = 2;
      }
      if (failures == retries) throw;
    }
    wait_ticks(ticks);
  }
}

/// Holds huggingface_hub's lock until the file is closed. `waiting` is called while it is taken.
std::unique_ptr<File> acquire_lock(const fs::path& path, const std::function<void()>& waiting) {
  make_folders(path.parent_path());
  for (;; wait_ticks(1)) {
    auto file = std::make_unique<File>(path, O_RDWR | O_CREAT);
    // On a file system with no locks, the checksum is our guard.
    if (file->try_lock()) return file;
    waiting();
  }
}

/// Large files are described by X-Linked headers, in the redirect to where they are stored.
std::string linked_header(const HttpResponse& response, const char* linked, const char* plain) {
  return response.header(response.headers.contains(linked) ? linked : plain);
}

std::string unquoted(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

bool matches_checksum(const fs::path& content, const HubFile& file) {
  const bool is_sha256 = file.etag.size() == 64;
  return !is_sha256 || sha256_of(content) == ascii_lower(file.etag);
}

}  // namespace

HubModel::HubModel(const HubSettings& settings, std::string id)
    : settings_(settings), id_(std::move(id)), cache_(settings.cache, id_), http_(settings.token) {
  if (settings_.offline) throw NetworkError("HF_HUB_OFFLINE is set");
  require(
      std::ranges::all_of(settings_.token, [](char c) { return c > ' ' && c <= '~'; }),
      "the Hugging Face token holds a space, a line break or another character that no token has");
  std::string text;
  const HttpRequest request{
      .url = fmt::format("{}/api/models/{}/revision/main", settings_.endpoint, id_),
      .receive = [&](int64_t offset, std::string_view bytes) {
        text.erase(offset).append(bytes);
        require(text.size() <= kMaxListingBytes, "the hub's list of {} is too long", id_);
      }};
  // Someone with no network should hear of it soon.
  with_retries(1, [&] { check_status(http_.send(request), id_); });
  if (!trim(text).starts_with('{')) throw NetworkError("its answer is not a list of files");
  const Config listing = Config::parse(text, "the hub's description of " + id_);
  commit_ = listing.get<std::string>("sha");
  for (const Config& file : listing.objects("siblings")) {
    paths_.push_back(file.get<std::string>("rfilename"));
  }
}

std::string HubModel::url_of(const std::string& path) const {
  return fmt::format("{}/{}", settings_.endpoint,
                     escape_url_path(fmt::format("{}/resolve/{}/{}", id_, commit_, path)));
}

void HubModel::check_status(const HttpResponse& response, std::string_view what) const {
  const int status = response.status;
  if (status < 400) return;
  if (status >= 500 || status == 408 || status == 429) {
    throw NetworkError(fmt::format("the server answered HTTP {}", status));
  }
  const std::string code = response.header("x-error-code");
  const std::string_view way_out =
      settings_.token.empty() ? "set HF_TOKEN to a token of your account"
                              : "check that your token (HF_TOKEN) is valid and may read it";
  require(code != "GatedRepo", "{0} is gated: accept its terms at {1}/{0}, and {2}", id_,
          settings_.endpoint, way_out);
  // To hide private models, the hub answers 401 for one that does not exist.
  require(what != id_ || (status != 401 && status != 404),
          "{} is neither a folder nor a model that {} shows you: check the name, or if it is "
          "private, {}",
          id_, settings_.endpoint, way_out);
  require(status != 401 && status != 403, "{} refuses access to {} (HTTP {}): {}",
          settings_.endpoint, what, status, way_out);
  fail("{} answered HTTP {} for {}", settings_.endpoint, status, what);
}

HubFile HubModel::describe(const std::string& path) {
  HubFile file{commit_, path};
  cache_.link(file);  // Refuses an unsafe name before it goes into a URL.
  HttpResponse response;
  with_retries(kRetries, [&] {
    response = http_.send({.url = url_of(path), .head = true, .final_header = "x-linked-size"});
    check_status(response, fmt::format("{} of {}", path, id_));
  });
  file.etag = unquoted(linked_header(response, "x-linked-etag", "etag"));
  const std::string size = linked_header(response, "x-linked-size", "content-length");
  const std::errc error = std::from_chars(size.data(), size.data() + size.size(), file.size).ec;
  require(
      error == std::errc() && file.size >= 0 && file.size <= kMaxFileBytes && !file.etag.empty(),
      "{} gave no size or no ETag for {} of {}: is it a Hugging Face hub?", settings_.endpoint,
      path, id_);
  return file;
}

void HubModel::download(const std::vector<HubFile>& files, const DownloadProgress& progress) {
  int64_t total = 0;
  int64_t missing = 0;
  std::vector<bool> wanted;
  for (const HubFile& file : files) {
    wanted.push_back(!cache_.has(file));
    total += wanted.back() ? file.size : 0;
    missing += cache_.missing_bytes(file);
  }
  if (missing > 0) {
    const fs::path blobs = cache_.blob(files.front()).parent_path();
    make_folders(blobs);
    const uintmax_t free = fs::space(blobs).available;
    require(static_cast<uintmax_t>(missing) <= free,
            "{} needs {} of disk space, and {} has {}: free some, or set HF_HOME to another disk",
            id_, format_bytes(missing), settings_.cache.string(),
            format_bytes(static_cast<int64_t>(free)));
  }
  int64_t finished = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    const HubFile& file = files[i];
    if (wanted[i]) {
      fetch(file, [&](int64_t done) {
        if (progress) progress(file.path, finished + done, total);
      });
      finished += file.size;
    }
    cache_.publish(file);
  }
}

void HubModel::fetch(const HubFile& file, const FileProgress& progress) {
  const std::unique_ptr<File> lock =
      acquire_lock(cache_.lock(file), [&] { progress(file.size - cache_.missing_bytes(file)); });
  const fs::path partial = cache_.partial_blob(file);
  // A second try, from nothing, mends a bad part that an earlier run left.
  for (int tries = 0; !cache_.has(file); ++tries) {
    require(tries < 2, "{} of {} arrived twice with the wrong SHA-256: try again later", file.path,
            id_);
    complete_partial_blob(file, progress);
    if (matches_checksum(partial, file)) {
      fs::rename(partial, cache_.blob(file));
    } else {
      fs::remove(partial);
    }
  }
  progress(file.size);
}

void HubModel::complete_partial_blob(const HubFile& file, const FileProgress& progress) {
  make_folders(cache_.blob(file).parent_path());
  const File partial(cache_.partial_blob(file), O_WRONLY | O_CREAT | O_APPEND);
  if (partial.size() > file.size) partial.truncate();
  int64_t furthest = partial.size();
  const auto receive = [&](int64_t offset, std::string_view bytes) {
    const int64_t end = offset + std::ssize(bytes);
    if (offset == 0 || end > file.size) partial.truncate();
    if (end > file.size) throw NetworkError(fmt::format("{} is longer than announced", file.path));
    partial.write(bytes);
    furthest = std::max(furthest, end);
    progress(end);
  };
  const auto attempt = [&] {
    if (partial.size() == file.size) return;
    check_status(
        http_.send({.url = url_of(file.path), .first_byte = partial.size(), .receive = receive}),
        fmt::format("{} of {}", file.path, id_));
    if (partial.size() < file.size) {
      throw NetworkError(fmt::format("{} is shorter than announced", file.path));
    }
  };
  with_retries(kRetries, attempt, furthest);
  partial.sync();
}

}  // namespace sfumato
