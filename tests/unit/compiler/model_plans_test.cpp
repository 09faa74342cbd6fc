// What the plans of image classifiers and text encoders are made of.

#include <gmock/gmock.h>

#include "sfumato/autodiff/grad.h"
#include "sfumato/nn/layers.h"
#include "sfumato/nn/training_layers.h"
#include "sfumato/ops/ops.h"
#include "support/tensors.h"

namespace sfumato::test {
namespace {

using enum DType;

/// A stem, a bottleneck and an inverted residual.
Tensor features(const Weights& weights, Tensor x) {
  int count = 0;
  const auto unit = [&](const Tensor& in, int64_t out, int64_t kernel, ConvOptions options = {}) {
    const Weights own = weights / count++;
    options.padding = {kernel / 2};
    const Conv2d convolution(own / "conv", in.size(1), out, kernel, options, Bias::No);
    return BatchNorm(own / "norm", out)(convolution(in));
  };
  x = max_pool(relu(unit(x, 16, 7, {.stride = {2}})),
               {.kernel = {3}, .stride = {2}, .padding = {1}});
  x = relu(unit(relu(unit(relu(unit(x, 8, 1)), 8, 3)), 16, 1) + x);
  return x + unit(relu6(unit(relu6(unit(x, 24, 1)), 24, 3, {.groups = 24})), 16, 1);
}

const TensorType kImages{F32, {2, 3, 32, 32}};

void expect_no_fallback(const std::function<Tensor(const Tensors&)>& loss, const Weights& weights,
                        TensorTypes types) {
  types.push_back({I64, {2, 2}});
  const Function step = [&](const Tensors& batch) {
    const TrainingMode training(batch.back());
    loss(batch);  // Makes the weights.
    return value_and_grad([&] { return loss(batch); }, weights.variables()).gradients;
  };
  for (const StepReport& report : compile(step).plan(types)->steps()) {
    EXPECT_EQ(report.fallback, "") << report.signature;
  }
}

TEST(ModelPlans, ForInferenceEachConvolutionTakesItsNormResidualAndRectifier) {
  const Weights drawn = Weights::initialise(1);
  features(drawn, Tensor::placeholder(kImages));
  const Weights frozen = Weights::from(drawn.tensors(), "the test");
  const Compiled model = compile([&](const Tensors& x) { return Tensors{features(frozen, x[0])}; });
  std::vector<std::string> kernels;
  for (const StepReport& report : model.plan({kImages})->steps()) {
    if (!report.hoisted) kernels.push_back(report.kernel);
  }
  EXPECT_THAT(kernels, testing::ElementsAre("convert", "direct", "max pool", "direct", "winograd",
                                            "direct", "direct", "depthwise", "direct", "copy"));
}

TEST(ModelPlans, InTrainingEachNormTakesItsResidualAndRectifierBothWays) {
  const Weights weights = Weights::initialise(1);
  features(weights, Tensor::placeholder(kImages));
  const Function step = [&](const Tensors& batch) {
    const TrainingMode training(batch[1]);
    const auto loss = [&] { return sum(features(weights, batch[0])); };
    auto [value, results] = value_and_grad(loss, weights.variables());
    results.push_back(value);
    return results;
  };
  std::map<std::string, int> passes;  // Over whole images, by kernel.
  for (const StepReport& report : compile(step).plan({kImages, {I64, {2, 2}}})->steps()) {
    if (report.signature.find("(f32[2, ") != std::string::npos) ++passes[report.kernel];
  }
  EXPECT_EQ(passes["batch norm"], 2 * 7);
  EXPECT_EQ(passes["batch norm sums"], 2 * 7);
  EXPECT_EQ(passes["elementwise"], 1);  // The gradient of the rectifier after a residual.
  EXPECT_EQ(passes["onednn"], 0);
}

TEST(ModelPlans, TrainingAnImageClassifierNeedsNoReferenceLoop) {
  const Weights weights = Weights::initialise(1);
  const auto loss = [&](const Tensors& batch) {
    const Tensor pooled = reshape(adaptive_avg_pool(features(weights, batch[0]), {1}), {2, 16});
    const Tensor logits = Linear(weights / "head", 16, 5)(Dropout(0.2)(pooled));
    return cross_entropy(logits, batch[1], {.label_smoothing = 0.1});
  };
  expect_no_fallback(loss, weights, {kImages, {I32, {2}}});
}

TEST(ModelPlans, TrainingATextEncoderNeedsNoReferenceLoop) {
  const Weights weights = Weights::initialise(1);
  const auto loss = [&](const Tensors& batch) {
    const Tensor sees = reshape(not_equal(batch[0], 0), {2, 1, 1, 9});
    const Tensor places = cumsum(not_equal(batch[0], 0), 1);
    Tensor x = Embedding(weights / "words", 50, 16)(batch[0]) +
               Embedding(weights / "places", 10, 16)(places);
    for (const double rate : {0., 0.1}) {
      const Tensor heads = transpose(reshape(x, {2, 9, 2, 8}), 1, 2);
      const Tensor mixed = Dropout(rate).attention(heads, heads, heads, sees);
      x = LayerNorm(weights / "norm", 16)(x + reshape(transpose(mixed, 1, 2), x.shape()));
    }
    const Tensor logits = reshape(Linear(weights / "head", 16, 50)(x), {18, 50});
    return cross_entropy(logits, where(equal(argmax(logits, 1), 0), -100, reshape(batch[0], {18})));
  };
  expect_no_fallback(loss, weights, {{I64, {2, 9}}});
}

}  // namespace
}  // namespace sfumato::test
