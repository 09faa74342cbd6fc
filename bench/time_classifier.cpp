// Prints the best seconds of a classifier's inference or training step, with new weights.
//
//   time_classifier CONFIG infer|train BATCH SIZE THREADS RUNS
//
// SIZE is a picture's side or a text's tokens. With 0 runs it prints where the time goes instead.

#include "kernel_times.h"
#include "sfumato/autodiff/grad.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/torch_generator.h"
#include "sfumato/models/bert.h"
#include "sfumato/models/image_classifier.h"
#include "sfumato/ops/ops.h"
#include "sfumato/optim/optimizer.h"

namespace sfumato {
namespace {

using Model = std::function<Tensor(const Tensor&)>;

bool is_bert(const Config& config) { return config.get<std::string>("model_type") == "bert"; }

Model build(const Weights& weights, const Config& config) {
  if (!is_bert(config)) return ImageClassifier(weights, ImageClassifierConfig::from(config));
  const BertClassifier bert(weights, BertConfig::from(config));
  return [=](const Tensor& ids) { return bert({ids, not_equal(ids, 0)}); };
}

/// The input, the labels and the keys for dropout.
Tensors make_batch(const Config& config, int64_t count, int64_t size) {
  return {is_bert(config) ? reshape(arange(count * size) + 1, {count, size})
                          : TorchGenerator(0).normal({count, 3, size, size}),
          Tensor::from(std::vector<int64_t>(count), {count}), sample_keys(0, 0, count)};
}

Compiled inference(const Config& config) {
  const Weights drawn = Weights::initialise(0);
  build(drawn, config);
  const Model model = build(Weights::from(drawn.tensors(), "the new weights"), config);
  return compile([=](const Tensors& batch) { return Tensors{model(batch[0])}; });
}

Compiled training_step(const Config& config) {
  const Weights weights = Weights::initialise(0);
  const Model model = build(weights, config);
  Trainables trainables;
  for (const auto& [name, weight] : weights.named_variables()) trainables.push_back({name, weight});
  const std::shared_ptr<Optimizer> optimizer = Optimizer::make(trainables, AdamWOptions());
  const auto step = [=](const Tensors& batch) {
    const TrainingMode training(batch[2]);
    const auto [loss, gradients] = value_and_grad(
        [&] { return cross_entropy(model(batch[0]), batch[1]); }, weights.variables());
    optimizer->step(gradients, full({}, 1e-6));
    return Tensors{loss};
  };
  return compile(step, {.recompute = 0});
}

}  // namespace
}  // namespace sfumato

int main(int count, char** words) try {
  using namespace sfumato;
  require(count == 7, "usage: time_classifier CONFIG infer|train BATCH SIZE THREADS RUNS");
  set_thread_count(std::stoi(words[5]));
  const Config config = Config::read(words[1]);
  const Tensors batch = make_batch(config, std::stoll(words[3]), std::stoll(words[4]));
  const Compiled function =
      words[2] == std::string_view("train") ? training_step(config) : inference(config);
  if (const int runs = std::stoi(words[6]); runs > 0) {
    fmt::println("{}", best_seconds(function, batch, runs));
  } else {
    print_kernel_times(function, batch);
  }
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
