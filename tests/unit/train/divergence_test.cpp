#include <cmath>

#include "sfumato/ops/ops.h"
#include "support/tensors.h"
#include "train/toy.h"

namespace sfumato::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Divergence : public TrainerTest {
 protected:
  static std::string divergence_of(const TrainingTask& task, const TrainingOptions& run) {
    try {
      train(task, run);
    } catch (const Diverged& error) {
      return error.what();
    }
    return "none";
  }

  /// Toy's task, with each loss multiplied by a number that belongs to its batch.
  static TrainingTask scaled(const std::function<float(int64_t)>& factor) {
    TrainingTask task = Toy{.sides = {4}}.task();
    task.loss = [loss = task.loss](const Tensors& x) { return loss(x) * x[1]; };
    task.batch = [factor, batch = task.batch](int64_t number) {
      return Tensors{batch(number)[0], Tensor::from<float>({factor(number)}, {})};
    };
    task.batch_types[0].push_back({DType::F32, {}});
    return task;
  }
};

TEST_F(Divergence, ARateOf1000StopsAtOnceEvenIfTheLossIsBounded) {
  TrainingTask task = Toy{}.task();
  task.loss = [loss = task.loss](const Tensors& x) { return minimum(loss(x), 1); };
  TrainingOptions run = options("run", 50);
  run.rate.peak = 1000;
  run.save_every_steps = 1;
  EXPECT_THAT(divergence_of(task, run),
              AllOf(HasSubstr("at step 1: the weights grew"), HasSubstr("rate below 1000"),
                    HasSubstr("nothing was saved")));
  EXPECT_EQ(saved_step(run), 0);
  EXPECT_EQ(read_log(run).size(), 1);
}

TEST_F(Divergence, TheLastGoodStateOutlivesALossThatExplodesAndStays) {
  for (const std::string optimizer : {"adamw", "sgd"}) {
    TrainingOptions run = options(optimizer, 400);
    run.optimizer = optimizer_named(optimizer);
    run.rate = {.peak = 10, .warmup_steps = 400};
    run.save_every_steps = 1;
    const std::string error = divergence_of(Toy{}.task(), run);
    ASSERT_GT(saved_step(run), 0);
    EXPECT_THAT(error, HasSubstr(fmt::format("checkpoint, of step {},", saved_step(run))));

    const double first_loss = read_log(run)[0].get<double>("loss");
    run.steps = saved_step(run);
    const TrainingTask kept = Toy{}.task();
    train(kept, run);
    EXPECT_LT(kept.loss(kept.batch(0)).item(), 5 * first_loss) << optimizer;
  }
}

TEST_F(Divergence, ALossThatIsNotANumberStopsTheRun) {
  TrainingOptions run = options("run", 10);
  run.save_every_steps = 4;
  EXPECT_THAT(divergence_of(scaled([](int64_t n) { return n == 6 ? NAN : 1; }), run),
              AllOf(HasSubstr("at step 7: the loss is not a number"), HasSubstr("of step 4,")));
  EXPECT_EQ(saved_step(run), 4);
  EXPECT_THAT(divergence_of(scaled([](int64_t) { return INFINITY; }), options("first", 10)),
              HasSubstr("check the data and the model"));
}

TEST_F(Divergence, AnInfiniteLossWithFiniteGradientsChangesNoWeight) {
  const Variable weight(full({}, 1));
  const TrainingTask task{
      .weights = {{"w", weight}},
      .loss = [=](const Tensors& x) { return weight.value() + x[0]; },
      .batch = [](int64_t) { return Tensors{Tensor::from<float>({INFINITY}, {})}; },
      .batch_types = {{{DType::F32, {}}}}};
  EXPECT_THAT(divergence_of(task, options("run", 2)), HasSubstr("the loss is infinite"));
  EXPECT_EQ(weight.value().item(), 1);
}

TEST_F(Divergence, HardBatchesAreNoDivergenceAndCostFewChecks) {
  int first_batches = 0;
  const auto easy_at_first = [&](int64_t number) {
    first_batches += static_cast<int>(number == 0);
    return number == 0 ? 1e-4F : 1;
  };
  EXPECT_EQ(divergence_of(scaled(easy_at_first), options("run", 100)), "none");
  EXPECT_EQ(first_batches, 3);  // For step 1, for one alarm, and before saving.
}

TEST_F(Divergence, WeightsMayGrowFarIfTheLossFalls) {
  const Variable weight(full({}, 0));
  TrainingOptions run = options("run", 20);
  run.optimizer = SgdOptions{.momentum = 0};
  run.rate.peak = 0.4;
  run.max_gradient_norm = 0;
  const Tensors learnt =
      train({.weights = {{"w", weight}},
             .loss = [=](const Tensors&) { return square(weight.value() - 1e4); },
             .batch = [](int64_t) { return Tensors{}; },
             .batch_types = {TensorTypes{}}},
            run);
  EXPECT_NEAR(learnt[0].item(), 1e4, 0.01);
}

}  // namespace
}  // namespace sfumato::test
