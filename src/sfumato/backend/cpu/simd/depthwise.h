#pragma once

#include "sfumato/backend/cpu/simd/patches.h"

// Convolutions in which each channel is a group. Their weights are [taps, channels].

namespace sfumato::cpu::simd {

struct Depthwise {
  const float* source;
  const float* weights;
  float* target;
  int64_t channels;
  Epilogue epilogue;
};

void depthwise(const Depthwise& images, const PixelRun& run);

struct DepthwiseGradient {
  const float* x;
  const float* dy;
  float* sums;
  int64_t channels;
};

/// Adds a run's share of the weights' gradient to `sums`.
void add_depthwise_gradient(const DepthwiseGradient& images, const PixelRun& run);

}  // namespace sfumato::cpu::simd
