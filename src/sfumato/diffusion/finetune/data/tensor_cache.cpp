#include "sfumato/diffusion/finetune/data/tensor_cache.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "sfumato/core/error.h"
#include "sfumato/core/finite.h"
#include "sfumato/formats/sha256.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

constexpr const char* kChecksum = "sha256";

/// It covers the key too, so that a file under another entry's name does not pass.
std::string checksum(std::string_view key, const TensorMap& tensors) {
  std::string summary(key);
  for (const auto& [name, tensor] : tensors) {
    std::string bytes(tensor.type().bytes(), '\0');
    tensor.read(bytes.data(), tensor.dtype());
    summary += fmt::format("\n{:?} {} {}", name, tensor.type(), sha256_of_bytes(bytes));
  }
  return sha256_of_bytes(summary);
}

std::optional<TensorMap> read_if_sound(const fs::path& file, std::string_view key) try {
  TensorMap tensors = read_safetensors(file);
  if (read_safetensors_metadata(file)[kChecksum] != checksum(key, tensors)) return std::nullopt;
  return tensors;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

fs::path TensorCache::file_of(std::string_view key) const {
  return folder_ / (sha256_of_bytes(key) + ".safetensors");
}

bool TensorCache::contains(std::string_view key) const {
  return read_if_sound(file_of(key), key).has_value();
}

TensorMap TensorCache::read(std::string_view key) const {
  const fs::path file = file_of(key);
  if (auto tensors = read_if_sound(file, key)) return *std::move(tensors);
  fail("{} was removed or damaged during the run: the same command makes it again and resumes",
       file.string());
}

void TensorCache::write(std::string_view key, const TensorMap& tensors,
                        std::string_view what) const {
  for (const auto& [name, tensor] : tensors) {
    require(all_finite(tensor),
            "{} came out as NaN or infinity: the model's weights may be damaged", what);
  }
  write_safetensors(file_of(key), tensors, {{kChecksum, checksum(key, tensors)}});
}

}  // namespace sfumato
