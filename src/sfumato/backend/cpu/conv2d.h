#pragma once

#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/backend/cpu/kernels.h"
#include "sfumato/ops/fused.h"

namespace sfumato::cpu {

/// A two-dimensional convolution of channels-last images, in one group. It also
/// describes the input's gradient at stride 1, which is a convolution with the taps flipped and the
/// channels swapped.
struct Conv2d {
  /// Nothing for any other node.
  static std::optional<Conv2d> of(const Node& node);

  /// Gives `kernel` its layouts. The weight becomes strips with the rows (tap, input channel) of
  /// the forward convolution, so that both directions share one packed copy.
  Kernel with_layouts(Kernel kernel, const Node& node, InputStrides strides) const;

  static MatrixView weight_view() { return {{}, {2, 3, 1}, 0}; }

  /// For each row (axis 0) or column (axis 1) of the resized and padded input, and for `extra`
  /// more, its offset within a sample; -1 where there is padding.
  std::vector<int64_t> source_offsets(int axis, int64_t extra = 0) const;

  /// Null if it has none.
  const float* bias(const Arguments& arguments, int64_t sample) const {
    if (!fused.bias) return nullptr;
    return arguments.input(fused.bias_index()) + (has_bias_per_sample ? sample * filters : 0);
  }

  op::FusedConv fused;  ///< Its activation is a rectifier, if any.
  bool is_gradient;
  DType weight_type;
  int64_t batch;
  int64_t channels;
  int64_t filters;
  Shape input;  ///< Height and width, like the next two.
  Shape output;
  Shape taps;
  bool has_bias_per_sample;
};

}  // namespace sfumato::cpu
