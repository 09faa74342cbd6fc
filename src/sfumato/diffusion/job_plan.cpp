#include "sfumato/diffusion/job_plan.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sfumato/core/backend.h"
#include "sfumato/core/device.h"
#include "sfumato/core/error.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/diffusion/editing/artwork.h"
#include "sfumato/diffusion/latents.h"

namespace sfumato {
namespace {

using Denoisers = std::vector<Denoiser>;

constexpr int64_t kMebibyte = int64_t{1} << 20;

/// Measured: the stacks, code and parts of huge pages that running touches, and no plan counts.
constexpr int64_t kRunningBytes = 3 * kMebibyte;

/// In latent positions. A smaller tile sees too little of the picture to get its colours right.
constexpr int64_t kSmallestTile = 16;

constexpr int64_t kWhole = std::numeric_limits<int64_t>::max();

/// In latents: the mean and deviation of an image, with and without its masked part.
constexpr int64_t kEncodedLatents = 4;

/// In latents, beyond the sampler's: the clean one, its noise, the UNet's extra channels, and what
/// putting back the kept part takes.
constexpr int64_t kEditingLatents = 6;

/// Predicts the process's peak in each phase of a job, and tries cheaper plans for it.
/// Each try costs a plan, so the searches interpolate rather than scan.
class Planner {
 public:
  Planner(const DiffusionModel& model, const Settings& settings, const Request& request,
          std::shared_ptr<PlanStore> store)
      : model_(model),
        settings_(settings),
        request_(request),
        artwork_(Artwork::memory(request.edit, settings)),
        store_(std::move(store)),
        batch_(std::min(request.batch, settings.count)) {}

  std::optional<JobPlan> plan_joined(std::vector<PromptEncoder> prompts) {
    prompt_encoders_ = std::move(prompts);
    text_per_image_ = true;
    JobPlan job = as_asked();
    if (!stay_loaded_if_it_fits(job)) return std::nullopt;
    return job;
  }

  JobPlan plan() {
    for (const Pass& pass : settings_.passes) {
      const Prompts prompts = {settings_.prompt, settings_.negative, settings_.prompt_options,
                               settings_.guided, pass.steps,         pass.earlier_steps};
      prompt_encoders_.emplace_back(model_of(pass), prompts, *store_);
    }
    JobPlan job = as_asked();
    if (store_->is_warm()) {
      JobPlan warm = job;
      if (const int rest = settings_.count % batch_) warm.last_denoisers = denoisers(rest);
      do {
        if (stay_loaded_if_it_fits(warm)) return warm;
      } while (store_->make_room());
    }

    measure_process(job);
    if (peak_in_turns(job) > budget_) economise(job);
    add_last_batch(job);
    const bool may_share = settings_.count / job.batch() > 1 && job.denoisers.size() == 1;
    job.take_turns = !may_share || peak_together(job) > budget_;
    job.peak_bytes = job.take_turns ? peak_in_turns(job) : peak_together(job);
    job.budget_bytes = budget_;
    return job;
  }

 private:
  JobPlan as_asked() const {
    JobPlan job = {.store = store_,
                   .prompt_encoders = prompt_encoders_,
                   .denoisers = denoisers(batch_),
                   .decoder = tiled<ImageDecoder>(kWhole)};
    if (request_.edit.image) job.encoder = tiled<ImageEncoder>(kWhole);
    return job;
  }

  void measure_process(const JobPlan& job) {
    const int64_t resident = used_compute_memory();
    budget_ = request_.max_memory ? *request_.max_memory : resident + available_compute_memory();
    baseline_ = resident + kRunningBytes + artwork_.held;
    for (const PromptEncoder& encoder : prompt_encoders_) baseline_ += encoder.held_bytes();
    if (job.encoder) baseline_ += kEncodedLatents * latent_bytes(1);
  }

  /// What is free now may not stay so, so not every byte of it is taken.
  int64_t prudent_budget() const { return request_.max_memory ? budget_ : budget_ - budget_ / 10; }

  bool stay_loaded_if_it_fits(JobPlan& job) {
    measure_process(job);
    job.peak_bytes = peak_all_loaded(job);
    job.budget_bytes = budget_;
    job.take_turns = false;
    return job.stays_loaded = job.peak_bytes <= prudent_budget();
  }

