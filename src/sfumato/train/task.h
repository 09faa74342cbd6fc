#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "sfumato/optim/optimizer.h"
#include "sfumato/optim/schedule.h"
#include "sfumato/train/fingerprint.h"

namespace sfumato {

/// What is learnt, and from what.
struct TrainingTask {
  /// In F32, and not frozen.
  Trainables weights;

  /// The variables that the loss assigns, such as running statistics. They are saved and exported
  /// with the weights, and change only with a step that is taken.
  NamedVariables state;

  /// One number. It is traced, so all that varies must come from the batch.
  std::function<Tensor(const Tensors& batch)> loss;

  /// A pure function of the micro-step, which counts from 0; step s takes micro-steps
  /// [s * accumulation, (s + 1) * accumulation). It is called ahead of time on another thread, so
  /// it keeps to host code: `Tensor::from`, `read` and stored tensors, but no ops.
  std::function<Tensors(int64_t micro_step)> batch;

  /// Every form that a batch may take. Each gets a plan.
  std::vector<TensorTypes> batch_types;

  /// The trainer adds what it knows itself: its options, and the weights' names and shapes.
  Fingerprint fingerprint;

  /// Where several processes train, the trainer gives each its own rows of every batch. A task that
  /// sets this loads only those (see `ProcessGroup::rows_of`), and lists their types.
  bool gives_own_rows = false;
};

struct TrainingOptions {
  /// Gets state.safetensors, log.jsonl and loss.png.
  std::filesystem::path folder;
  int64_t steps = 0;

  // These decide the weights, so a run resumes only with the same.
  OptimizerOptions optimizer;
  RateSchedule rate;
  int64_t accumulation = 1;      ///< Batches whose gradients are averaged for a step.
  double max_gradient_norm = 1;  ///< 0 clips nothing.
  double ema_decay = 0;          ///< 0 keeps no moving average of the weights.
  DType precision = DType::F32;  ///< Of the products; see Autocast. F16 gets a dynamic loss scale.

  // These change results by rounding at most.
  bool eager = false;
  /// For TrainingMemory::peak(). As little is recomputed as fits it; with none, nothing is.
  std::optional<int64_t> memory_budget;
  /// How many checkpoints are recomputed, whatever the budget.
  std::optional<int> recompute;

  // The state is saved when either has passed (0 is never), at the end, and on an interrupt.
  int64_t save_every_steps = 0;
  double save_every_seconds = 300;
  /// What the callbacks will write into the folder, for the check of the free space.
  int64_t export_bytes = 0;
};

}  // namespace sfumato
