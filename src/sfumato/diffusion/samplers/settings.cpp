#include "sfumato/diffusion/samplers/settings.h"

#include <array>
#include <utility>

#include "sfumato/core/error.h"
#include "sfumato/formats/config.h"

namespace sfumato {
namespace {

using enum SamplerKind;

/// The value that a key's text stands for. The first choice is the default.
template <class T>
T choose(const Config& config, std::string_view key,
         std::initializer_list<std::pair<std::string_view, T>> choices) {
  const std::optional<std::string> text = config.find<std::string>(key);
  for (const auto& [name, value] : choices) {
    if (!text || name == *text) return value;
  }
  config.unsupported(key);
}

std::optional<double> find_positive(const Config& config, std::string_view key) {
  const std::optional<double> value = config.find<double>(key);
  if (value && !(*value > 0 && std::isfinite(*value))) config.invalid(key, "a positive number");
  return value;
}

SamplerFamily family_of(SamplerKind kind) {
  if (kind == Ddim || kind == Plms) return SamplerFamily::Discrete;
  if (kind == Euler || kind == EulerAncestral || kind == Heun) return SamplerFamily::Sigma;
  return kind == Lcm ? SamplerFamily::Consistency : SamplerFamily::Multistep;
}

/// Fills in the defaults that differ between diffusers' scheduler classes.
Config with_defaults(Config config, SamplerKind kind) {
  const bool latent_betas = kind == Heun || kind == Lcm;
  const Config::Entry defaults[] = {
      {"beta_start", latent_betas ? 0.00085 : 0.0001},
      {"beta_end", latent_betas ? 0.012 : 0.02},
      {"beta_schedule", kind == Lcm ? "scaled_linear" : "linear"},
      {"timestep_spacing", family_of(kind) == SamplerFamily::Discrete ? "leading" : "linspace"},
      {"clip_sample", kind == Ddim},
      {"set_alpha_to_one", kind == Ddim},
  };
  for (const auto& [key, value] : defaults) {
    if (!config.has(key)) config.set(key, value);
  }
  return config;
}

NoiseTable read_table(const Config& config, SamplerKind kind) {
  NoiseTable table(config);
  if (kind != Plms && kind != Heun && config.get("rescale_betas_zero_snr", false)) {
    // Samplers that work with sigma need it finite.
    table.rescale_to_terminal(kind == Ddim || kind == Lcm ? 0 : 0x1p-24F);
  }
  return table;
}

NoiseSchedule read_schedule(const Config& config) {
  config.expect_defaults({{"use_beta_sigmas", false}, {"use_flow_sigmas", false}});
  const bool karras = config.get("use_karras_sigmas", false);
  if (!config.get("use_exponential_sigmas", false)) {
    return karras ? NoiseSchedule::Karras : NoiseSchedule::Uniform;
  }
  if (karras) config.invalid("use_exponential_sigmas", "false when use_karras_sigmas is true");
  return NoiseSchedule::Exponential;
}

void read_placement(const Config& config, std::optional<NoiseSchedule> schedule,
                    SamplerSettings& settings) {
  const SamplerKind kind = settings.kind;
  settings.spacing = choose<Spacing>(config, "timestep_spacing",
                                     {{"linspace", Spacing::Linspace},
                                      {"leading", Spacing::Leading},
                                      {"trailing", Spacing::Trailing}});
  settings.steps_offset = config.get("steps_offset", 0);
  if (settings.steps_offset < 0 || settings.steps_offset >= settings.table.size()) {
    config.invalid("steps_offset", "one of the training timesteps");
  }
  if (settings.family == SamplerFamily::Discrete || kind == Lcm) {
    require(schedule.value_or(NoiseSchedule::Uniform) == NoiseSchedule::Uniform,
            "{} steps only on the model's own timesteps: leave out --schedule, or pass --sampler "
            "euler or dpm++2m",
            name_of(kind));
    settings.ends_clean = config.get<bool>("set_alpha_to_one");
    return;
  }
  if (schedule) {
    settings.schedule = *schedule;
  } else if (kind != EulerAncestral) {
    settings.schedule = read_schedule(config);
  }
  settings.sigma_min = find_positive(config, "sigma_min");
  settings.sigma_max = find_positive(config, "sigma_max");
  if (kind != EulerAncestral && kind != Heun) {
    settings.ends_clean =
        choose<bool>(config, "final_sigmas_type", {{"zero", true}, {"sigma_min", false}});
  }
}

void read_multistep(const Config& config, SamplerSettings& settings) {
  config.expect("solver_order", {1, 2});
  config.expect("solver_type", {"midpoint", "heun", "bh1", "bh2", "logrho"});
  settings.second_order = config.get("solver_order", 2) == 2;
  settings.rounds_timesteps = settings.schedule == NoiseSchedule::Karras;
  const bool lower_order_final = config.get("lower_order_final", true);
  const std::optional<std::string> solver = config.find<std::string>("solver_type");
  if (settings.kind == UniPc) {
    config.expect_defaults({{"predict_x0", true}, {"solver_p", nullptr}});
    settings.alternative_solver = solver == "bh1";
    settings.second_order_final = !lower_order_final;
    settings.uncorrected_steps = config.get("disable_corrector", std::vector<int>());
    return;
  }
  config.expect_defaults({{"use_lu_lambdas", false}});
  if (std::isfinite(config.get("lambda_min_clipped", -HUGE_VAL))) {
    config.unsupported("lambda_min_clipped");
  }
  settings.alternative_solver = solver == "heun";
  settings.second_order_final =
      !config.get("euler_at_final", false) && !(lower_order_final && settings.steps < 15);
  if (config.get<std::string>("beta_schedule") == "squaredcos_cap_v2") {
    settings.rounds_timesteps = false;
  }
}

void read_consistency(const Config& config, SamplerSettings& settings) {
  settings.distilled_steps = config.get("original_inference_steps", settings.distilled_steps);
  if (settings.distilled_steps < 1 || settings.distilled_steps > settings.table.size()) {
    config.invalid("original_inference_steps", "from 1 to num_train_timesteps");
  }
  settings.timestep_scaling =
      find_positive(config, "timestep_scaling").value_or(settings.timestep_scaling);
}

}  // namespace

std::string prediction_type(Prediction prediction) {
  return std::array{"epsilon", "v_prediction", "sample"}.at(static_cast<size_t>(prediction));
}

Prediction prediction_in(const Config& scheduler) {
  using enum Prediction;
  const std::string type = scheduler.get("prediction_type", prediction_type(Noise));
  for (const Prediction prediction : {Noise, Velocity, Sample}) {
    if (type == prediction_type(prediction)) return prediction;
  }
  scheduler.unsupported("prediction_type");
}

std::string_view name_of(Prediction prediction) {
  return std::array{"eps", "v", "sample"}.at(static_cast<size_t>(prediction));
}

Prediction parse_prediction(std::string_view text) {
  require(text == "eps" || text == "v", "the prediction is eps or v, not {:?}", text);
  return text == "v" ? Prediction::Velocity : Prediction::Noise;
}

SamplerKind default_sampler(const Config& scheduler) {
  const auto name = scheduler.get<std::string>("_class_name");
  if (name == "DDIMScheduler") return Ddim;
  if (name == "EulerDiscreteScheduler") return Euler;
  if (name == "EulerAncestralDiscreteScheduler") return EulerAncestral;
  if (name == "HeunDiscreteScheduler") return Heun;
  if (name == "UniPCMultistepScheduler") return UniPc;
  if (name == "LCMScheduler") return Lcm;
  std::string lacking = name;
  if (name == "PNDMScheduler") {
    if (scheduler.get("skip_prk_steps", false)) return Plms;
    lacking += " without skip_prk_steps";
  } else if (name == "DPMSolverMultistepScheduler") {
    const auto algorithm = scheduler.get<std::string>("algorithm_type", "dpmsolver++");
    if (algorithm == "dpmsolver++" || algorithm == "deis") return Dpm2m;
    if (algorithm == "sde-dpmsolver++") return Dpm2mSde;
    lacking += " with the algorithm_type " + algorithm;
  }
  check_noise_is_tabular(scheduler);
  fail(
      "{} asks for {}, which Sfumato does not implement: pass --sampler, such as --sampler dpm++2m",
      scheduler.source(), lacking);
}

SamplerSettings read_sampler_settings(const Config& scheduler, const SamplerOptions& options) {
  const SamplerKind kind = options.kind ? *options.kind : default_sampler(scheduler);
  const Config config = with_defaults(scheduler, kind);
  SamplerSettings settings{kind, family_of(kind), read_table(config, kind), options.steps};
  settings.prediction = prediction_in(config);
  read_placement(config, options.schedule, settings);

  if (kind != Plms && settings.family != SamplerFamily::Sigma) {
    config.expect_defaults({{"thresholding", false}});
  }
  if ((kind == Ddim || kind == Heun || kind == Lcm) && config.get<bool>("clip_sample")) {
    settings.clip_range = find_positive(config, "clip_sample_range").value_or(1);
  }
  if (kind == Euler) {
    config.expect_defaults({{"interpolation_type", "linear"}, {"timestep_type", "discrete"}});
  }
  if (settings.family == SamplerFamily::Multistep) read_multistep(config, settings);
  if (kind == Lcm) read_consistency(config, settings);
  return settings;
}

}  // namespace sfumato
