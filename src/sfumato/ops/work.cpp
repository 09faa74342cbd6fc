#include "sfumato/ops/work.h"

#include "sfumato/ops/fused.h"
#include "sfumato/ops/fused_training.h"

namespace sfumato {
namespace {

double count(const Shape& shape) { return static_cast<double>(element_count(shape)); }

/// Each element of a convolution's output meets one filter.
double convolving(const Shape& output, const Shape& weight) {
  return count(output) * count({weight.begin() + 1, weight.end()});
}

}  // namespace

double multiply_adds(const Node& node) {
  const Op* op = node.op;
  const Shape& result = node.types[0].shape;
  const auto input = [&](size_t index) -> const Shape& { return node.inputs[index].shape(); };
  if (op == &op::matmul || op == &op::fused_matmul) {
    // By b's columns, since a gated product has half as many in its result.
    return count({result.begin(), result.end() - 1}) * count({input(1).end() - 2, input(1).end()});
  }
  if (op == &op::conv || op == &op::fused_conv) return convolving(result, input(1));
  if (op == &op::conv_input_gradient || op == &op::accumulated_input_gradient) {
    return convolving(input(0), input(1));
  }
  if (op == &op::conv_weight_gradient) return convolving(input(1), result);
  if (op == &op::attention || op == &op::attention_gradient) {
    const double scores = count({input(0)[0], input(0)[1], input(0)[2], input(1)[2]});
    const double forward = scores * static_cast<double>(input(0)[3] + input(2)[3]);
    return op == &op::attention ? forward : 2 * forward;
  }
  return 0;
}

}  // namespace sfumato
