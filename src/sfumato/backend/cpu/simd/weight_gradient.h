#pragma once

#include "sfumato/backend/cpu/simd/winograd.h"

// Winograd's method for the gradient of 3x3 weights. The input is transformed as on the way
// forward, and the other two transforms are the transposes of the output's and the weights'.

namespace sfumato::cpu::simd {

/// A tile of the output's gradient.
struct GradientTile {
  const float* first;
  int64_t row_stride;
  int64_t pixel_stride;
  int64_t height;  ///< Less than a tile at the image's edge, like the width.
  int64_t width;
};

/// Writes row `row` of each matrix.
void transform_gradient(const GradientTile& tile, int64_t filters, const Transformed& target,
                        int64_t row);

/// A block of a weight's gradient, as [filters, (tap, channel)].
struct TapSums {
  Strips sums;
  int64_t filters;
  int64_t channels;
  int64_t taps;
  int64_t tap_columns;  ///< From one tap to the next.
};

/// From a [filters, channels] product for each position. Each tap must start a strip.
void transform_products(const Transformed& products, const TapSums& target, bool accumulate);

/// Writes each filter as [channels, taps].
void store_filters(const TapSums& source, float* target, int64_t filter_stride);

}  // namespace sfumato::cpu::simd
