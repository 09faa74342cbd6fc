#include "sfumato/diffusion/image_decoder.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "sfumato/core/error.h"
#include "sfumato/diffusion/latents.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

uint8_t to_byte(float value) {
  return static_cast<uint8_t>(std::nearbyint(std::clamp(value / 2 + 0.5F, 0.0F, 1.0F) * 255));
}

}  // namespace

ImageDecoder::ImageDecoder(const DiffusionModel& model, ImageSize canvas, int64_t side,
                           PlanStore& plans)
    : canvas_(canvas), tiling_(latent_size(model.config, canvas), side, model.config.vae.factor()) {
  const LatentScaling scaling(model.config);
  const auto decode = [&model, scaling](const Tensors& inputs) -> Tensors {
    return {permute(model.decoder(inputs[0] / scaling.scale + scaling.shift), {0, 2, 3, 1})};
  };
  const Shape shape = {1, model.config.vae.latent_channels, tile().height, tile().width};
  const BackendScope backend(vae_backend());
  plan_ = plans.plan("decoder", decode, {{DType::F32, shape}}).plan;
}

PlanMemory ImageDecoder::memory() const {
  PlanMemory memory = plan_->memory();
  memory.outputs +=
      canvas_.width * canvas_.height * kColours * (size_of(DType::F32) + size_of(DType::U8));
  return memory;
}

Image ImageDecoder::operator()(const Tensor& latent) const {
  const Tensor blended = tiling_.blend(kColours, [&](int64_t left, int64_t top) {
    const Tensor strip = slice(latent, 2, top, top + tile().height);
    return plan_->run({slice(strip, 3, left, left + tile().width)})[0];
  });
  const std::span values(reinterpret_cast<const float*>(blended.data()), blended.element_count());
  require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
          "the VAE gave NaN or infinity in place of an image: its weights may be damaged");
  Image image = {canvas_.width, canvas_.height, std::vector<uint8_t>(values.size())};
  std::ranges::transform(values, image.pixels.begin(), to_byte);
  return image;
}

}  // namespace sfumato
