#include "fine_tuning.h"

#include <charconv>
#include <csignal>
#include <random>

#include "sfumato/core/device.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/models/classifier_folder.h"
#include "sfumato/ops/loss.h"
#include "sfumato/ops/training_mode.h"
#include "sfumato/train/parallel/process_group.h"
#include "sfumato/train/trainer.h"

namespace example {
namespace {

using namespace sfumato;
namespace fs = std::filesystem;

constexpr int64_t kBatchSize = 16;
constexpr uint64_t kSeed = 0;
/// The head starts from nothing, so it learns faster than the body.
constexpr double kHeadRateFactor = 10;

template <class T>
T positive(std::string_view name, std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require(error == std::errc() && end == text.end() && value > 0, "{} cannot be {:?}", name, text);
  return value;
}

/// The model's inputs, the labels and the keys for dropout. Each label is drawn equally often.
Tensors make_batch(const FineTuning& job, int64_t number) {
  std::mt19937_64 random(kSeed + number);
  std::vector<std::string> chosen;
  std::vector<int64_t> labels;
  for (int64_t i = 0; i < kBatchSize; ++i) {
    labels.push_back(random() % job.examples.size());
    const std::vector<std::string>& members =
        std::next(job.examples.begin(), labels.back())->second;
    chosen.push_back(members[random() % members.size()]);
  }
  Tensors batch = job.prepare(chosen);
  batch.push_back(Tensor::from(labels, {kBatchSize}));
  batch.push_back(sample_keys(kSeed, number * kBatchSize, kBatchSize));
  return batch;
}

TrainingTask make_task(const FineTuning& job) {
  TrainingTask task{.state = job.body.named_state(),
                    .loss =
                        [&](const Tensors& batch) {
                          const TrainingMode training(batch.back());
                          return cross_entropy(job.logits(batch), batch[batch.size() - 2]);
                        },
                    .batch = [&](int64_t number) { return make_batch(job, number); },
                    .batch_types = {types_of(make_batch(job, 0))},
                    .fingerprint = {{"the model and data", job.digest.substr(0, 12)}}};
  for (const auto& [name, weight] : job.body.named_variables()) {
    task.weights.push_back({name, weight});
  }
  for (const auto& [name, weight] : job.head.named_variables()) {
    task.weights.push_back({name, weight, kHeadRateFactor});
  }
  return task;
}

}  // namespace

Arguments Arguments::parse(int argc, char** argv, double default_rate) {
  require(argc >= 4 && argc <= 6, "usage: {} MODEL DATA OUTPUT [STEPS [RATE]]",
          fs::path(argv[0]).filename().string());
  Arguments arguments{.model = argv[1], .data = argv[2], .output = argv[3], .rate = default_rate};
  if (argc > 4) arguments.steps = positive<int64_t>("STEPS", argv[4]);
  if (argc > 5) arguments.rate = positive<double>("RATE", argv[5]);
  require(!fs::exists(arguments.output / "config.json") ||
              fs::exists(arguments.output / "state.safetensors"),
          "{} holds another model: choose a new folder", argv[3]);
  return arguments;
}

Labels labels_of(const Examples& examples, const fs::path& data) {
  require(examples.size() >= 2, "a classifier needs two classes or more, and {} has {}",
          data.string(), examples.size());
  Labels labels;
  for (const auto& [label, members] : examples) labels.push_back(label);
  return labels;
}

void fine_tune(const FineTuning& job, const Arguments& arguments) {
  Trainer trainer(make_task(job), {.folder = arguments.output,
                                   .steps = arguments.steps,
                                   .rate = {.peak = arguments.rate, .warmup_steps = 10},
                                   .memory_budget = available_compute_memory() / 10 * 9});
  job.body.read();

  const auto report = [](const StepProgress& now) {
    if (now.step % 10 != 0 && now.step != now.steps) return;
    fmt::println(stderr, "step {}/{}  loss {:.4f}  {:.0f} s left", now.step, now.steps,
                 now.smoothed_loss, now.seconds_left);
  };
  const auto save = [&](int64_t) {
    write_classifier(arguments.output, trainer.weights(), job.files);
  };
  std::signal(SIGINT, [](int) { request_interrupt(); });
  trainer.run({.on_step = report, .on_save = save, .on_note = [](const std::string& note) {
                 fmt::println(stderr, "{}", note);
               }});
  if (ProcessGroup::world().leads()) fmt::println("{}", arguments.output.string());
}

}  // namespace example
