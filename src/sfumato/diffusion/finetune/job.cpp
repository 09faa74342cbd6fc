#include "sfumato/diffusion/finetune/job.h"

#include "sfumato/core/backend.h"
#include "sfumato/core/device.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/diffusion/finetune/class_images.h"
#include "sfumato/diffusion/finetune/learner.h"
#include "sfumato/diffusion/finetune/monitor.h"
#include "sfumato/diffusion/finetune/output_folder.h"
#include "sfumato/diffusion/sources/folder_writer.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/train/data/fingerprint.h"
#include "sfumato/train/parallel/process_group.h"
#include "sfumato/train/trainer.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSubject = "images";
constexpr const char* kPrior = "class images";

constexpr const char* kSteps = "steps";
constexpr const char* kSamples = "samples";

OutputFolder open_output(const FinetuneRequest& request) {
  request.check();
  return {request.output,
          request.method == Method::Full ? FolderWriter::names() : std::vector<std::string>()};
}

ModelWeights::Trainable trainable_parts(const FinetuneSettings& settings) {
  const bool is_full = settings.method == Method::Full;
  return {.unet = is_full, .text_encoders = is_full && settings.text_encoders};
}

Fingerprint fingerprint_of(const FinetuneRequest& request, const FinetuneSettings& settings) {
  Fingerprint entries = settings.fingerprint();
  entries.emplace_back("--start-from",
                       request.start_from ? sha256_of(*request.start_from).substr(0, 16) : "none");
  return entries;
}

/// It follows --lr unless it is given, so it is left for the trainer to name beside that.
Fingerprint without_text_rate(Fingerprint entries) {
  std::erase_if(entries, [](const auto& entry) { return entry.first == "--text-lr"; });
  return entries;
}

/// What a job that was planned just now will add to the process.
int64_t own_bytes(const GenerationJob& job) {
  return job.plan().peak_bytes - used_compute_memory();
}

}  // namespace

class FinetuneJob::State {
 public:
  State(const ModelSource& model, const FinetuneRequest& request, FinetuneCallbacks callbacks)
      : request_(request),
        callbacks_(group_.leads() ? std::move(callbacks) : FinetuneCallbacks()),
        output_(open_output(request)),
        settings_(FinetuneSettings::resolve(request, ModelConfig::from(model), output_.name())),
        fingerprint_(fingerprint_of(request, settings_)),
        model_(model, trainable_parts(settings_)),
        objective_(model_, settings_.objective) {
    const BackendScope scope(backend());
    check_resumable(request.output, without_text_rate(fingerprint_));
    add_weights();
    read_data();
    source_.emplace(model_, settings_, datasets_);
    if (settings_.validate_every > 0) monitor_.emplace(objective_, *source_, datasets_);
    settings_.training.export_bytes =
        std::max<int64_t>(export_bytes() - output_.exported_bytes(), 0);
    fit_memory();
    summarise();
    if (output_.has_saved_run()) output_.check_same(identity());
  }

  const FinetuneSummary& summary() const { return summary_; }

  void run() {
    const BackendScope scope(backend());
    group_.require_same(fingerprint_);
    if (group_.leads()) output_.claim();
    group_.barrier();
    prepare_data();
    learner_->prepare();
    if (monitor_ && group_.leads()) monitor_->remember_base();
    if (start_) start_->assign();
    trainer_->run({.on_step = callbacks_.on_step,
                   .on_save = [&](int64_t step) { learner_->save(trainer_->weights(), step); },
                   .on_note = callbacks_.on_note,
                   .hooks = hooks()});
  }

 private:
  const Backend& backend() const {
    return BackendScope::current().with_precision(settings_.precision);
  }

  void add_weights() {
    const AllocationMeter meter;
    learner_ = Learner::make(model_, settings_, output_.result());
    added_bytes_ = meter.peak();
    if (request_.start_from) {
      start_.emplace(*request_.start_from, learner_->weights(), settings_.adapter.alpha);
    }
  }

  void read_data() {
    datasets_ = Datasets::read(request_, settings_, model_, progress_of("checking images"));
    output_.check_same(kSubject, datasets_.subject);
    if (settings_.class_count > 0) {
      class_images_.emplace(model_.source, settings_.picture_of(*request_.class_prompt),
                            settings_.class_count);
      datasets_.prior = class_images_->expected();
    }
    output_.check_same(kPrior, datasets_.prior);
    summary_.sample_prompt = request_.sample_prompt.value_or(datasets_.subject.images[0].caption);
  }

