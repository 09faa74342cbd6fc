#pragma once

#include "sfumato/compiler/compile.h"
#include "sfumato/formats/safetensors.h"
#include "sfumato/optim/moving_average.h"
#include "sfumato/train/task.h"

namespace sfumato {

/// The second half of a step: clipping, the optimizer and the moving average. Plans allocate their
/// results afresh, so it replaces a few weights at a time and frees their gradients as it goes.
class WeightUpdate {
 public:
  /// `model_state` is only saved and exported with the weights.
  WeightUpdate(Trainables weights, NamedVariables model_state, const TrainingOptions& options,
               const std::shared_ptr<Arena>& arena);
  WeightUpdate(const WeightUpdate&) = delete;
  WeightUpdate& operator=(const WeightUpdate&) = delete;

  /// Of tensors like the weights, such as their gradients.
  Tensor norm(const Tensors& tensors) const { return norm_(tensors)[0]; }

  /// Takes a step with `gradients / divisor`, unless `norm`, which is that of `gradients`, is not
  /// finite. It does not wait for a device. An interrupt waits until it has ended, so that the
  /// state is never half of one step and half of the next.
  void apply(Tensors gradients, double divisor, const Tensor& norm, double rate) const;

  Tensor weight_norm() const;

  /// The root mean square of weights that have this norm.
  double weight_size(double norm) const;

  /// The most that any of its plans needs.
  const PlanMemory& memory() const { return memory_; }

  const Optimizer& optimizer() const { return *optimizer_; }
  int64_t weight_bytes() const { return weight_bytes_; }
  int64_t average_bytes() const { return average_ ? weight_bytes_ : 0; }

  /// The weights and all that goes with them.
  const NamedVariables& state() const { return state_; }

  /// Their moving average, if one is kept and has begun, and the model's state.
  TensorMap weights() const;

 private:
  /// Updates the weights [begin, end).
  struct Chunk {
    size_t begin;
    size_t end;
    Compiled update;
  };

  Tensors prepare(const Tensors& inputs) const;
  void update(size_t begin, const Tensors& inputs) const;
  Compiled plan(Function function, const TensorTypes& inputs, const std::shared_ptr<Arena>& arena);
  TensorTypes types(size_t begin, size_t end, size_t scalars) const;

  Trainables weights_;
  NamedVariables model_state_;
  double max_norm_;
  std::unique_ptr<Optimizer> optimizer_;
  NamedVariables state_;
  std::optional<MovingAverage> average_;
  int64_t weight_bytes_ = 0;
  PlanMemory memory_;
  Compiled norm_;
  Compiled prepare_;
  std::vector<Chunk> chunks_;
};

}  // namespace sfumato
