#include "sfumato/diffusion/image_encoder.h"

#include "sfumato/core/error.h"
#include "sfumato/core/finite.h"
#include "sfumato/diffusion/latents.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

/// The pixels from a corner on, from -1 to 1, as a tensor [1, H, W, 3].
Tensor read_tile(const Image& image, const Mask* hidden, int64_t left, int64_t top,
                 const TensorType& type) {
  const auto buffer = Buffer::allocate(type.bytes());
  auto* value = reinterpret_cast<float*>(buffer->data());
  for (int64_t y = top; y < top + type.shape[1]; ++y) {
    for (int64_t x = left; x < left + type.shape[2]; ++x) {
      const int64_t pixel = y * image.width + x;
      const bool is_hidden = hidden != nullptr && hidden->pixels[pixel] != 0;
      for (int64_t i = pixel * kColours; i < (pixel + 1) * kColours; ++i) {
        *value++ = is_hidden ? 0 : static_cast<float>(image.pixels[i]) / 127.5F - 1;
      }
    }
  }
  return {type, {buffer, {row_major(type.shape)}}};
}

}  // namespace

ImageEncoder::ImageEncoder(const DiffusionModel& model, ImageSize canvas, int64_t side,
                           PlanStore& plans)
    : factor_(model.config.vae.factor()),
      channels_(model.config.vae.latent_channels),
      tiling_(latent_size(model.config, canvas), side, /*factor=*/1) {
  const LatentScaling scaling(model.config);
  const auto encode = [&model, scaling](const Tensors& inputs) -> Tensors {
    const auto [mean, log_variance] = model.encoder()(permute(inputs[0], {0, 3, 1, 2}));
    const Tensors moments = {(mean - scaling.shift) * scaling.scale,
                             exp(0.5 * log_variance) * scaling.scale};
    return {permute(concat(moments, 1), {0, 2, 3, 1})};
  };
  const BackendScope backend(vae_backend());
  plan_ = plans.plan("encoder", encode, {tile_type()}).plan;
}

TensorType ImageEncoder::tile_type() const {
  return {DType::F32, {1, tile().height * factor_, tile().width * factor_, kColours}};
}

PlanMemory ImageEncoder::memory() const {
  PlanMemory memory = plan_->memory();
  memory.outputs += tile_type().bytes();
  return memory;
}

EncodedImage ImageEncoder::operator()(const Image& image, const Mask* hidden) const {
  const Tensor blended = tiling_.blend(2 * channels_, [&](int64_t left, int64_t top) {
    return plan_->run({read_tile(image, hidden, left * factor_, top * factor_, tile_type())})[0];
  });
  require(all_finite(blended),
          "the VAE gave NaN or infinity in place of a latent: its weights may be damaged");
  const Tensors moments = split(permute(blended, {0, 3, 1, 2}), 1, 2);
  return {moments[0], moments[1]};
}

}  // namespace sfumato
