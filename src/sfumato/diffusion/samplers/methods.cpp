#include "sfumato/diffusion/samplers/methods.h"

#include <algorithm>
#include <deque>
#include <utility>

namespace sfumato {
namespace {

Estimate from_noise(const Tensor& noise, const Tensor& x, NoiseLevel level) {
  return {(x - level.noise * noise) / level.signal, noise};
}

Estimate from_clean(const Tensor& clean, const Tensor& x, NoiseLevel level) {
  return {clean, (x - level.signal * clean) / level.noise};
}

Estimate from_velocity(const Tensor& velocity, const Tensor& x, NoiseLevel level) {
  return {level.signal * x - level.noise * velocity, level.signal * velocity + level.noise * x};
}

/// The Adams-Bashforth mean of one to four outputs, newest first.
Tensor extrapolate(const std::deque<Tensor>& outputs) {
  constexpr double kWeights[4][4] = {{24}, {36, -12}, {46, -32, 10}, {55, -59, 37, -9}};
  const double* row = kWeights[outputs.size() - 1];
  Tensor sum = row[0] * outputs[0];
  for (size_t i = 1; i < outputs.size(); ++i) sum = sum + row[i] * outputs[i];
  return sum / 24;
}

/// A step's length in the logarithm of signal over noise: the papers' h. Infinite if it ends clean.
double length_of(const Step& step) { return std::log(step.from.sigma() / step.to.sigma()); }

/// How much the clean latent would change over step `i`, at the rate of the step before.
/// No tensor if step `i` is of first order.
Tensor expected_change(const Sampling& sampling, size_t i, const Tensor& clean,
                       const Tensor& previous_clean) {
  const SamplerSettings& settings = sampling.settings;
  const double length = length_of(sampling.steps[i]);
  const bool is_last = i + 1 == sampling.steps.size() && sampling.next == nullptr;
  if (i == 0 || !settings.second_order || !std::isnormal(length)) return {};
  if (is_last && !settings.second_order_final) return {};
  return length / length_of(sampling.steps[i - 1]) * (clean - previous_clean);
}

}  // namespace

Estimate Estimate::from(Prediction prediction, const Tensor& output, const Tensor& x,
                        NoiseLevel level) {
  const auto read = prediction == Prediction::Noise      ? from_noise
                    : prediction == Prediction::Velocity ? from_velocity
                                                         : from_clean;
  return read(output, x, level);
}

Estimate Sampling::interpret(const Tensor& output, const Tensor& x, NoiseLevel level) const {
  Estimate estimate = Estimate::from(settings.prediction, output, x, level);
  if (!settings.clip_range) return estimate;
  estimate.clean = clamp(estimate.clean, -*settings.clip_range, *settings.clip_range);
  // Heun's slope follows the clipping, and DDIM's does not.
  return settings.kind == SamplerKind::Heun ? from_clean(estimate.clean, x, level) : estimate;
}

// Song et al. 2020, "Denoising Diffusion Implicit Models". It is Euler's method in sigma.
Tensor sample_first_order(const Sampling& sampling, Tensor x) {
  for (const Step& step : sampling.steps) x = sampling.estimate(x, step).at(step.to);
  return x;
}

// Each step replaces part of the remaining noise with fresh noise.
Tensor sample_ancestral(const Sampling& sampling, Tensor x) {
  for (const Step& step : sampling.steps) {
    Estimate estimate = sampling.estimate(x, step);
    const double kept = std::min(step.to.sigma() / step.from.sigma(), 1.0);
    estimate.noise = kept * estimate.noise + std::sqrt(1 - kept * kept) * sampling.fresh_noise();
    x = estimate.at(step.to);
  }
  return x;
}

// Karras et al. 2022, "Elucidating the Design Space of Diffusion-Based Generative Models".
Tensor sample_heun(const Sampling& sampling, Tensor x) {
  const std::span<const Step> steps = sampling.steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    const Estimate start = sampling.estimate(x, steps[i]);
    const Step* next = i + 1 < steps.size() ? &steps[i + 1] : sampling.next;
    if (next == nullptr) return start.at(steps[i].to);
    const Estimate end = sampling.estimate(start.at(steps[i].to), *next);
    x = from_noise((start.noise + end.noise) / 2, x, steps[i].from).at(steps[i].to);
  }
  return x;
}

