#include "sfumato/train/divergence.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace sfumato {
namespace {

constexpr double kLossFactor = 5;
constexpr int64_t kPatientSteps = 20;

// A model that ends in a norm has a bounded loss however wild its weights are, so their size
// counts too. Weights that start near zero are taken to have the smallest size.
constexpr double kWeightFactor = 100;
constexpr double kSmallestWeightSize = 0.05;
constexpr double kJumpFactor = 1.1;

/// `factor` times as bad as `loss`, which may be negative.
double times(double loss, double factor) { return loss + (factor - 1) * std::abs(loss); }

}  // namespace

void DivergenceGuard::start(const Baseline& baseline, double weight_size) {
  baseline_ = baseline;
  weight_size_ = weight_size;
}

void DivergenceGuard::observe(double loss, double weight_size) {
  const bool is_high = loss > times(baseline_.usual_loss, kLossFactor);
  high_losses_ = is_high ? high_losses_ + 1 : 0;
  high_loss_sum_ = is_high ? high_loss_sum_ + loss : 0;
  weights_jumped_ = weight_size > kJumpFactor * weight_size_;
  weight_size_ = weight_size;
}

bool DivergenceGuard::have_weights_exploded() const {
  return !std::isfinite(weight_size_) ||
         weight_size_ > kWeightFactor * std::max(baseline_.weight_size, kSmallestWeightSize);
}

bool DivergenceGuard::is_alarmed() const {
  return high_losses_ >= kPatientSteps || have_weights_exploded();
}

bool DivergenceGuard::is_in_doubt() const {
  return have_weights_exploded() || weights_jumped_ || high_losses_ > 0;
}

std::optional<std::string> DivergenceGuard::verdict(bool thorough) {
  if (!std::isfinite(weight_size_)) return "the weights are no longer finite";
  if (!thorough && !is_in_doubt()) return {};

  const bool exploded = have_weights_exploded();
  const double first = baseline_.first_loss;
  const double now = first_loss_now_();
  if (!std::isfinite(now) || now > times(first, exploded ? 0.5 : kLossFactor)) {
    std::string loss = fmt::format("the loss on the first batch went from {:.3g} to {}", first,
                                   std::isnan(now) ? "NaN" : fmt::format("{:.3g}", now));
    if (!exploded) return loss;
    return fmt::format("the weights grew from about {:.2g} to {:.2g}, and {}",
                       baseline_.weight_size, weight_size_, loss);
  }
  if (exploded) baseline_.weight_size = weight_size_;
  if (high_losses_ >= kPatientSteps) {
    baseline_.usual_loss = high_loss_sum_ / static_cast<double>(high_losses_);
  }
  weights_jumped_ = false;
  high_losses_ = 0;
  high_loss_sum_ = 0;
  return {};
}

}  // namespace sfumato
