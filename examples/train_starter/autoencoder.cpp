#include "autoencoder.h"

#include <algorithm>
#include <random>

#include "sfumato/compiler/compile.h"
#include "sfumato/core/torch_generator.h"
#include "sfumato/models/vae.h"
#include "sfumato/ops/ops.h"
#include "training.h"

namespace starter {
namespace {

using namespace sfumato;

constexpr const char* kFile = "vae/diffusion_pytorch_model.safetensors";
constexpr double kKlWeight = 2e-3;

// Eight latent channels at a factor of four keep fine lines, and let the network be narrow.
VaeConfig vae_config() {
  return {.latent_channels = 8,
          .block_out_channels = {16, 32, 64},
          .norm_num_groups = 1,
          .mid_block_add_attention = false,
          .use_quant_conv = false,
          .use_post_quant_conv = false,
          .scaling_factor = 1};
}

void save_vae(const std::filesystem::path& file, const TensorMap& tensors) {
  save_model(file, vae_config().to_config().set("sample_size", kImageSize), tensors);
}

struct Crops {
  int64_t side;
  int64_t count;
};

/// Many small crops teach more than a few whole images that cost the same. The last steps see
/// whole images, whose statistics the norms will meet in use.
Crops crops_at(double progress) {
  if (progress < 0.45) return {16, 24};
  return progress < 0.85 ? Crops{32, 10} : Crops{kImageSize, 5};
}

/// `pixels` are those of Dataset::images.
Tensor random_crops(const std::vector<float>& pixels, Crops crops, std::mt19937& random) {
  constexpr int64_t kPlane = kImageSize * kImageSize;
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  std::vector<float> values;
  for (int64_t crop = 0; crop < crops.count; ++crop) {
    const float* corner = pixels.data() + below(std::ssize(pixels) / (3 * kPlane)) * 3 * kPlane;
    corner += below(kImageSize - crops.side + 1) * kImageSize;
    corner += below(kImageSize - crops.side + 1);
    for (int64_t row = 0; row < 3 * crops.side; ++row) {
      const float* start = corner + row / crops.side * kPlane + row % crops.side * kImageSize;
      values.insert(values.end(), start, start + crops.side);
    }
  }
  return Tensor::from(values, {crops.count, 3, crops.side, crops.side});
}

/// Rescales the saved VAE's latent channels so that its noise is the same in each, and their mean
/// square is 1. An error then costs the picture about as much in any channel, so the UNet's loss
/// spends its effort where it shows. What the VAE reconstructs does not change.
void balance_latents(const Tensor& images, const std::filesystem::path& file) {
  const int64_t count = std::min<int64_t>(64, images.size(0));
  TensorMap tensors = read_safetensors(file);
  const VaeEncoder encoder(Weights::load(file, "vae"), vae_config());
  const auto [centre, log_variance] =
      encoder(take(images, 0, arange(count) * (images.size(0) / count)));
  const auto per_channel = [](const Tensor& x) { return reshape(x, {-1, 1, 1}); };
  const Tensor precision = 1 / mean(exp(log_variance / 2), {0, 2, 3});
  const Tensor scale = precision / sqrt(mean(square(centre * per_channel(precision))));

  // The encoder's last layer gives the centres, then the log variances.
  const Tensor gain = concat({scale, full(scale.shape(), 1)}, 0);
  const Tensor shift = concat({zeros(scale.type()), 2 * log(scale)}, 0);
  Tensor& out_weight = tensors["encoder.conv_out.weight"];
  Tensor& out_bias = tensors["encoder.conv_out.bias"];
  Tensor& in_weight = tensors["decoder.conv_in.weight"];
  out_weight = out_weight * unsqueeze(per_channel(gain), 1);
  out_bias = out_bias * gain + shift;
  in_weight = in_weight / per_channel(scale);
  save_vae(file, tensors);
}

}  // namespace

void train_autoencoder(const Dataset& data, int64_t steps, const std::filesystem::path& model) {
  const VaeConfig config = vae_config();
  const Weights weights = Weights::initialise(1, "vae");
  const VaeEncoder encoder(weights, config);
  const VaeDecoder decoder(weights, config);
  scale_weights(weights, ".conv2.", 0);  // Each residual block starts by passing its input on.

  const std::vector<float> pixels = data.images.to_vector();
  const auto batch_of = [&](Crops crops, int64_t seed) {
    std::mt19937 random(seed);
    const int64_t side = crops.side / config.factor();
    return Tensors{
        random_crops(pixels, crops, random),
        TorchGenerator(random()).normal({crops.count, config.latent_channels, side, side})};
  };
  TrainingTask task{.fingerprint = {{"the images' hash", digest_of(data.images)}}};
  add_weights(task.weights, weights);
  task.batch = [&](int64_t step) {
    return batch_of(crops_at(static_cast<double>(step) / static_cast<double>(steps)), step);
  };
  for (const double progress : {0.0, 0.5, 1.0}) {
    task.batch_types.push_back(types_of(batch_of(crops_at(progress), 0)));
  }
  task.loss = [&](const Tensors& batch) {
    const auto [centre, log_variance] = encoder(batch[0]);
    const Tensor error = decoder(centre + exp(log_variance / 2) * batch[1]) - batch[0];
    const Tensor divergence = (square(centre) + exp(log_variance) - log_variance - 1) / 2;
    return mean(abs(error) + square(error)) + kKlWeight * mean(divergence);
  };
  train({.task = task,
         .peak_rate = 1.5e-3,
         .steps = steps,
         .folder = model / "training/vae",
         .save = [&] { save_vae(model / kFile, weights.tensors()); }});
  balance_latents(data.images, model / kFile);
}

Tensor encode_images(const Dataset& data, const std::filesystem::path& model) {
  const VaeConfig config = VaeConfig::from(Config::read(model / "vae/config.json"));
  const VaeEncoder encoder(Weights::load(model / kFile, "vae"), config);
  const Compiled encode = compile(
      [&](const Tensors& x) { return Tensors{encoder(x[0]).mean * config.scaling_factor}; });
  Tensors latents = split(data.images, 0, data.images.size(0));
  for (Tensor& latent : latents) latent = encode({latent})[0];
  return concat(latents, 0);
}

}  // namespace starter
