#include "sfumato/ocr/training.h"

#include <cmath>
#include <set>

#include "sfumato/core/strings.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/ocr/batches.h"
#include "sfumato/ocr/model_file.h"
#include "sfumato/ocr/pictures.h"
#include "sfumato/ops/training_mode.h"
#include "sfumato/train/job_options.h"
#include "sfumato/train/parallel/process_group.h"
#include "sfumato/train/run_folder.h"
#include "sfumato/train/trainer.h"

namespace sfumato::ocr {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxBatch = 1 << 16;
constexpr int64_t kMaxAccumulation = 1 << 16;
constexpr size_t kShownDigits = 12;

bool uses_muon(const TrainingRequest& request) { return request.optimizer == "muon"; }

OptimizerOptions optimizer_of(const TrainingRequest& request) try {
  return optimizer_named(uses_muon(request) ? "adamw" : request.optimizer);
} catch (const Error& error) {
  fail("{}, muon", error.what());
}

TrainingOptions options_of(const TrainingRequest& request) {
  const RateSchedule rate = {
      .peak = request.peak_rate(), .warmup_steps = request.warmup_steps, .decay = request.decay};
  return {.folder = request.output,
          .steps = request.steps,
          .optimizer = optimizer_of(request),
          .rate = rate_for_run(rate, request.decay_steps, request.steps),
          .accumulation = request.accumulation,
          .max_gradient_norm = request.max_gradient_norm,
          .precision = mixed_type(request.precision),
          .save_every_steps = request.save_every};
}

/// Before the data are read, which may take a while.
TrainingRequest checked(TrainingRequest request) {
  request.check();
  ProcessGroup::world().rows_of(request.batch);
  RunFolder::check_room(request.output, 0);
  const fs::path model = request.output / ModelFile::kName;
  require(!fs::exists(model) || fs::exists(RunFolder::state_file(request.output)),
          "{} exists, with no saved run to resume beside it: move it away, or choose another -o",
          model.string());
  RunFolder::check_no_foreign_files(request.output);
  std::error_code missing;
  const fs::path start = request.start_from.value_or("");
  require(!fs::equivalent(start, request.output, missing) && !fs::equivalent(start, model, missing),
          "the run would overwrite the model that it starts from: choose another -o, or repeat the "
          "first run's command to resume it");
  return request;
}

std::unique_ptr<WordData> validation_of(const TrainingRequest& request, const AbinetConfig& model,
                                        const ItemProgress& checking) {
  if (request.validation.empty()) return nullptr;
  return std::make_unique<WordData>(request.validation, model,
                                    WordData::Options{WordData::Use::Scoring, nullptr, checking});
}

/// Every rank's notes on rank 0, and none on the others.
std::vector<std::string> gather_at_leader(const std::vector<std::string>& mine) {
  std::string packed;
  for (const std::string& note : mine) packed.append(note) += '\0';
  ProcessGroup& group = ProcessGroup::world();
  std::vector<std::string> all;
  for (const std::string& theirs : group.gather(packed)) {
    for (const std::string_view note : split(theirs, '\0')) {
      if (group.leads() && !note.empty()) all.emplace_back(note);
    }
  }
  return all;
}

/// The model before the first step.
struct Start {
  static Start of(const TrainingRequest& request) {
    if (!request.start_from) {
      return {request.architecture, Weights::initialise(request.seed, "abinet"), "new weights"};
    }
    const ModelFile stored = ModelFile::open(*request.start_from);
    return {stored.config, stored.weights().trainable(),
            sha256_of(stored.file).substr(0, kShownDigits)};
  }

  AbinetConfig config;
  Weights weights;
  std::string identity;
};

}  // namespace

void TrainingRequest::check() const {
  require(!data.empty() && !output.empty(), "training needs data, and a folder to write to");
  require(steps >= 1, "--steps must be at least 1");
  require(batch >= 1 && batch <= kMaxBatch, "--batch must be from 1 to {}", kMaxBatch);
  require(accumulation >= 1, "--accumulate must be at least 1");
  require(accumulation <= kMaxAccumulation, "--accumulate must be at most {}", kMaxAccumulation);
  require(augmentation >= 0 && augmentation <= 1, "--augment must be from 0 to 1");
  require(peak_rate() > 0 && std::isfinite(peak_rate()), "--lr must be above 0");
  require(max_gradient_norm >= 0, "--clip cannot be negative");
  require(validate_every >= 0 && save_every >= 0,
          "--validate-every and --save-every cannot be negative");
  require(!decay_steps || decay != Decay::Constant,
          "--decay-steps is for a rate that falls: pass --schedule too");
  require(precision != Precision::Int16 && precision != Precision::Int8,
          "training computes in f32, f16 or bf16, not {}", precision);
  options_of(*this);  // Checks the optimizer and the rate.
}

