#include "sfumato/nn/adapter.h"

#include <gmock/gmock.h>

#include <cmath>

#include "sfumato/autodiff/grad.h"
#include "sfumato/backend/reference/reference.h"
#include "sfumato/nn/layers.h"
#include "sfumato/ops/autocast.h"
#include "sfumato/ops/ops.h"
#include "support/scratch.h"
#include "support/tensors.h"

namespace sfumato::test {
namespace {

constexpr int64_t kIn = 12;
constexpr int64_t kOut = 20;

/// Each form of factors, for a layer with a square kernel of this side.
std::vector<Adapter> every_form(Random& random, int64_t side) {
  const auto factor = [&](const Shape& shape) {
    return Variable(uniform(random, {DType::F32, shape}));
  };
  const int64_t taps = side * side;
  return {
      {.down = factor({3, kIn, side, side}), .up = factor({kOut, 3}), .scale = 0.7},
      {.down = factor({5, 4, side, side}), .outer = factor({4, 3}), .scale = -2},
      {.down = factor({2, 4 * taps}), .up = factor({5, 2}), .outer = factor({4, 3})},
  };
}

/// The change that the factors stand for, built in full.
Tensor whole_change(const Adapter& adapter, const Shape& shape) {
  Tensor inner = reshape(adapter.down.value(), {adapter.down.type().shape[0], -1});
  if (adapter.up) inner = matmul(adapter.up.value(), inner);
  if (const Tensor outer = adapter.outer.value()) {
    inner = reshape(outer, {outer.size(0), 1, -1, 1}) * reshape(inner, {1, inner.size(0), 1, -1});
  }
  return reshape(inner, shape) * adapter.scale;
}

/// The same adapter, finished.
WeightChange finished(const Adapter& adapter) {
  return {.factors = {.down = adapter.down.value(), .up = adapter.up.value()},
          .kronecker = {.down = adapter.outer.value()},
          .scale = adapter.scale};
}

/// The result of `layer`, and its gradients by the input and the factors.
Function with_gradients(const std::function<Tensor(const Tensor&)>& layer, const Adapter& adapter) {
  Variables factors = {adapter.down, adapter.up, adapter.outer};
  std::erase_if(factors, [](const Variable& factor) { return !factor; });
  return [=](const Tensors& inputs) {
    const auto loss = [&](const Tensors& x) { return sum(square(layer(x[0]))); };
    Tensors results = value_and_grad([&] { return loss(inputs); }, factors).gradients;
    results.push_back(grad(loss)(inputs)[0]);
    results.push_back(layer(inputs[0]));
    return results;
  };
}

void expect_same(const Function& adapted, const Function& merged, const Tensor& x) {
  const Tensors expected = run_eager(reference_backend(), merged, {x});
  EXPECT_TRUE(close(run_eager(default_backend(), adapted, {x}), expected, 1e-4));
  EXPECT_TRUE(close(run_compiled(default_backend(), adapted, {x}), expected, 1e-4));
}

TEST(Adapter, OnALinearIsItsChangeToTheWeight) {
  Random random(1);
  const Tensor weight = uniform(random, {DType::F16, {kOut, kIn}});
  const Weights weights = Weights::from({{"weight", weight}}, "file");
  const Linear layer(weights, kIn, kOut, Bias::No);
  for (const Adapter& adapter : every_form(random, 1)) {
    const AdapterPlug plug(weights.sockets().at(0), adapter);
    const auto merged = [&](const Tensor& x) {
      return linear(x, weight + whole_change(adapter, weight.shape()));
    };
    expect_same(with_gradients(layer, adapter), with_gradients(merged, adapter),
                uniform(random, {DType::F32, {2, 7, kIn}}));
  }
}

TEST(Adapter, OnAConvolutionIsItsChangeToTheWeight) {
  Random random(2);
  const std::vector<std::pair<int64_t, ConvOptions>> layers = {
      {1, {}},
      {1, {.stride = {2}}},
      {3, {.padding = {1}}},
      {3, {.stride = {2}, .padding_after = {1}}}};
  for (const auto& kernel : layers) {
    const Tensor weight = uniform(random, {DType::F32, {kOut, kIn, kernel.first, kernel.first}});
    const Tensor bias = uniform(random, {DType::F32, {kOut}});
    const Weights weights = Weights::from({{"weight", weight}, {"bias", bias}}, "file");
    const Conv2d layer(weights, kIn, kOut, kernel.first, kernel.second);
    for (const Adapter& adapter : every_form(random, kernel.first)) {
      const AdapterPlug plug(weights.sockets().at(0), adapter);
      const auto merged = [&](const Tensor& x) {
        return conv(x, weight + whole_change(adapter, weight.shape()), bias, kernel.second);
      };
      expect_same(with_gradients(layer, adapter), with_gradients(merged, adapter),
                  uniform(random, {DType::F32, {2, kIn, 6, 5}}));
    }
  }
}

TEST(Adapter, MergesInF32WhateverItsReaderComputesIn) {
  Random random(4);
  // Sides that the integer products take.
  const auto matrix = [&] { return uniform(random, {DType::F32, {64, 64}}); };
  const Tensor weight = matrix();
  const WeightChange change{.factors = {.down = matrix(), .up = matrix()}};
  const auto merged = [&] { return merge(weight, {change}).to_vector(); };
  const std::vector<float> exact = merged();
  {
    const BackendScope integers(default_backend().with_precision(Precision::Int16));
    EXPECT_EQ(merged(), exact);
  }
  const Autocast halves(DType::BF16);
  EXPECT_EQ(merged(), exact);
}

class AdaptedLinear : public testing::Test {
 protected:
  Random random{3};
  Tensor weight = uniform(random, {DType::F32, {kOut, kIn}});
  Weights weights = Weights::from({{"proj.weight", weight}}, "file");
  Linear layer{weights / "proj", kIn, kOut, Bias::No};
  std::shared_ptr<AdapterSocket> socket = weights.sockets().at(0);
  std::vector<Adapter> forms = every_form(random, 1);
  Tensor x = uniform(random, {DType::F32, {2, 7, kIn}});
};

TEST_F(AdaptedLinear, AdaptersAddUpAndCanBeSwitchedOffOrRemoved) {
  const Tensor base = layer(x);
  {
    const AdapterPlug lora(socket, forms[0]);
    const AdapterPlug lokr(socket, &AdapterSocket::weight, finished(forms[2]));
    const Tensor changed =
        weight + whole_change(forms[0], weight.shape()) + whole_change(forms[2], weight.shape());
    const Tensors both = compile([&](const Tensors& inputs) -> Tensors {
      const Tensor adapted = layer(inputs[0]);
      const WithoutAdapters off;
      return {adapted, layer(inputs[0])};
    })({x});
    EXPECT_TRUE(close(both, {linear(x, changed), base}));
    EXPECT_TRUE(close(layer(x), linear(x, changed)));
  }
  EXPECT_EQ(layer(x).to_vector(), base.to_vector());
}

TEST_F(AdaptedLinear, FinishedAdaptersAddNoKernelAndNoPackedWeight) {
  const auto plan = [&] {
    return compile([&](const Tensors& inputs) { return Tensors{layer(inputs[0])}; })
        .plan({x.type()});
  };
  const auto base = plan();
  const AdapterPlug lora(socket, &AdapterSocket::weight, finished(forms[0]));
  const AdapterPlug lokr(socket, &AdapterSocket::weight, finished(forms[1]));
  const auto adapted = plan();
  EXPECT_EQ(adapted->steps().size(), base->steps().size());
  EXPECT_EQ(adapted->memory().weights, base->memory().weights);
  const Tensor changed =
      weight + whole_change(forms[0], weight.shape()) + whole_change(forms[1], weight.shape());
  EXPECT_TRUE(close(adapted->run({x}), {linear(x, changed)}));
  EXPECT_TRUE(close(base->run({x}), {linear(x, weight)}));
}

TEST(Merge, OfManyBlocksIsThatOfTheWholeWeightInLittleMemory) {
  Random random(4);
  const auto draw = [&](const Shape& shape) { return uniform(random, {DType::F32, shape}); };
  const Tensor weight = draw({1500, 200, 3, 3});
  const Adapter lokr = {.down = Variable(draw({2, 360})),
                        .up = Variable(draw({500, 2})),
                        .outer = Variable(draw({3, 5})),
                        .scale = 0.5};
  const Tensor direction = weight + whole_change(lokr, weight.shape());
  for (const int axis : {0, 1}) {
    const Tensor norms = sqrt(sum(square(direction), {1 - axis, 2, 3}, true));
    WeightChange change = finished(lokr);
    change.magnitudes = {draw(norms.shape()), axis};
    change.strength = 0.25;
    const Tensor expected = 0.75 * weight + 0.25 * direction * change.magnitudes->values / norms;
    const Tensor merged = merge(weight, {change});
    const AllocationMeter meter;
    merged.data();
    EXPECT_LT(meter.peak(), weight.type().bytes() / 2);
    EXPECT_TRUE(close(merged, expected, 1e-5));
  }
}

TEST(Merge, KeepsAChangeThatBf16WouldRoundAway) {
  const Tensor merged = merge(Tensor::from<float>({1, -2}, {2}, DType::BF16),
                              {{.factors = {Tensor::from<float>({0x1p-10, 0}, {2})}}});
  EXPECT_EQ(merged.dtype(), DType::F16);
  EXPECT_THAT(merged.to_vector(), testing::ElementsAre(1 + 0x1p-10, -2));
}

TEST_F(AdaptedLinear, FactorsOfAnotherLayerAreRefused) {
  for (const Adapter& adapter : every_form(random, 3)) EXPECT_FALSE(socket->fits(adapter));
  EXPECT_REFUSAL(AdapterPlug(socket, {.down = forms[0].down}), "the weight [20, 12] of proj");
}

TEST(Embedding, ExtraRowsFollowTheTableAndTakeGradients) {
  const Weights weights =
      Weights::from({{"weight", Tensor::from<float>({10, 11}, {2, 1}, DType::F16)}}, "file");
  const Embedding embedding(weights, 2, 1);
  const Variable trained(Tensor::from<float>({30, 31}, {2, 1}));
  *weights.extra_rows() = {Variable::frozen(Tensor::from<float>({20}, {1, 1})), trained};
  const Tensor ids = Tensor::from<int64_t>({4, 0, 2, 1, 4, 3}, {2, 3});
  EXPECT_THAT(embedding(ids).to_vector(), testing::ElementsAre(31, 10, 20, 11, 31, 30));
  const Tensors gradients = compile([&](const Tensors& inputs) {
    return value_and_grad([&] { return sum(embedding(inputs[0])); }, {trained}).gradients;
  })({ids});
  EXPECT_THAT(gradients[0].to_vector(), testing::ElementsAre(1, 2));
}

using TrainableWeights = Scratch;

TEST_F(TrainableWeights, AreF32AndHaveNoValuesUntilTheyAreRead) {
  write_safetensors(folder / "file", {{"weight", Tensor::from<float>({1, 2}, {2}, DType::F16)}});
  const Weights weights = Weights::load(folder / "file").trainable();
  const Variable weight = weights.get("weight", {2}, Init::constant(0));
  EXPECT_FALSE(weight.is_frozen());
  EXPECT_EQ(weight.type().dtype, DType::F32);
  EXPECT_TRUE(std::isnan(weight.value().to_vector()[1]));
  weights.read();
  EXPECT_THAT(weight.value().to_vector(), testing::ElementsAre(1, 2));
}

}  // namespace
}  // namespace sfumato::test
