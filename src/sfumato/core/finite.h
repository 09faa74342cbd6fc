#pragma once

#include <algorithm>
#include <cmath>

#include "sfumato/core/tensor.h"

namespace sfumato {

/// Whether a computed tensor holds no NaN, and nothing that is infinite in F32.
inline bool all_finite(const Tensor& x) {
  return std::ranges::all_of(x.to_vector(), [](float value) { return std::isfinite(value); });
}

}  // namespace sfumato
