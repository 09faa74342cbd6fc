// Where the time of a guided step and of a VAE decode goes, kernel by kernel.
//
//   profile MODEL_FOLDER unet|vae [LATENT_SIDE] [THREADS] [PRECISION]

#include <cstdio>

#include "kernel_times.h"
#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/compiler/compile.h"
#include "sfumato/core/torch_generator.h"
#include "sfumato/diffusion/model_folder.h"
#include "sfumato/formats/config.h"
#include "sfumato/models/unet.h"
#include "sfumato/models/vae.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

void profile_part(const std::filesystem::path& folder, int64_t side) {
  const Config config = Config::read(folder / "config.json");
  const Weights weights = Weights::load(find_weights(folder));
  TorchGenerator random(0);
  if (folder.filename() == "vae") {
    const VaeConfig settings = VaeConfig::from(config);
    const VaeDecoder decoder(weights, settings);
    print_kernel_times(compile([&](const Tensors& in) { return Tensors{decoder(in[0])}; }),
                       {random.normal({1, settings.latent_channels, side, side})});
    return;
  }
  const UNetConfig settings = UNetConfig::from(config);
  const UNet unet(weights, settings);
  const auto step = [&](const Tensors& in) { return Tensors{unet(in[0], in[1], {in[2]})}; };
  print_kernel_times(compile(step, {.steady_inputs = {2}}),
                     {random.normal({1, settings.in_channels, side, side}), full({1}, 500),
                      random.normal({2, 77, config.get<int64_t>("cross_attention_dim", 0)})});
}

}  // namespace
}  // namespace sfumato

int main(int count, char** words) try {
  sfumato::require(count >= 3,
                   "usage: profile MODEL_FOLDER unet|vae [LATENT_SIDE] [THREADS] [PRECISION]");
  if (count > 4) sfumato::set_thread_count(std::stoi(words[4]));
  const sfumato::BackendScope scope(sfumato::default_backend().with_precision(
      sfumato::parse_precision(count > 5 ? words[5] : "auto")));
  sfumato::profile_part(std::filesystem::path(words[1]) / words[2],
                        count > 3 ? std::stoll(words[3]) : 64);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
