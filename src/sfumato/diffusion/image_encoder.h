#pragma once

#include <memory>

#include "sfumato/diffusion/model.h"
#include "sfumato/diffusion/plan_store.h"
#include "sfumato/diffusion/tiles.h"
#include "sfumato/formats/image.h"
#include "sfumato/formats/image_planes.h"

namespace sfumato {

/// The Gaussian that an image's latents are drawn from, scaled for the UNet: F32 [1, C, H, W].
struct EncodedImage {
  Tensor mean;
  Tensor deviation;
};

/// Turns an image into latents, whole or in blended tiles.
class ImageEncoder {
 public:
  /// Plans for tiles of at most `side` latent positions a side.
  ImageEncoder(const DiffusionModel& model, ImageSize canvas, int64_t side, PlanStore& plans);

  /// Where `hidden` is not black, the model is shown grey. Throws if any value is not a number.
  EncodedImage operator()(const Image& image, const Mask* hidden = nullptr) const;

  bool is_tiled() const { return tiling_.is_tiled(); }

  /// In latent positions.
  ImageSize tile() const { return tiling_.tile(); }

  /// Of a call: the plan's, and the tile that it is given.
  PlanMemory memory() const;

  Plan& plan() const { return *plan_; }

 private:
  TensorType tile_type() const;

  int64_t factor_;
  int64_t channels_;
  Tiling tiling_;
  std::shared_ptr<Plan> plan_;
};

}  // namespace sfumato
