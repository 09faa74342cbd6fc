#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "sfumato/core/tensor.h"
#include "sfumato/diffusion/samplers/names.h"
#include "sfumato/diffusion/samplers/noise_table.h"

namespace sfumato {

/// What a model was trained to predict.
enum class Prediction { Noise, Velocity, Sample };

/// "eps", "v" or "sample".
std::string_view name_of(Prediction prediction);

/// "eps" or "v", which are what a user can choose.
Prediction parse_prediction(std::string_view text);

/// What a scheduler's config calls it, and back.
std::string prediction_type(Prediction prediction);
Prediction prediction_in(const Config& scheduler);

/// What the user asked for. What is unset comes from the model's scheduler config.
struct SamplerOptions {
  int steps = 0;
  std::optional<SamplerKind> kind;
  std::optional<NoiseSchedule> schedule;
};

/// The sampler that a scheduler config names. Throws if we lack it.
SamplerKind default_sampler(const Config& scheduler);

/// One move towards less noise. A step need not end where the next begins: DDIM and PLMS keep
/// their stride even where the timesteps are not evenly spaced.
struct Step {
  float timestep;  ///< What the model is told at `from`.
  NoiseLevel from;
  NoiseLevel to;
  int number = 0;  ///< In the whole schedule, from 0.
};

/// The part of a latent that sampling leaves as it is.
struct KeptPart {
  Tensor mask;  ///< 0 where it is kept, and 1 elsewhere.
  Tensor clean;
  Tensor noise;  ///< Mixed with `clean` to each step's level, for the model to see.
};

/// Turns noise into a latent, as the diffusers scheduler made from the same config does.
class Sampler {
 public:
  /// One call of the model, with guidance applied. `input` is already scaled.
  using Model = std::function<Tensor(const Tensor& input, const Step& step)>;

  /// Fresh unit Gaussian noise in the latent's shape.
  using Noise = std::function<Tensor()>;

  /// `scheduler` is a scheduler_config.json. Whatever cannot work is refused here.
  Sampler(const Config& scheduler, const SamplerOptions& options);

  SamplerKind kind() const;
  NoiseSchedule schedule() const;
  Prediction prediction() const;

  /// How often `sample` calls the model. Heun and PLMS need more calls than steps.
  int call_count() const;

  /// The last `count` steps alone, which change an image less than all of them do.
  Sampler last_steps(int count) const;

  /// The steps before and after the point at which `fraction` of the training timesteps have
  /// passed, for one model to hand over to another. Either may have no calls.
  std::pair<Sampler, Sampler> split(double fraction) const;

  /// The same steps, for a model that predicts something else.
  Sampler predicting(Prediction prediction) const;

  /// The latent that the first step takes: of noise alone, or of `clean` under noise.
  Tensor start(const Tensor& noise) const;
  Tensor start(const Tensor& clean, const Tensor& noise) const;

  /// Runs every step from `latent`, in eager f32.
  Tensor sample(const Tensor& latent, const Model& model, const Noise& noise,
                const std::optional<KeptPart>& kept = {}) const;

  /// The most latent-sized tensors that `sample` holds at once, for the memory budget.
  static constexpr int kPeakLatents = 12;

 private:
  struct State;

  Sampler part(size_t first, size_t last) const;

  std::shared_ptr<const State> state_;
};

}  // namespace sfumato
