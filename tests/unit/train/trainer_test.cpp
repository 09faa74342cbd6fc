#include <cmath>
#include <thread>

#include "sfumato/autodiff/grad.h"
#include "sfumato/ops/ops.h"
#include "sfumato/optim/clipping.h"
#include "support/tensors.h"
#include "train/toy.h"

namespace sfumato::test {
namespace {

using Training = TrainerTest;

TrainingCallbacks recording(std::vector<StepProgress>& steps) {
  return {.on_step = [&](const StepProgress& progress) { steps.push_back(progress); }};
}

TEST_F(Training, IsThePlainLoopOfGradientClippingStepAndAverage) {
  // Wide enough for the update to take several chunks.
  const Toy toy{.batch = 1, .width = 640, .sides = {2, 3}};
  TrainingOptions run = options("run", 3);
  run.optimizer = SgdOptions{};
  run.rate = {.peak = 0.5, .warmup_steps = 2};
  run.max_gradient_norm = 0.1;
  run.ema_decay = 0.5;
  Trainer trainer(toy.task(), run);
  trainer.run();

  const TrainingTask task = toy.task();
  const auto optimizer = Optimizer::make(task.weights, run.optimizer);
  Variables weights;
  for (const Trainable& each : task.weights) weights.push_back(each.weight);
  Tensors averages(weights.size(), full({}, 0));
  for (int step = 0; step < 3; ++step) {
    Tensors gradients =
        value_and_grad([&] { return task.loss(task.batch(step)); }, weights).gradients;
    const double norm = global_norm(gradients).item();
    ASSERT_GT(norm, 0.1);
    for (Tensor& gradient : gradients) gradient = gradient * (0.1 / norm);
    optimizer->step(gradients, full({}, step == 0 ? 0.25 : 0.5));
    for (size_t i = 0; i < weights.size(); ++i) {
      averages[i] = averages[i] + weights[i].value() * ((1 << step) / 7.0);
    }
  }
  for (size_t i = 0; i < weights.size(); ++i) {
    EXPECT_TRUE(close(trainer.weights().at(task.weights[i].name), averages[i], 2e-5));
  }
}

TEST_F(Training, LearnsAndReportsEachStep) {
  std::vector<StepProgress> steps;
  TrainingOptions run = options("run", 60);
  run.rate.warmup_steps = 4;
  TrainingCallbacks callbacks = recording(steps);
  callbacks.hooks = {{.every = 25, .at_start = true, .run = [](int64_t step) {
                        return Measurements{{"validation_loss", step + 0.5}};
                      }}};
  train(Toy{}.task(), run, callbacks);

  const std::vector<Config> log = read_log(run);
  ASSERT_EQ(steps.size(), 60);
  ASSERT_EQ(log.size(), 60);
  for (int i = 0; i < 60; ++i) {
    EXPECT_EQ(log[i].get<int>("step"), i + 1);
    EXPECT_EQ(log[i].get<double>("loss"), steps[i].loss);
    EXPECT_EQ(log[i].get<double>("lr"), run.rate(i));
    EXPECT_EQ(log[i].get("validation_loss", 0.0), i == 24 || i == 49 || i == 59 ? i + 1.5 : 0);
  }
  EXPECT_EQ(log[0].get<double>("initial_validation_loss"), 0.5);
  EXPECT_LT(steps.back().loss, steps.front().loss / 10);
  EXPECT_GT(steps[1].seconds_left, 0);
  EXPECT_EQ(steps.back().seconds_left, 0);
  EXPECT_TRUE(read_file(run.folder / "loss.png").starts_with("\x89PNG"));
}

TEST_F(Training, SaysWhenAMeasuredLossEndsHigherThanItBegan) {
  const auto notes_with_rise = [&](double rise) {
    std::string notes;
    TrainingCallbacks callbacks = {.on_note = [&](const auto& note) { notes += note; }};
    callbacks.hooks = {{.at_start = true, .run = [rise](int64_t step) {
                          return Measurements{{"validation_loss", 1 + rise * step},
                                              {"drift", 1.0 + step}};
                        }}};
    train(Toy{}.task(), options(std::to_string(rise), 1), callbacks);
    return notes;
  };
  EXPECT_EQ(notes_with_rise(0.1), "");
  EXPECT_THAT(notes_with_rise(0.5), testing::HasSubstr("validation_loss rose from 1 to 1.5"));
}

TEST_F(Training, EagerCompiledAndRecomputedRunsAgree) {
  const Tensors expected = train(Toy{}.task(), options("plain", 6));
  for (const auto& [eager, recompute] : {std::pair{false, 2}, {false, 4}, {true, 0}, {true, 4}}) {
    TrainingOptions run = options(fmt::format("{}{}", eager, recompute), 6);
    run.eager = eager;
    run.recompute = recompute;
    EXPECT_EQ(Trainer(Toy{}.task(), run).recomputed(), recompute);
    EXPECT_TRUE(close(train(Toy{}.task(), run), expected, 1e-4));
  }
}

TEST_F(Training, AccumulationIsALargerBatch) {
  TrainingOptions whole = options("whole", 5);
  TrainingOptions parts = options("parts", 5);
  // With neither Adam nor clipping, a wrong scale would show.
  whole.optimizer = parts.optimizer = SgdOptions{};
  whole.max_gradient_norm = parts.max_gradient_norm = 0;
  parts.accumulation = 3;
  EXPECT_TRUE(close(train(Toy{.batch = 2, .sides = {4}}.task(), parts),
                    train(Toy{.batch = 6, .sides = {4}}.task(), whole)));
  EXPECT_NEAR(read_log(parts)[4].get<double>("loss"), read_log(whole)[4].get<double>("loss"), 1e-6);
}

TEST_F(Training, MixedPrecisionStaysNearFullPrecision) {
  const auto losses = [&](DType precision) {
    TrainingOptions run = options(std::string(format_as(precision)), 10);
    run.precision = precision;
    run.optimizer = SgdOptions{};
    train(Toy{}.task(), run);
    return read_log(run).back().get<double>("loss");
  };
  const double exact = losses(DType::F32);
  for (const DType precision : {DType::F16, DType::BF16}) {
    const double rounded = losses(precision);
    EXPECT_NE(rounded, exact);
    EXPECT_NEAR(rounded, exact, exact * 0.01);
  }
}

/// One weight, whose gradient on its way back through F16 is `steepness` times the loss scale.
TrainingTask slope(double steepness) {
  const Variable weight(full({1, 1}, 1));
  return {.weights = {{"w", weight}},
          .loss = [=](const Tensors& x) { return sum(matmul(x[0], weight.value())) * steepness; },
          .batch = [](int64_t) { return Tensors{Tensor::from<float>({1}, {1, 1})}; },
          .batch_types = {{{DType::F32, {1, 1}}}}};
}

TEST_F(Training, AnOverflowSkipsTheStepAndHalvesTheScaleWhichLaterGrows) {
  TrainingOptions run = options("run", 3);
  run.precision = DType::F16;
  run.optimizer = SgdOptions{.momentum = 0};
  run.rate.peak = 1e-5;
  std::vector<StepProgress> steps;
  // 6 * 8192 is the first product below F16's largest number, 65504.
  EXPECT_EQ(train(slope(6), run, recording(steps))[0].item(), 1);
  run.steps = 5 + LossScale::kGrowthSteps;
  train(slope(6), run, recording(steps));
  for (const int i : {0, 1, 2, 2003}) EXPECT_TRUE(steps[i].skipped) << i;
  EXPECT_EQ(std::ranges::count(steps, true, &StepProgress::skipped), 4);
  EXPECT_EQ(steps[3].loss_scale, 8192);
  EXPECT_EQ(steps[3].gradient_norm, 6);
  EXPECT_EQ(steps[2003].loss_scale, 16384);
  EXPECT_EQ(steps[2004].loss_scale, 8192);
}

TEST_F(Training, BatchesAreMadeAheadOnAnotherThreadAndNotPastTheEnd) {
  TrainingTask task = Toy{}.task();
  std::vector<int64_t> asked;
  task.batch = [&, make = task.batch, main = std::this_thread::get_id()](int64_t number) {
    EXPECT_NE(std::this_thread::get_id(), main);
    asked.push_back(number);
    return make(number);
  };
  const auto look = [&](int64_t step) {
    EXPECT_EQ(std::ranges::max(asked), std::min<int64_t>(step, 2));
    return Measurements{};
  };
  train(task, options("run", 3), {.hooks = {{.every = 1, .run = look}}});
  EXPECT_EQ(std::ranges::count(asked, 2), 1);
}

TEST_F(Training, RefusesWhatCannotWork) {
  TrainingTask task = Toy{}.task();
  TrainingOptions run = options("run", 2);
  run.export_bytes = int64_t{1} << 60;
  EXPECT_REFUSAL(Trainer(task, run), "on the disk of");
  run.export_bytes =
      static_cast<int64_t>(std::filesystem::space(run.folder.parent_path()).available / 3 * 2);
  EXPECT_NO_THROW(Trainer(task, run));
  EXPECT_REFUSAL(Trainer(task, options("run", 0)), "at least 1 step");
  write("file", "");
  EXPECT_REFUSAL(Trainer(task, options("file", 2)), "cannot write");
  EXPECT_THAT(contents(), testing::ElementsAre("file"));
  task.batch_types.pop_back();
  EXPECT_REFUSAL(train(task, options("run", 2)), "f32[4, 2, 6, 6]");
}

class TrainingMemoryInMode : public TrainerTest, public testing::WithParamInterface<bool> {
 protected:
  TrainingOptions options_in_mode() const {
    TrainingOptions run = options("run", 3);
    run.eager = GetParam();
    run.rate.peak = 1e-4;
    return run;
  }

