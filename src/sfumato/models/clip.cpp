#include "sfumato/models/clip.h"

#include <algorithm>

#include "sfumato/autodiff/checkpoint.h"
#include "sfumato/core/error.h"
#include "sfumato/models/blocks.h"
#include "sfumato/models/config_reading.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

constexpr const char* kPlainClass = "CLIPTextModel";
constexpr const char* kProjectingClass = "CLIPTextModelWithProjection";

}  // namespace

ClipConfig ClipConfig::from(const Config& config) {
  config.expect("model_type", {"clip_text_model"});
  config.expect("hidden_act", {"quick_gelu", "gelu"});

  ClipConfig clip;
  clip.vocab_size = read_count(config, "vocab_size", clip.vocab_size);
  clip.hidden_size = read_count(config, "hidden_size", clip.hidden_size);
  clip.intermediate_size = read_count(config, "intermediate_size", clip.intermediate_size);
  clip.num_hidden_layers = read_count(config, "num_hidden_layers", clip.num_hidden_layers);
  clip.num_attention_heads = read_head_count(config, clip.hidden_size, clip.num_attention_heads);
  clip.max_position_embeddings =
      read_count(config, "max_position_embeddings", clip.max_position_embeddings);
  if (config.find<std::string>("hidden_act") == "gelu") clip.hidden_act = Activation::Gelu;
  clip.layer_norm_eps = config.get("layer_norm_eps", clip.layer_norm_eps);
  clip.eos_token_id = config.get("eos_token_id", clip.eos_token_id);
  clip.with_projection = config.get("architectures", std::vector<std::string>()) ==
                         std::vector<std::string>{kProjectingClass};
  clip.projection_dim = read_count(config, "projection_dim", clip.projection_dim);
  return clip;
}

Config ClipConfig::to_config() const {
  return {
      {"architectures", std::vector<std::string>{with_projection ? kProjectingClass : kPlainClass}},
      {"model_type", "clip_text_model"},
      {"vocab_size", vocab_size},
      {"hidden_size", hidden_size},
      {"intermediate_size", intermediate_size},
      {"num_hidden_layers", num_hidden_layers},
      {"num_attention_heads", num_attention_heads},
      {"max_position_embeddings", max_position_embeddings},
      {"hidden_act", hidden_act == Activation::Gelu ? "gelu" : "quick_gelu"},
      {"layer_norm_eps", layer_norm_eps},
      {"eos_token_id", eos_token_id},
      {"projection_dim", projection_dim}};
}

int64_t ClipConfig::pooled_position(std::span<const int32_t> ids) const {
  const auto found =
      pools_at_largest_id() ? std::ranges::max_element(ids) : std::ranges::find(ids, eos_token_id);
  return found == ids.end() ? 0 : found - ids.begin();
}

ClipTextModel::Block::Block(const Weights& weights, const ClipConfig& config)
    : path(weights.path()), heads(config.num_attention_heads), activation(config.hidden_act) {
  const int64_t width = config.hidden_size;
  layer_norm1 = {weights / "layer_norm1", width, config.layer_norm_eps};
  q_proj = {weights / "self_attn.q_proj", width, width};
  k_proj = {weights / "self_attn.k_proj", width, width};
  v_proj = {weights / "self_attn.v_proj", width, width};
  out_proj = {weights / "self_attn.out_proj", width, width};
  layer_norm2 = {weights / "layer_norm2", width, config.layer_norm_eps};
  fc1 = {weights / "mlp.fc1", width, config.intermediate_size};
  fc2 = {weights / "mlp.fc2", config.intermediate_size, width};
}

Tensor ClipTextModel::Block::operator()(Tensor x) const {
  const Scope scope(path);
  return checkpoint([&] {
    Tensor h = layer_norm1(x);
    x = out_proj(multi_head_attention(q_proj(h), k_proj(h), v_proj(h), heads, /*causal=*/true)) + x;
    h = fc1(layer_norm2(x));
    return fc2(activation == ClipConfig::Activation::Gelu ? gelu(h) : h * sigmoid(1.702 * h)) + x;
  });
}

ClipTextModel::ClipTextModel(const Weights& weights, const ClipConfig& config)
    : path_(weights.path()) {
  const Weights model = weights / "text_model";
  const int64_t width = config.hidden_size;
  token_embedding_ = {model / "embeddings.token_embedding", config.vocab_size, width};
  position_embedding_ = {model / "embeddings.position_embedding", config.max_position_embeddings,
                         width};
  for (int64_t i = 0; i < config.num_hidden_layers; ++i) {
    blocks_.emplace_back(model / "encoder.layers" / i, config);
  }
  final_layer_norm_ = {model / "final_layer_norm", width, config.layer_norm_eps};
  if (config.with_projection) {
    text_projection_ = {weights / "text_projection", width, config.projection_dim, Bias::No};
  }
  // Some pipelines keep a projection beside an encoder that has no use for one.
  model.require_all_used();
}

ClipTextModel::States ClipTextModel::encode(const Tensor& tokens, int layer) const {
  const Scope scope(path_);
  Tensor h = tokens + position_embedding_(arange(tokens.size(1)));
  Tensor hidden = h;
  for (int64_t left = std::ssize(blocks_); const Block& block : blocks_) {
    h = block(h);
    if (left-- == layer) hidden = h;
  }
  return {final_layer_norm_(h), hidden};
}

Tensor ClipTextModel::normalize(const Tensor& hidden) const {
  const Scope scope(path_);
  return final_layer_norm_(hidden);
}

Tensor ClipTextModel::pool(const States& states, const Tensor& positions) const {
  const Scope scope(path_);
  const Tensor& last = states.last;
  const Tensor rows = arange(last.size(0)) * last.size(1) + positions;
  const Tensor pooled = take(reshape(last, {-1, last.size(2)}), 0, rows);
  return text_projection_ ? text_projection_(pooled) : pooled;
}

}  // namespace sfumato
