#pragma once

#include <span>

#include "sfumato/diffusion/samplers/steps.h"
#include "sfumato/ops/elementwise.h"

// Every method keeps its latent at unit variance (see NoiseLevel), which is what the model takes.

namespace sfumato {

/// A latent's two parts, as the model sees them.
struct Estimate {
  /// What a model's `output` says of the latent `x`.
  static Estimate from(Prediction prediction, const Tensor& output, const Tensor& x,
                       NoiseLevel level);

  Tensor clean;
  Tensor noise;

  /// The same parts mixed for another noise level. This is DDIM's step, and Euler's.
  Tensor at(NoiseLevel level) const { return level.signal * clean + level.noise * noise; }
};

/// What a method works with.
struct Sampling {
  const SamplerSettings& settings;
  std::span<const Step> steps;
  const Step* next;  ///< The step that another model goes on with, or null.
  const Sampler::Model& model;
  const Sampler::Noise& fresh_noise;

  /// The same as Estimate::from, within the range that the settings allow.
  Estimate interpret(const Tensor& output, const Tensor& x, NoiseLevel level) const;

  /// Calls the model at the start of `step`.
  Estimate estimate(const Tensor& x, const Step& step) const {
    return interpret(model(x, step), x, step.from);
  }
};

// Each takes the latent from the start of the first step to the end of the last.
Tensor sample_first_order(const Sampling& sampling, Tensor x);
Tensor sample_ancestral(const Sampling& sampling, Tensor x);
Tensor sample_heun(const Sampling& sampling, Tensor x);
Tensor sample_plms(const Sampling& sampling, Tensor x);
Tensor sample_consistency(const Sampling& sampling, Tensor x);
Tensor sample_dpm(const Sampling& sampling, Tensor x);
Tensor sample_unipc(const Sampling& sampling, Tensor x);

}  // namespace sfumato
