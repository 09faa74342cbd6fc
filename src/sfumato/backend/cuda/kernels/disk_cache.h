#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace sfumato::cuda {

/// SHA-256, in hexadecimal.
std::string digest_of(std::string_view bytes);

/// Bytes that are slow to make, kept between runs. Threads and processes may share a folder.
/// Nothing here fails: an entry that is damaged or cannot be written is only missing.
class DiskCache {
 public:
  /// With an empty path it keeps nothing.
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// sfumato/cuda in $XDG_CACHE_HOME, or else in ~/.cache.
  static DiskCache standard();

  const std::filesystem::path& folder() const { return folder_; }

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace sfumato::cuda
