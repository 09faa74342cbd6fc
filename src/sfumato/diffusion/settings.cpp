#include "sfumato/diffusion/settings.h"

#include <algorithm>
#include <random>

#include "sfumato/core/backend.h"
#include "sfumato/core/error.h"

namespace sfumato {
namespace {

constexpr int kFewSteps = 4;
constexpr double kEmbeddedGuidance = 8;
constexpr int64_t kCommonLatentSide = 64;
constexpr double kStrength = 0.8;
constexpr double kHighResolutionStrength = 0.7;
constexpr double kRefinerStart = 0.8;

/// The request, with what it leaves open taken from a sfumato.json. Its size goes to `native`.
Request with_preferences(Request request, const Config& preferences, ImageSize& native) {
  preferences.expect_only({"size", "steps", "cfg", "sampler", "schedule", "prompts", "train"});
  Request preferred = {.steps = preferences.find<int>("steps"),
                       .guidance = preferences.find<double>("cfg")};
  const auto size = preferences.find<std::string>("size");
  const auto sampler = preferences.find<std::string>("sampler");
  const auto schedule = preferences.find<std::string>("schedule");
  try {
    if (size) preferred.size = ImageSize::parse(*size);
    if (sampler) preferred.sampler = parse_sampler(*sampler);
    if (schedule) preferred.schedule = parse_schedule(*schedule);
    preferred.check();
  } catch (const Error& error) {
    fail("in {}, {}", preferences.source(), error.what());
  }
  native = preferred.size.value_or(native);
  if (!request.steps) request.steps = preferred.steps;
  if (!request.guidance) request.guidance = preferred.guidance;
  if (!request.sampler) {  // A preferred schedule need not suit another sampler.
    request.sampler = preferred.sampler;
    if (!request.schedule) request.schedule = preferred.schedule;
  }
  return request;
}

ImageSize training_size(const ModelConfig& model) {
  std::vector<int64_t> latent = model.unet.sample_size;
  latent.resize(2, kCommonLatentSide);
  return {latent[1] * model.vae.factor(), latent[0] * model.vae.factor()};
}

/// The Turbo models have no mark but their scheduler: trailing steps at 512x512, with Euler a for
/// SDXL Turbo, and with Euler on SD 2's text encoder for SD Turbo.
bool is_turbo(const ModelConfig& model) {
  const Config& scheduler = model.scheduler;
  const auto name = scheduler.find<std::string>("_class_name");
  const bool is_sd2 = model.unet.cross_attention_dim == 1024;
  return (name == "EulerAncestralDiscreteScheduler" ||
          (name == "EulerDiscreteScheduler" && is_sd2)) &&
         scheduler.find<std::string>("timestep_spacing") == "trailing" &&
         prediction_in(scheduler) == Prediction::Noise && training_size(model).width == 512;
}

/// The last steps of `steps`, as many as diffusers runs at this strength, but at least one.
Sampler at_strength(const Sampler& sampler, int steps, double strength) {
  return sampler.last_steps(std::max(1, static_cast<int>(steps * strength)));
}

Pass first_pass(const Settings& settings, int64_t factor) {
  const std::optional<double> scale = settings.high_resolution.scale;
  const double strength = settings.strength.value_or(1);
  // At full strength, nothing of what a mask covers is to show through.
  const bool uses_image = settings.strength && !(settings.is_masked && strength == 1);
  return {uses_image ? Pass::Start::Image : Pass::Start::Noise,
          scale ? scaled_size(settings.size, 1 / *scale, factor) : settings.framing.canvas,
          at_strength(settings.sampler, settings.steps, strength), settings.steps};
}

/// The refiner takes over the end of the last pass: on the same schedule, but with its own kind of
/// prediction.
void hand_over(Settings& settings, const ModelConfig& refiner) {
  Pass last = settings.passes.back();
  const auto [before, after] = last.sampler.split(*settings.refiner_start);
  if (after.call_count() == 0) return;
  if (before.call_count() == 0) {
    settings.passes.pop_back();
  } else {
    settings.passes.back().sampler = before;
    last.start = Pass::Start::Continued;
  }
  last.sampler = after.predicting(prediction_in(refiner.scheduler));
  last.is_refiner = true;
  settings.passes.push_back(last);
}

void add_passes(Settings& settings, const Request& asked, const ModelConfig& model) {
  if (asked.edit.image) {
    settings.strength = asked.edit.strength.value_or(settings.is_masked ? 1 : kStrength);
  }
  settings.high_resolution = asked.high_resolution;
  settings.passes = {first_pass(settings, model.vae.factor())};
  if (auto& [scale, steps, strength] = settings.high_resolution; scale) {
    steps = steps.value_or(settings.steps);
    strength = strength.value_or(kHighResolutionStrength);
    const Sampler sampler(model.scheduler, {*steps, settings.sampler.kind(), asked.schedule});
    settings.passes.push_back({.start = Pass::Start::Enlarged,
                               .canvas = settings.framing.canvas,
                               .sampler = at_strength(sampler, *steps, *strength),
                               .steps = *steps,
                               .earlier_steps = settings.steps});
  }
  if (asked.refiner.model != nullptr) {
    settings.refiner_start = asked.refiner.start.value_or(kRefinerStart);
    hand_over(settings, asked.refiner.model->config);
  }
}

Framing framing_of(const Request& asked, ImageSize native, int64_t factor) {
  Framing framing = Framing::choose(asked.edit, asked.size, native, factor);
  const std::optional<double> scale = asked.high_resolution.scale;
  if (!scale || asked.size) return framing;
  const ImageSize enlarged = scaled_size(framing.size, *scale);
  check_size("with --hires the size", enlarged);
  return Framing::choose(asked.edit, enlarged, native, factor);
}

}  // namespace

Settings Settings::resolve(const Request& request, const ModelConfig& model) {
  request.check();
  ImageSize native = training_size(model);
  const Request asked = with_preferences(request, model.preferences, native);
  const Framing framing = framing_of(asked, native, model.vae.factor());

  const SamplerKind kind = asked.sampler ? *asked.sampler : default_sampler(model.scheduler);
  const bool embeds_guidance = model.unet.time_cond_proj_dim > 0;
  const bool is_distilled = embeds_guidance || kind == SamplerKind::Lcm || is_turbo(model);
  const double distilled_guidance = embeds_guidance ? kEmbeddedGuidance : 1;
  const int steps = asked.steps.value_or(is_distilled ? kFewSteps : model.family.steps);
  const double guidance =
      asked.guidance.value_or(is_distilled ? distilled_guidance : model.family.guidance);
  Settings settings = {.prompt = asked.prompt,
                       .negative = asked.negative,
                       .prompt_options = asked.prompt_options,
                       .size = framing.size,
                       .steps = steps,
                       .guidance = guidance,
                       .guided = guidance > 1 && !embeds_guidance,
                       .sampler = Sampler(model.scheduler, {steps, kind, asked.schedule}),
                       .seed = asked.seed ? *asked.seed : std::random_device()(),
                       .count = asked.count.value_or(asked.batch),
                       .framing = framing,
                       .is_masked = asked.edit.is_masked()};
  add_passes(settings, asked, model);
  settings.precision =
      BackendScope::current().with_precision(asked.precision.value_or(Precision::Auto)).precision();
  return settings;
}

}  // namespace sfumato
