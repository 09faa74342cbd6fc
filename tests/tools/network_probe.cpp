// Runs compiled networks between safetensors files, and fails if a plan uses a reference kernel.
//
// network_probe IN OUT vae FOLDER            encodes "image" and decodes "latent"
// network_probe IN OUT unet FOLDER [NET...]  predicts, steered by ControlNets with their "weights"
// network_probe IN OUT text FOLDER           encodes "ids" with a whole model's text encoders
//
// The variable PRECISION chooses the back end.

#include <cstdlib>
#include <exception>

#include "sfumato/compiler/compile.h"
#include "sfumato/core/backend.h"
#include "sfumato/core/error.h"
#include "sfumato/diffusion/text_conditioning.h"
#include "sfumato/models/controlnet.h"
#include "sfumato/models/unet.h"
#include "sfumato/models/vae.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

using Folders = std::vector<std::filesystem::path>;

template <class Network, class Settings>
Network load(const std::filesystem::path& folder) {
  return {Weights::load(folder / "diffusion_pytorch_model.safetensors"),
          Settings::from(Config::read(folder / "config.json"))};
}

Tensors run_compiled(const Function& function, const Tensors& inputs) {
  TensorTypes types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  const auto plan = compile(function).plan(types);
  for (const StepReport& step : plan->steps()) {
    require(step.fallback.empty(), "{} in {} falls back: {}", step.kernel, step.module,
            step.fallback);
  }
  return plan->run(inputs);
}

TensorMap run_vae(const TensorMap& in, const Folders& folders) {
  const auto encoder = load<VaeEncoder, VaeConfig>(folders.at(0));
  const auto decoder = load<VaeDecoder, VaeConfig>(folders.at(0));
  const auto both = [&](const Tensors& x) -> Tensors {
    const VaePosterior posterior = encoder(x[0]);
    return {posterior.mean, posterior.log_variance, decoder(x[1])};
  };
  const Tensors out = run_compiled(both, {in.at("image"), in.at("latent")});
  return {{"mean", out[0]}, {"log_variance", out[1]}, {"image", out[2]}};
}

TensorMap run_text(const TensorMap& in, const Folders& folders) {
  const DiffusionModel model(folders.at(0));
  const Tensor& ids = in.at("ids");
  Tensors tokens;
  for (const ClipConfig& config : model.config.text_encoders) {
    std::vector<int64_t> positions;
    for (const Tensor& row : split(ids, 0, ids.size(0))) {
      positions.push_back(config.pooled_position(row.to_vector<int32_t>()));
    }
    tokens.insert(tokens.end(), {unsqueeze(ids, 1), Tensor::from(positions, {ids.size(0)})});
  }
  const Tensors out = compile([&](const Tensors& x) { return encode_tokens(model, x); })(tokens);
  return {{"context", out.front()}, {"pooled", out.back()}};
}

TensorMap run_unet(const TensorMap& in, const Folders& folders) {
  const auto unet = load<UNet, UNetConfig>(folders.at(0));
  std::vector<ControlNet> nets;
  Tensors hints;
  for (size_t i = 1; i < folders.size(); ++i) {
    nets.push_back(load<ControlNet, ControlNetConfig>(folders[i]));
    const auto embed = [&](const Tensors& x) -> Tensors { return {nets.back().embed_hint(x[0])}; };
    hints.push_back(run_compiled(embed, {in.at("hint")})[0]);
  }
  const auto predict = [&](const Tensors& x) -> Tensors {
    const Conditioning conditioning = {.context = x[2], .pooled_text = x[3], .time_ids = x[4]};
    Tensors residuals;
    for (int64_t i = 0; i < std::ssize(nets); ++i) {
      residuals = add_residuals(residuals, nets[i](x[0], x[1], conditioning, hints[i]),
                                reshape(slice(x[5], 0, i, i + 1), {-1, 1, 1, 1}));
    }
    return {unet(x[0], x[1], conditioning, residuals)};
  };
  Tensors inputs;
  for (const char* name : {"sample", "timestep", "context", "pooled", "time_ids", "weights"}) {
    inputs.push_back(in.at(name));
  }
  return {{"prediction", run_compiled(predict, inputs)[0]}};
}

}  // namespace
}  // namespace sfumato

int main(int argc, char** argv) try {
  using namespace sfumato;
  if (argc < 5) return 2;
  const std::map<std::string, decltype(&run_vae)> modes{
      {"vae", run_vae}, {"text", run_text}, {"unet", run_unet}};
  const char* precision = std::getenv("PRECISION");
  const BackendScope scope(
      default_backend().with_precision(parse_precision(precision ? precision : "f32")));
  const auto run = modes.at(argv[3]);
  write_safetensors(argv[2], run(read_safetensors(argv[1]), {argv + 4, argv + argc}));
  return 0;
} catch (const std::exception& error) {
  fmt::println(stderr, "{}", error.what());
  return 1;
}
