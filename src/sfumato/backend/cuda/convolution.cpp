#include <algorithm>
#include <bit>

#include "sfumato/backend/cuda/kernels/kernels.h"
#include "sfumato/backend/cuda/products.h"

namespace sfumato::cuda {
namespace {

using Kind = DnnGraph::Operation::Kind;

constexpr int64_t kWorkspaceBytes = int64_t{32} << 20;

/// Tensor cores read this many channels at once, and cuDNN pads other counts in its workspace.
constexpr int64_t kChannelMultiple = 8;

/// A band of an image is copied to the workspace, so it is kept well under what cuDNN could take.
constexpr int64_t kBandsInLimit = 8;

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

/// As cuDNN may store it.
int64_t padded_count(Shape shape) {
  shape[1] = round_up(shape[1], kChannelMultiple);
  return element_count(shape);
}

/// The shape of what a part of y depends on: a window of x and its padding.
Shape window_of(const Convolution& conv, Shape part) {
  part[1] = conv.x.shape[1];
  for (size_t axis = 2; axis < part.size(); ++axis) {
    part[axis] = (part[axis] - 1) * conv.options.stride[axis - 2] +
                 (conv.weight.shape[axis] - 1) * conv.options.dilation[axis - 2] + 1;
  }
  return part;
}

/// How y is divided among cuDNN's calls. Outer axes are divided first, so each part is dense.
struct Division {
  Shape part;

  /// Whether each part's window lies in the workspace, padded by us and not by cuDNN.
  bool is_staged;
};

Division divide(const Convolution& conv, int64_t most_elements) {
  const auto size = [&](const Shape& part) {
    return std::max(padded_count(part), padded_count(window_of(conv, part)));
  };
  Shape part = conv.y.shape;
  const int64_t batch = part[0];
  const int64_t sample = std::max(size(part), padded_count(conv.x.shape)) / batch;
  part[0] = std::clamp<int64_t>(most_elements / sample, 1, batch);
  // Few engines pad the two ends of an axis differently.
  if (sample <= most_elements) return {part, conv.options.padding != conv.options.padding_after};
  for (size_t axis = 2; axis < part.size(); ++axis) {
    // Powers of two keep the bands aligned.
    while (part[axis] > 1 && size(part) > most_elements / kBandsInLimit) {
      part[axis] = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(part[axis] - 1)));
    }
  }
  require(size(part) <= most_elements,
          "one pixel depends on {} values, and cuDNN takes {}: use the CPU", size(part),
          most_elements);
  return {part, true};
}

View dense(View view, const Shape& shape) {
  view.shape = shape;
  view.strides = channels_last(shape);
  return view;
}

/// Takes some samples, or a band of one, at a time.
class InParts {
 public:
  InParts(RoutineBuilder& builder, const Convolution& conv, const Division& division)
      : builder_(builder), conv_(conv), part_(division.part), options_(conv.options) {
    Shape x = conv.x.shape;
    x[0] = part_[0];
    if (division.is_staged) {
      x = window_of(conv, part_);
      window_ = scratch(conv.x.dtype, x);
      options_.padding = options_.padding_after = Shape(options_.padding.size(), 0);
    }
    if (conv.kind == Kind::ConvWeightGradient && part_ != conv.y.shape) {
      total_ = scratch(DType::F32, conv.weight.shape);
    }
    int64_t bytes = kWorkspaceBytes;
    for (const Shape& shape : {x, part_}) {
      if (shape[1] % kChannelMultiple != 0) bytes += padded_count(shape) * size_of(conv.x.dtype);
    }
    workspace_ = builder.library_workspace(bytes);
  }

  void run() {
    // Windows overlap or leave gaps, so their gradients are summed.
    if (window_ && writes_x()) fill(builder_.recipe(), 0, conv_.x);
    if (total_) fill(builder_.recipe(), 0, *total_);
    add_parts({}, conv_.y);
    if (total_) copy(builder_.recipe(), *total_, conv_.weight);
  }

 private:
  bool writes_x() const { return conv_.kind == Kind::ConvInputGradient; }

  View scratch(DType dtype, const Shape& shape) {
    return builder_.recipe().scratch({dtype, shape}, channels_last(shape));
  }

  /// `y` is cut already along the first axes, where it starts at `origin`.
  void add_parts(Shape origin, const View& y) {
    const int axis = static_cast<int>(origin.size());
    if (origin.size() == part_.size()) {
      const View x = conv_.x.slice(0, origin[0], origin[0] + y.shape[0]);
      return window_ ? add_staged(origin, x, y) : add_call(x, y);
    }
    origin.push_back(0);
    for (int64_t& start = origin.back(); start < y.shape[axis]; start += part_[axis]) {
      add_parts(origin, y.slice(axis, start, std::min(start + part_[axis], y.shape[axis])));
    }
  }

  void add_staged(const Shape& origin, View x, const View& y) {
    const View window = dense(*window_, window_of(conv_, y.shape));
    View inner = window;  // It and x become what the two have in common.
    for (int axis = 2; axis < std::ssize(origin); ++axis) {
      const int64_t first =
          origin[axis] * conv_.options.stride[axis - 2] - conv_.options.padding[axis - 2];
      const int64_t start = std::clamp<int64_t>(first, 0, x.shape[axis]);
      const int64_t stop = std::clamp(first + window.shape[axis], start, x.shape[axis]);
      x = x.slice(axis, start, stop);
      inner = inner.slice(axis, start - first, stop - first);
    }
    const bool meets_x = element_count(x.shape) > 0;
    if (!writes_x()) {
      if (inner.shape != window.shape) fill(builder_.recipe(), 0, window);
      if (meets_x) copy(builder_.recipe(), x, inner);
    }
    add_call(window, dense(y, y.shape));
    if (writes_x() && meets_x) accumulate(builder_.recipe(), inner, x);
  }

  void add_call(const View& x, const View& y) {
    DnnGraph graph{.convolution = options_, .workspace = workspace_};
    graph.operations = {{conv_.kind, {graph.add(x), graph.add(conv_.weight), graph.add(y)}}};
    builder_.add(std::move(graph));
    if (total_) accumulate(builder_.recipe(), conv_.weight, *total_);
  }

  RoutineBuilder& builder_;
  const Convolution& conv_;
  Shape part_;
  ConvOptions options_;  ///< As cuDNN gets them.
  std::optional<View> window_;
  std::optional<View> total_;  ///< Of the parts' gradients of the weight.
  View workspace_;
};

}  // namespace

Routine convolution_routine(const ProductRequest& request, int64_t most_elements) {
  RoutineBuilder builder(request.target, request.node, request.input_strides);
  Convolution conv = convolution_of(builder, request.node, request.operands);
  if (conv.x.shape.size() == 3) add_height(conv);
  InParts(builder, conv, divide(conv, most_elements)).run();
  return std::move(builder).finish("cudnn convolution");
}

}  // namespace sfumato::cuda
