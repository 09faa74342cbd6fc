#pragma once

#include "sfumato/diffusion/model.h"
#include "sfumato/formats/image.h"

namespace sfumato {

/// Shows a latent at the cost of one small product: each position becomes a pixel, by a linear map
/// of its channels. The map is fitted to the model's own VAE, so it needs no table of families.
class LatentPreview {
 public:
  /// Decodes one small latent, and leaves nothing loaded.
  explicit LatentPreview(const DiffusionModel& model);

  /// `latent` is [1, C, H, W].
  Image operator()(const Tensor& latent) const;

 private:
  Tensor map_;  ///< [C + 1, 3], the last row being the colour of zero.
};

}  // namespace sfumato
