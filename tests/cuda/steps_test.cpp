// How often the host waits for a mock GPU in a step of training or sampling. Every download waits.

#include <cmath>

#include "cuda/mock_gpu.h"
#include "sfumato/backend/cuda/cuda.h"
#include "sfumato/diffusion/samplers/sampler.h"
#include "sfumato/formats/config.h"
#include "sfumato/ops/ops.h"
#include "sfumato/train/trainer.h"
#include "support/scratch.h"
#include "support/tensors.h"

namespace sfumato::test {
namespace {

using testing::Each;

class MockSteps : public Scratch {
 protected:
  void SetUp() override { cuda::substitute_api(&MockGpu::api()); }
  void TearDown() override { cuda::substitute_api(nullptr); }

  static const Backend& gpu() { return cuda_backend(kMockOrdinal, Precision::F32); }

  TrainingOptions options(const std::string& name, const std::string& optimizer) const {
    return {.folder = folder / (name + optimizer),
            .steps = 6,
            .optimizer = optimizer_named(optimizer),
            .rate = {.peak = 0.01},
            .accumulation = 2,
            .ema_decay = 0.5,
            .precision = DType::F16};
  }

  static Tensors saved_tensors(const TrainingOptions& run) {
    Tensors tensors;
    for (const auto& [name, tensor] : read_safetensors(run.folder / "state.safetensors")) {
      tensors.push_back(tensor);
    }
    return tensors;
  }
};

/// Batches 0 and 7 have a finite loss and a gradient that is NaN. `offset` is added to each loss.
TrainingTask roots(float offset = 0) {
  const Variable weight(Tensor::from<float>({1, 2, 3, 4}, {2, 2}));
  return {.weights = {{"w", weight}},
          .loss = [=](const Tensors& x) { return sum(sqrt(weight.value() * x[0])) + x[1]; },
          .batch =
              [=](int64_t number) {
                const auto factor = static_cast<float>(number % 7);
                return Tensors{Tensor::from<float>({factor}, {}),
                               Tensor::from<float>({offset}, {})};
              },
          .batch_types = {TensorTypes(2, TensorType{DType::F32, {}})}};
}

TEST_F(MockSteps, ATrainingStepWaitsOnceWhetherItIsTakenOrSkipped) {
  const BackendScope scope(gpu());
  for (const std::string optimizer : {"adamw", "prodigy"}) {
    SCOPED_TRACE(optimizer);
    std::vector<int64_t> waits;
    std::vector<int64_t> replays;
    MockGpu before = MockGpu::instance();
    const auto count = [&](const StepProgress& progress) {
      const MockGpu& now = MockGpu::instance();
      if (progress.step > 2) {
        waits.push_back(now.waits - before.waits);
        replays.push_back(now.replays - before.replays);
      }
      before = now;
    };
    Trainer(roots(), options("run", optimizer)).run({.on_step = count});
    EXPECT_THAT(waits, testing::ElementsAre(1, 1, 1, 1));
    EXPECT_THAT(replays, Each(6));  // Two gradients, two norms, and the update's two plans.
  }
}

TEST_F(MockSteps, TrainingSkipsClipsAndReportsAsOnTheCpu) {
  const auto train = [](const Backend& backend, const TrainingOptions& run) {
    const BackendScope scope(backend);
    std::vector<StepProgress> steps;
    Trainer(roots(), run).run({.on_step = [&](const StepProgress& step) {
      steps.push_back(step);
    }});
    return steps;
  };
  for (const std::string optimizer : {"adamw", "prodigy"}) {
    SCOPED_TRACE(optimizer);
    const TrainingOptions on_cpu = options("cpu", optimizer);
    const TrainingOptions on_gpu = options("gpu", optimizer);
    const std::vector<StepProgress> expected = train(default_backend(), on_cpu);
    const std::vector<StepProgress> steps = train(gpu(), on_gpu);
    ASSERT_EQ(steps.size(), expected.size());
    for (size_t i = 0; i < steps.size(); ++i) {
      EXPECT_EQ(steps[i].skipped, i == 0 || i == 3);
      EXPECT_EQ(steps[i].loss_scale, expected[i].loss_scale);
      EXPECT_NEAR(steps[i].loss / expected[i].loss, 1, 1e-5);
      EXPECT_NEAR(steps[i].rate / expected[i].rate, 1, 1e-5);
      if (steps[i].skipped) continue;
      EXPECT_NEAR(steps[i].gradient_norm / expected[i].gradient_norm, 1, 1e-5);
    }
    EXPECT_TRUE(close(saved_tensors(on_gpu), saved_tensors(on_cpu), 1e-4));
  }
}

TEST_F(MockSteps, AnInfiniteLossWithFiniteGradientsChangesNoWeight) {
  const BackendScope scope(gpu());
  TrainingTask task = roots(INFINITY);
  task.batch = [batch = task.batch](int64_t) { return batch(1); };
  EXPECT_REFUSAL(Trainer(task, options("run", "adamw")).run(), "the loss is infinite");
  EXPECT_THAT(task.weights[0].weight.value().to_vector(), testing::ElementsAre(1, 2, 3, 4));
}

TEST_F(MockSteps, NoSamplerWaits) {
  const BackendScope scope(gpu());
  Random random(1);
  const auto noise = [&] { return uniform(random, {DType::F32, {1, 4, 2, 2}}); };
  const auto model = [](const Tensor& x, const Step&) { return 0.5 * x; };
  const Config scheduler({{"clip_sample", false}});
  for (const std::string_view name : sampler_names()) {
    const Sampler sampler(scheduler, {.steps = 4, .kind = parse_sampler(name)});
    const int64_t waits = MockGpu::instance().waits;
    const Tensor latent = sampler.sample(sampler.start(noise()), model, noise);
    EXPECT_EQ(latent.storage().buffer->device(), gpu().device()) << name;
    EXPECT_EQ(MockGpu::instance().waits, waits) << name;
  }
}

}  // namespace
}  // namespace sfumato::test
