#include <algorithm>

#include "sfumato/backend/cuda/kernels/kernels.h"
#include "sfumato/backend/cuda/products.h"

namespace sfumato::cuda {
namespace {

using Kind = DnnGraph::Operation::Kind;

constexpr int64_t kWorkspaceBytes = int64_t{32} << 20;

/// Tensor cores read this many channels at once, and cuDNN pads other counts in its workspace.
constexpr int64_t kChannelMultiple = 8;

Strides channels_last(const Shape& shape) {
  Axes order = all_axes(shape.size());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return dense_strides(shape, order);
}

/// The three tensors of a convolution, whichever of them is the result.
struct Convolution {
  Kind kind;
  View x;
  View weight;
  View y;
  ConvOptions options;
};

Convolution convolution_of(RoutineBuilder& builder, const Node& node, DType dtype) {
  const auto input = [&](int index) {
    return builder.input(index, dtype, channels_last(node.inputs[index].shape()));
  };
  const View first = input(0);
  const View second = input(1);
  const View result = builder.output(0, dtype, channels_last(node.types[0].shape));
  if (node.op == &op::conv) {
    return {Kind::Conv, first, second, result, node.attributes.as<ConvOptions>()};
  }
  const ConvOptions& options = node.attributes.as<op::ConvGradient>().options;
  if (node.op == &op::conv_input_gradient) {
    return {Kind::ConvInputGradient, result, second, first, options};
  }
  return {Kind::ConvWeightGradient, first, result, second, options};
}

/// cuDNN has no convolution over one axis.
void add_height(Convolution& conv) {
  for (View* view : {&conv.x, &conv.weight, &conv.y}) {
    view->shape.insert(view->shape.begin() + 2, 1);
    view->strides = channels_last(view->shape);
  }
  ConvOptions& options = conv.options;
  for (Shape* ones : {&options.stride, &options.dilation}) ones->insert(ones->begin(), 1);
  for (Shape* none : {&options.padding, &options.padding_after}) none->insert(none->begin(), 0);
}

/// Few engines pad the two ends of an axis differently. So x becomes a larger tensor in the
/// workspace, with room for the difference, and the part of it that stands for x is returned.
View even_out_padding(Convolution& conv, Recipe& recipe) {
  auto& [stride, before, after, dilation, groups] = conv.options;
  Shape shape = conv.x.shape;
  for (size_t i = 0; i < before.size(); ++i) shape[i + 2] += std::abs(before[i] - after[i]);
  const View whole = recipe.scratch({conv.x.dtype, shape}, channels_last(shape));
  View inner = whole;
  for (size_t i = 0; i < before.size(); ++i) {
    const int64_t even = std::min(before[i], after[i]);
    const int64_t start = before[i] - even;
    inner = inner.slice(static_cast<int>(i) + 2, start, start + conv.x.shape[i + 2]);
    before[i] = after[i] = even;
  }
  conv.x = whole;
  return inner;
}

int64_t workspace_bytes(const Convolution& conv, int64_t samples) {
  int64_t bytes = kWorkspaceBytes;
  for (const View* view : {&conv.x, &conv.y}) {
    const int64_t channels = view->shape[1];
    if (channels % kChannelMultiple == 0) continue;
    bytes += element_count(view->shape) / (view->shape[0] * channels) * samples *
             round_up(channels, kChannelMultiple) * size_of(view->dtype);
  }
  return bytes;
}

void add_calls(RoutineBuilder& builder, const Convolution& conv) {
  const int64_t batch = conv.x.shape[0];
  // The weight's gradient is a sum over the batch, which cuDNN must see whole.
  const int64_t part =
      conv.kind == Kind::ConvWeightGradient ? batch : longest_part(0, {&conv.x, &conv.y});
  const View workspace = builder.library_workspace(workspace_bytes(conv, part));
  for (int64_t start = 0; start < batch; start += part) {
    const int64_t stop = std::min(start + part, batch);
    DnnGraph graph{.convolution = conv.options, .workspace = workspace};
    graph.operations = {{conv.kind,
                         {graph.add(conv.x.slice(0, start, stop)), graph.add(conv.weight),
                          graph.add(conv.y.slice(0, start, stop))}}};
    builder.add(std::move(graph));
  }
}

}  // namespace

Routine convolution_routine(const ProductRequest& request) {
  RoutineBuilder builder(request.target, request.node, request.input_strides);
  Convolution conv = convolution_of(builder, request.node, request.operands);
  if (conv.x.shape.size() == 3) add_height(conv);
  if (conv.options.padding == conv.options.padding_after) {
    add_calls(builder, conv);
  } else {
    const View x = conv.x;
    const View inner = even_out_padding(conv, builder.recipe());
    const bool writes_x = conv.kind == Kind::ConvInputGradient;
    if (!writes_x) {
      fill(builder.recipe(), 0, conv.x);
      copy(builder.recipe(), x, inner);
    }
    add_calls(builder, conv);
    if (writes_x) copy(builder.recipe(), inner, x);
  }
  return std::move(builder).finish("cudnn convolution");
}

}  // namespace sfumato::cuda