  TrainingTask task() {
    return {.weights = learner_->weights(),
            .loss = [this](const Tensors& batch) { return objective_.loss(Examples::from(batch)); },
            .batch = [this](int64_t micro_step) { return source_->batch(micro_step); },
            .batch_types = source_->batch_types(),
            .fingerprint = fingerprint_,
            .gives_own_rows = true};
  }

  void fit_memory() {
    summary_.memory =
        JobMemory::fit([&](int64_t room) { return plan(room); }, added_bytes_, request_.max_memory);
    summary_.memory.check([&](const std::string& phase) { return economy(phase); });
    trainer_->lift_budget();
  }

  JobMemory::Phases plan(int64_t room) {
    sampler_.reset();
    settings_.training.memory_budget = room;
    trainer_.emplace(task(), settings_.training);
    const int64_t resting = trainer_->memory().resting();
    JobMemory::Phases phases = {{"latent cache", added_bytes_ + source_->latent_peak_bytes()},
                                {"text cache", added_bytes_ + source_->text_peak_bytes()},
                                {kSteps, trainer_->memory().peak()}};
    if (monitor_) phases["validation"] = resting + monitor_->peak_bytes();
    if (class_images_) {
      class_room_ = room - added_bytes_;
      const GenerationJob job =
          class_images_->job(0, settings_.class_count, used_compute_memory() + class_room_);
      phases[kPrior] = added_bytes_ + own_bytes(job);
      tiles_class_images_ = job.plan().decoder.is_tiled();
    }
    if (settings_.sample_every > 0) {
      Request picture = settings_.picture_of(summary_.sample_prompt);
      picture.max_memory = used_compute_memory() + room - resting;
      phases[kSamples] = resting + own_bytes(sampler_.emplace(model_, picture));
    }
    return phases;
  }

  std::string economy(const std::string& phase) const {
    if (phase == kSamples) return "--sample-every 0";
    if (phase == "validation") return "--validate-every 0";
    if (phase == kPrior) return "your own --class-images";
    if (phase == "latent cache") return "a smaller --size";
    if (phase != kSteps) return "a smaller --model";
    const TrainingMemory& memory = trainer_->memory();
    if (memory.resting() + memory.gradients > std::max(memory.working, memory.frozen)) {
      return settings_.is_adapter() ? "a smaller --rank" : "--optimizer adafactor or --method lora";
    }
    if (memory.frozen > summary_.memory.budget_bytes) return "a smaller --model";
    return settings_.batch > 1 ? "a smaller --batch with --accumulate" : "a smaller --size";
  }

  /// All but the trainer's own files. A PNG is smaller than its pixels.
  int64_t export_bytes() const {
    const int64_t every = settings_.sample_every;
    const int64_t samples = every > 0 ? ceil_div(settings_.training.steps, every) : 0;
    const int64_t picture = 3 * settings_.size.width * settings_.size.height;
    return learner_->disk_bytes() + source_->disk_bytes() +
           (settings_.class_count + samples) * picture;
  }

  void summarise() {
    summary_.settings = settings_;
    summary_.result = output_.result();
    summary_.images = std::ssize(datasets_.subject.images);
    summary_.class_images = std::ssize(datasets_.prior.images);
    summary_.buckets = std::ssize(source_->batch_types());
    summary_.parameters = trainer_->memory().trainable / size_of(DType::F32);
    summary_.steps_done = trainer_->step();
    summary_.recomputed = trainer_->recomputed();
    summary_.disk_bytes = 2 * trainer_->memory().resting() + export_bytes();

    std::vector<std::string>& notices = summary_.notices;
    notices = datasets_.subject.notes;
    notices.insert(notices.end(), datasets_.prior.notes.begin(), datasets_.prior.notes.end());
    const TrainingOptions& training = settings_.training;
    if (training.rate.warmup_steps > training.steps) {
      notices.emplace_back("The warm-up outlasts the run, so the rate never reaches --lr.");
    }
    if (std::holds_alternative<ProdigyOptions>(training.optimizer) && training.rate.peak < 0.01) {
      notices.emplace_back("Prodigy finds its own rate, which so small an --lr stifles: omit it.");
    }
    const auto economise = [&](std::string_view what) {
      notices.push_back(
          fmt::format("To fit in {}, {}.", format_bytes(summary_.memory.budget_bytes), what));
    };
    if (summary_.recomputed > 0 && !request_.recompute) {
      economise(fmt::format("each step computes {} blocks twice", summary_.recomputed));
    }
    if (tiles_class_images_ || (sampler_ && sampler_->plan().decoder.is_tiled())) {
      economise("generated images are decoded in tiles, which changes them slightly");
    }
  }