  /// The peak of the buffers' bytes, as a share of the prediction.
  static double measure(const Toy& toy, const TrainingOptions& run) {
    Trainer trainer(toy.task(), run);
    const AllocationMeter meter;
    trainer.run();
    const int64_t own = trainer.memory().trainable + meter.peak();
    return static_cast<double>(own) / static_cast<double>(trainer.memory().peak());
  }
};

TEST_P(TrainingMemoryInMode, RecomputesAsLittleAsFitsTheBudget) {
  const Toy toy{.width = 32, .sides = {24, 32, 28}};
  TrainingOptions run = options_in_mode();
  run.memory_budget = Trainer(toy.task(), run).memory().peak();
  EXPECT_EQ(Trainer(toy.task(), run).recomputed(), 0);

  run.memory_budget = *run.memory_budget * 85 / 100;
  const Trainer lean(toy.task(), run);
  EXPECT_LE(lean.memory().peak(), run.memory_budget);
  TrainingOptions fewer = run;
  fewer.recompute = lean.recomputed() - 1;
  EXPECT_GT(Trainer(toy.task(), fewer).memory().peak(), run.memory_budget);
  EXPECT_NEAR(measure(toy, run), 0.98, 0.03);
}

TEST_P(TrainingMemoryInMode, RunsItsLeanestPlansOnceTheBudgetIsLifted) {
  const Toy toy{.width = 32, .sides = {24, 32, 28}};
  TrainingOptions run = options_in_mode();
  run.memory_budget = 1;
  Trainer trainer(toy.task(), run);
  EXPECT_GT(trainer.recomputed(), 0);
  trainer.lift_budget();
  trainer.run();
  EXPECT_EQ(trainer.step(), run.steps);
}

TEST_P(TrainingMemoryInMode, CountsEveryFormOfBatchEvenOverTheBudget) {
  const Toy toy{.width = 32, .sides = {24, 32}};
  TrainingTask task = toy.task();
  // The smaller batch, which is planned last, needs the most memory.
  task.loss = [loss = task.loss](const Tensors& x) {
    return loss({concat(Tensors(x[0].size(2) == 24 ? 4 : 1, x[0]), 0)});
  };
  TrainingOptions run = options_in_mode();
  run.memory_budget = 1;
  Trainer trainer(task, run);
  const int64_t checked = trainer.memory().peak();
  EXPECT_GT(checked, Trainer(toy.task(), run).memory().peak());
  trainer.lift_budget();
  EXPECT_EQ(trainer.memory().peak(), checked);
}

TEST_P(TrainingMemoryInMode, AnImpossibleBudgetIsRefusedWithNothingAllocated) {
  TrainingOptions run = options_in_mode();
  run.memory_budget = 1 << 20;
  Trainer trainer(Toy{.width = 512}.task(), run);
  EXPECT_GT(trainer.memory().optimizer, 8 << 20);
  const AllocationMeter meter;
  EXPECT_REFUSAL(trainer.run(), "and may use 1");
  EXPECT_EQ(meter.peak(), 0);
  EXPECT_THAT(contents(), testing::IsEmpty());
}

TEST_P(TrainingMemoryInMode, TheStateIsNeverHeldTwice) {
  const Toy toy{.batch = 1, .width = 1024, .sides = {2}};
  TrainingOptions run = options_in_mode();
  run.ema_decay = 0.9;
  const TrainingMemory memory = Trainer(toy.task(), run).memory();
  EXPECT_LT(memory.working, memory.resting() * 2 / 3);
  EXPECT_NEAR(measure(toy, run), 0.96, 0.05);
}

INSTANTIATE_TEST_SUITE_P(, TrainingMemoryInMode, testing::Bool(),
                         [](const auto& mode) { return mode.param ? "eager" : "compiled"; });

TEST_F(Training, AHookMayHaveThePlansMemory) {
  const Toy toy{.width = 32, .sides = {32}};
  const auto peak_with = [&](bool needs_memory) {
    const auto sample = [](int64_t) {
      Buffer::allocate(64 << 20);
      return Measurements{};
    };
    const AllocationMeter meter;
    const Tensors weights = train(toy.task(), options(fmt::to_string(needs_memory), 2),
                                  {.hooks = {{1, false, needs_memory, sample}}});
    return std::pair(meter.peak() - (64 << 20), weights);
  };
  const auto [kept, expected] = peak_with(false);
  const auto [freed, weights] = peak_with(true);
  EXPECT_LT(freed, kept / 10);
  EXPECT_TRUE(same_bits(weights, expected));
}

}  // namespace
}  // namespace sfumato::test
