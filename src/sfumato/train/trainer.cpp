#include "sfumato/train/trainer.h"

#include <algorithm>
#include <cmath>

#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/stopwatch.h"
#include "sfumato/core/system_memory.h"
#include "sfumato/train/parallel/channel.h"
#include "sfumato/train/parallel/replicas.h"
#include "sfumato/train/planned_step.h"
#include "sfumato/train/run_folder.h"

namespace sfumato {
namespace {

// Smoothing is a plain mean at first, and then forgets over about this many steps.
constexpr int64_t kLossMemory = 50;
constexpr int64_t kSpeedMemory = 10;

// What may be spent on trying the weights before they are saved.
constexpr double kUnnoticedSeconds = 1;
constexpr double kSpareShare = 0.05;

constexpr double kCurveSeconds = 30;
constexpr int64_t kLogBytes = int64_t{2} << 20;  // For the curve and some thousands of steps.
constexpr int64_t kMostMicroSteps = int64_t{1} << 40;

const TrainingCallbacks kNoCallbacks;

double smooth(double average, double latest, int64_t count, int64_t memory) {
  return std::lerp(average, latest, 1 / static_cast<double>(std::clamp<int64_t>(count, 1, memory)));
}

SavedState checked_start(const TrainingTask& task, const TrainingOptions& options) {
  require(task.loss && task.batch && !task.batch_types.empty(),
          "training needs a loss, a source of batches and their types");
  require(!options.folder.empty(), "training needs a folder for its state");
  require(options.steps >= 1, "training needs at least 1 step, not {}", options.steps);
  require(options.accumulation >= 1, "a step needs at least 1 batch, not {}", options.accumulation);
  require(options.steps <= kMostMicroSteps / options.accumulation,
          "training takes at most {} batches in all", kMostMicroSteps);
  require(options.max_gradient_norm >= 0, "gradients cannot be clipped to a norm of {}",
          options.max_gradient_norm);
  require(is_floating(options.precision) && options.precision != DType::F64,
          "training computes in f32, f16 or bf16, not {}", options.precision);
  require(options.recompute.value_or(0) >= 0, "the number of blocks to recompute is negative");
  options.rate.check();
  return starting_state(task, options);
}

}  // namespace

/// What is known before the folder is opened.
struct Trainer::Job {
  TrainingTask task;
  TrainingOptions options;
  SavedState state = checked_start(task, options);
  TrainingTask own_task = with_own_rows(task, ProcessGroup::world());
  PlannedStep step{own_task, options, state.recomputed};
  bool has_run = false;
};

/// One call of `run`. Every process takes the same path through it, so whatever decides that path
/// comes from rank 0. That rank alone opens the folder and has callbacks.
class Trainer::Run {
 public:
  Run(Job& job, const TrainingCallbacks& callbacks)
      : options_(job.options),
        callbacks_(group_.leads() ? callbacks : kNoCallbacks),
        planned_(job.step),
        state_(job.state),
        guard_([this] { return planned_.loss_of(0, state_.loss_scale.value); }) {
    if (group_.leads()) folder_.emplace(options_.folder);
    group_.barrier();
    // Another job may have gone on with the run since it was planned.
    state_ = starting_state(job.task, options_);
    saved_step_ = state_.step;
    if (group_.size() > 1) agree(job.task);
    if (folder_) log_.emplace(RunFolder::log_file(options_.folder), state_.step);
  }

  void to_the_end() {
    try {
      group_.together([&] { train(); });
    } catch (const Diverged&) {
      tidy_up(false);
      throw;
    } catch (...) {
      tidy_up(true);
      throw;
    }
    tidy_up(false);
  }

 private:
  void agree(const TrainingTask& task) {
    group_.require_same(rank_fingerprint(task, options_, state_.step));
    if (!task.gives_own_rows && state_.step < options_.steps) {
      const Tensors batch = task.batch(state_.step * options_.accumulation);
      group_.require_same({{"the digest of the next batch", short_digest(batch)}});
    }
    planned_.align_with_ranks();
    note(fmt::format("Training in {} processes. Rank 0 has {} thread{}.", group_.size(),
                     thread_count(), thread_count() == 1 ? "" : "s"));
  }

