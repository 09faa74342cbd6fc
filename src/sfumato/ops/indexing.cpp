#include "sfumato/ops/indexing.h"

#include <algorithm>

#include "sfumato/ops/creation.h"
#include "sfumato/ops/elementwise.h"
#include "sfumato/ops/views.h"

namespace sfumato {
namespace {

TensorType with_length(TensorType type, int axis, int64_t length) {
  type.shape[axis] = length;
  return type;
}

void check_indices(const TensorType& indices) {
  require(indices.dtype == DType::I64 && indices.rank() == 1, "indices must be integers");
}

Tensor as_indices(const Tensor& indices) {
  return is_integer(indices.dtype()) ? cast(indices, DType::I64) : indices;
}

/// The start of x in the shape of `indices`, but for the axis `whole`.
Tensor cut_like(std::string_view name, Tensor x, const Tensor& indices, int whole = -1) {
  checked(name, {x, indices}, [&] {
    require(is_integer(indices.dtype()), "indices must be integers");
    require(indices.rank() == x.rank(), "the indices must have as many axes as the tensor");
    for (int axis = 0; axis < x.rank(); ++axis) {
      require(axis == whole || indices.size(axis) <= x.size(axis),
              "the indices are longer than the tensor along axis {}", axis);
    }
  });
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != whole) x = slice(x, axis, 0, indices.size(axis));
  }
  return x;
}

/// The operands of a scatter into `target`, once they are checked.
struct Scattering {
  Scattering(std::string_view name, const Tensor& x, int given_axis, const Tensor& given_indices,
             const Tensor& given_values)
      : target(x),
        axis(axis_of(name, x, given_axis)),
        indices(as_indices(given_indices)),
        values(given_values.rank() == 0 ? broadcast_to(given_values, indices.shape())
                                        : cut_like(name, given_values, indices)) {
    cut_like(name, x, indices, axis);
  }

  Tensor spread(const Tensor& parts, Fn combine) const {
    return apply(op::scatter, {parts, indices}, op::Scatter{axis, target.size(axis), combine});
  }

  /// With zeros up to the target's shape.
  Tensor padded(Tensor x) const {
    for (int i = 0; i < x.rank(); ++i) x = pad(x, i, 0, target.size(i) - x.size(i));
    return x;
  }

  Tensor target;
  int axis;
  Tensor indices;
  Tensor values;
};

}  // namespace

const Op op::concat{
    .name = "concat",
    .infer = [](const TensorTypes& inputs, const Attributes& attributes) -> TensorTypes {
      const int axis = attributes.as<Along>().axis;
      int64_t length = 0;
      for (const TensorType& part : inputs) {
        require(
            part == inputs[0] || (part.rank() == inputs[0].rank() &&
                                  with_length(part, axis, 0) == with_length(inputs[0], axis, 0)),
            "the parts may differ only along axis {}", axis);
        length += part.shape[axis];
      }
      return {with_length(inputs[0], axis, length)};
    },
    .gradient =
        [](const Backward& backward) {
          const int axis = backward.attributes.as<Along>().axis;
          Tensors gradients;
          int64_t start = 0;
          for (const Tensor& part : backward.inputs) {
            const int64_t stop = start + part.size(axis);
            gradients.push_back(sfumato::slice(backward.cotangents[0], axis, start, stop));
            start = stop;
          }
          return gradients;
        },
};

const Op op::take{
    .name = "take",
    .infer = [](const TensorTypes& inputs, const Attributes& attributes) -> TensorTypes {
      check_indices(inputs[1]);
      return {with_length(inputs[0], attributes.as<Along>().axis, inputs[1].shape[0])};
    },
    .gradient = [](const Backward& backward) -> Tensors {
      const int axis = backward.attributes.as<Along>().axis;
      return {apply(index_add, {backward.cotangents[0], backward.inputs[1]},
                    IndexAdd{axis, backward.inputs[0].size(axis)}),
              {}};
    },
};

const Op op::index_add{
    .name = "index_add",
    .infer = [](const TensorTypes& inputs, const Attributes& attributes) -> TensorTypes {
      const auto [axis, length] = attributes.as<IndexAdd>();
      check_indices(inputs[1]);
      require(inputs[0].shape[axis] == inputs[1].shape[0], "each entry needs one index");
      return {with_length(inputs[0], axis, length)};
    },
    .gradient = [](const Backward& backward) -> Tensors {
      const int axis = backward.attributes.as<IndexAdd>().axis;
      return {sfumato::take(backward.cotangents[0], axis, backward.inputs[1]), {}};
    },
};

const Op op::gather{
    .name = "gather",
    .infer = [](const TensorTypes& inputs, const Attributes&) -> TensorTypes {
      return {{inputs[0].dtype, inputs[1].shape}};
    },
    .gradient = [](const Backward& backward) -> Tensors {
      const int axis = backward.attributes.as<Along>().axis;
      return {apply(op::scatter, {backward.cotangents[0], backward.inputs[1]},
                    Scatter{axis, backward.inputs[0].size(axis), Fn::Add}),
              {}};
    },
};

