#pragma once

#include <string>

#include "sfumato/diffusion/finetune/data/latent_encoder.h"
#include "sfumato/diffusion/finetune/data/tensor_cache.h"
#include "sfumato/train/data/buckets.h"
#include "sfumato/train/data/dataset.h"

namespace sfumato {

/// The latents of images, keyed by the image's bytes, the bucket and the VAE, so never stale.
class LatentCache {
 public:
  /// `vae_identity` is the `component_identity` of the encoder's folder.
  LatentCache(TensorCache cache, std::string vae_identity)
      : cache_(std::move(cache)), vae_identity_(std::move(vae_identity)) {}

  /// Encodes each image whose entry is missing or damaged, at its nearest bucket, and unloads the
  /// encoder. `progress` counts those alone. Stops at check_interrupt(), and keeps what is done.
  void fill(const std::vector<const CaptionedImage*>& images, const Buckets& buckets,
            LatentEncoder& encoder, const ItemProgress& progress = {}) const;

  /// Any thread may call it.
  Latent read(const CaptionedImage& image, ImageSize bucket) const;

 private:
  std::string key_of(const CaptionedImage& image, ImageSize bucket) const;

  TensorCache cache_;
  std::string vae_identity_;
};

}  // namespace sfumato
