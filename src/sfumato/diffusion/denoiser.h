#pragma once

#include <memory>
#include <span>

#include "sfumato/diffusion/plan_store.h"
#include "sfumato/diffusion/settings.h"

namespace sfumato {

/// A UNet and its ControlNets under guidance, planned for one size of canvas and of batch.
class Denoiser {
 public:
  /// What it is made of. The model must outlive it.
  struct Parts {
    const DiffusionModel& model;
    std::span<const Control> controls;
    TensorTypes text;  ///< Of what PromptEncoder gives.

    /// Whether each image has its own text, in which case a branch has a row for each.
    bool text_per_image = false;
  };

  /// What it is told besides the latents. Whatever follows from these alone is computed again only
  /// when a call passes other tensors.
  struct Inputs {
    Tensors text;
    Tensor extra;   ///< [batch, C, H, W], for a UNet that takes more channels than a latent's.
    Tensors hints;  ///< As Artwork gives them.
  };

  /// With `split_guidance` the two branches run one after the other, which is slower and needs less
  /// memory.
  Denoiser(const Parts& parts, const Settings& settings, ImageSize canvas, int batch,
           bool split_guidance, PlanStore& plans);

  /// The guided prediction for `latents` [batch, C, H, W].
  Tensor operator()(const Tensor& latents, float timestep, const Inputs& inputs) const;

  int batch() const { return batch_; }
  bool splits_guidance() const { return split_guidance_; }
  Plan& plan() const { return *unet_.plan; }

 private:
  int batch_;
  bool split_guidance_;
  double guidance_;
  Tensor branches_;          ///< [branches]: 0 for the negative prompt's, and 1 for the prompt's.
  PlanStore::Planned unet_;  ///< Its function passes the weights that are being trained.
};

}  // namespace sfumato
