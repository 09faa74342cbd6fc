// Mishchenko and Defazio, "Prodigy: An Expeditiously Adaptive Parameter-Free Learner" (2023).
// It is Adam with a step size d that grows: a lower bound on the distance from the first weights to
// the best ones, found from how well the gradients agree with the way that the weights have come.

#include <cmath>

#include "sfumato/ops/creation.h"
#include "sfumato/ops/elementwise.h"
#include "sfumato/ops/reduction.h"
#include "sfumato/optim/optimizer.h"

namespace sfumato {
namespace {

class Prodigy final : public Optimizer {
 public:
  Prodigy(Trainables weights, const ProdigyOptions& options)
      : Optimizer(std::move(weights)),
        options_(options),
        beta3_(std::sqrt(options.beta2)),
        steps_(remember(state_, "steps", Variable(full({}, 0)))),
        d_(remember(state_, "d", Variable(full({}, options.d0)))),
        next_d_(remember(state_, "next_d", Variable(full({}, options.d0)))),
        step_size_(remember(state_, "step_size", Variable(full({}, 0)))),
        agreement_(remember(state_, "agreement", Variable(full({}, 0)))),
        means_(remember_zeros(state_, "mean", weights_)),
        mean_squares_(remember_zeros(state_, "mean_square", weights_)),
        sums_(remember_zeros(state_, "sum", weights_)) {
    require(options.d0 > 0, "Prodigy needs a d0 above 0, not {}", options.d0);
    for (const Trainable& each : weights_) {
      starts_.push_back(remember(state_, "start/" + each.name, Variable(each.weight.value())));
    }
  }

  void prepare(const Tensors& gradients, const Tensor& rate) const override {
    const Tensor d = next_d_.value();
    d_.assign(d);
    step_size_.assign(d * rate * bias_correction());
    const Tensor is_first = less(steps_.value(), 1);
    Tensor agreement = full({}, 0);
    Tensor length = full({}, 0);
    for (size_t i = 0; i < weights_.size(); ++i) {
      const Tensor way_back = start(i, is_first) - weights_[i].weight.value();
      agreement = agreement + sum(gradients[i] * way_back) * weights_[i].rate_factor;
      length = length + sum(abs(next_sum(i, gradients[i])));
    }
    agreement_.assign(agreement_.value() * beta3_ +
                      agreement * step_size_.value() * (d / options_.d0));
    // Nothing starts until a gradient is not zero.
    const Tensor started = less(0, length);
    const Tensor estimate = options_.d_coefficient * agreement_.value() / length;
    next_d_.assign(where(started, maximum(d, estimate), d));
    steps_.assign(where(started, steps_.value() + 1, steps_.value()));
  }

  void update(size_t index, const Tensor& gradient, const Tensor&) const override {
    const auto blend = [](const Variable& average, const Tensor& latest, double decay) {
      average.assign(average.value() * decay + latest * (1 - decay));
      return average.value();
    };
    const Tensor scaled = gradient * d_.value();
    const Tensor mean = blend(means_[index], scaled, options_.beta1);
    const Tensor mean_square = blend(mean_squares_[index], square(scaled), options_.beta2);
    sums_[index].assign(next_sum(index, gradient));
    starts_[index].assign(start(index, less_equal(steps_.value(), 1)));  // This step is counted.
    descend(index, mean / (sqrt(mean_square) + next_d_.value() * options_.epsilon),
            step_size_.value(), options_.weight_decay);
  }

  Tensor rate_multiplier() const override { return d_.value(); }

 private:
  /// What the first step finds. A job plans its optimizer before it reads or seeds the weights.
  Tensor start(size_t index, const Tensor& is_first) const {
    return where(is_first, weights_[index].weight.value(), starts_[index].value());
  }

  Tensor bias_correction() const {
    if (!options_.bias_correction) return full({}, 1);
    const Tensor step = steps_.value() + 1;
    return sqrt(1 - pow(options_.beta2, step)) / (1 - pow(options_.beta1, step));
  }

  /// Both `prepare` and `update` compute it, which costs less than holding it between them.
  Tensor next_sum(size_t index, const Tensor& gradient) const {
    const Tensor size = options_.safeguard_warmup ? d_.value() : step_size_.value();
    const Tensor share = size * (d_.value() / options_.d0) * weights_[index].rate_factor;
    return sums_[index].value() * beta3_ + gradient * share;
  }

  ProdigyOptions options_;
  double beta3_;
  Variable steps_;
  Variable d_;  ///< Of the latest step.
  Variable next_d_;
  Variable step_size_;
  Variable agreement_;
  Variables means_;
  Variables mean_squares_;
  Variables sums_;
  Variables starts_;
};

}  // namespace

std::unique_ptr<Optimizer> make_optimizer(Trainables weights, const ProdigyOptions& options) {
  return std::make_unique<Prodigy>(std::move(weights), options);
}

}  // namespace sfumato
