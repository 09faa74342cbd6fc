// Trains a small network with batch norm and dropout, and knows nothing of other processes.
// Usage: parallel_probe FOLDER [NAME=NUMBER]...

#include <unistd.h>

#include <csignal>
#include <map>
#include <random>

#include "sfumato/autodiff/checkpoint.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/nn/layers.h"
#include "sfumato/nn/training_layers.h"
#include "sfumato/ops/loss.h"
#include "sfumato/ops/ops.h"
#include "sfumato/train/trainer.h"

namespace {

using namespace sfumato;

constexpr int64_t kFeatures = 6;
constexpr int64_t kClasses = 4;

struct Block {
  Block(const Weights& weights, int64_t inputs, int64_t outputs)
      : linear(weights / "linear", inputs, outputs), norm(weights / "norm", outputs) {}

  Tensor operator()(const Tensor& x) const {
    return checkpoint([&] { return Dropout(0.25)(tanh(norm(linear(x)))); });
  }

  Linear linear;
  BatchNorm norm;
};

/// Batches of two sizes take turns. A quarter of the labels are ignored.
Tensors make_batch(int64_t number, int64_t smallest, int64_t data) {
  const int64_t size = smallest * (1 + number % 2);
  std::mt19937_64 random(1000 * data + number);
  std::vector<float> features(size * kFeatures);
  for (float& value : features) value = static_cast<float>(random() % 1000) / 250;
  std::vector<int64_t> labels(size);
  for (int64_t& label : labels) label = random() % 4 == 0 ? -100 : random() % kClasses;
  return {Tensor::from(features, {size, kFeatures}), Tensor::from(labels, {size}),
          sample_keys(7, number * 2 * smallest, size)};
}

void train(const char* folder, std::map<std::string, int64_t> given) {
  given.insert({{"steps", 3},
                {"batch", 8},
                {"width", 16},
                {"accumulation", 1},
                {"boldness", 1},
                {"at", -1}});
  const Weights weights = Weights::initialise(given["seed"]);
  const Block first(weights / "first", kFeatures, given["width"]);
  const Block second(weights / "second", given["width"], given["width"]);
  const Linear head(weights / "head", given["width"], kClasses);

  const auto sound_batch = [size = given["batch"], data = given["data"]](int64_t number) {
    return make_batch(number, size, data);
  };
  TrainingTask task{
      .state = weights.named_state(),
      .loss =
          [&](const Tensors& batch) {
            const TrainingMode training(batch[2]);
            return cross_entropy(head(second(first(batch[0]))), batch[1]);
          },
      .batch =
          [&, at = given["at"], signal = static_cast<int>(given["signal"])](int64_t number) {
            if (number == at && signal != 0) kill(getpid(), signal);
            require(number != at || signal != 0, "batch {} is unreadable", number);
            return sound_batch(number);
          },
      .batch_types = {types_of(sound_batch(0)), types_of(sound_batch(1))},
      .fingerprint = {{"the tag", std::to_string(given["tag"])}}};
  for (const auto& [name, weight] : weights.named_variables())
    task.weights.push_back({name, weight});

  Trainer trainer(task, {.folder = folder,
                         .steps = given["steps"],
                         .optimizer = SgdOptions{.momentum = 0.9},
                         .rate = {.peak = 0.05 * static_cast<double>(given["boldness"])},
                         .accumulation = given["accumulation"],
                         .eager = given["eager"] != 0,
                         .recompute = static_cast<int>(given["recompute"]),
                         .save_every_steps = given["save_every"]});
  fmt::println("threads {} memory {}", thread_count(), available_memory());
  const auto export_weights = [](int64_t step) {
    check_interrupt();  // As the writers of weight files do.
    fmt::println("exported step {}", step);
  };
  const auto note = [&](const std::string& sentence) {
    fmt::println(stderr, "{}", sentence);
    if (given["late_signal"] != 0 && sentence.starts_with("Saved")) raise(SIGUSR1);
  };
  try {
    trainer.run(
        {.on_step = [](const StepProgress& now) { fmt::println(stderr, "step {}", now.step); },
         .on_save = export_weights,
         .on_note = note});
  } catch (const Interrupted&) {
    fmt::println("stopped after step {}", trainer.step());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::map<std::string, int64_t> given;
  for (const std::string word : std::span(argv + 2, argv + argc)) {
    given[word.substr(0, word.find('='))] = std::stoll(word.substr(word.find('=') + 1));
  }
  train(argv[1], given);
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
