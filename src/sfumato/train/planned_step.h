#pragma once

#include "sfumato/train/gradient_plans.h"
#include "sfumato/train/memory.h"
#include "sfumato/train/prefetcher.h"
#include "sfumato/train/weight_update.h"

namespace sfumato {

/// Both halves of a step, the accumulation between them, and the memory that they share.
class PlannedStep {
 public:
  /// Recomputes at least `recompute` checkpoints, unless the options give the number.
  /// `task` and `options` must outlive it.
  PlannedStep(const TrainingTask& task, const TrainingOptions& options, int recompute);

  const TrainingMemory& memory() const { return memory_; }
  int recomputed() const { return gradients_.recomputed(); }
  const WeightUpdate& update() const { return update_; }

  struct Result : GradientPlans::Result {
    Tensors state;  ///< The values that the task's state would have after these batches.
  };

  /// Makes all processes recompute as much as the one that must recompute most, since a recomputed
  /// block repeats its exchanges. Throws if their plans would still exchange different things.
  void align_with_ranks();

  /// How many batches, or ranks' parts of batches, the gradients of a step are summed over.
  double terms() const;

  /// The mean loss of the batches of `step`, which counts from 0, and the sum of their gradients.
  /// Both are over all processes. It changes no variable, so a step may be tried or given up.
  Result gradients(int64_t step, double loss_scale);

  /// Gives the task's state the values of a result.
  void commit(const Tensors& state) const;

  /// Waits for the batch that is being made, so that the caller has its data to itself.
  void pause() const { batches_.wait(); }

  /// Frees all but the state. The next step loads what it needs.
  void unload();

 private:
  void settle_on(int recompute);
  TrainingMemory predict_memory() const;

  const TrainingTask& task_;
  const TrainingOptions& options_;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
  WeightUpdate update_;
  GradientPlans gradients_;
  Prefetcher batches_;
  TrainingMemory memory_;
};

}  // namespace sfumato
