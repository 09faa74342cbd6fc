#pragma once

#include <memory>

#include "sfumato/optim/options.h"
#include "sfumato/optim/state.h"

namespace sfumato {

/// A rule for changing weights. It is written in ops on variables, so a step compiles like any
/// function, and the rate is a tensor so that one plan serves a schedule. Its state takes no memory
/// before the first step.
class Optimizer {
 public:
  /// The weights are in F32, and not frozen. `options` are for those that have none of their own.
  static std::unique_ptr<Optimizer> make(Trainables weights, const OptimizerOptions& options);

  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;
  virtual ~Optimizer() = default;

  /// Takes one gradient for each weight: `prepare`, and then `update` for each.
  void step(const Tensors& gradients, const Tensor& rate) const;

  /// The part of a step that concerns all weights at once. It assigns only single numbers.
  virtual void prepare(const Tensors& gradients, const Tensor& rate) const = 0;

  /// The rest, for one weight. A large model goes a few at a time, and is never held twice.
  virtual void update(size_t index, const Tensor& gradient, const Tensor& rate) const = 0;

  /// What the rate was multiplied by in the latest step, if the optimizer finds that itself.
  virtual Tensor rate_multiplier() const;

  /// All that it remembers, to save and restore.
  const NamedVariables& state() const { return state_; }

 protected:
  explicit Optimizer(Trainables weights);

  /// Shrinks a weight by `weight_decay` and moves it against `direction`, both at its own rate.
  void descend(size_t index, const Tensor& direction, const Tensor& rate,
               double weight_decay) const;

  Trainables weights_;
  NamedVariables state_;
};

// One for each alternative of OptimizerOptions.
std::unique_ptr<Optimizer> make_optimizer(Trainables weights, const AdamWOptions& options);
std::unique_ptr<Optimizer> make_optimizer(Trainables weights, const SgdOptions& options);
std::unique_ptr<Optimizer> make_optimizer(Trainables weights, const AdafactorOptions& options);
std::unique_ptr<Optimizer> make_optimizer(Trainables weights, const ProdigyOptions& options);
std::unique_ptr<Optimizer> make_optimizer(Trainables weights, const MuonOptions& options);
std::unique_ptr<Optimizer> make_optimizer(Trainables weights, const LarsOptions& options);
std::unique_ptr<Optimizer> make_optimizer(Trainables weights, const LambOptions& options);

}  // namespace sfumato
