#include "sfumato/ops/loss.h"

#include <fmt/ranges.h>

#include "sfumato/ops/ops.h"
#include "sfumato/ops/shared_batch.h"

namespace sfumato {
namespace {

Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Sum ? sum(losses) : mean(losses);
}

/// The reduction of `each(x, target)`.
template <class Each>
Tensor pointwise(std::string_view name, const Tensor& x, const Tensor& target, Reduction reduction,
                 const Each& each) {
  checked(name, {x, target}, [&] {
    require(x.shape() == target.shape(), "the target must have the prediction's shape");
  });
  return in_f32(cast(x, promote(x.dtype(), target.dtype())),
                [&](const Tensor& wide) { return reduced(each(wide, target), reduction); });
}

Tensor huber(const Tensor& error, double delta) {
  const Tensor distance = abs(error);
  return where(less(distance, delta), square(error) * 0.5, (distance - delta / 2) * delta);
}

int class_axis(const Tensor& scores) { return scores.rank() == 1 ? 0 : 1; }

void check_classes(std::string_view name, const Tensor& scores, const Tensor& target,
                   const ClassLossOptions& options) {
  checked(name, {scores, target}, [&] {
    require(is_floating(scores.dtype()) && scores.rank() >= 1,
            "the scores must be floating, and [N, C, ...] or [C]");
    Shape labels = scores.shape();
    const int64_t classes = labels[class_axis(scores)];
    labels.erase(labels.begin() + class_axis(scores));
    require(is_floating(target.dtype()) ? target.shape() == scores.shape()
                                        : is_integer(target.dtype()) && target.shape() == labels,
            "the target must be integer classes {} or floating probabilities {}", labels,
            scores.shape());
    require(!options.weight || options.weight.shape() == Shape{classes},
            "the weight needs a value for each of the {} classes", classes);
    require(options.label_smoothing >= 0 && options.label_smoothing <= 1,
            "the label smoothing must be 0 to 1, not {}", options.label_smoothing);
  });
}

Tensor class_loss(const Tensor& log_probabilities, const Tensor& target,
                  const ClassLossOptions& options) {
  const int axis = class_axis(log_probabilities);
  const DType dtype = log_probabilities.dtype();
  const double smoothing = options.label_smoothing;
  const Tensor weight = options.weight ? cast(options.weight, dtype) : Tensor();
  const Tensor weighted =
      weight ? log_probabilities * along_axis(weight, axis, log_probabilities.rank())
             : log_probabilities;
  const auto smoothed = [&](const Tensor& picked) {
    return smoothing > 0 ? picked * (smoothing - 1) - mean(weighted, {axis}) * smoothing : -picked;
  };
  if (is_floating(target.dtype())) {
    return reduced(smoothed(sum(weighted * target, {axis})), options.reduction);
  }
  const Tensor labels = cast(target, DType::I64);
  const Tensor counts = not_equal(labels, options.ignore_index);
  const Tensor classes = where(counts, labels, 0);
  const Tensor picked = reshape(gather(weighted, axis, unsqueeze(classes, axis)), target.shape());
  const Tensor losses = where(counts, smoothed(picked), 0);
  if (options.reduction != Reduction::Mean) return reduced(losses, options.reduction);
  const Tensor shares = weight ? where(counts, take(weight, 0, classes), 0) : cast(counts, dtype);
  return sum(losses) / mean_over_ranks(sum(shares));
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const ClassLossOptions& options) {
  check_classes("cross_entropy", logits, target, options);
  return in_f32(logits, [&](const Tensor& wide) {
    return class_loss(log_softmax(wide, class_axis(wide)), target, options);
  });
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target,
                const ClassLossOptions& options) {
  check_classes("nll_loss", log_probabilities, target, options);
  return in_f32(log_probabilities,
                [&](const Tensor& wide) { return class_loss(wide, target, options); });
}

Tensor mse_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  return pointwise("mse_loss", x, target, reduction,
                   [](const Tensor& a, const Tensor& b) { return square(a - b); });
}

Tensor l1_loss(const Tensor& x, const Tensor& target, Reduction reduction) {
  return pointwise("l1_loss", x, target, reduction,
                   [](const Tensor& a, const Tensor& b) { return abs(a - b); });
}

Tensor huber_loss(const Tensor& x, const Tensor& target, Reduction reduction, double delta) {
  checked("huber_loss", {x}, [&] { require(delta > 0, "delta must be above 0, not {}", delta); });
  return pointwise("huber_loss", x, target, reduction,
                   [&](const Tensor& a, const Tensor& b) { return huber(a - b, delta); });
}

Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, Reduction reduction, double beta) {
  checked("smooth_l1_loss", {x}, [&] { require(beta >= 0, "beta cannot be {}", beta); });
  return pointwise("smooth_l1_loss", x, target, reduction, [&](const Tensor& a, const Tensor& b) {
    return beta > 0 ? huber(a - b, beta) / beta : abs(a - b);
  });
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target,
                                        Reduction reduction, const Tensor& weight,
                                        const Tensor& positive_weight) {
  const auto each = [&](const Tensor& x, const Tensor& given) {
    const auto like_x = [&](const Tensor& factor) { return broadcast_to(factor, x.shape()); };
    const Tensor truth = cast(given, x.dtype());
    const Tensor positive = positive_weight ? truth * like_x(positive_weight) : truth;
    const Tensor losses = (truth - 1) * log_sigmoid(-x) - positive * log_sigmoid(x);
    return weight ? losses * like_x(weight) : losses;
  };
  return pointwise("binary_cross_entropy_with_logits", logits, target, reduction, each);
}

}  // namespace sfumato
