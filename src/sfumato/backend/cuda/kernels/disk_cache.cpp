#include "sfumato/backend/cuda/kernels/disk_cache.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <random>

namespace sfumato::cuda {
namespace {

namespace fs = std::filesystem;

// Far more than any entry, so that a stray file is not read into memory.
constexpr uintmax_t kLargestEntry = uintmax_t{256} << 20;

/// An entry is named by the digest of its key, and starts with that of its name and value.
std::string seal(const std::string& name, std::string_view value) {
  return digest_of(name + std::string(value));
}

}  // namespace

std::string digest_of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

DiskCache DiskCache::standard() {
  for (const auto& [variable, within] : {std::pair{"XDG_CACHE_HOME", ""}, {"HOME", ".cache"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder == '/') {
      return DiskCache(fs::path(folder) / within / "sfumato" / "cuda");
    }
  }
  return DiskCache({});
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const std::string name = digest_of(key);
  std::error_code error;
  const uintmax_t size = fs::file_size(folder_ / name, error);
  if (error || size < name.size() || size > kLargestEntry) return std::nullopt;
  std::string entry(size, '\0');
  std::ifstream(folder_ / name, std::ios::binary).read(entry.data(), std::ssize(entry));
  std::string value = entry.substr(name.size());
  if (!entry.starts_with(seal(name, value))) return std::nullopt;
  return value;
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  // The seal finds what a crash leaves half written, so hundreds of entries need not each be
  // synced.
  const std::string name = digest_of(key);
  const fs::path draft = folder_ / fmt::format(".{}-{:x}.tmp", getpid(), std::random_device()());
  std::error_code error;
  fs::create_directories(folder_, error);
  std::ofstream file(draft, std::ios::binary);
  file << seal(name, value) << value;
  file.close();
  if (file) fs::rename(draft, folder_ / name, error);
  if (!file || error) fs::remove(draft, error);
}

}  // namespace sfumato::cuda
