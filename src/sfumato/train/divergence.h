#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace sfumato {

/// Tells a run that has gone wrong from one that is only noisy.
///
/// Losses of different batches do not compare: a diffusion model's differ a hundredfold with the
/// timestep. So high losses and growing weights only raise a doubt, which is settled by computing
/// the first step's loss again, on the same batches, with the weights as they are now.
class DivergenceGuard {
 public:
  /// What it has learnt of a run. It is saved with it.
  struct Baseline {
    double first_loss = 0;
    double usual_loss = 0;   ///< The highest level that has proved harmless.
    double weight_size = 0;  ///< The same, for the weights' root mean square.
  };

  /// `first_loss_now` costs as much as a step.
  explicit DivergenceGuard(std::function<double()> first_loss_now)
      : first_loss_now_(std::move(first_loss_now)) {}

  const Baseline& baseline() const { return baseline_; }
  void start(const Baseline& baseline, double weight_size);

  /// Takes a step's loss, and the size of the weights that the step left.
  void observe(double loss, double weight_size);

  /// Whether the doubt is now so strong that a bad verdict ends the run. A spike may still pass.
  bool is_alarmed() const;

  /// Whether the weights must be tried before they are trusted.
  bool is_in_doubt() const;

  /// What is wrong with the weights, if anything. Unless `thorough`, it tries them only in doubt.
  std::optional<std::string> verdict(bool thorough);

 private:
  bool have_weights_exploded() const;

  std::function<double()> first_loss_now_;
  Baseline baseline_;
  double weight_size_ = 0;
  bool weights_jumped_ = false;  ///< In the latest step, whose effect no loss has shown yet.
  int64_t high_losses_ = 0;      ///< In a row.
  double high_loss_sum_ = 0;
};

}  // namespace sfumato
