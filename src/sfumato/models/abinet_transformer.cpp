#include "sfumato/models/abinet_transformer.h"

#include <cmath>

#include "sfumato/autodiff/checkpoint.h"
#include "sfumato/models/blocks.h"
#include "sfumato/ops/ops.h"

namespace sfumato {

Tensor position_encodings(int64_t count, int64_t width) {
  constexpr double kLongestPeriod = 10000;
  std::vector<float> values;
  for (int64_t position = 0; position < count; ++position) {
    for (int64_t channel = 0; channel < width; ++channel) {
      const double share = static_cast<double>(channel - channel % 2) / static_cast<double>(width);
      const double angle = static_cast<double>(position) * std::pow(kLongestPeriod, -share);
      values.push_back(static_cast<float>(channel % 2 == 0 ? std::sin(angle) : std::cos(angle)));
    }
  }
  return Tensor::from(values, {count, width});
}

AbinetLayer::AbinetLayer(const Weights& weights, const AbinetConfig& config, Kind kind)
    : path_(weights.path()), heads_(config.num_attention_heads), dropout_(config.dropout) {
  const int64_t width = config.width();
  const bool is_cross = kind == Kind::Cross;
  const Weights attention = weights / (is_cross ? "cross_attention" : "attention");
  query_ = {attention / "dense1", width, width};
  key_ = {attention / "dense2", width, width};
  value_ = {attention / "dense3", width, width};
  attention_output_ = {attention / "projection", width, width};
  attention_norm_ = {weights / (is_cross ? "cross_attention_layernorm" : "layernorm1"), width};
  intermediate_ = {weights / "output.mapping", width, config.intermediate_size};
  output_ = {weights / "output.projection", config.intermediate_size, width};
  output_norm_ = {weights / "layernorm2", width};
}

Tensor AbinetLayer::operator()(const Tensor& x, const Tensor& memory, const Tensor& mask) const {
  const Scope scope(path_);
  const auto by_head = [&](const Tensor& rows) { return split_heads(rows, heads_); };
  return checkpoint([&] {
    Tensor h = dropout_.attention(by_head(query_(x)), by_head(key_(memory)),
                                  by_head(value_(memory)), mask);
    h = attention_norm_(dropout_(attention_output_(join_heads(h))) + x);
    return output_norm_(dropout_(output_(relu(intermediate_(h)))) + h);
  });
}

}  // namespace sfumato