  /// What is loaded already is part of the baseline. A new plan may share its weights with a loaded
  /// one, which is not known here: at worst room is made that was not needed.
  int64_t peak_all_loaded(const JobPlan& job) const {
    PlanMemory more;
    const auto add = [&](const Plan& plan, const PlanMemory& memory) {
      more.outputs = std::max(more.outputs, memory.outputs);
      more.arena = std::max(more.arena, memory.arena - store_->arena_bytes());
      if (store_->is_loaded(plan)) return;
      more.weights += memory.weights + memory.hoisted;
      more.loading = std::max(more.loading, memory.loading);
    };
    for (const PromptEncoder& encoder : prompt_encoders_) {
      const std::vector<PlanMemory> memory = encoder.memory();
      for (size_t i = 0; const Plan* plan : encoder.plans()) add(*plan, memory[i++]);
    }
    if (job.encoder) add(job.encoder->plan(), job.encoder->memory());
    for (const Denoisers* passes : {&job.denoisers, &job.last_denoisers}) {
      for (const Denoiser& denoiser : *passes) add(denoiser.plan(), memory(denoiser));
    }
    add(job.decoder.plan(), memory(job.decoder, job.batch()));
    return baseline_ + more.weights + more.loading + more.running();
  }

  const DiffusionModel& model_of(const Pass& pass) const {
    return pass.is_refiner ? *request_.refiner.model : model_;
  }

  Denoisers denoisers(int batch, bool split_guidance = false) const {
    Denoisers result;
    for (const Pass& pass : settings_.passes) {
      check_interrupt();
      Denoiser::Parts parts = {
          model_of(pass), {}, prompt_encoders_[result.size()].types(), text_per_image_};
      if (!pass.is_refiner) parts.controls = request_.edit.controls;
      result.emplace_back(parts, settings_, pass.canvas, batch, split_guidance, *store_);
    }
    return result;
  }

  /// An ImageEncoder or an ImageDecoder.
  template <class Coder>
  Coder tiled(int64_t side) const {
    return {model_, settings_.framing.canvas, side, *store_};
  }

  int64_t latent_bytes(int batch) const {
    const Shape shape = latent_shape(model_.config, settings_.framing.canvas, batch);
    return TensorType{DType::F32, shape}.bytes();
  }

  PlanMemory memory(const Denoiser& denoiser) const {
    const bool edits = request_.edit.image || request_.edit.depth || settings_.passes.size() > 1;
    PlanMemory plan = denoiser.plan().memory();
    plan.outputs +=
        (Sampler::kPeakLatents + (edits ? kEditingLatents : 0)) * latent_bytes(denoiser.batch());
    return plan;
  }

  /// While the latents of `batch` images wait.
  PlanMemory memory(const ImageDecoder& decoder, int batch) const {
    PlanMemory plan = decoder.memory();
    plan.outputs = std::max(plan.outputs, artwork_.finishing) + latent_bytes(batch);
    return plan;
  }

  int64_t text_peak() const {
    int64_t peak = 0;
    for (const PromptEncoder& encoder : prompt_encoders_) {
      for (const PlanMemory& plan : encoder.memory()) peak = std::max(peak, plan.peak());
    }
    return baseline_ + peak;
  }

  int64_t peak(const Denoisers& passes) const {
    int64_t peak = 0;
    for (const Denoiser& denoiser : passes) peak = std::max(peak, memory(denoiser).peak());
    return baseline_ + peak;
  }

  int64_t peak(const ImageDecoder& decoder, int batch) const {
    return baseline_ + memory(decoder, batch).peak();
  }

  int64_t peak(const std::optional<ImageEncoder>& encoder) const {
    return baseline_ + (encoder ? encoder->memory().peak() : 0);
  }

  int64_t peak_in_turns(const JobPlan& job) const {
    return std::max({text_peak(), peak(job.encoder), peak(job.denoisers), peak(job.last_denoisers),
                     peak(job.decoder, job.batch())});
  }

  /// With both models loaded before the first step, and the arena as large as either needs.
  int64_t peak_together(const JobPlan& job) const {
    const PlanMemory unet = memory(job.denoisers[0]);
    const PlanMemory vae = memory(job.decoder, job.batch());
    const PlanMemory both = {.weights = unet.weights + vae.weights,
                             .loading = std::max(unet.loading, vae.loading),
                             .hoisted = unet.hoisted + vae.hoisted,
                             .arena = std::max(unet.arena, vae.arena),
                             .outputs = std::max(unet.outputs, vae.outputs)};
    return std::max(peak_in_turns(job), baseline_ + both.peak());
  }

  static int64_t weights_of(const Denoisers& passes) {
    int64_t most = 0;
    for (const Denoiser& pass : passes) most = std::max(most, pass.plan().memory().weights);
    return most;
  }

