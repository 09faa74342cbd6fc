#include "sfumato/formats/tensor_checksum.h"

#include <fmt/format.h>
#include <zlib.h>

#include "sfumato/formats/containers/elements.h"

namespace sfumato {

std::string crc32_of(const TensorMap& tensors) {
  uLong sum = 0;
  for (const auto& [name, tensor] : tensors) {
    bytes_of(tensor).stream([&sum](std::string_view piece) {
      sum = crc32_z(sum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
    });
  }
  return fmt::format("{:08x}", sum);
}

}  // namespace sfumato
