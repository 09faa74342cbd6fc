#pragma once

#include <span>

#include "sfumato/train/gradient_plans.h"
#include "sfumato/train/memory.h"
#include "sfumato/train/prefetcher.h"
#include "sfumato/train/weight_update.h"

namespace sfumato {

/// Both halves of a step, the accumulation between them, and the memory that they share. On a
/// device a whole step is queued, and the host waits once, at the end of `finish`.
class PlannedStep {
 public:
  /// Recomputes at least `recompute` checkpoints, unless the options give the number.
  /// `task` and `options` must outlive it.
  PlannedStep(const TrainingTask& task, const TrainingOptions& options, int recompute);

  const TrainingMemory& memory() const { return memory_; }
  int recomputed() const { return gradients_.recomputed(); }
  const WeightUpdate& update() const { return update_; }

  /// A step up to its update. No variable has changed, so it may still be given up.
  struct Pending {
    double loss_scale = 1;
    Tensors losses;     ///< Of this process's batches, each of shape [1] and times the loss scale.
    Tensors gradients;  ///< Their sum over all batches and processes, times the loss scale.
    Tensor norm;        ///< Of `gradients`, by rank 0. NaN if any loss is not finite.
    Tensors state;      ///< The values that the task's state would have after these batches.
  };

  /// All but the rate are the same in every process.
  struct Outcome {
    double loss = 0;  ///< The mean over all batches and processes.
    double gradient_norm = 0;
    double weight_size = 0;
    double rate = 0;  ///< As applied.
  };

  /// Makes all processes recompute as much as the one that must recompute most, since a recomputed
  /// block repeats its exchanges. Throws if their plans would still exchange different things.
  void align_with_ranks();

  /// `step` counts from 0. This returns in all processes or in none.
  Pending start(int64_t step, double loss_scale);

  /// Updates the weights, unless the loss or the gradients are not finite. It takes the gradients
  /// out of `pending`, and leaves the task's state to `commit`.
  Outcome finish(Pending& pending, double rate);

  /// The loss that `step` would report with the weights as they are.
  double loss_of(int64_t step, double loss_scale);

  /// Gives the task's state the values that a step found for it.
  void commit(const Tensors& state) const;

  /// Waits for the batch that is being made, so that the caller has its data to itself.
  void pause() const { batches_.wait(); }

  /// Frees all but the state. The next step loads what it needs.
  void unload();

 private:
  void settle_on(int recompute);
  TrainingMemory predict_memory() const;

  /// How many batches, or ranks' parts of batches, the gradients of a step are summed over.
  double terms() const;

  /// This process's part of a step, with no norm.
  Pending accumulate(int64_t step, double loss_scale);

  /// Over all processes, from this one's scaled losses.
  double mean_loss(std::span<const double> losses, double loss_scale) const;

  const TrainingTask& task_;
  const TrainingOptions& options_;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
  WeightUpdate update_;
  GradientPlans gradients_;
  Prefetcher batches_;
  TrainingMemory memory_;
};

}  // namespace sfumato
