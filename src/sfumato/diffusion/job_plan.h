#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "sfumato/diffusion/denoiser.h"
#include "sfumato/diffusion/image_decoder.h"
#include "sfumato/diffusion/image_encoder.h"
#include "sfumato/diffusion/prompt_encoder.h"

namespace sfumato {

/// The plans of a job, arranged to fit its memory. Each list has an entry for each pass.
struct JobPlan {
  int batch() const { return denoisers[0].batch(); }
  bool splits_guidance() const { return denoisers[0].splits_guidance(); }

  std::shared_ptr<PlanStore> store;
  std::vector<PromptEncoder> prompt_encoders;  ///< In a joined job, one for each image instead.
  std::optional<ImageEncoder> encoder;
  std::vector<Denoiser> denoisers;
  std::vector<Denoiser> last_denoisers;  ///< For a smaller last batch; may be empty.
  ImageDecoder decoder;
  bool take_turns = true;     ///< Whether the UNet and the VAE make room for each other.
  bool stays_loaded = false;  ///< Whether all fit at once, and a warm store keeps them.
  int64_t peak_bytes = 0;     ///< Of the whole process.
  int64_t budget_bytes = 0;
};

/// Gives up speed until the job fits: the store makes room, the UNet and the VAE take turns, the
/// batch shrinks, the guidance branches run apart, the VAE works in tiles. If it still does not,
/// throws with the bytes that it needs.
JobPlan plan_job(const DiffusionModel& model, const Settings& settings, const Request& request,
                 const std::shared_ptr<PlanStore>& store);

/// One batch, with an image for each of `prompts`. Nothing unless it fits beside all that is warm.
std::optional<JobPlan> plan_joined_job(const DiffusionModel& model, const Settings& settings,
                                       std::vector<PromptEncoder> prompts,
                                       std::optional<int64_t> max_memory,
                                       const std::shared_ptr<PlanStore>& store);

}  // namespace sfumato
