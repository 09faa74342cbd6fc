#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "sfumato/core/error.h"

namespace sfumato {

/// The arithmetic of a back end's products: matmul, convolution and attention. Tensors stay F32,
/// and so do norms, sums and residuals. A job resolves `Auto` for its device, records the answer,
/// and plans and runs in a BackendScope of the back end with that precision.
enum class Precision : uint8_t { Auto, F32, F16, BF16, Int16, Int8 };

inline constexpr std::array<std::string_view, 6> kPrecisionNames{"auto", "f32",   "f16",
                                                                 "bf16", "int16", "int8"};

constexpr std::string_view format_as(Precision precision) {
  return kPrecisionNames[static_cast<size_t>(precision)];
}

inline Precision parse_precision(std::string_view name) {
  for (size_t i = 0; i < kPrecisionNames.size(); ++i) {
    if (name == kPrecisionNames[i]) return static_cast<Precision>(i);
  }
  fail("the precision is auto, f32, f16, bf16, int16 or int8, not {:?}", name);
}

}  // namespace sfumato
