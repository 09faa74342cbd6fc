// The operations of networks, with the library's own arguments. nn/functional.py has PyTorch's.

#include <nanobind/stl/map.h>

#include <cfloat>

#include "binding.h"
#include "sfumato/nn/layers.h"
#include "sfumato/ops/composites.h"
#include "sfumato/ops/ops.h"
#include "sfumato/ops/shared_batch.h"

namespace sfumato::python {
namespace {

using Optional = std::optional<Tensor>;

Tensor or_empty(const Optional& tensor) { return tensor.value_or(Tensor()); }

void bind_activations(nb::module_& module) {
  using Unary = Tensor (*)(const Tensor&);
  for (const auto& [name, function] : Table<Unary>{{"gelu", gelu},
                                                   {"gelu_tanh", gelu_tanh},
                                                   {"hardsigmoid", hardsigmoid},
                                                   {"hardswish", hardswish},
                                                   {"logsigmoid", log_sigmoid},
                                                   {"mish", mish},
                                                   {"relu", relu},
                                                   {"relu6", relu6},
                                                   {"selu", selu},
                                                   {"sigmoid", sigmoid},
                                                   {"silu", silu},
                                                   {"tanh", tanh}}) {
    module.def(name, Unary(function), "input"_a, kUnlocked);
  }
  module.def("leaky_relu", leaky_relu, "input"_a, "negative_slope"_a = 0.01, kUnlocked);
  module.def("elu", elu, "input"_a, "alpha"_a = 1.0, kUnlocked);
  module.def("glu", glu, "input"_a, "dim"_a = -1, kUnlocked);
  module.def("softplus", softplus, "input"_a, "beta"_a = 1.0, "threshold"_a = 20.0, kUnlocked);
  module.def("hardtanh", hardtanh, "input"_a, "min_val"_a = -1.0, "max_val"_a = 1.0, kUnlocked);
}

void bind_products(nb::module_& module) {
  module.def(
      "linear",
      [](const Tensor& x, const Tensor& weight, const Optional& bias) {
        return linear(x, weight, or_empty(bias));
      },
      "input"_a, "weight"_a, "bias"_a = nb::none(), kUnlocked);
  nb::class_<ConvOptions>(module, "ConvOptions")
      .def(nb::init<Shape, Shape, Shape, Shape, int64_t>(), "stride"_a, "padding"_a,
           "padding_after"_a, "dilation"_a, "groups"_a);
  module.def(
      "conv",
      [](const Tensor& x, const Tensor& weight, const Optional& bias, const ConvOptions& options,
         const std::optional<Shape>& transposed) {
        return transposed ? conv_transpose(x, weight, or_empty(bias), options, *transposed)
                          : conv(x, weight, or_empty(bias), options);
      },
      "input"_a, "weight"_a, "bias"_a.none(), "options"_a, "output_padding"_a = nb::none(),
      kUnlocked, "With an output padding, it is the transposed convolution.");
  module.def(
      "attention",
      [](const Tensor& query, const Tensor& key, const Tensor& value, const Optional& mask,
         bool causal, std::optional<double> scale, double rate,
         std::optional<RandomStream> random) {
        return general_attention(
            query, key, value,
            {or_empty(mask), causal, scale, rate, random.value_or(RandomStream())});
      },
      "query"_a, "key"_a, "value"_a, "mask"_a.none(), "causal"_a, "scale"_a.none(), "dropout"_a,
      "random"_a.none(), kUnlocked);
}

void bind_resampling(nb::module_& module) {
  nb::class_<PoolOptions>(module, "PoolOptions")
      .def(nb::init<Shape, Shape, Shape, Shape, bool>(), "kernel"_a, "stride"_a, "padding"_a,
           "dilation"_a, "ceil_mode"_a);
  module.def("max_pool", max_pool, kUnlocked);
  module.def("avg_pool", avg_pool, kUnlocked);
  module.def("adaptive_avg_pool", adaptive_avg_pool, kUnlocked);
  module.def(
      "interpolate",
      [](const Tensor& x, const Shape& size, const std::vector<double>& scale, bool is_linear,
         bool align_corners) {
        using Mode = InterpolateOptions::Mode;
        return interpolate(x,
                           {size, scale, is_linear ? Mode::Linear : Mode::Nearest, align_corners});
      },
      kUnlocked);
  nb::enum_<Padding>(module, "Padding")
      .value("constant", Padding::Constant)
      .value("reflect", Padding::Reflect)
      .value("replicate", Padding::Replicate)
      .value("circular", Padding::Circular);
  module.def("pad", pad_axes, kUnlocked);
  module.def("one_hot", one_hot, "tensor"_a, "num_classes"_a, kUnlocked);
}

Tensor batch_norm_step(const Tensor& x, const Handle* mean, const Handle* variance,
                       const Optional& weight, const Optional& bias, bool training, double momentum,
                       double epsilon) {
  require((mean != nullptr) == (variance != nullptr) && (training || mean != nullptr),
          "batch_norm takes both running statistics, or in training perhaps neither");
  const ChannelStatistics statistics =
      training ? pooled(batch_statistics(x)) : ChannelStatistics{mean->value(), variance->value()};
  Tensor result = batch_norm(x, statistics, or_empty(weight), or_empty(bias), epsilon);
  if (training && mean != nullptr) {
    require(mean->variable && variance->variable,
            "batch_norm updates the running statistics in training, so each must be a Variable");
    RunningStatistics{mean->variable, variance->variable}.update(
        statistics, x.element_count() / std::max<int64_t>(x.size(1), 1) * SharedBatch::ranks(),
        momentum);
  }
  return result;
}

void bind_norms(nb::module_& module) {
  module.def("batch_norm", batch_norm_step, "input"_a, "running_mean"_a.none(),
             "running_var"_a.none(), "weight"_a = nb::none(), "bias"_a = nb::none(),
             "training"_a = false, "momentum"_a = 0.1, "eps"_a = 1e-5, kUnlocked);
  module.def(
      "group_norm",
      [](const Tensor& x, int64_t groups, const Optional& weight, const Optional& bias,
         double epsilon) {
        return general_group_norm(x, groups, or_empty(weight), or_empty(bias), epsilon);
      },
      "input"_a, "num_groups"_a, "weight"_a = nb::none(), "bias"_a = nb::none(), "eps"_a = 1e-5,
      kUnlocked);
  module.def(
      "layer_norm",
      [](const Tensor& x, const Shape& shape, const Optional& weight, const Optional& bias,
         double epsilon) {
        return layer_norm_over(x, shape, or_empty(weight), or_empty(bias), epsilon);
      },
      "input"_a, "normalized_shape"_a, "weight"_a = nb::none(), "bias"_a = nb::none(),
      "eps"_a = 1e-5, kUnlocked);
  module.def(
      "rms_norm",
      [](const Tensor& x, const Shape& shape, const Optional& weight, std::optional<double> given) {
        const double epsilon = x.dtype() == DType::F64 ? DBL_EPSILON : FLT_EPSILON;
        return rms_norm(x, shape, or_empty(weight), given.value_or(epsilon));
      },
      "input"_a, "normalized_shape"_a, "weight"_a = nb::none(), "eps"_a = nb::none(), kUnlocked);
  module.def("normalize", normalize, "input"_a, "p"_a = 2.0, "dim"_a = 1, "eps"_a = 1e-12,
             kUnlocked);
}

void bind_losses(nb::module_& module) {
  nb::enum_<Reduction>(module, "Reduction")
      .value("none", Reduction::None)
      .value("mean", Reduction::Mean)
      .value("sum", Reduction::Sum);
  for (const auto& [name, loss] :
       Table<decltype(&nll_loss)>{{"cross_entropy", cross_entropy}, {"nll_loss", nll_loss}}) {
    module.def(
        name,
        [loss](const Tensor& x, const Tensor& target, const Optional& weight, int64_t ignored,
               double smoothing, Reduction reduction) {
          return loss(x, target, {or_empty(weight), ignored, smoothing, reduction});
        },
        "input"_a, "target"_a, "weight"_a.none(), "ignore_index"_a, "label_smoothing"_a,
        "reduction"_a, kUnlocked);
  }
  module.def("mse_loss", mse_loss, kUnlocked);
  module.def("l1_loss", l1_loss, kUnlocked);
  module.def("huber_loss", huber_loss, kUnlocked);
  module.def("smooth_l1_loss", smooth_l1_loss, kUnlocked);
  module.def(
      "binary_cross_entropy_with_logits",
      [](const Tensor& x, const Tensor& target, Reduction reduction, const Optional& weight,
         const Optional& positive) {
        return binary_cross_entropy_with_logits(x, target, reduction, or_empty(weight),
                                                or_empty(positive));
      },
      "input"_a, "target"_a, "reduction"_a, "weight"_a.none(), "pos_weight"_a.none(), kUnlocked);
}

void bind_randomness(nb::module_& module) {
  nb::class_<RandomStream>(module, "RandomStream")
      .def(nb::init<Tensor, uint32_t>(), "keys"_a, "number"_a)
      .def_ro("keys", &RandomStream::keys)
      .def_ro("number", &RandomStream::number);
  module.def("sample_keys", sample_keys);
  module.def("random_uniform", random_uniform, kUnlocked);
  module.def("random_normal", random_normal, kUnlocked);
  module.def("random_integers", random_integers, kUnlocked);
  module.def("dropout", dropout, kUnlocked);
}

/// The weights that the library's own layer starts with. With no kernel, that is Linear.
TensorMap initial_weights(uint64_t seed, int64_t in, int64_t out, const Shape& kernel,
                          int64_t groups, bool has_bias, bool is_transposed) {
  const Weights weights = Weights::initialise(seed);
  const Bias bias = has_bias ? Bias::Yes : Bias::No;
  if (kernel.empty()) {
    const Linear layer(weights, in, out, bias);
  } else if (is_transposed) {
    const ConvTranspose layer(weights, in, out, kernel, {.groups = groups}, bias);
  } else {
    const Conv layer(weights, in, out, kernel, {.groups = groups}, bias);
  }
  return weights.tensors();
}

}  // namespace

void bind_networks(nb::module_& module) {
  bind_randomness(module);
  bind_activations(module);
  bind_products(module);
  bind_resampling(module);
  bind_norms(module);
  bind_losses(module);
  module.def("initial_weights", initial_weights, kUnlocked);
}

}  // namespace sfumato::python