  /// Tries the cheapest plans first, so that a refusal is quick.
  void economise(JobPlan& job) {
    const JobPlan asked = job;
    if (peak(job.denoisers) > budget_ && (batch_ > 1 || settings_.guided)) {
      job.denoisers = denoisers(1, /*split_guidance=*/true);
    }
    if (peak(job.decoder, batch_) > budget_) job.decoder = tiled<ImageDecoder>(kSmallestTile);
    if (job.encoder && peak(job.encoder) > budget_)
      job.encoder = tiled<ImageEncoder>(kSmallestTile);
    const int64_t least =
        std::max({text_peak(), peak(job.encoder), peak(job.denoisers), peak(job.decoder, 1)});
    if (least > budget_ && request_.refuse_over_budget) refuse(job, least);
    budget_ = std::max(least, prudent_budget());

    // The waiting latents of a large batch may leave no room for even the smallest tile.
    const int64_t spare = (budget_ - peak(job.decoder, 1)) / latent_bytes(1);
    const auto most = static_cast<int>(std::min<int64_t>(batch_, 1 + spare));
    job.denoisers = largest_batch(asked.denoisers, job.denoisers, most);
    job.decoder = largest_tile(asked.decoder,
                               [&](const ImageDecoder& tried) { return peak(tried, job.batch()); });
    if (!job.encoder) return;
    job.encoder =
        largest_tile(*asked.encoder, [&](const ImageEncoder& tried) { return peak(tried); });
  }

  /// Of at most `most` images; `smallest` fits.
  Denoisers largest_batch(Denoisers found, const Denoisers& smallest, int most) const {
    if (found[0].batch() > most) found = denoisers(most);
    const int64_t weights = baseline_ + weights_of(found);
    while (peak(found) > budget_) {
      const int tried = found[0].batch();
      if (tried == 1) return smallest;
      const int64_t batch = tried * (budget_ - weights) / (peak(found) - weights);
      found = denoisers(static_cast<int>(std::clamp<int64_t>(batch, 1, tried - 1)));
    }
    return found;
  }

  template <class Coder, class Peak>
  Coder largest_tile(Coder found, const Peak& peak_of) const {
    while (peak_of(found) > budget_) {
      const int64_t side = std::max(found.tile().width, found.tile().height);
      const auto scratch = static_cast<double>(found.plan().memory().running());
      const auto excess = static_cast<double>(peak_of(found) - budget_);
      const double shrink = std::min(0.9, std::sqrt(std::max(0.0, 1 - excess / scratch)));
      const auto smaller = static_cast<int64_t>(static_cast<double>(side) * shrink);
      if (smaller <= kSmallestTile) return tiled<Coder>(kSmallestTile);
      found = tiled<Coder>(smaller);
    }
    return found;
  }

  /// Another shape may pack the weights another way, so even a smaller batch has to be checked.
  void add_last_batch(JobPlan& job) const {
    const int rest = settings_.count % job.batch();
    if (rest == 0) return;
    Denoisers last = denoisers(rest);
    if (peak(last) <= budget_) job.last_denoisers = std::move(last);
  }

  [[noreturn]] void refuse(const JobPlan& job, int64_t least) const {
    // The baseline differs a little from run to run, and the figure must hold for the next one.
    const int64_t needed = round_up(least + kMebibyte, kMebibyte);
    const int64_t weights = std::max(weights_of(job.denoisers), job.decoder.memory().weights);
    const int64_t fixed = std::max(text_peak(), baseline_ + weights) - artwork_.held;
    const bool is_user_limit = request_.max_memory.has_value();
    const std::string limit = is_user_limit ? "--max-memory allows" : "the free memory is";
    const std::string more =
        is_user_limit ? fmt::format("pass --max-memory {}M", needed / kMebibyte) : "free some";
    fail("this job needs {} ({} bytes) even when split, but {} {}: {}, or choose a smaller {}",
         format_bytes(needed), needed, limit, format_bytes(budget_), more,
         fixed < budget_ ? "--size" : "--model");
  }

  const DiffusionModel& model_;
  const Settings& settings_;
  const Request& request_;
  BackendScope backend_{BackendScope::current().with_precision(settings_.precision)};
  Artwork::Memory artwork_;
  std::shared_ptr<PlanStore> store_;
  std::vector<PromptEncoder> prompt_encoders_;
  bool text_per_image_ = false;
  int batch_;
  int64_t budget_ = 0;
  int64_t baseline_ = 0;  ///< What the process holds in every phase.
};

}  // namespace

JobPlan plan_job(const DiffusionModel& model, const Settings& settings, const Request& request,
                 const std::shared_ptr<PlanStore>& store) {
  return Planner(model, settings, request, store).plan();
}

std::optional<JobPlan> plan_joined_job(const DiffusionModel& model, const Settings& settings,
                                       std::vector<PromptEncoder> prompts,
                                       std::optional<int64_t> max_memory,
                                       const std::shared_ptr<PlanStore>& store) {
  const Request request = {.batch = settings.count, .max_memory = max_memory};
  return Planner(model, settings, request, store).plan_joined(std::move(prompts));
}

}  // namespace sfumato