  ItemProgress progress_of(std::string_view activity) const {
    return [this, activity](int64_t done, int64_t total) {
      if (callbacks_.on_preparing) callbacks_.on_preparing(activity, done, total);
    };
  }

  ModelIdentity identity() const {
    progress_of("reading the model")(0, 1);
    return ModelIdentity::read(model_.source, output_.cache());
  }

  void commit_to(std::string_view role, const Dataset& dataset) {
    group_.require_same({{fmt::format("the digest of the {}", role),
                          sha256_of_bytes(fingerprint(dataset)).substr(0, 12)}});
    if (group_.leads()) output_.commit_to(role, dataset);
  }

  void prepare_data() {
    ModelIdentity model = identity();
    group_.require_same({{"the model's digest", sha256_of_bytes(model.whole()).substr(0, 12)}});
    if (group_.leads()) output_.commit_to(model);
    commit_to(kSubject, datasets_.subject);
    // What is cached from here on depends on the precision too.
    if (settings_.precision != Precision::F32) {
      for (std::string* part : {&model.vae, &model.text}) *part += format_as(settings_.precision);
    }
    if (class_images_) {
      class_images_->draw(datasets_.prior, output_.class_images(), model,
                          used_compute_memory() + class_room_, progress_of("drawing class images"));
    }
    commit_to(kPrior, datasets_.prior);
    const TensorCache cache(output_.cache());
    source_->cache_latents(cache, model, progress_of("encoding images"));
    source_->cache_text(cache, model, progress_of("encoding captions"));
  }

  std::vector<TrainingHook> hooks() const {
    std::vector<TrainingHook> hooks;
    if (monitor_) {
      hooks.push_back({.every = settings_.validate_every,
                       .at_start = true,
                       .needs_memory = true,
                       .run = [this](int64_t step) { return validate(step); }});
    }
    if (sampler_) {
      hooks.push_back({.every = settings_.sample_every,
                       .needs_memory = true,
                       .run = [this](int64_t step) { return sample(step); }});
    }
    return hooks;
  }

  Measurements validate(int64_t step) const {
    Measurements results = monitor_->measure();
    if (callbacks_.on_validation) callbacks_.on_validation(step, results);
    return results;
  }

  Measurements sample(int64_t step) const {
    const fs::path file = output_.samples() / fmt::format("step-{:06}.png", step);
    sampler_->run({.image = [&](int, const Image& image) {
      write_file_atomically(file, encode_image(image, ImageFormat::Png));
    }});
    if (callbacks_.on_note) callbacks_.on_note(fmt::format("Step {}: {}", step, file.string()));
    return {{"samples", 1}};
  }

  ProcessGroup& group_ = ProcessGroup::world();
  FinetuneRequest request_;
  FinetuneCallbacks callbacks_;
  OutputFolder output_;
  FinetuneSettings settings_;
  Fingerprint fingerprint_;
  DiffusionModel model_;
  Objective objective_;
  std::unique_ptr<Learner> learner_;
  int64_t added_bytes_ = 0;  ///< Of the learner's new weights, which are there in every phase.
  std::optional<StartingWeights> start_;
  Datasets datasets_;
  std::optional<ClassImages> class_images_;
  int64_t class_room_ = 0;
  bool tiles_class_images_ = false;
  std::optional<ExampleSource> source_;
  std::optional<Monitor> monitor_;
  std::optional<GenerationJob> sampler_;
  std::optional<Trainer> trainer_;
  FinetuneSummary summary_;
};

FinetuneJob::FinetuneJob(const ModelSource& model, const FinetuneRequest& request,
                         FinetuneCallbacks callbacks)
    : state_(std::make_unique<State>(model, request, std::move(callbacks))) {}

FinetuneJob::~FinetuneJob() = default;

void FinetuneJob::check_paths(const FinetuneRequest& request) {
  open_output(request);
  for (const auto& input :
       {std::optional(request.data), request.class_images, request.start_from}) {
    if (input) require(fs::exists(*input), "{} does not exist", input->string());
  }
}

const FinetuneSummary& FinetuneJob::summary() const { return state_->summary(); }

void FinetuneJob::run() {
  ProcessGroup::world().together([&] { state_->run(); });
}

}  // namespace sfumato