const Op op::scatter{
    .name = "scatter",
    .infer = [](const TensorTypes& inputs, const Attributes& attributes) -> TensorTypes {
      const auto [axis, length, combine] = attributes.as<Scatter>();
      require(length > 0 || element_count(inputs[0].shape) == 0, "axis {} has no entries", axis);
      return {with_length(inputs[0], axis, length)};
    },
    .gradient = [](const Backward& backward) -> Tensors {
      const int axis = backward.attributes.as<Scatter>().axis;
      return {sfumato::gather(backward.cotangents[0], axis, backward.inputs[1]), {}};
    },
};

const Op op::resize_nearest{
    .name = "resize_nearest",
    .infer = [](const TensorTypes& inputs, const Attributes& attributes) -> TensorTypes {
      const auto [height, width] = attributes.as<Resize>();
      const Shape& shape = inputs[0].shape;
      require(shape.size() == 4 && shape[2] > 0 && shape[3] > 0,
              "the input must be [N, C, H, W] with at least one pixel");
      return {{inputs[0].dtype, {shape[0], shape[1], height, width}}};
    },
    .decompose = [](const Tensors& inputs, const Attributes& attributes) -> Tensors {
      const auto resize = [](const Tensor& x, int axis, int64_t length) {
        return sfumato::take(x, axis,
                             Tensor::from(nearest_sources(x.size(axis), length), {length}));
      };
      const auto [height, width] = attributes.as<Resize>();
      return {resize(resize(inputs[0], 3, width), 2, height)};
    },
};

std::string op::Along::describe() const { return fmt::format("axis={}", axis); }
std::string op::IndexAdd::describe() const {
  return fmt::format("axis={} length={}", axis, length);
}
std::string op::Scatter::describe() const {
  return fmt::format("axis={} length={} {}", axis, length, scalar_function(combine).name);
}
std::string op::Resize::describe() const { return fmt::format("to={}x{}", width, height); }

Tensor concat(const Tensors& parts, int axis) {
  require(!parts.empty(), "{}: there are no parts", locate("concat", Scope::current()));
  axis = axis_of("concat", parts[0], axis);
  if (parts.size() == 1) return parts[0];
  DType dtype = DType::Bool;
  for (const Tensor& part : parts) dtype = promote(dtype, part.dtype());
  Tensors inputs;
  inputs.reserve(parts.size());
  for (const Tensor& part : parts) inputs.push_back(cast(part, dtype));
  return apply(op::concat, std::move(inputs), op::Along{axis});
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after) {
  axis = axis_of("pad", x, axis);
  Tensors parts;
  if (before != 0) parts.push_back(zeros(with_length(x.type(), axis, before)));
  parts.push_back(x);
  if (after != 0) parts.push_back(zeros(with_length(x.type(), axis, after)));
  return concat(parts, axis);
}

Tensor take(const Tensor& x, int axis, const Tensor& indices) {
  axis = axis_of("take", x, axis);
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return reshape(apply(op::take, {x, reshape(as_indices(indices), {-1})}, op::Along{axis}), shape);
}

Tensor flip(const Tensor& x, const Axes& axes) {
  Tensor result = x;
  for (const int axis : axes) {
    const int64_t length = x.size(axis_of("flip", x, axis));
    result = take(result, axis, length - 1 - arange(length));
  }
  return result;
}

Tensor gather(const Tensor& x, int axis, const Tensor& indices) {
  axis = axis_of("gather", x, axis);
  return apply(op::gather, {cut_like("gather", x, indices, axis), as_indices(indices)},
               op::Along{axis});
}

Tensor scatter(const Tensor& x, int axis, const Tensor& indices, const Tensor& values) {
  const Scattering into("scatter", x, axis, indices, values);
  if (indices.element_count() == 0) return x;
  // Each element finds the last value that names it, counted from 1, so no two writes race.
  const Tensor places = along_axis(arange(indices.size(axis)) + 1, axis, x.rank());
  const Tensor last = into.spread(broadcast_to(places, indices.shape()), Fn::Maximum);
  const Tensor picked = gather(cast(into.values, x.dtype()), axis, relu(last - 1));
  return where(into.padded(greater(last, 0)), into.padded(picked), x);
}

Tensor scatter_add(const Tensor& x, int axis, const Tensor& indices, const Tensor& values) {
  const Scattering into("scatter_add", x, axis, indices, values);
  return x + into.padded(into.spread(into.values, Fn::Add));
}

Tensor resize_nearest(const Tensor& x, int64_t height, int64_t width) {
  return apply(op::resize_nearest, {x}, op::Resize{height, width});
}

std::vector<int64_t> nearest_sources(int64_t from, int64_t to, std::optional<float> step) {
  // PyTorch works in float, and its rounding decides which pixel is taken.
  const float scale = step.value_or(static_cast<float>(from) / static_cast<float>(to));
  std::vector<int64_t> sources(to);
  for (int64_t pixel = 0; pixel < to; ++pixel) {
    sources[pixel] = std::min(static_cast<int64_t>(static_cast<float>(pixel) * scale), from - 1);
  }
  return sources;
}

}  // namespace sfumato
