#pragma once

#include "sfumato/models/abinet_config.h"
#include "sfumato/nn/layers.h"
#include "sfumato/nn/training_layers.h"

// What ABINet's vision and language models share.

namespace sfumato {

/// [count, width]: sines on the even channels, and cosines on the odd ones.
Tensor position_encodings(int64_t count, int64_t width);

/// Attention and a feed-forward network, each with its norm after it.
class AbinetLayer {
 public:
  /// What it attends to, which decides its weights' names.
  enum class Kind : uint8_t { Self, Cross };

  AbinetLayer(const Weights& weights, const AbinetConfig& config, Kind kind);

  /// x [N, L, D] attends to memory [N, S, D], where `mask` [N, 1, L, S], if any, is true.
  Tensor operator()(const Tensor& x, const Tensor& memory, const Tensor& mask = {}) const;

 private:
  ModulePath path_;
  int64_t heads_;
  Dropout dropout_;
  Linear query_, key_, value_, attention_output_;
  LayerNorm attention_norm_;
  Linear intermediate_, output_;
  LayerNorm output_norm_;
};

}  // namespace sfumato
