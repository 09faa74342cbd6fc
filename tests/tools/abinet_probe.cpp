// Runs a compiled ABINet between safetensors files.
//
// abinet_probe MODEL IN OUT PRECISION
//
// IN has "pictures", and OUT gets "logits". If IN has "targets" too, it is a training step: OUT
// gets "loss", each weight's gradient under the weight's name, and the running statistics after it.

#include "sfumato/autodiff/grad.h"
#include "sfumato/compiler/compile.h"
#include "sfumato/core/backend.h"
#include "sfumato/ocr/model_file.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

TensorMap run(const ocr::ModelFile& file, const TensorMap& in) {
  const Tensor& pictures = in.at("pictures");
  if (!in.contains("targets")) {
    const Abinet model(file.weights(), file.config);
    const auto read = [&](const Tensors& x) { return Tensors{model(x[0])}; };
    return {{"logits", compile(read)({pictures})[0]}};
  }
  const Weights weights = file.weights().trainable();
  const Abinet model(weights, file.config);
  weights.read();
  const auto step = [&](const Tensors& batch) {
    const TrainingMode training(batch[2]);
    auto [loss, results] =
        value_and_grad([&] { return model.loss(batch[0], batch[1]); }, weights.variables());
    results.push_back(loss);
    return results;
  };
  const Tensors results =
      compile(step)({pictures, in.at("targets"), sample_keys(0, 0, pictures.size(0))});
  TensorMap out = weights.tensors();
  for (size_t i = 0; const auto& [name, _] : weights.named_variables()) out[name] = results[i++];
  out["loss"] = results.back();
  return out;
}

}  // namespace
}  // namespace sfumato

int main(int argc, char** argv) try {
  using namespace sfumato;
  if (argc != 5) return 2;
  const BackendScope scope(default_backend().with_precision(parse_precision(argv[4])));
  write_safetensors(argv[3], run(ocr::ModelFile::open(argv[1]), read_safetensors(argv[2])));
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
