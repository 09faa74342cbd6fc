// tests/python/test_optimizers.py compares each optimizer with its reference.

#include <array>
#include <cmath>

#include "sfumato/autodiff/grad.h"
#include "sfumato/ops/ops.h"
#include "sfumato/optim/clipping.h"
#include "sfumato/optim/moving_average.h"
#include "sfumato/optim/optimizer.h"
#include "sfumato/optim/schedule.h"
#include "support/scratch.h"
#include "support/tensors.h"

namespace sfumato::test {
namespace {

Tensor floats(const std::vector<float>& values) {
  return Tensor::from(values, {std::ssize(values)});
}

TEST(AdamW, FollowsPyTorch) {
  const Variable weight(floats({1, -2, 0.5}));
  const auto optimizer = Optimizer::make({{"w", weight}}, AdamWOptions{.weight_decay = 0.1});

  // The first step decays each weight, then moves it by the rate against its gradient's sign.
  optimizer->step({floats({0.3, -4, 0})}, full({}, 0.1));
  EXPECT_TRUE(close(weight.value(), floats({0.89, -1.88, 0.495}), 1e-6));

  // From torch.optim.AdamW in float64.
  optimizer->step({floats({-0.1, -1, 2})}, full({}, 0.05));
  optimizer->step({floats({0.2, 3, 1e-3})}, full({}, 0.2));
  EXPECT_TRUE(close(weight.value(), floats({0.72761100, -1.76390637, 0.33110391}), 1e-6));
}

class EachOptimizer : public testing::TestWithParam<std::string> {};

TEST_P(EachOptimizer, FitsALineInACompiledStep) {
  Random random(1);
  const Tensor x = uniform(random, {DType::F32, {64, 3}});
  const Tensor truth = Tensor::from<float>({2, -1, 0.5}, {1, 3});
  const Variable weight(zeros(truth.type()));
  const auto optimizer = Optimizer::make({{"w", weight}}, optimizer_named(GetParam()));
  const Compiled step = compile([&](const Tensors& rate) {
    const auto [loss, gradients] = value_and_grad(
        [&] { return mean(square(linear(x, weight.value()) - linear(x, truth))); }, {weight});
    optimizer->step(gradients, rate[0]);
    return Tensors{loss};
  });
  const double peak = GetParam() == "lars" ? 5 : GetParam() == "prodigy" ? 1 : 0.1;
  const RateSchedule rate{peak, 10, Decay::Cosine, 300};
  for (int i = 0; i < rate.decay_end; ++i) step({full({}, rate(i))});
  EXPECT_TRUE(close(weight.value(), truth, 1e-2));
}

TEST_P(EachOptimizer, AllocatesNoStateBeforeItsFirstStep) {
  const Variable weight(full({1000, 1000}, 1));
  const AllocationMeter meter;
  const auto optimizer = Optimizer::make({{"w", weight}}, optimizer_named(GetParam()));
  EXPECT_GT(bytes_of(optimizer->state()), 8000);
  EXPECT_LT(meter.peak(), 100);
}

TEST_P(EachOptimizer, StartsFromWeightsThatAreReadAfterItIsMade) {
  const Tensor stored = floats({1, -2, 0.5});
  const auto trained = [&](const Tensor& when_made) {
    const Variable weight(when_made);
    const auto optimizer = Optimizer::make({{"w", weight}}, optimizer_named(GetParam()));
    weight.assign(stored);
    for (int i = 0; i < 5; ++i) optimizer->step({weight.value()}, full({}, 0.5));
    return weight.value().to_vector();
  };
  EXPECT_EQ(trained(full({3}, NAN)), trained(stored));
}

INSTANTIATE_TEST_SUITE_P(, EachOptimizer,
                         testing::Values("adamw", "sgd", "adafactor", "prodigy", "lars", "lamb"),
                         [](const auto& name) { return name.param; });

TEST(Muon, EvensOutTheSingularValuesOfItsMomentum) {
  // Filters whose singular values are `a` and `b`, and whose singular vectors never change.
  const auto filters = [](double a, double b) {
    return Tensor::from<double>({0.6 * a, 0, 0, b, -0.8 * a, 0}, {3, 1, 2}, DType::F32);
  };
  const auto evened = [&](double a, double b) {
    std::array values{a / std::hypot(a, b), b / std::hypot(a, b)};
    for (double& s : values) {
      for (int i = 0; i < 4; ++i) s = 3.4445 * s - 4.775 * std::pow(s, 3) + 2.0315 * std::pow(s, 5);
      EXPECT_NEAR(std::abs(s), 0.95, 0.3);
    }
    return filters(values[0], values[1]) * (0.2 * std::sqrt(3));
  };
  const Variable weight(filters(1, 1));
  const auto optimizer = Optimizer::make({{"w", weight}}, MuonOptions{.momentum = 0.5});
  optimizer->step({filters(30, 3)}, full({}, 0.1));
  optimizer->step({filters(0, -6)}, full({}, 0.5));
  // The average is then (10, -3), and the update looks halfway from it to the latest gradient.
  EXPECT_TRUE(
      close(weight.value(), filters(1, 1) - 0.1 * evened(30, 3) - 0.5 * evened(5, -4.5), 1e-4));
}

TEST(Optimizer, AGroupMayHaveItsOwn) {
  const SgdOptions sgd{.momentum = 0.5};
  const Trainables weights{{"a", Variable(floats({0}))},
                           {"b", Variable(floats({0})), 2, sgd},
                           {"c", Variable(floats({0}))}};
  const auto optimizer = Optimizer::make(weights, AdamWOptions{.weight_decay = 0});
  for (int i = 0; i < 2; ++i)
    optimizer->step({floats({3}), floats({4}), floats({-5})}, full({}, 0.1));
  EXPECT_NEAR(weights[0].weight.value().item(), -0.2, 1e-5);
  EXPECT_NEAR(weights[1].weight.value().item(), -0.2 * (4 + 6), 1e-5);
  EXPECT_NEAR(weights[2].weight.value().item(), 0.2, 1e-5);
  EXPECT_TRUE(optimizer->state().contains("1/velocity/b"));
}

TEST(Optimizer, RefusesWhatItCannotTrain) {
  const Variable weight(floats({1}));
  EXPECT_REFUSAL(Optimizer::make({}, {}), "no weights");
  EXPECT_REFUSAL(Optimizer::make({{"w", Variable::frozen(floats({1}))}}, {}), "w is frozen");
  EXPECT_REFUSAL(Optimizer::make({{"w", Variable(full({}, 1, DType::F16))}}, {}), "trained in f32");
  EXPECT_REFUSAL(Optimizer::make({{"w", weight}, {"w", weight}}, {}), "two variables");
  EXPECT_REFUSAL(Optimizer::make({{"w", weight}}, {})->step({}, full({}, 1)), "given 0 gradients");
  EXPECT_REFUSAL(optimizer_named("lion"), "choose from adamw");
}

TEST(Clipping, ScalesAllGradientsByTheirJointNorm) {
  const Tensor norm = global_norm({floats({3, 0}), floats({-4})});
  EXPECT_FLOAT_EQ(norm.item(), 5);
  EXPECT_FLOAT_EQ(clipping_factor(norm, 1).item(), 0.2);
  EXPECT_EQ(clipping_factor(norm, 6).item(), 1);
}

TEST(MovingAverage, WeighsUpdatesByAgeAndForgetsItsStart) {
  NamedVariables state;
  const MovingAverage average(state, "average", {{"w", Variable(floats({5}))}}, 0.5);
  const auto update = [&](float latest) {
    average.advance();
    return average.update(0, floats({latest})).item();
  };
  EXPECT_FLOAT_EQ(update(8), 8);
  EXPECT_FLOAT_EQ(update(2), (8 * 0.5 + 2) / 1.5);
  EXPECT_FLOAT_EQ(update(-1), (8 * 0.25 + 2 * 0.5 - 1) / 1.75);
}

TEST(RateSchedule, ClimbsThenStaysOrFalls) {
  RateSchedule rate{.peak = 2, .warmup_steps = 4, .decay_end = 10};
  EXPECT_DOUBLE_EQ(rate(0), 0.5);
  EXPECT_DOUBLE_EQ(rate(3), 2);
  EXPECT_DOUBLE_EQ(rate(1000), 2);

  rate.decay = decay_named("cosine");
  EXPECT_DOUBLE_EQ(rate(6), 1.5);
  EXPECT_GT(rate(9), 0);
  EXPECT_EQ(rate(10), 0);

  rate = {2, 4, decay_named("polynomial"), 10, 1, 2};
  EXPECT_DOUBLE_EQ(rate(7), 1.25);
  EXPECT_EQ(rate(1000), 1);
}

TEST(RateSchedule, RefusesNumbersThatMakeNone) {
  EXPECT_REFUSAL(RateSchedule{0}.check(), "above 0");
  EXPECT_REFUSAL((RateSchedule{1, 10, Decay::Cosine, 10}.check()), "after the warm-up's 10 steps");
}

}  // namespace
}  // namespace sfumato::test