  void train() {
    try {
      state_.step == 0 ? begin() : resume();
      while (state_.step < options_.steps) {
        take_step();
        if (group_.leaders(is_save_due())) {
          save_if_good(kUnnoticedSeconds + kSpareShare * since_save_.seconds());
        }
        finish_step();
      }
      note_risen_losses();
    } catch (const Diverged&) {
      throw;
    } catch (...) {
      if (group_.size() > 1) save_without_ranks();
      throw;
    }
  }

  void begin() {
    // The ranks may have drawn their weights from different seeds.
    for (const auto& [name, variable] : planned_.update().state()) {
      variable.assign(group_.broadcast(variable.value()));
    }
    state_.plan = plan_fingerprint(options_, state_.recomputed = planned_.recomputed());
    for (const TrainingHook& hook : callbacks_.hooks) {
      if (!hook.at_start) continue;
      for (const auto& [name, value] : call(hook)) {
        initial_[std::string(kInitialPrefix) + name] = value;
      }
    }
    state_.baseline.weight_size = weight_size();
  }

  void resume() {
    restore_variables(RunFolder::state_file(options_.folder), planned_.update().state());
    const Fingerprint plan = plan_fingerprint(options_, state_.recomputed = planned_.recomputed());
    const std::string changes = describe_changes(std::exchange(state_.plan, plan), plan);
    if (state_.step == options_.steps) {
      note(fmt::format("All {} steps are done already.", state_.step));
    } else if (changes.empty()) {
      note(fmt::format("Resuming after step {}.", state_.step));
    } else {
      note(
          fmt::format("Resuming after step {}. The weights may differ from an unbroken run's by "
                      "rounding, since {}.",
                      state_.step, changes));
    }
    guard_.start(state_.baseline, weight_size());
    // The run may have been stopped between saving its state and any of these.
    if (callbacks_.on_save) callbacks_.on_save(state_.step);
    if (log_ && log_->last_step() < state_.step) finish_step();
  }

  double weight_size() const {
    const WeightUpdate& update = planned_.update();
    return group_.leaders(update.weight_size(update.weight_norm().item()));
  }

  void take_step() {
    const Stopwatch clock;
    PlannedStep::Pending pending = planned_.start(state_.step, state_.loss_scale.value);
    // From here all ranks take the step, or none does.
    is_whole_ = false;
    const PlannedStep::Outcome outcome = planned_.finish(pending, options_.rate(state_.step));
    StepProgress progress{.step = state_.step + 1,
                          .steps = options_.steps,
                          .loss = outcome.loss,
                          .rate = outcome.rate,
                          .gradient_norm = outcome.gradient_norm,
                          .loss_scale = pending.loss_scale,
                          .skipped = !std::isfinite(outcome.gradient_norm)};
    check_finite(progress);
    if (state_.step == 0) {
      const double size = state_.baseline.weight_size;
      guard_.start({outcome.loss, outcome.loss, size}, size);
    }
    planned_.commit(pending.state);
    if (options_.precision == DType::F16) state_.loss_scale.update(progress.skipped);
    guard_.observe(outcome.loss, outcome.weight_size);
    progress.seconds = clock.seconds();
    record(progress);
    is_whole_ = true;

    if (callbacks_.on_step) callbacks_.on_step(progress);
    if (!guard_.is_alarmed()) return;
    if (const auto fault = guard_.verdict(true)) reject_step(*fault);
  }

  void check_finite(const StepProgress& progress) const {
    if (!std::isfinite(progress.loss)) {
      diverge(progress.step, std::isnan(progress.loss) ? "the loss is not a number (NaN)"
                                                       : "the loss is infinite");
    }
    // F16 gradients may overflow for the scale's sake, but not once that is down to 1.
    if (progress.skipped && progress.loss_scale <= 1) {
      diverge(progress.step, "the gradients are not finite");
    }
  }

