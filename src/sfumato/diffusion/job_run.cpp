#include "sfumato/diffusion/job_run.h"

#include <algorithm>
#include <exception>

#include "sfumato/core/backend.h"
#include "sfumato/core/error.h"
#include "sfumato/core/finite.h"
#include "sfumato/core/stopwatch.h"
#include "sfumato/core/torch_generator.h"
#include "sfumato/diffusion/editing/bicubic.h"
#include "sfumato/diffusion/latents.h"
#include "sfumato/diffusion/samplers/methods.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

/// About how many guided steps a decode lasts, for the fraction that is done.
constexpr double kStepsPerDecode = 2;

/// The images that are sampled at once. Each has its own random stream, and draws from it what
/// diffusers' pipelines draw, in their order.
struct Batch {
  /// For each image, unit Gaussian noise of `shape` [1, C, H, W].
  Tensor noise(const Shape& shape) {
    Tensors draws;
    for (TorchGenerator& generator : generators) draws.push_back(generator.normal(shape));
    return concat(draws, 0);
  }

  /// A sample [1, C, H, W] for each image.
  Tensor each(const Tensor& x) const { return concat(Tensors(generators.size(), x), 0); }

  int first;
  int count;  ///< Of the images that are wanted, which may be fewer than are sampled.
  std::vector<TorchGenerator> generators;
  int calls = 0;  ///< Of a model, so far.
  Tensor latents;
  Tensor masked_image;  ///< For an inpainting model.
  std::optional<KeptPart> kept;
};

/// The texts of separate images, as one with a row for each image in each branch.
EncodedPrompts text_per_image(const std::vector<EncodedPrompts>& texts) {
  Tensors joined;
  for (size_t part = 0; part < texts[0].at(0).size(); ++part) {
    Tensors images;
    for (const EncodedPrompts& text : texts) images.push_back(unsqueeze(text.at(0)[part], 1));
    Shape shape = texts[0].at(0)[part].shape();
    shape[0] *= std::ssize(texts);
    joined.push_back(reshape(concat(images, 1), shape));
  }
  return {{joined}, texts[0].version_of_step};
}

