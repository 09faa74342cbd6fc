#pragma once

#include <string>

#include "sfumato/formats/safetensors.h"

namespace sfumato {

/// zlib's CRC-32 of the row-major bytes of the tensors, in the order of their names, as eight
/// hexadecimal digits. It shows accidents, at a speed that suits gigabytes.
std::string crc32_of(const TensorMap& tensors);

}  // namespace sfumato