  /// Completes `progress`, and makes it the state's latest step.
  void record(StepProgress& progress) {
    // The first step also packs the weights, so the second starts the mean afresh.
    seconds_per_step_ = smooth(seconds_per_step_, progress.seconds, steps_timed_++, kSpeedMemory);
    progress.seconds_per_step = seconds_per_step_;
    progress.seconds_left = seconds_per_step_ * static_cast<double>(progress.steps - progress.step);
    progress.smoothed_loss =
        smooth(state_.record["smoothed_loss"], progress.loss, progress.step, kLossMemory);
    state_.step = progress.step;
    state_.record = {{"loss", progress.loss},
                     {"smoothed_loss", progress.smoothed_loss},
                     {"lr", progress.rate},
                     {"gradient_norm", progress.gradient_norm},
                     {"seconds", progress.seconds}};
    if (options_.precision == DType::F16) state_.record["loss_scale"] = progress.loss_scale;
    state_.record.merge(initial_);
  }

  /// Runs the hooks and then writes the log's line, which so also says that they have run.
  void finish_step() {
    if (!log_) return;
    Measurements values = state_.record;
    for (const TrainingHook& hook : callbacks_.hooks) {
      if (!is_multiple_of(hook.every) && state_.step != options_.steps) continue;
      values.merge(call(hook));
    }
    log_->append({state_.step, std::move(values)});
    if (since_curve_.seconds() < kCurveSeconds) return;
    folder_->write_curve(*log_);
    since_curve_ = {};
  }

  /// A rate that is too high can ruin a model whose loss is bounded, and never diverge.
  void note_risen_losses() const {
    constexpr double kClearRise = 1.25;
    if (!log_ || log_->records().empty()) return;
    const Measurements& first = log_->records().front().values;
    for (const auto& [name, now] : log_->records().back().values) {
      const auto initial = first.find(std::string(kInitialPrefix) + name);
      if (!name.ends_with("loss") || initial == first.end()) continue;
      if (initial->second <= 0 || now <= kClearRise * initial->second) continue;
      note(
          fmt::format("The result is worse than the start: {} rose from {:.3g} to {:.3g}. Try a "
                      "learning rate below {}, in another folder.",
                      name, initial->second, now, options_.rate.peak));
    }
  }

  Measurements call(const TrainingHook& hook) {
    planned_.pause();
    if (hook.needs_memory) planned_.unload();
    return hook.run(state_.step);
  }

  bool is_multiple_of(int64_t steps) const { return steps > 0 && state_.step % steps == 0; }

  bool is_save_due() const {
    const double seconds = options_.save_every_seconds;
    return state_.step == options_.steps || is_multiple_of(options_.save_every_steps) ||
           (seconds > 0 && since_save_.seconds() >= seconds);
  }

  /// Trying the weights takes a step's time. If that is more than `spare_seconds`, it is done only
  /// when they are in doubt. Before the last step, bad weights may be a spike that will pass.
  void save_if_good(double spare_seconds) {
    if (const auto fault = guard_.verdict(
            group_.leaders(seconds_per_step_ <= spare_seconds || guard_.is_in_doubt()))) {
      if (state_.step == options_.steps) reject_step(*fault);
      note(fmt::format("Step {} is not saved, since {}.", state_.step, *fault));
      since_save_ = {};
      return;
    }
    write_state();
    announce_save();
  }

  /// A job that is stopped has little time, and may have lost a rank. So rank 0 saves at once,
  /// unless the weights must first be tried, which takes all ranks.
  void save_without_ranks() {
    if (!group_.leads() || !has_unsaved_step() || guard_.is_in_doubt()) return;
    try {
      outlasting_launcher([&] { write_state(); });
      note(fmt::format("Saved step {}.", state_.step));
      drop_pending_interrupt();
      announce_save();
    } catch (const Error& error) {
      note(fmt::format("While stopping: {}.", error.what()));
    }
  }

  bool has_unsaved_step() const { return is_whole_ && saved_step_ < state_.step; }

