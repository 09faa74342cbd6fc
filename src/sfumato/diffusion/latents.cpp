#include "sfumato/diffusion/latents.h"

namespace sfumato {

ImageSize latent_size(const ModelConfig& model, ImageSize canvas) {
  return {canvas.width / model.vae.factor(), canvas.height / model.vae.factor()};
}

Shape latent_shape(const ModelConfig& model, ImageSize canvas, int64_t batch) {
  const auto [width, height] = latent_size(model, canvas);
  return {batch, model.vae.latent_channels, height, width};
}

LatentScaling::LatentScaling(const ModelConfig& model) {
  const VaeConfig& vae = model.vae;
  std::vector<double> shifts(vae.latent_channels, 0);
  std::vector<double> scales(vae.latent_channels, vae.scaling_factor);
  if (model.family.uses_latent_statistics && !vae.latents_mean.empty() &&
      !vae.latents_std.empty()) {
    shifts = vae.latents_mean;
    for (size_t i = 0; i < scales.size(); ++i) scales[i] /= vae.latents_std.at(i);
  }
  const Shape channels = {1, vae.latent_channels, 1, 1};
  shift = Tensor::from(shifts, channels, DType::F32);
  scale = Tensor::from(scales, channels, DType::F32);
}

const Backend& vae_backend() {
  const Backend& backend = BackendScope::current();
  return backend.precision() == Precision::F16 ? backend.with_precision(Precision::BF16) : backend;
}

}  // namespace sfumato
