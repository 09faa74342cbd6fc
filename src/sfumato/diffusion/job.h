#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "sfumato/diffusion/editing/artwork.h"
#include "sfumato/diffusion/job_plan.h"

namespace sfumato {

struct Progress {
  enum class Stage : uint8_t { Prompt, Loading, Encoding, Sampling, Decoding };

  Stage stage;
  int image;        ///< The image being decoded, or the first of the batch being sampled.
  int step;         ///< The calls of the model that are done in this batch...
  int steps;        ///< ...and all of them.
  double fraction;  ///< Of the whole job's sampling and decoding.
};

struct JobCallbacks {
  /// Gets each image as soon as it is decoded, in the order of their seeds.
  std::function<void(int index, const Image&)> image;

  /// Told before each piece of work. May be empty.
  std::function<void(const Progress&)> progress;

  /// Gets after each step what the model takes each image's clean latent [1, C, H, W] to be. May be
  /// empty.
  std::function<void(int index, const Tensor& latent)> preview;
};

/// In seconds.
struct Timings {
  double prompt = 0;           ///< Loading and running the text encoders.
  double loading = 0;          ///< Packing the UNet's and the VAE's weights.
  double encode = 0;           ///< The request's image.
  std::vector<double> steps;   ///< Each guided call of the UNet.
  std::vector<double> decode;  ///< Each image.
};

/// Makes images: a start (noise or an encoded image), a few passes of sampling, and a finish
/// (decode, crop, paste). Whatever can be known to fail does so in the constructor, which reads no
/// weights. The model and the refiner must outlive the job; the request need not.
class GenerationJob {
 public:
  /// With a warm store, the job reuses its plans and leaves them loaded if memory allows. No other
  /// job of that store may run between making this one and running it.
  GenerationJob(const DiffusionModel& model, const Request& request,
                const std::shared_ptr<PlanStore>& store = std::make_shared<PlanStore>());

  /// Whether both draw one image from text alone, on one warm store, and differ only in their
  /// prompts and seeds.
  bool can_join(const GenerationJob& other) const;

  /// One batch of such jobs, whose image k is that of `jobs[k]`. Nothing if memory is short.
  static std::optional<GenerationJob> joined(std::span<const GenerationJob* const> jobs);

  const Settings& settings() const { return settings_; }
  const JobPlan& plan() const { return plan_; }

  /// Sentences for the user: where the job departs from what was asked for.
  const std::vector<std::string>& notices() const { return notices_; }

  /// Throws Interrupted after `request_interrupt`; the images handed over until then are whole.
  Timings run(const JobCallbacks& callbacks) const;

 private:
  const DiffusionModel* model_;
  Settings settings_;
  JobPlan plan_;
  Artwork artwork_;  ///< After the plan, which refuses pictures that are too large to prepare.
  std::vector<std::string> notices_;
  std::optional<int64_t> max_memory_;
  bool is_from_text_;
  std::vector<int64_t> joined_seeds_;
};

}  // namespace sfumato
