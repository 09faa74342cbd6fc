#include "sfumato/diffusion/job.h"

#include <algorithm>

#include "sfumato/core/error.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/diffusion/editing/control_model.h"
#include "sfumato/diffusion/job_run.h"

namespace sfumato {
namespace {

void check_refiner(const ModelConfig& model, const ModelConfig& refiner) {
  require(is_xl(model.family.kind) == is_xl(refiner.family.kind),
          "the --refiner is {}, which cannot read the latents of {}", refiner.family.kind,
          model.family.kind);
  const auto latents = [](const VaeConfig& vae) {
    return fmt::format("{} channels at 1/{} of the size", vae.latent_channels, vae.factor());
  };
  require(latents(model.vae) == latents(refiner.vae),
          "the --refiner reads latents of {}, but the model makes {}", latents(refiner.vae),
          latents(model.vae));
  require(refiner.extra_input == ExtraInput::None,
          "an inpainting or depth model cannot be the --refiner: pass it as --model");
}

/// Throws unless the request brings what its models take, and nothing that they cannot.
const Request& checked(const Request& request, const ModelConfig& model) {
  request.check();
  const Edit& edit = request.edit;
  require(model.extra_input != ExtraInput::MaskedImage || edit.is_masked(),
          "this is an inpainting model: pass --image with --mask or --extend");
  require(model.extra_input != ExtraInput::Depth || edit.depth,
          "this is a depth model: pass --depth with a depth map, in which white is near");
  require(model.extra_input == ExtraInput::Depth || !edit.depth,
          "this model takes no --depth: pass the map to a depth ControlNet with --control");
  require(!model.family.takes_aesthetic_score || edit.image,
          "this is a refiner, which cannot draw from text alone: pass an --image, or pass it as "
          "--refiner and the base model as --model");
  for (const Control& control : edit.controls) {
    control.model->config.check_fits(model.unet, model.vae.factor(), control.model->name);
  }
  if (request.refiner.model != nullptr) check_refiner(model, request.refiner.model->config);
  return request;
}

/// Where the settings depart from the request.
std::vector<std::string> departures(const Settings& settings) {
  std::vector<std::string> notices;
  if (!settings.guided && !settings.negative.value_or("").empty()) {
    notices.emplace_back(settings.guidance > 1
                             ? "This model has its guidance built in, and takes no negative prompt."
                             : "The negative prompt has no effect unless --cfg is above 1.");
  }
  if (const Framing& framing = settings.framing; framing.is_reduced) {
    notices.push_back(
        settings.is_masked
            ? fmt::format("The image is large, so {} of it is drawn at {} and pasted back: "
                          "--inpaint-size changes that.",
                          framing.region_size(), framing.drawn)
            : fmt::format("The image is large, so the result is {}: --size changes that.",
                          framing.size));
  }
  const auto& [scale, steps, strength] = settings.high_resolution;
  if (settings.strength.value_or(1) * settings.steps < 1 || (scale && *strength * *steps < 1)) {
    notices.emplace_back(
        "The strength is less than one step, so the picture changes more than was asked: pass "
        "more steps.");
  }
  if (settings.refiner_start && !settings.passes.back().is_refiner) {
    notices.emplace_back(
        "No step is left for the refiner: pass more --steps or a lower --refiner-start.");
  }
  return notices;
}

std::vector<std::string> notices_of(const Request& request, const Settings& settings,
                                    const JobPlan& plan, int64_t factor) {
  std::vector<std::string> notices = departures(settings);
  const auto economy = [&](const std::string& what) {
    notices.push_back(fmt::format("To fit in {}, {}.", format_bytes(plan.budget_bytes), what));
  };
  const auto tiles = [&](std::string_view what, ImageSize tile) {
    economy(fmt::format("images are {} in tiles of {}, which changes them slightly", what,
                        ImageSize{tile.width * factor, tile.height * factor}));
  };
  if (plan.batch() < std::min(request.batch, settings.count)) {
    economy(fmt::format("images are sampled {} at a time", plan.batch()));
  }
  if (plan.splits_guidance()) economy("the two guidance branches run one after the other");
  if (plan.encoder && plan.encoder->is_tiled()) tiles("encoded", plan.encoder->tile());
  if (plan.decoder.is_tiled()) tiles("decoded", plan.decoder.tile());
  return notices;
}

}  // namespace

GenerationJob::GenerationJob(const DiffusionModel& model, const Request& request,
                             const std::shared_ptr<PlanStore>& store)
    : model_(&model),
      settings_(Settings::resolve(checked(request, model.config), model.config)),
      plan_(plan_job(model, settings_, request, store)),
      artwork_(request.edit, settings_, model.config),
      notices_(notices_of(request, settings_, plan_, model.config.vae.factor())),
      max_memory_(request.max_memory),
      is_from_text_(!request.edit.image && !request.edit.depth && request.edit.controls.empty()) {}

bool GenerationJob::can_join(const GenerationJob& other) const {
  const auto is_plain = [](const GenerationJob& job) {
    const Settings& settings = job.settings_;
    return job.is_from_text_ && job.plan_.stays_loaded && settings.count == 1 &&
           settings.passes.size() == 1 && !settings.refiner_start &&
           !job.plan_.prompt_encoders[0].is_scheduled();
  };
  // The UNet's plan stands for the model, its adapters, the canvas and the length of the text.
  const auto shared = [](const GenerationJob& job) {
    const Settings& settings = job.settings_;
    return std::tuple(&job.plan_.denoisers[0].plan(), settings.size, settings.steps,
                      settings.guidance, settings.sampler.kind(), settings.sampler.schedule());
  };
  return is_plain(*this) && is_plain(other) && shared(*this) == shared(other);
}

std::optional<GenerationJob> GenerationJob::joined(std::span<const GenerationJob* const> jobs) {
  GenerationJob all = *jobs.front();
  std::vector<PromptEncoder> prompts;
  for (const GenerationJob* job : jobs) {
    require(jobs.front()->can_join(*job),
            "jobs that differ in more than text and seed cannot join");
    prompts.push_back(job->plan_.prompt_encoders[0]);
    all.joined_seeds_.push_back(job->settings_.seed);
  }
  all.settings_.count = static_cast<int>(jobs.size());
  std::optional<JobPlan> plan = plan_joined_job(*all.model_, all.settings_, std::move(prompts),
                                                all.max_memory_, all.plan_.store);
  if (!plan) return std::nullopt;
  all.plan_ = *std::move(plan);
  return all;
}

Timings GenerationJob::run(const JobCallbacks& callbacks) const {
  return run_job(model_->config, settings_, plan_, artwork_, joined_seeds_, callbacks);
}

}  // namespace sfumato
