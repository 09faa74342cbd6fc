#pragma once

#include "sfumato/compiler/compile.h"
#include "sfumato/core/backend.h"
#include "sfumato/train/task.h"

namespace sfumato {

/// The first half of a step: the loss and its gradients, planned for each form of batch.
class GradientPlans {
 public:
  /// Both are times the loss scale.
  struct Result {
    Tensor loss;
    Tensors gradients;
  };

  /// `task` must outlive it. Nothing is planned before `fit`.
  GradientPlans(const TrainingTask& task, const TrainingOptions& options,
                std::shared_ptr<Arena> arena);
  ~GradientPlans();

  /// Plans to recompute `least` checkpoints, and as many more as it takes for `excess`, the bytes
  /// by which `memory()` is too much, to fall to 0. Every form of batch is planned even if that
  /// cannot be done, so that `memory()` is what a run would take.
  void fit(int least, const std::function<int64_t()>& excess);

  /// Of all the plans, which share their weights and the arena.
  PlanMemory memory() const;

  int recomputed() const;

  /// Lists what the plans send to other processes, in its order. Eager mode has no such list.
  std::string exchanges() const;

  void load();
  void unload();

  Result operator()(Tensors batch, double loss_scale) const;

 private:
  class Bucket;

  void plan(size_t count, int recompute);

  bool eager_;
  const Backend* backend_;
  std::shared_ptr<Arena> arena_;
  Function function_;  ///< From a batch and the loss scale to the gradients and the loss.
  std::vector<TensorTypes> input_types_;  ///< The largest first.
  std::vector<Bucket> buckets_;
};

int64_t bytes_of(const TensorTypes& types);

}  // namespace sfumato
