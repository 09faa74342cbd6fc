#pragma once

#include <cstdint>

#include "sfumato/ops/scalar_functions.h"

namespace sfumato::cpu::simd {

/// Rows of channels without gaps: x and, on the way back, the output's gradient.
struct NormRows {
  const float* x;
  const float* dy;  ///< Or null.
  int64_t rows;
  int64_t channels;

  NormRows part(int64_t begin, int64_t end) const {
    return {x + begin * channels, dy != nullptr ? dy + begin * channels : nullptr, end - begin,
            channels};
  }
};

/// With d = x - pivot, adds each channel's sum of d, d², and if there is a gradient, dy and dy d,
/// to the 4 rows of `moments`. A pivot near the mean keeps the variance from cancelling away.
void add_channel_moments(const NormRows& rows, const float* pivot, double* moments);

/// A batch norm, z = (x - mean) * scale + bias, and the rectifier after it. Below, g is the
/// gradient of z, given that of the rectifier.
struct ChannelNorm {
  const float* mean;
  const float* scale;
  const float* bias;
  Fn rectifier;
};

/// y = rectifier(z + residual). The residual is `rows.dy`.
void normalize_channels(const NormRows& rows, const ChannelNorm& norm, float* y);

/// Adds each channel's sum of g (x - mean) and g to the 2 rows of `sums`.
void add_channel_gradients(const NormRows& rows, const ChannelNorm& norm, double* sums);

/// dx = g * scale + (x - mean) * slope + offset
void channel_norm_gradient(const NormRows& rows, const ChannelNorm& norm, const float* slope,
                           const float* offset, float* dx);

/// dx = a dy + b x + c, where a, b and c are the 3 rows of `coefficients`.
void combine_rows(const NormRows& rows, const float* coefficients, float* dx);

/// Normalises each row on its own.
void layer_norm(const NormRows& rows, const float* weight, const float* bias, float epsilon,
                float* y);

/// Its gradient. Those of weight and bias are added to the 2 rows of `sums`.
void layer_norm_gradient(const NormRows& rows, const float* weight, float epsilon, float* dx,
                         double* sums);

}  // namespace sfumato::cpu::simd
