#include "sfumato/backend/cpu/conv2d.h"

#include "sfumato/ops/fused_training.h"

namespace sfumato::cpu {
namespace {

Shape spatial(const Shape& shape) { return {shape[2], shape[3]}; }

/// The convolution that computes an input's gradient, if one does.
std::optional<op::FusedConv> mirrored(const Node& node) {
  ConvOptions options = node.attributes.as<op::ConvGradient>().options;
  if (options.stride != Shape{1, 1}) return std::nullopt;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t reach = (node.inputs[1].size(axis + 2) - 1) * options.dilation[axis];
    for (int64_t* padding : {&options.padding[axis], &options.padding_after[axis]}) {
      *padding = reach - *padding;
      if (*padding < 0) return std::nullopt;
    }
  }
  return op::FusedConv{.options = options};
}

}  // namespace

std::optional<Conv2d> Conv2d::of(const Node& node) {
  const bool is_gradient = node.op == &op::conv_input_gradient;
  const auto fused = is_gradient ? mirrored(node) : op::as_fused_conv(node);
  if (!fused || node.types[0].rank() != 4 || !is_f32_arithmetic(node)) return std::nullopt;
  if (fused->options.groups != 1 || !op::is_rectifier(fused->activation)) return std::nullopt;
  const Shape& x = node.inputs[0].shape();
  const Shape& y = node.types[0].shape;
  return Conv2d{.fused = *fused,
                .is_gradient = is_gradient,
                .weight_type = node.inputs[1].dtype(),
                .batch = x[0],
                .channels = x[1],
                .filters = y[1],
                .input = spatial(x),
                .output = spatial(y),
                .taps = spatial(node.inputs[1].shape()),
                .has_bias_per_sample = fused->bias && node.inputs[fused->bias_index()].size(0) > 1};
}

Kernel Conv2d::with_layouts(Kernel kernel, const Node& node, InputStrides strides) const {
  const Axes order = channels_last(4);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const TensorType& type = node.inputs[i].type();
    if (i == 1) {
      kernel.conversions.emplace_back(to_strips(type, strides[i], weight_view()));
    } else if ((fused.gain && i == fused.gain_index()) || (fused.bias && i == fused.bias_index())) {
      kernel.conversions.emplace_back(to_vector(type, strides[i]));
    } else {
      kernel.conversions.push_back(to_dense(type, strides[i], order));
    }
  }
  kernel.output_strides = {dense_strides(node.types[0].shape, order)};
  return kernel;
}

std::vector<int64_t> Conv2d::source_offsets(int axis, int64_t extra) const {
  const int64_t length = !fused.resize ? input[axis]
                         : axis == 0   ? fused.resize->height
                                       : fused.resize->width;
  const int64_t stride = axis == 0 ? input[1] * channels : channels;
  std::vector<int64_t> offsets(fused.options.padding[axis], -1);
  if (length == input[axis]) {
    for (int64_t source = 0; source < length; ++source) offsets.push_back(source * stride);
  } else {
    for (const int64_t source : nearest_sources(input[axis], length))
      offsets.push_back(source * stride);
  }
  offsets.resize(offsets.size() + fused.options.padding_after[axis] + extra, -1);
  return offsets;
}

}  // namespace sfumato::cpu
