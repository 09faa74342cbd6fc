#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace sfumato {

/// Numbers for the log, by name. The loss curve draws those whose names end in "loss" or "drift".
using Measurements = std::map<std::string, double>;

struct StepProgress {
  int64_t step = 0;  ///< How many are done: the first report says 1.
  int64_t steps = 0;
  double loss = 0;
  double smoothed_loss = 0;
  double rate = 0;           ///< As applied: with Prodigy, times its estimate of the step size.
  double gradient_norm = 0;  ///< Before clipping.
  double loss_scale = 1;
  bool skipped = false;         ///< The gradients overflowed F16, so no weight changed.
  double seconds = 0;           ///< Of this step, without hooks and saving.
  double seconds_per_step = 0;  ///< Smoothed.
  double seconds_left = 0;
};

/// Work between steps, such as validation or sampling. It must not change the weights.
/// One that was cut short runs again when the run resumes.
struct TrainingHook {
  int64_t every = 0;  ///< In steps. It also runs after the last step; with 0, only then.
  /// Also before the first step, as step 0. The log has those results with step 1, as "initial_*".
  bool at_start = false;
  /// The trainer frees its arena and packed weights first; see TrainingMemory::resting().
  bool needs_memory = false;
  /// What it returns is added to that step's line of the log.
  std::function<Measurements(int64_t step)> run;
};

/// Any may be empty. Where several processes train, only rank 0 calls them.
struct TrainingCallbacks {
  std::function<void(const StepProgress&)> on_step;

  /// The time to export the weights: a good state has just been saved, or a finished run reopened.
  std::function<void(int64_t step)> on_save;

  /// A sentence for the user, such as where the run resumes.
  std::function<void(const std::string&)> on_note;

  std::vector<TrainingHook> hooks;
};

}  // namespace sfumato