class TrainingJob::State {
 public:
  State(TrainingRequest request, const ItemProgress& checking)
      : request_(checked(std::move(request))),
        start_(Start::of(request_)),
        model_(start_.weights, start_.config),
        validation_(validation_of(request_, start_.config, checking)),
        data_(
            request_.data, start_.config,
            {.use = WordData::Use::Training, .held_out = validation_.get(), .progress = checking}),
        batches_(data_, start_.config, request_.batch, request_.augmentation, request_.seed) {
    summary_.result = request_.output / ModelFile::kName;
    summary_.words = data_.size();
    summary_.notes = data_.notes();
    for (const Variable& weight : start_.weights.variables()) {
      summary_.parameters += element_count(weight.type().shape);
    }
    if (validation_) {
      summary_.validation_words = validation_->size();
      for (const std::string& note : validation_->notes()) {
        summary_.notes.push_back("for validation, " + note);
      }
    }
    fit_memory();
    summary_.steps_done = trainer_->step();
    summary_.recomputed = trainer_->recomputed();
  }

  const TrainingSummary& summary() const { return summary_; }

  void run(const Callbacks& callbacks) {
    start_.weights.read();
    std::set<std::string> told;
    const auto tell_once = [&](const std::string& note) {
      if (told.insert(note).second && callbacks.on_note) callbacks.on_note(note);
    };
    const auto report = [&](const StepProgress& progress) {
      for (const std::string& note : batches_.take_notes()) tell_once(note);
      if (callbacks.on_step) callbacks.on_step(progress);
    };
    const auto save = [&](int64_t) {
      ModelFile::write(summary_.result, WeightFormat::Safetensors, start_.config,
                       trainer_->weights());
    };
    const auto validate = [&](int64_t step) -> Measurements {
      const Score score = reader_->evaluate(*validation_).all;
      if (callbacks.on_validation) callbacks.on_validation(step, score);
      return {{"word_accuracy", score.accuracy()},
              {"character_error_rate", score.character_error_rate()}};
    };
    TrainingCallbacks all = {.on_step = report, .on_save = save, .on_note = callbacks.on_note};
    if (validation_) {
      all.hooks = {{.every = request_.validate_every, .needs_memory = true, .run = validate}};
    }
    trainer_->run(all);
    // Only rank 0 has a callback at each step, so the others' notes have waited until now.
    for (const std::string& note : gather_at_leader(batches_.take_notes())) tell_once(note);
  }

 private:
  int64_t weight_bytes() const {
    return bytes_of(start_.weights.named_variables()) + bytes_of(start_.weights.named_state());
  }

  TrainingTask task() {
    const auto loss = [this](const Tensors& batch) {
      const TrainingMode training(batch[2]);
      return model_.loss(batch[0], batch[1]);
    };
    TrainingTask task = {
        .state = start_.weights.named_state(),
        .loss = loss,
        .batch = std::ref(batches_),
        .batch_types = {batches_.types()},
        .fingerprint = {{"the model to start from", start_.identity},
                        {"the number of words", fmt::to_string(data_.size())},
                        {"the digest of the data", data_.digest().substr(0, kShownDigits)},
                        {"the batch size", fmt::to_string(request_.batch)},
                        {"the seed", fmt::to_string(request_.seed)},
                        {"the augmentation", fmt::to_string(request_.augmentation)},
                        {"the choice of optimizer", request_.optimizer}},
        .gives_own_rows = true};
    const Config config = start_.config.to_config();
    for (const std::string& key : config.keys()) {
      task.fingerprint.emplace_back("the model's " + key, config.text(key));
    }
    for (const auto& [name, weight] : start_.weights.named_variables()) {
      task.weights.push_back({name, weight});
      if (uses_muon(request_) && weight.type().rank() >= 2) {
        task.weights.back().optimizer = MuonOptions();
      }
    }
    return task;
  }

  void fit_memory() {
    TrainingOptions options = options_of(request_);
    options.export_bytes = 2 * weight_bytes();  // The model, and the one that replaces it.
    const int64_t preparing = preparing_bytes(data_.most_pixels());
    const auto plan = [&](int64_t room) {
      options.memory_budget = room - preparing;
      const TrainingMemory memory = trainer_.emplace(task(), options).memory();
      JobMemory::Phases phases = {{"steps", memory.peak() + preparing}};
      if (validation_) {
        const Reader::Work work = {validation_->size(), validation_->most_pixels()};
        reader_.emplace(model_, work, room - memory.resting());
        phases["validation"] = memory.resting() + reader_->peak_bytes();
      }
      return phases;
    };
    // New weights are drawn by now, but stored ones are not yet read.
    summary_.memory =
        JobMemory::fit(plan, request_.start_from ? 0 : weight_bytes(), request_.max_memory);
    summary_.memory.check([](const std::string&) { return "a smaller --batch"; });
    trainer_->lift_budget();
  }

  TrainingRequest request_;
  Start start_;
  Abinet model_;
  std::unique_ptr<WordData> validation_;
  WordData data_;
  Batches batches_;
  std::optional<Reader> reader_;
  std::optional<Trainer> trainer_;
  TrainingSummary summary_;
};

TrainingJob::TrainingJob(TrainingRequest request, const ItemProgress& checking) {
  ProcessGroup::world().together(
      [&] { state_ = std::make_unique<State>(std::move(request), checking); });
}

TrainingJob::~TrainingJob() = default;

const TrainingSummary& TrainingJob::summary() const { return state_->summary(); }

void TrainingJob::run(const Callbacks& callbacks) {
  ProcessGroup::world().together([&] { state_->run(callbacks); });
}

}  // namespace sfumato::ocr
