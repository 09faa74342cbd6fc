#include "sfumato/ops/batch_norm.h"

#include "sfumato/core/modes.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

/// The type of a value for each channel of x.
TensorType vector_type(const TensorType& x) {
  require(is_floating(x.dtype) && x.rank() >= 2, "the input must be floating, and [N, C, ...]");
  return {promote(x.dtype, DType::F32), {x.shape[1]}};
}

TensorTypes two_vectors(const TensorTypes& inputs, const Attributes&) {
  return {2, vector_type(inputs[0])};
}

Tensor spread(const Tensor& vector, const Tensor& x) { return along_axis(vector, 1, x.rank()); }

Axes all_but_channels(const Tensor& x) {
  Axes axes = all_axes(x.rank());
  axes.erase(axes.begin() + 1);
  return axes;
}

Tensors statistics_gradient(const Backward& backward) {
  const Tensor& x = backward.inputs[0];
  const int64_t count = x.element_count() / std::max<int64_t>(x.size(1), 1);
  const auto share = [&](int i) {
    const Tensor& cotangent = backward.cotangents[i];
    return cotangent ? cotangent / count : zeros(backward.outputs[i].type());
  };
  return {apply(op::batch_norm, {x, backward.outputs[0], share(1) * 2, share(0)})};
}

Tensors norm_gradient(const Backward& backward) {
  const Tensor& x = backward.inputs[0];
  const Tensor& scale = backward.inputs[2];
  const Tensor& dy = backward.cotangents[0];
  Tensors gradients(4);
  if (backward.wanted[1] || backward.wanted[2] || backward.wanted[3]) {
    const Tensors sums = apply_all(op::batch_norm_sums, {x, backward.inputs[1], dy});
    gradients = {{}, -sums[1] * scale, sums[0], sums[1]};
  }
  if (backward.wanted[0]) gradients[0] = dy * spread(scale, x);
  return gradients;
}

}  // namespace

const Op op::batch_statistics{
    .name = "batch_statistics",
    .infer = two_vectors,
    .gradient = statistics_gradient,
    .decompose = [](const Tensors& inputs, const Attributes&) -> Tensors {
      const Tensor x = at_least_f32(inputs[0]);
      return {mean(x, all_but_channels(x)), var(x, all_but_channels(x), false, 0)};
    },
};

const Op op::batch_norm{
    .name = "batch_norm",
    .infer = [](const TensorTypes& inputs, const Attributes&) -> TensorTypes {
      return {{vector_type(inputs[0]).dtype, inputs[0].shape}};
    },
    .gradient = norm_gradient,
    .decompose = [](const Tensors& inputs, const Attributes&) -> Tensors {
      const Tensor& x = inputs[0];
      return {x * spread(inputs[2], x) + spread(inputs[3] - inputs[1] * inputs[2], x)};
    },
};

const Op op::batch_norm_sums{
    .name = "batch_norm_sums",
    .infer = two_vectors,
    .decompose = [](const Tensors& inputs, const Attributes&) -> Tensors {
      const Tensor& x = inputs[0];
      const Tensor& dy = inputs[2];
      return {sfumato::sum(dy * (x - spread(inputs[1], x)), all_but_channels(x)),
              sfumato::sum(dy, all_but_channels(x))};
    },
};

ChannelStatistics batch_statistics(const Tensor& x) {
  const Tensors results = apply_all(op::batch_statistics, {x});
  return {results[0], results[1]};
}

Tensor batch_norm(const Tensor& x, const ChannelStatistics& statistics, const Tensor& weight,
                  const Tensor& bias, double epsilon) {
  const TensorType type = checked("batch_norm", {x}, [&] { return vector_type(x.type()); });
  const auto vector = [&](std::string_view name, const Tensor& given) {
    checked("batch_norm", {x, given}, [&] {
      require(given.shape() == type.shape, "the {} needs a value for each of the {} channels", name,
              x.size(1));
    });
    return cast(given, type.dtype);
  };
  const Tensor deviation = sqrt(vector("variance", statistics.variance) + epsilon);
  const Tensor scale = weight ? vector("weight", weight) / deviation : 1 / deviation;
  return cast(apply(op::batch_norm, {x, vector("mean", statistics.mean), scale,
                                     bias ? vector("bias", bias) : zeros(type)}),
              x.dtype());
}

void RunningStatistics::update(const ChannelStatistics& batch, int64_t count,
                               double momentum) const {
  require(count > 1,
          "{}: training needs more than one value in each channel, so use a larger batch",
          locate("batch_norm", Scope::current()));
  const Tape paused(false);  // Or the variables would keep the whole step's tape alive.
  const auto move = [&](const Variable& running, const Tensor& target, double factor) {
    running.assign(cast(running.value() * (1 - momentum) + target * (momentum * factor),
                        running.type().dtype));
  };
  move(mean, batch.mean, 1);
  move(variance, batch.variance, static_cast<double>(count) / static_cast<double>(count - 1));
}

}  // namespace sfumato
