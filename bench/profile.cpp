// Where the time of a guided step, a VAE decode or a LoRA's gradient goes, kernel by kernel.

#include <cstdio>

#include "kernel_times.h"
#include "sfumato/autodiff/grad.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/backend/cpu/precision.h"
#include "sfumato/core/torch_generator.h"
#include "sfumato/diffusion/adapters/adapter_set.h"
#include "sfumato/diffusion/model.h"
#include "sfumato/formats/image_size.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

constexpr std::string_view kUsage =
    "usage: profile MODEL unet|vae|lora [SIZE] [THREADS] [PRECISION]";

Tensor predict(const DiffusionModel& model, const Tensors& inputs) {
  const bool has_pooled_text = is_xl(model.config.family.kind);
  return model.unet(
      inputs[0], inputs[1],
      {inputs[2], has_pooled_text ? inputs[3] : Tensor(), has_pooled_text ? inputs[4] : Tensor()});
}

void profile(const DiffusionModel& model, std::string_view part, ImageSize size) {
  const ModelConfig& config = model.config;
  TorchGenerator random(0);
  const Tensor latent =
      random.normal({1, config.vae.latent_channels, size.height / config.vae.factor(),
                     size.width / config.vae.factor()});
  const auto inputs = [&](int64_t batch) {
    return Tensors{latent, full({1}, 500),
                   random.normal({batch, 77, config.unet.cross_attention_dim}),
                   random.normal({batch, config.text_encoders.back().projection_dim}),
                   random.normal({batch, kTimeIdCount})};
  };
  if (part == "vae") {
    const auto decode = [&](const Tensors& in) { return Tensors{model.decoder(in[0])}; };
    print_kernel_times(compile(decode), {latent});
  } else if (part == "unet") {
    const auto step = [&](const Tensors& in) { return Tensors{predict(model, in)}; };
    print_kernel_times(compile(step, {.steady_inputs = {2, 3, 4}}), inputs(2));
  } else {
    require(part == "lora", "{}", kUsage);
    const AdapterSet adapters(model, {.rank = 16});
    Variables factors;
    for (const auto& [name, factor] : adapters.variables()) factors.push_back(factor);
    const auto gradients = [&](const Tensors& in) {
      return value_and_grad([&] { return mean(square(predict(model, in))); }, factors).gradients;
    };
    print_kernel_times(compile(gradients, {.recompute = 0}), inputs(1));
  }
}

}  // namespace
}  // namespace sfumato

int main(int count, char** words) try {
  using namespace sfumato;
  require(count >= 3, "{}", kUsage);
  if (count > 4) set_thread_count(std::stoi(words[4]));
  const BackendScope scope(cpu_backend(parse_precision(count > 5 ? words[5] : "auto")));
  profile(DiffusionModel(words[1]), words[2], ImageSize::parse(count > 3 ? words[3] : "512"));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
