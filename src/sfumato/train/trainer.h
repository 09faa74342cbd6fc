#pragma once

#include <memory>

#include "sfumato/core/error.h"
#include "sfumato/formats/safetensors.h"
#include "sfumato/train/memory.h"
#include "sfumato/train/progress.h"
#include "sfumato/train/resuming.h"
#include "sfumato/train/task.h"

namespace sfumato {

/// The run went wrong for good. The last good state is still in its folder.
class Diverged : public Error {
 public:
  using Error::Error;
};

/// The training loop, for any model. However it is stopped, the same task and options resume it,
/// and it ends with the weights of an unbroken run. Under a launcher each process makes one, and
/// they share every batch: see docs/several-machines.md.
class Trainer {
 public:
  /// Checks the options, the folder's saved state and the free disk space, and plans from shapes.
  /// It computes nothing, leaves no file, asks for no batch and allocates nothing large.
  Trainer(TrainingTask task, TrainingOptions options);
  ~Trainer();

  /// If nothing fits the budget this is the least there is, and `run` refuses. Callers who can
  /// name a better way out check first.
  const TrainingMemory& memory() const;

  /// Lets `run` take `memory()` even if that is over the budget, for a caller that left a margin
  /// in the budget and has found that the leanest plans fit without it.
  void lift_budget();

  /// The most checkpoints that any of the plans computes again.
  int recomputed() const;

  /// How many steps are done. Before `run`, those of the saved state.
  int64_t step() const;

  /// Locks the folder, restores its state and trains up to `options.steps`. On an interrupt it
  /// saves the last whole step and throws Interrupted.
  void run(const TrainingCallbacks& callbacks = {});

  /// The weights to export, by name: their moving average if one is kept, and the task's state.
  TensorMap weights() const;

 private:
  struct Job;
  class Run;

  std::unique_ptr<Job> job_;
};

}  // namespace sfumato
