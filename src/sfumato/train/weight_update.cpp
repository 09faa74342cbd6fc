#include "sfumato/train/weight_update.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sfumato/core/backend.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/ops/ops.h"
#include "sfumato/optim/clipping.h"
#include "sfumato/train/conditional_assignment.h"
#include "sfumato/train/tensor_groups.h"

namespace sfumato {
namespace {

/// Makes calls that an interrupt cannot stop, and asks for it again when it goes. A compiled
/// function assigns nothing until it ends, so one that is interrupted can just be called again.
class Uninterrupted {
 public:
  Uninterrupted() = default;
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted() {
    if (is_owed_) request_interrupt();
  }

  Tensors call(const Compiled& function, const Tensors& inputs) {
    while (true) {
      try {
        return function(inputs);
      } catch (const Interrupted&) {
        is_owed_ = true;
      }
    }
  }

 private:
  bool is_owed_ = false;
};

/// The host would have to wait to learn a device's norm, so there the plans run in any case and
/// keep the old state. On the CPU the norm is at hand, and they are spared that choice.
bool plans_skip_by_themselves() { return BackendScope::current().device() != nullptr; }

void skip_unless_finite(const Tensor& norm) {
  if (!plans_skip_by_themselves()) return;
  assign_only_if(less_equal(norm, std::numeric_limits<float>::max()));
}

}  // namespace

WeightUpdate::WeightUpdate(Trainables weights, NamedVariables model_state,
                           const TrainingOptions& options, const std::shared_ptr<Arena>& arena)
    : weights_(std::move(weights)),
      model_state_(std::move(model_state)),
      max_norm_(options.max_gradient_norm),
      optimizer_(Optimizer::make(weights_, options.optimizer)),
      average_(options.ema_decay == 0 ? std::nullopt
                                      : std::make_optional<MovingAverage>(
                                            state_, "average", weights_, options.ema_decay)),
      norm_(plan([](const Tensors& x) { return Tensors{global_norm(x)}; },
                 types(0, weights_.size(), 0), arena)),
      prepare_(plan([this](const Tensors& x) { return prepare(x); }, types(0, weights_.size(), 3),
                    arena)) {
  for (const auto& [name, variable] : optimizer_->state()) {
    remember(state_, "optimizer/" + name, variable);
  }
  for (const Trainable& each : weights_) {
    remember(state_, "weights/" + each.name, each.weight);
    weight_bytes_ += each.weight.type().bytes();
  }
  for (const auto& [name, variable] : model_state_) {
    require(variable && !variable.is_frozen(), "{} is frozen, so it cannot be a task's state",
            name);
    for (const Trainable& each : weights_) {
      require(each.name != name && !each.weight.is(variable),
              "{} is listed both as a weight and as state", name);
    }
    remember(state_, "state/" + name, variable);
  }
  for (const auto& [begin, end] : tensor_groups(types(0, weights_.size(), 0))) {
    const auto function = [this, first = begin](const Tensors& inputs) {
      update(first, inputs);
      return Tensors{};
    };
    chunks_.push_back({begin, end, plan(function, types(begin, end, 3), arena)});
  }
}

TensorTypes WeightUpdate::types(size_t begin, size_t end, size_t scalars) const {
  TensorTypes types;
  for (size_t i = begin; i < end; ++i) types.push_back(weights_[i].weight.type());
  types.resize(types.size() + scalars, {DType::F32, {}});
  return types;
}

Compiled WeightUpdate::plan(Function function, const TensorTypes& inputs,
                            const std::shared_ptr<Arena>& arena) {
  Compiled compiled = compile(std::move(function), {.arena = arena});
  const PlanMemory memory = compiled.plan(inputs)->memory();
  memory_.arena = std::max(memory_.arena, memory.arena);
  memory_.outputs = std::max(memory_.outputs, memory.outputs);
  return compiled;
}

/// From all gradients, the divisor, their norm and the rate to the factor for the gradients.
Tensors WeightUpdate::prepare(const Tensors& inputs) const {
  const auto scalars = inputs.end() - 3;
  const Tensor& divisor = scalars[0];
  const Tensor& norm = scalars[1];
  const Tensor factor =
      (max_norm_ > 0 ? clipping_factor(norm / divisor, max_norm_) : full({}, 1)) / divisor;
  Tensors gradients(inputs.begin(), scalars);
  for (Tensor& gradient : gradients) gradient = gradient * factor;
  optimizer_->prepare(gradients, scalars[2]);
  if (average_) average_->advance();
  skip_unless_finite(norm);
  return {factor};
}

/// Takes a chunk's gradients, their factor, the norm of all gradients and the rate.
void WeightUpdate::update(size_t begin, const Tensors& inputs) const {
  const auto scalars = inputs.end() - 3;
  for (size_t i = 0; i + 3 < inputs.size(); ++i) {
    optimizer_->update(begin + i, inputs[i] * scalars[0], scalars[2]);
    if (average_) average_->update(begin + i, weights_[begin + i].weight.value());
  }
  skip_unless_finite(scalars[1]);
}

void WeightUpdate::apply(Tensors gradients, double divisor, const Tensor& norm, double rate) const {
  if (!plans_skip_by_themselves() && !std::isfinite(norm.item())) return;
  Uninterrupted whole;
  const Tensor rate_tensor = full({}, rate);
  gradients.insert(gradients.end(), {full({}, divisor), norm, rate_tensor});
  const Tensor factor = whole.call(prepare_, gradients)[0];
  for (const Chunk& chunk : chunks_) {
    Tensors inputs;
    for (size_t i = chunk.begin; i < chunk.end; ++i) inputs.push_back(std::move(gradients[i]));
    inputs.insert(inputs.end(), {factor, norm, rate_tensor});
    whole.call(chunk.update, inputs);
  }
}

Tensor WeightUpdate::weight_norm() const {
  Tensors values;
  for (const Trainable& each : weights_) values.push_back(each.weight.value());
  return Uninterrupted().call(norm_, values)[0];
}

double WeightUpdate::weight_size(double norm) const {
  return norm / std::sqrt(static_cast<double>(weight_bytes_) / sizeof(float));
}

TensorMap WeightUpdate::weights() const {
  const bool averaged = average_ && average_->has_begun();
  TensorMap tensors;
  for (size_t i = 0; i < weights_.size(); ++i) {
    tensors[weights_[i].name] = averaged ? average_->value(i) : weights_[i].weight.value();
  }
  for (const auto& [name, variable] : model_state_) tensors[name] = variable.value();
  return tensors;
}

}  // namespace sfumato
