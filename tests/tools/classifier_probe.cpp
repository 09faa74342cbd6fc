// Runs a compiled classifier between safetensors files, and fails if a plan uses a reference
// kernel.
//
// classifier_probe MODEL IN OUT
//
// IN has "pixel_values", or "input_ids", "attention_mask" and "token_type_ids". OUT gets "logits".
// If IN has "labels" too, it is a training step: OUT gets "loss", each weight's gradient under the
// weight's name, and the running statistics after the step.

#include <exception>

#include "sfumato/autodiff/grad.h"
#include "sfumato/compiler/compile.h"
#include "sfumato/models/bert.h"
#include "sfumato/models/classifier_folder.h"
#include "sfumato/models/image_classifier.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

using Model = std::function<Tensor(const Tensors&)>;

Model build(const Weights& weights, const Config& config) {
  if (config.get<std::string>("model_type") != "bert") {
    const ImageClassifier model(weights, ImageClassifierConfig::from(config));
    return [=](const Tensors& x) { return model(x[0]); };
  }
  const auto on_tokens = [](auto model) -> Model {
    return [=](const Tensors& x) { return model({x[0], x[1], x[2]}); };
  };
  if (config.get<std::vector<std::string>>("architectures").at(0) == "BertForMaskedLM") {
    return on_tokens(BertMaskedLanguageModel(weights, BertConfig::from(config)));
  }
  return on_tokens(BertClassifier(weights, BertConfig::from(config)));
}

Tensors run_compiled(const Function& function, const Tensors& inputs) {
  const Compiled compiled = compile(function);
  for (const StepReport& step : compiled.plan(types_of(inputs))->steps()) {
    require(step.fallback.empty(), "{} in {} falls back: {}", step.signature, step.module,
            step.fallback);
  }
  return compiled(inputs);
}

TensorMap train(const Model& model, const Weights& weights, Tensors inputs, const Tensor& labels) {
  inputs.push_back(sample_keys(1, 0, labels.size(0)));
  const auto step = [&](const Tensors& batch) {
    const TrainingMode training(batch.back());
    const auto loss = [&] {
      const Tensor logits = model(batch);
      return cross_entropy(reshape(logits, {-1, logits.size(-1)}), reshape(labels, {-1}));
    };
    auto [value, results] = value_and_grad(loss, weights.variables());
    results.push_back(value);
    return results;
  };
  const Tensors results = run_compiled(step, inputs);
  TensorMap out = weights.tensors();
  for (size_t i = 0; const auto& [name, _] : weights.named_variables()) out[name] = results[i++];
  out["loss"] = results.back();
  return out;
}

TensorMap run(const std::filesystem::path& folder, const TensorMap& in) {
  Tensors inputs;
  for (const char* name : {"pixel_values", "input_ids", "attention_mask", "token_type_ids"}) {
    if (in.contains(name)) inputs.push_back(in.at(name));
  }
  const std::filesystem::path file = find_weights(folder);
  Weights weights = in.contains("input_ids") ? Bert::load_weights(file) : Weights::load(file);
  if (in.contains("labels")) weights = weights.trainable();
  const Model model = build(weights, Config::read(folder / "config.json"));
  weights.read();
  if (in.contains("labels")) return train(model, weights, inputs, in.at("labels"));
  return {{"logits", run_compiled([&](const Tensors& x) { return Tensors{model(x)}; }, inputs)[0]}};
}

}  // namespace
}  // namespace sfumato

int main(int argc, char** argv) try {
  using namespace sfumato;
  if (argc != 4) return 2;
  write_safetensors(argv[3], run(resolve_classifier(argv[1]), read_safetensors(argv[2])));
  return 0;
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
