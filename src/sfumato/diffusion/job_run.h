#pragma once

#include "sfumato/diffusion/job.h"

namespace sfumato {

/// Encodes the prompts and the image; then for each batch starts, runs the passes and finishes.
/// However it ends, it leaves nothing loaded unless the plan says so. A joined job has a seed for
/// each image.
Timings run_job(const ModelConfig& model, const Settings& settings, const JobPlan& plan,
                const Artwork& artwork, std::span<const int64_t> joined_seeds,
                const JobCallbacks& callbacks);

}  // namespace sfumato
