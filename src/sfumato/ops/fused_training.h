#pragma once

#include "sfumato/core/op.h"
#include "sfumato/ops/scalar_functions.h"

// More ops that only the compiler makes, for training convolutional networks. Each op's
// decomposition defines it.

namespace sfumato::op {

/// Relu, Relu6, or Copy for none.
constexpr bool is_rectifier(Fn function) {
  return function == Fn::Copy || function == Fn::Relu || function == Fn::Relu6;
}

/// The inputs of the next three start with those of `batch_norm`, and z is its result.
struct RectifiedNorm {
  Fn rectifier = Fn::Copy;
  std::string describe() const;
};

/// rectifier(z + residual). The residual is a fifth input, if there is one.
extern const Op rectified_norm;

/// `batch_norm_sums` of g, the gradient of z. The fifth input is that of rectifier(z).
extern const Op rectified_norm_sums;

/// g * scale + (x - mean) * slope + offset: the gradient of x, with what reaches it through the
/// statistics. The inputs go on as for the sums, and then slope and offset [C].
extern const Op rectified_norm_gradient;

/// `conv_input_gradient`, plus a third input: the gradient from the input's other uses.
extern const Op accumulated_input_gradient;

}  // namespace sfumato::op
