#include "sfumato/diffusion/finetune/objective.h"

#include <algorithm>

#include "sfumato/diffusion/latents.h"
#include "sfumato/diffusion/samplers/settings.h"
#include "sfumato/diffusion/text_conditioning.h"
#include "sfumato/ops/ops.h"
#include "sfumato/ops/random.h"

namespace sfumato {
namespace {

/// Min-SNR caps the weight of the clean latent's error at gamma. Each kind of prediction gives that
/// error a weight of its own, which is divided out.
double loss_weight(NoiseLevel level, const ObjectiveOptions& options) {
  if (options.min_snr == 0) return 1;
  const double snr = std::pow(level.signal / level.noise, 2);
  if (options.prediction == Prediction::Noise) return std::min(1.0, options.min_snr / snr);
  const double capped = std::min(snr, options.min_snr);
  return options.prediction == Prediction::Velocity ? capped / (snr + 1) : capped;
}

Conditioning condition(const DiffusionModel& model, const Examples& examples) {
  const bool is_encoded = is_floating(examples.text[0].dtype());
  const Tensors text = is_encoded ? examples.text : encode_tokens(model, examples.text);
  if (text.size() == 1) return {.context = text[0]};
  return {.context = text[0], .pooled_text = text[1], .time_ids = examples.time_ids};
}

Draws draws_for(const Examples& examples) {
  const Shape& shape = examples.mean.shape();
  return Draws::from(examples.keys, {shape[1], shape[2], shape[3]});
}

}  // namespace

Tensors Examples::flatten() const {
  Tensors flat = {keys, mean, deviation, time_ids, weight};
  flat.insert(flat.end(), text.begin(), text.end());
  return flat;
}

Examples Examples::from(const Tensors& flat) {
  return {flat[0], flat[1], flat[2], flat[3], flat[4], {flat.begin() + 5, flat.end()}};
}

Draws Draws::from(const Tensor& keys, const Shape& latent) {
  return {.posterior = random_normal(keys, latent, 0),
          .noise = random_normal(keys, latent, 1),
          .offset = random_normal(keys, {latent[0], 1, 1}, 2),
          .time = random_uniform(keys, {}, 3),
          .dropout = random_uniform(keys, {}, 4)};
}

Objective::Objective(const DiffusionModel& model, const ObjectiveOptions& options)
    : model_(model), options_(options) {
  // DDIM reads a config's noise levels as DDPM does, which diffusers trains with.
  const NoiseTable table =
      read_sampler_settings(model.config.scheduler, {.steps = 1, .kind = SamplerKind::Ddim}).table;
  std::vector<double> signal, noise, weights;
  for (int timestep = 0; timestep < table.size(); ++timestep) {
    const NoiseLevel level = table.level_at(timestep);
    signal.push_back(level.signal);
    noise.push_back(level.noise);
    weights.push_back(loss_weight(level, options));
  }
  const Shape shape = {table.size(), 1, 1, 1};
  signal_ = Tensor::from(signal, shape, DType::F32);
  noise_ = Tensor::from(noise, shape, DType::F32);
  weights_ = Tensor::from(weights, shape, DType::F32);
}

Tensor Objective::timesteps_at(const Tensor& time) const {
  const int64_t count = signal_.size(0);
  return cast(minimum(floor(time * count), count - 1), DType::I64);
}

Tensors Objective::drop_captions(Tensors text, const Tensor& chance) const {
  const int64_t count = chance.size(0);
  if (text[0].size(0) == count) return text;
  const Tensor rows = where(less(chance, options_.caption_dropout), count, arange(count));
  for (Tensor& part : text) part = take(part, 0, rows);
  return text;
}

Objective::Attempt Objective::attempt(const Examples& examples, const Draws& draws,
                                      const Tensor& timesteps) const {
  const LatentScaling scaling(model_.config);
  const Tensor latent =
      (examples.mean + examples.deviation * draws.posterior - scaling.shift) * scaling.scale;
  const Tensor noise = draws.noise + options_.noise_offset * draws.offset;
  const Tensor signal_level = take(signal_, 0, timesteps);
  const Tensor noise_level = take(noise_, 0, timesteps);
  const Tensor prediction = model_.unet(signal_level * latent + noise_level * noise,
                                        cast(timesteps, DType::F32), condition(model_, examples));
  if (options_.prediction == Prediction::Noise) return {prediction, noise};
  if (options_.prediction == Prediction::Sample) return {prediction, latent};
  return {prediction, signal_level * noise - noise_level * latent};
}

Tensor Objective::loss(const Examples& examples) const {
  const Draws draws = draws_for(examples);
  const Tensor timesteps = timesteps_at(draws.time);
  Examples shown = examples;
  shown.text = drop_captions(examples.text, draws.dropout);
  const auto [prediction, target] = attempt(shown, draws, timesteps);
  return examples.weight * mean(take(weights_, 0, timesteps) * square(prediction - target));
}

Objective::Attempt Objective::attempt_at(const Examples& examples, const Tensor& time) const {
  return attempt(examples, draws_for(examples), timesteps_at(time));
}

}  // namespace sfumato
