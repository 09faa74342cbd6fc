#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sfumato {

/// A folder of generated images, ID-PROMPT.png. Each file holds its own settings, so there is no
/// index to fall out of step, and a page reads only its own files. Any thread may call.
class Gallery {
 public:
  /// When the image was added, in milliseconds since 1970. No two images share one.
  using Id = int64_t;

  struct Entry {
    Id id;
    std::string file_name;
    std::string parameters;  ///< A1111's text; empty if the file has none.
  };

  /// The folder is made when the first image is added. Files with other names are left alone.
  explicit Gallery(std::filesystem::path folder);

  Id add(std::string_view png, std::string_view prompt);
  void remove(Id id);

  int64_t size() const;
  bool contains(Id id) const;

  /// Up to `count` images, newest first, that are older than `before` and have each of `words` in
  /// their prompt. A file that cannot be read is left out.
  std::vector<Entry> page(std::optional<Id> before, size_t count, std::string_view words) const;

  std::string png(Id id) const;

  /// A WebP file, which is made when it is first asked for.
  std::string thumbnail(Id id) const;

 private:
  std::filesystem::path image_file(Id id) const;
  std::filesystem::path thumbnail_file(Id id) const;
  std::optional<Entry> newest_before(Id id) const;

  std::filesystem::path folder_;
  mutable std::mutex mutex_;
  std::map<Id, std::string> names_;
  Id latest_ = 0;
};

}  // namespace sfumato
