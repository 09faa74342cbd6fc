#pragma once

#include <memory>

#include "sfumato/diffusion/model.h"
#include "sfumato/diffusion/plan_store.h"
#include "sfumato/diffusion/tiles.h"
#include "sfumato/formats/image.h"

namespace sfumato {

/// Turns one latent at a time into an image, whole or in blended tiles.
class ImageDecoder {
 public:
  /// Plans for tiles of at most `side` latent positions a side.
  ImageDecoder(const DiffusionModel& model, ImageSize canvas, int64_t side, PlanStore& plans);

  /// `latent` is [1, C, H, W], as the sampler leaves it. Throws if any pixel is not a number.
  Image operator()(const Tensor& latent) const;

  bool is_tiled() const { return tiling_.is_tiled(); }

  /// In latent positions.
  ImageSize tile() const { return tiling_.tile(); }

  /// Of a call: the plan's, and the image that it puts together.
  PlanMemory memory() const;

  Plan& plan() const { return *plan_; }

 private:
  ImageSize canvas_;
  Tiling tiling_;
  std::shared_ptr<Plan> plan_;
};

}  // namespace sfumato
