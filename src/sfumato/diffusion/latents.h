#pragma once

#include "sfumato/core/backend.h"
#include "sfumato/diffusion/model.h"
#include "sfumato/formats/image_size.h"

namespace sfumato {

/// In latent positions, for a size that is a multiple of the VAE's factor.
ImageSize latent_size(const ModelConfig& model, ImageSize canvas);

/// [batch, C, H, W]
Shape latent_shape(const ModelConfig& model, ImageSize canvas, int64_t batch = 1);

/// The UNet was trained on (the VAE's latent - shift) x scale. Both are [1, C, 1, 1].
struct LatentScaling {
  explicit LatentScaling(const ModelConfig& model);

  Tensor shift;
  Tensor scale;
};

/// The back end to plan a VAE with: the current one, but in BF16 where that is in F16. The
/// activations of SDXL's VAE, among others, pass 65,504 and would give a black image.
const Backend& vae_backend();

}  // namespace sfumato