// Liu et al. 2022, "Pseudo Numerical Methods for Diffusion Models on Manifolds".
Tensor sample_plms(const Sampling& sampling, Tensor x) {
  const Tensor first = x;
  std::deque<Tensor> outputs;
  for (size_t i = 0; i < sampling.steps.size(); ++i) {
    const Step& step = sampling.steps[i];
    const Tensor output = sampling.model(x, step);
    if (i == 1) {
      // With no history yet, the first step is done again with the mean of its two ends' outputs.
      const SamplerSettings& settings = sampling.settings;
      const Step again =
          strided_step(settings, static_cast<int>(step.timestep) + settings.stride());
      x = sampling.interpret((outputs[0] + output) / 2, first, again.from).at(again.to);
      continue;
    }
    if (outputs.size() == 4) outputs.pop_back();
    outputs.push_front(output);
    x = sampling.interpret(extrapolate(outputs), x, step.from).at(step.to);
  }
  return x;
}

// Luo et al. 2023, "Latent Consistency Models".
Tensor sample_consistency(const Sampling& sampling, Tensor x) {
  constexpr double kDataDeviation = 0.5;
  for (const Step& step : sampling.steps) {
    const double time = step.timestep * sampling.settings.timestep_scaling;
    const double norm = std::hypot(time, kDataDeviation);
    const Tensor clean =
        time / norm * sampling.estimate(x, step).clean + std::pow(kDataDeviation / norm, 2) * x;
    x = step.to.noise == 0 ? clean : Estimate{clean, sampling.fresh_noise()}.at(step.to);
  }
  return x;
}

// Lu et al. 2022, "DPM-Solver++". The stochastic form forgets the latent twice as fast, and makes
// up the variance with fresh noise.
Tensor sample_dpm(const Sampling& sampling, Tensor x) {
  const bool stochastic = sampling.settings.kind == SamplerKind::Dpm2mSde;
  Tensor previous_clean;
  for (size_t i = 0; i < sampling.steps.size(); ++i) {
    const Step& step = sampling.steps[i];
    const double rate = (stochastic ? 2 : 1) * length_of(step);
    const double forgotten = -std::expm1(-rate);
    const Tensor clean = sampling.estimate(x, step).clean;
    x = step.to.signal * std::exp(-rate) / step.from.signal * x +
        step.to.signal * forgotten * clean;
    if (const Tensor change = expected_change(sampling, i, clean, previous_clean)) {
      const bool heun = sampling.settings.alternative_solver;
      x = x + step.to.signal * (heun ? 1 - forgotten / rate : forgotten / 2) * change;
    }
    if (stochastic) {
      x = x + step.to.noise * std::sqrt(std::max(forgotten, 0.0)) * sampling.fresh_noise();
    }
    previous_clean = clean;
  }
  return x;
}

// Zhao et al. 2023, "UniPC". The model's answer at the end of a step serves twice: to correct that
// step, and to begin the next.
Tensor sample_unipc(const Sampling& sampling, Tensor x) {
  const std::span<const Step> steps = sampling.steps;
  Tensor clean = sampling.estimate(x, steps[0]).clean;
  Tensor previous_clean;
  for (size_t i = 0;; ++i) {
    const Step& step = steps[i];
    const double h = length_of(step);
    const double forgotten = -std::expm1(-h);
    const double b = sampling.settings.alternative_solver ? h : forgotten;  // The paper's B(h).
    const Tensor first_order =
        step.to.noise / step.from.noise * x + step.to.signal * forgotten * clean;
    const Tensor expected = expected_change(sampling, i, clean, previous_clean);
    x = expected ? first_order + step.to.signal * b / 2 * expected : first_order;
    if (i + 1 == steps.size()) return x;

    previous_clean = std::exchange(clean, sampling.estimate(x, steps[i + 1]).clean);
    if (std::ranges::count(sampling.settings.uncorrected_steps, step.number) > 0) continue;
    const Tensor change = clean - previous_clean;
    if (!expected) {
      x = first_order + step.to.signal * b / 2 * change;
      continue;
    }
    // The exact integral of the parabola through the last three estimates.
    const double linear = 1 - forgotten / h;
    const double quadratic = 1 - 2 * linear / h;
    const double bend = (linear - quadratic) / (1 + length_of(steps[i - 1]) / h);
    x = first_order + step.to.signal * (bend * expected + (linear - bend) * change);
  }
}

}  // namespace sfumato
