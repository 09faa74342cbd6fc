#pragma once

#include <span>
#include <vector>

#include "sfumato/formats/config.h"
#include "sfumato/nn/layers.h"

namespace sfumato {

/// The settings of transformers' CLIP text models, with its defaults.
struct ClipConfig {
  enum class Activation : uint8_t { QuickGelu, Gelu };

  /// Refuses a value that we do not implement.
  static ClipConfig from(const Config& config);
  Config to_config() const;

  /// Early configs have a wrong end token, so transformers goes by the largest id instead.
  bool pools_at_largest_id() const { return eos_token_id == 2; }

  /// Where transformers pools a row of token ids: at the first end token, or at the largest id.
  int64_t pooled_position(std::span<const int32_t> ids) const;

  int64_t vocab_size = 49408;
  int64_t hidden_size = 512;
  int64_t intermediate_size = 2048;
  int64_t num_hidden_layers = 12;
  int64_t num_attention_heads = 8;
  int64_t max_position_embeddings = 77;
  Activation hidden_act = Activation::QuickGelu;
  double layer_norm_eps = 1e-5;
  int64_t eos_token_id = 49407;
  bool with_projection = false;  ///< CLIPTextModelWithProjection rather than CLIPTextModel.
  int64_t projection_dim = 512;
};

/// The text half of CLIP.
class ClipTextModel {
 public:
  /// Both are [B, L, hidden_size].
  struct States {
    Tensor last;    ///< After the final norm.
    Tensor hidden;  ///< After one of the layers, with no norm.
  };

  ClipTextModel(const Weights& weights, const ClipConfig& config);

  /// `ids` is [B, L], of an integer type.
  States operator()(const Tensor& ids) const { return encode(embed(ids)); }

  /// The two halves of that: a vector for each id, and the states of such vectors. `layer` says
  /// which are the hidden ones: 1 for the last layer's, 2 for those of the one before, and so on.
  Tensor embed(const Tensor& ids) const { return token_embedding_(ids); }
  States encode(const Tensor& tokens, int layer = 2) const;

  /// The final norm.
  Tensor normalize(const Tensor& hidden) const;

  /// The last states at `positions` [B], through the projection if the model has one.
  Tensor pool(const States& states, const Tensor& positions) const;

 private:
  struct Block {
    Block(const Weights& weights, const ClipConfig& config);
    Tensor operator()(Tensor x) const;

    ModulePath path;
    LayerNorm layer_norm1, layer_norm2;
    Linear q_proj, k_proj, v_proj, out_proj, fc1, fc2;
    int64_t heads;
    ClipConfig::Activation activation;
  };

  ModulePath path_;
  Embedding token_embedding_, position_embedding_;
  std::vector<Block> blocks_;
  LayerNorm final_layer_norm_;
  Linear text_projection_;
};

}  // namespace sfumato
