#include "sfumato/optim/optimizer.h"

#include <algorithm>
#include <cmath>

#include "sfumato/core/error.h"
#include "sfumato/ops/creation.h"
#include "sfumato/ops/elementwise.h"

namespace sfumato {
namespace {

std::unique_ptr<Optimizer> make_one(Trainables weights, const OptimizerOptions& options) {
  return std::visit([&](const auto& kind) { return make_optimizer(std::move(weights), kind); },
                    options);
}

/// An optimizer for each group of weights that have the same options.
class Combined final : public Optimizer {
 public:
  Combined(Trainables weights, const OptimizerOptions& options) : Optimizer(std::move(weights)) {
    std::map<std::string, size_t> numbers;
    std::vector<Trainables> groups;
    for (const Trainable& each : weights_) {
      const auto [entry, is_new] =
          numbers.try_emplace(describe(each.optimizer.value_or(options)), groups.size());
      if (is_new) groups.emplace_back();
      places_.push_back({entry->second, groups[entry->second].size()});
      groups[entry->second].push_back(each);
    }
    for (const Trainables& group : groups) {
      parts_.push_back(make_one(group, group.front().optimizer.value_or(options)));
      for (const auto& [name, variable] : parts_.back()->state()) {
        remember(state_, fmt::format("{}/{}", parts_.size() - 1, name), variable);
      }
    }
  }

  void prepare(const Tensors& gradients, const Tensor& rate) const override {
    std::vector<Tensors> shares(parts_.size());
    for (size_t i = 0; i < gradients.size(); ++i) shares[places_[i].part].push_back(gradients[i]);
    for (size_t i = 0; i < parts_.size(); ++i) parts_[i]->prepare(shares[i], rate);
  }

  void update(size_t index, const Tensor& gradient, const Tensor& rate) const override {
    parts_[places_[index].part]->update(places_[index].index, gradient, rate);
  }

  Tensor rate_multiplier() const override { return parts_.front()->rate_multiplier(); }

 private:
  struct Place {
    size_t part;
    size_t index;
  };

  std::vector<std::unique_ptr<Optimizer>> parts_;
  std::vector<Place> places_;  ///< By weight.
};

}  // namespace

std::unique_ptr<Optimizer> Optimizer::make(Trainables weights, const OptimizerOptions& options) {
  if (std::ranges::any_of(weights, [](const auto& each) { return each.optimizer.has_value(); })) {
    return std::make_unique<Combined>(std::move(weights), options);
  }
  return make_one(std::move(weights), options);
}

Optimizer::Optimizer(Trainables weights) : weights_(std::move(weights)) {
  require(!weights_.empty(), "there are no weights to train");
  for (const auto& [name, weight, rate_factor, optimizer] : weights_) {
    require(weight && !weight.is_frozen(), "{} is frozen, so it cannot be trained", name);
    require(weight.type().dtype == DType::F32, "{} is {}, and weights are trained in f32", name,
            weight.type());
    require(std::isfinite(rate_factor) && rate_factor >= 0,
            "the rate factor of {} must be 0 or more, not {}", name, rate_factor);
  }
}

void Optimizer::step(const Tensors& gradients, const Tensor& rate) const {
  require(gradients.size() == weights_.size(), "an optimizer of {} weights was given {} gradients",
          weights_.size(), gradients.size());
  prepare(gradients, rate);
  for (size_t i = 0; i < gradients.size(); ++i) update(i, gradients[i], rate);
}

Tensor Optimizer::rate_multiplier() const { return full({}, 1); }

void Optimizer::descend(size_t index, const Tensor& direction, const Tensor& rate,
                        double weight_decay) const {
  const Variable& weight = weights_[index].weight;
  const Tensor own_rate = rate * weights_[index].rate_factor;
  weight.assign(weight.value() * (1 - own_rate * weight_decay) - direction * own_rate);
}

}  // namespace sfumato
