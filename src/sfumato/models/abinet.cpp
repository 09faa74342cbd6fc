#include "sfumato/models/abinet.h"

#include "sfumato/ops/ops.h"
#include "sfumato/text/alphabet.h"

namespace sfumato {
namespace {

/// By ImageNet's mean and deviation, as the published weights were trained.
Tensor normalised(const Tensor& pictures) {
  const Tensor mean = Tensor::from(std::vector{0.485F, 0.456F, 0.406F}, {3, 1, 1});
  const Tensor deviation = Tensor::from(std::vector{0.229F, 0.224F, 0.225F}, {3, 1, 1});
  return (pictures - mean) / deviation;
}

/// [N, 1, L, L]: each position sees the others, up to the reading's end. The first two count as
/// within it, so that none sees nothing.
Tensor cloze_mask(const Tensor& logits) {
  const Tensor places = arange(logits.size(1));
  const Tensor ends = cast(equal(argmax(logits, -1), Alphabet::kEnd), DType::I64);
  const Tensor within = logical_or(equal(cumsum(ends, 1), ends), less(places, 2));
  return logical_and(reshape(within, {logits.size(0), 1, 1, -1}),
                     not_equal(unsqueeze(places, 1), places));
}

}  // namespace

Abinet::Abinet(const Weights& weights, const AbinetConfig& config)
    : config_(config),
      path_(weights.path()),
      vision_(weights / "backbone.vision", config),
      positions_(position_encodings(config.positions(), config.width())),
      dropout_(config.dropout) {
  const int64_t width = config.width();
  const int64_t classes = config.classes();
  vision_classes_ = {weights / "backbone.vision.cls", width, classes};
  const Weights language = weights / "head.language";
  embedding_ = {language / "proj", classes, width, Bias::No};
  for (int64_t i = 0; i < config.language_layers; ++i) {
    layers_.emplace_back(language / "model.blocks" / i, config, AbinetLayer::Kind::Cross);
  }
  language_classes_ = {language / "cls", width, classes};
  gate_ = {weights / "head.alignment.w_att", 2 * width, width};
  fused_classes_ = {weights / "head.alignment.cls", width, classes};
  weights.require_all_used();
}

Tensor Abinet::language(const Tensor& logits) const {
  const Tensor reading = stop_gradient(logits);
  const Tensor memory = dropout_(embedding_(softmax(reading, -1)) + positions_);
  const Tensor mask = cloze_mask(reading);
  Tensor h = broadcast_to(positions_, memory.shape());
  for (const AbinetLayer& layer : layers_) h = layer(h, memory, mask);
  return h;
}

Abinet::Logits Abinet::all_logits(const Tensor& pictures) const {
  const Scope scope(path_);
  require(pictures.rank() == 4 && pictures.shape() == config_.input_type(pictures.size(0)).shape,
          "this ABINet takes pictures of the shape [N, 3, {}, {}], not {}", config_.size.height,
          config_.size.width, to_string(pictures.shape()));
  const Tensor seen = vision_(normalised(pictures));
  Logits logits = {.vision = vision_classes_(seen)};
  for (int64_t round = 0; round < config_.rounds; ++round) {
    const Tensor guessed = language(round == 0 ? logits.vision : logits.fused.back());
    const Tensor trust = sigmoid(gate_(concat({guessed, seen}, -1)));
    logits.language.push_back(language_classes_(guessed));
    logits.fused.push_back(fused_classes_(trust * seen + (1 - trust) * guessed));
  }
  return logits;
}

Tensor Abinet::loss(const Tensor& pictures, const Tensor& targets) const {
  const Logits logits = all_logits(pictures);
  const auto error = [&](const Tensor& head) {
    return cross_entropy(reshape(head, {-1, head.size(-1)}), reshape(targets, {-1}),
                         {.ignore_index = kNoTarget});
  };
  Tensor total = error(logits.vision);
  for (int64_t round = 0; round < config_.rounds; ++round) {
    total = total + (error(logits.language[round]) + error(logits.fused[round])) / config_.rounds;
  }
  return total;
}

}  // namespace sfumato
