#pragma once

#include "sfumato/models/abinet_vision.h"

namespace sfumato {

/// Reads the word in a picture (Fang et al. 2021, "Read Like Humans"). A vision model spells it; a
/// language model guesses each character from the others; a gate weighs the two, for some rounds.
///
/// The modules have mindocr's names, and their tensors PyTorch's names and axis order.
class Abinet {
 public:
  /// Of each head: [N, positions, classes].
  struct Logits {
    Tensor vision;
    Tensors language;  ///< One for each round.
    Tensors fused;     ///< The same. The last is the reading.
  };

  /// In `loss`, the target of a position past a word's end.
  static constexpr int64_t kNoTarget = -100;

  Abinet(const Weights& weights, const AbinetConfig& config);

  const AbinetConfig& config() const { return config_; }

  /// `pictures` are RGB from 0 to 1: [N, 3, H, W].
  Logits all_logits(const Tensor& pictures) const;
  Tensor operator()(const Tensor& pictures) const { return all_logits(pictures).fused.back(); }

  /// The sum of the three heads' cross-entropies, each a mean over its rounds and over `targets`
  /// [N, positions].
  Tensor loss(const Tensor& pictures, const Tensor& targets) const;

 private:
  /// From a reading's logits to features [N, positions, D].
  Tensor language(const Tensor& logits) const;

  AbinetConfig config_;
  ModulePath path_;
  AbinetVision vision_;
  Linear vision_classes_;
  Linear embedding_;
  Tensor positions_;
  Dropout dropout_;
  std::vector<AbinetLayer> layers_;
  Linear language_classes_;
  Linear gate_;
  Linear fused_classes_;
};

}  // namespace sfumato
