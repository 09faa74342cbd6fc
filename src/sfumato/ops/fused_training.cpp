#include "sfumato/ops/fused_training.h"

#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

Fn rectifier_of(const Attributes& attributes) {
  return attributes.as<op::RectifiedNorm>().rectifier;
}

Tensor norm_of(const Tensors& inputs) {
  return apply(op::batch_norm, {inputs.begin(), inputs.begin() + 4});
}

Tensor gradient_of_norm(const Tensors& inputs, const Attributes& attributes) {
  const Fn rectifier = rectifier_of(attributes);
  const Tensor z = norm_of(inputs);
  return scalar_function(rectifier).gradient(0, {z}, elementwise(rectifier, {z}), inputs[4]);
}

TensorTypes like_first(const TensorTypes& inputs, const Attributes&) { return {inputs[0]}; }

}  // namespace

std::string op::RectifiedNorm::describe() const {
  return std::string(scalar_function(rectifier).name);
}

const Op op::rectified_norm{
    .name = "rectified_norm",
    .infer = like_first,
    .decompose = [](const Tensors& inputs, const Attributes& attributes) -> Tensors {
      const Tensor z = norm_of(inputs);
      return {
          sfumato::elementwise(rectifier_of(attributes), {inputs.size() > 4 ? z + inputs[4] : z})};
    },
};

const Op op::rectified_norm_sums{
    .name = "rectified_norm_sums",
    .infer = [](const TensorTypes& inputs, const Attributes&) { return TensorTypes(2, inputs[1]); },
    .decompose =
        [](const Tensors& inputs, const Attributes& attributes) {
          return apply_all(batch_norm_sums,
                           {inputs[0], inputs[1], gradient_of_norm(inputs, attributes)});
        },
};

const Op op::rectified_norm_gradient{
    .name = "rectified_norm_gradient",
    .infer = like_first,
    .decompose = [](const Tensors& inputs, const Attributes& attributes) -> Tensors {
      const Tensor& x = inputs[0];
      return {gradient_of_norm(inputs, attributes) * along_axis(inputs[2], 1, x.rank()) +
              apply(batch_norm, {x, inputs[1], inputs[5], inputs[6]})};
    },
};

const Op op::accumulated_input_gradient{
    .name = "accumulated_input_gradient",
    .infer = [](const TensorTypes& inputs, const Attributes&) { return TensorTypes{inputs[2]}; },
    .decompose = [](const Tensors& inputs, const Attributes& attributes) -> Tensors {
      return {apply(conv_input_gradient, {inputs[0], inputs[1]}, attributes) + inputs[2]};
    },
};

}  // namespace sfumato