  void write_state() {
    if (!log_) return;
    state_.baseline = guard_.baseline();
    log_->sync();
    state_.write(RunFolder::state_file(options_.folder), planned_.update().state());
  }

  void announce_save() {
    saved_step_ = state_.step;
    planned_.pause();
    if (callbacks_.on_save) callbacks_.on_save(state_.step);
    since_save_ = {};
  }

  [[noreturn]] void reject_step(const std::string& cause) {
    if (log_) log_->append({state_.step, state_.record});
    diverge(state_.step, cause);
  }

  [[noreturn]] void diverge(int64_t step, const std::string& cause) const {
    const std::string kept =
        saved_step_ == 0 ? "nothing was saved"
                         : fmt::format("the last good checkpoint, of step {}, is kept in {}",
                                       saved_step_, options_.folder.string());
    const std::string way_out =
        step == 1 && state_.step == 0
            ? "no weight has changed yet, so check the data and the model"
            : fmt::format("train with a learning rate below {}{}", options_.rate.peak,
                          saved_step_ == 0 ? "" : ", into another folder");
    throw Diverged(fmt::format("training diverged at step {}: {}; {}{}; {}", step, cause, way_out,
                               options_.precision == DType::F16 ? ", or use bf16 or f32" : "",
                               kept));
  }

  /// Keeps what can be kept of a run that ends, without hiding the reason why it does.
  void tidy_up(bool save) {
    try {
      group_.together([&] {
        if (std::ranges::min(group_.poll(save && has_unsaved_step() ? 1 : 0)) == 0) return;
        save_if_good(kUnnoticedSeconds);
        if (saved_step_ == state_.step) note(fmt::format("Saved step {}.", saved_step_));
      });
      if (log_) folder_->write_curve(*log_);
    } catch (const Error& error) {
      note(fmt::format("While stopping: {}.", error.what()));
    }
    planned_.pause();
    planned_.unload();
  }

  void note(const std::string& sentence) const {
    if (callbacks_.on_note) callbacks_.on_note(sentence);
  }

  ProcessGroup& group_ = ProcessGroup::world();
  const TrainingOptions& options_;
  const TrainingCallbacks& callbacks_;
  PlannedStep& planned_;
  std::optional<RunFolder> folder_;
  SavedState& state_;
  std::optional<TrainingLog> log_;
  DivergenceGuard guard_;
  Measurements initial_;
  int64_t saved_step_ = 0;
  bool is_whole_ = true;  ///< False while the variables are partly of the next step.
  Stopwatch since_save_;
  Stopwatch since_curve_;
  int64_t steps_timed_ = 0;
  double seconds_per_step_ = 0;
};

Trainer::Trainer(TrainingTask task, TrainingOptions options)
    : job_(new Job{std::move(task), std::move(options)}) {
  if (step() == job_->options.steps || !ProcessGroup::world().leads()) return;
  RunFolder::check_no_foreign_files(job_->options.folder);
  // A state is written beside the one that it replaces.
  const int64_t states = bytes_of(job_->step.update().state()) * (step() == 0 ? 2 : 1);
  RunFolder::check_room(job_->options.folder, states + job_->options.export_bytes + kLogBytes);
}

Trainer::~Trainer() = default;

void Trainer::lift_budget() { job_->options.memory_budget.reset(); }

const TrainingMemory& Trainer::memory() const { return job_->step.memory(); }
int Trainer::recomputed() const { return job_->step.recomputed(); }
int64_t Trainer::step() const { return job_->state.step; }
TensorMap Trainer::weights() const { return job_->step.update().weights(); }

void Trainer::run(const TrainingCallbacks& callbacks) {
  ProcessGroup::world().together([&] {
    const int64_t budget = job_->options.memory_budget.value_or(memory().peak());
    require(memory().peak() <= budget,
            "training needs {} of memory, and may use {}: allow more, or use a smaller batch",
            format_bytes(memory().peak()), format_bytes(budget));
    require(!std::exchange(job_->has_run, true), "a Trainer runs once: make another to resume");
    Run(*job_, callbacks).to_the_end();
  });
}

}  // namespace sfumato