class Run {
 public:
  Run(const ModelConfig& model, const Settings& settings, const JobPlan& plan,
      const Artwork& artwork, std::span<const int64_t> joined_seeds, const JobCallbacks& callbacks)
      : model_(model),
        settings_(settings),
        plan_(plan),
        artwork_(artwork),
        joined_seeds_(joined_seeds),
        callbacks_(callbacks) {
    for (const Pass& pass : settings.passes) {
      calls_ += pass.sampler.call_count();
      work_ += settings.count * pass.sampler.call_count() * work_of_call(pass);
    }
    work_ += settings.count * kStepsPerDecode;
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() {
    unload();
    // Its pages may be untouched, and the next job would take them for memory that it has already.
    if (std::uncaught_exceptions() > 0) plan_.store->release_arena();
  }

  Timings all_batches() {
    report(Progress::Stage::Prompt, 0, 0);
    const Stopwatch reading;
    for (const PromptEncoder& encoder : plan_.prompt_encoders) {
      texts_.push_back(encoder.encode([&](Plan& plan) { switch_to({&plan}); }));
    }
    unload();
    if (!joined_seeds_.empty()) texts_ = {text_per_image(texts_)};
    timings_.prompt = reading.seconds();
    if (plan_.encoder) encode(*plan_.encoder);
    for (int first = 0; first < settings_.count; first += plan_.batch()) draw_batch(first);
    return timings_;
  }

 private:
  using Plans = std::vector<Plan*>;

  /// An inpainting model is shown the mask. For any other, the sampler keeps what is outside it.
  bool sampler_keeps(const Pass& pass) const {
    return settings_.is_masked && extra_input(pass) != ExtraInput::MaskedImage;
  }

  ExtraInput extra_input(const Pass& pass) const {
    return pass.is_refiner ? ExtraInput::None : model_.extra_input;
  }

  void encode(const ImageEncoder& encoder) {
    load({&encoder.plan()}, 0);
    report(Progress::Stage::Encoding, 0, 0);
    const Stopwatch encoding;
    const auto needs_image = [&](const Pass& pass) {
      return pass.start == Pass::Start::Image || sampler_keeps(pass);
    };
    if (std::ranges::any_of(settings_.passes, needs_image)) image_ = encoder(artwork_.image());
    if (extra_input(settings_.passes[0]) == ExtraInput::MaskedImage) {
      masked_image_ = encoder(artwork_.image(), &artwork_.mask());
    }
    timings_.encode = encoding.seconds();
  }

  void draw_batch(int first) {
    Batch batch = {first, std::min(plan_.batch(), settings_.count - first)};
    const bool is_short = batch.count < plan_.batch() && !plan_.last_denoisers.empty();
    const std::vector<Denoiser>& denoisers = is_short ? plan_.last_denoisers : plan_.denoisers;
    for (int k = 0; k < denoisers[0].batch(); ++k) {
      batch.generators.emplace_back(joined_seeds_.empty() ? settings_.seed + first + k
                                                          : joined_seeds_[k]);
    }
    const bool together = !plan_.take_turns && !is_short;
    for (size_t i = 0; i < denoisers.size(); ++i) {
      Plan* unet = &denoisers[i].plan();
      load(together ? Plans{unet, &plan_.decoder.plan()} : Plans{unet}, first);
      start(batch, settings_.passes[i]);
      sample(batch, settings_.passes[i], denoisers[i], texts_[i]);
    }
    batch.kept.reset();
    batch.masked_image = {};
    if (!together) load({&plan_.decoder.plan()}, first);
    for (int k = 0; k < batch.count; ++k) finish(slice(batch.latents, 0, k, k + 1), first + k);
  }

  /// Gives the batch the latents that a pass's first step takes.
  void start(Batch& batch, const Pass& pass) const {
    if (pass.start == Pass::Start::Continued) return;
    const Shape shape = latent_shape(model_, pass.canvas);
    const auto draw = [&](const std::optional<EncodedImage>& image) -> Tensor {
      if (!model_.vae.is_variational()) return image ? batch.each(image->mean) : Tensor();
      const Tensor noise = batch.noise(shape);
      return image ? image->mean + image->deviation * noise : Tensor();
    };
    Tensor clean;
    if (image_) clean = draw(image_);
    if (pass.start == Pass::Start::Enlarged) {
      clean = resize_bicubic(batch.latents, latent_size(model_, pass.canvas));
    }
    const Tensor noise = batch.noise(shape);
    batch.latents = pass.start == Pass::Start::Noise ? pass.sampler.start(noise)
                                                     : pass.sampler.start(clean, noise);
    if (!settings_.is_masked) return;
    batch.masked_image = draw(masked_image_);  // Diffusers draws this even if it is not used.
    batch.kept = {artwork_.latent_mask(), clean, noise};
  }

  Denoiser::Inputs steady_inputs(const Batch& batch, const Pass& pass) const {
    if (pass.is_refiner) return {};
    const Artwork::Guides& guides = artwork_.guides(pass.canvas);
    Denoiser::Inputs inputs = {.hints = guides.hints};
    if (guides.depth) inputs.extra = batch.each(guides.depth);
    if (batch.masked_image) {
      inputs.extra = concat({batch.each(artwork_.latent_mask()), batch.masked_image}, 1);
    }
    return inputs;
  }

  void sample(Batch& batch, const Pass& pass, const Denoiser& denoiser,
              const EncodedPrompts& text) {
    Denoiser::Inputs inputs = steady_inputs(batch, pass);
    const auto model = [&](const Tensor& latents, const Step& step) {
      report(Progress::Stage::Sampling, batch.first, batch.calls++);
      const Stopwatch stepping;
      inputs.text = text.at(step.number);
      Tensor prediction = denoiser(latents, step.timestep, inputs);
      const bool is_sound = all_finite(prediction);  // On a GPU, this waits for the step to end.
      timings_.steps.push_back(stepping.seconds());
      require(is_sound,
              "the UNet gave NaN or infinity at step {}: its or the text encoder's weights may be "
              "damaged",
              batch.calls);
      work_done_ += batch.count * work_of_call(pass);
      if (callbacks_.preview) preview(batch, pass.sampler.prediction(), prediction, latents, step);
      return prediction;
    };
    const auto noise = [&] { return batch.noise(latent_shape(model_, pass.canvas)); };
    batch.latents = pass.sampler.sample(batch.latents, model, noise,
                                        sampler_keeps(pass) ? batch.kept : std::nullopt);
  }

  void preview(const Batch& batch, Prediction kind, const Tensor& prediction, const Tensor& latents,
               const Step& step) const {
    Tensor clean = Estimate::from(kind, prediction, latents, step.from).clean;
    if (batch.kept && batch.kept->clean) {
      clean = where(less(batch.kept->mask, 0.5), batch.kept->clean, clean);
    }
    for (int k = 0; k < batch.count; ++k) {
      callbacks_.preview(batch.first + k, slice(clean, 0, k, k + 1));
    }
  }

  void finish(const Tensor& latent, int index) {
    report(Progress::Stage::Decoding, index, calls_);
    const Stopwatch decoding;
    const Image image = artwork_.finish(plan_.decoder(latent));
    timings_.decode.push_back(decoding.seconds());
    work_done_ += kStepsPerDecode;
    callbacks_.image(index, image);
  }

  void load(const Plans& plans, int image) {
    const auto is_warm = [&](const Plan* plan) { return plan_.store->is_loaded(*plan); };
    if (plans == loaded_) return;
    if (!std::ranges::all_of(plans, is_warm)) report(Progress::Stage::Loading, image, 0);
    const Stopwatch loading;
    switch_to(plans);
    timings_.loading += loading.seconds();
  }

  /// Loads `plans`, in place of the others unless all stay loaded.
  void switch_to(const Plans& plans) {
    if (plan_.stays_loaded) {
      for (Plan* plan : plans) plan_.store->keep_loaded(*plan);
      return;
    }
    unload();
    loaded_ = plans;
    for (Plan* plan : plans) plan->load();
  }

  void unload() {
    if (plan_.stays_loaded) return;
    for (Plan* plan : loaded_) plan->unload();
    loaded_.clear();
    plan_.store->release_arena();
  }

  double work_of_call(const Pass& pass) const {
    const ImageSize last = settings_.framing.canvas;
    return static_cast<double>(pass.canvas.width * pass.canvas.height) /
           static_cast<double>(last.width * last.height);
  }

  void report(Progress::Stage stage, int image, int step) const {
    if (callbacks_.progress) callbacks_.progress({stage, image, step, calls_, work_done_ / work_});
  }

  const ModelConfig& model_;
  const Settings& settings_;
  const JobPlan& plan_;
  const Artwork& artwork_;
  std::span<const int64_t> joined_seeds_;
  const JobCallbacks& callbacks_;
  std::vector<EncodedPrompts> texts_;
  std::optional<EncodedImage> image_, masked_image_;
  Plans loaded_;
  Timings timings_;
  int calls_ = 0;    ///< Of a model, for one batch.
  double work_ = 0;  ///< In steps of one image at its final size.
  double work_done_ = 0;
};

}  // namespace

Timings run_job(const ModelConfig& model, const Settings& settings, const JobPlan& plan,
                const Artwork& artwork, std::span<const int64_t> joined_seeds,
                const JobCallbacks& callbacks) {
  const BackendScope backend(BackendScope::current().with_precision(settings.precision));
  return Run(model, settings, plan, artwork, joined_seeds, callbacks).all_batches();
}

}  // namespace sfumato
