#pragma once

#include "sfumato/nn/layers.h"

// The parts that several models share.

namespace sfumato {

/// `x` repeated as a whole until it has `batch` samples; `x` itself if it has that many or more.
Tensor repeat_batch(const Tensor& x, int64_t batch);

/// a + b, where one may have fewer samples and is then repeated.
Tensor add_batches(const Tensor& a, const Tensor& b);

/// [B, C, H, W] as [B, H W, C].
Tensor to_tokens(const Tensor& image);

/// [B, H W, C] as [B, C, H, W], with the height and width of `like`.
Tensor to_image(const Tensor& tokens, const Tensor& like);

/// Tokens [B, L, C] as [B, heads, L, C / heads], and back.
Tensor split_heads(const Tensor& tokens, int64_t heads);
Tensor join_heads(const Tensor& x);

/// Attention between tokens [B, L, C] whose channels are `heads` heads side by side.
Tensor multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                            int64_t heads, bool causal = false);

/// A convolution that halves the size. With no padding it pads the far ends only, as in diffusers.
Conv2d downsampler(const Weights& block, int64_t channels, int64_t padding);

/// The convolution that follows nearest-neighbour upsampling.
Conv2d upsampler(const Weights& block, int64_t channels);

/// Diffusers' ResnetBlock2D.
class ResnetBlock {
 public:
  struct Options {
    int64_t groups;
    double epsilon;
    int64_t time_width = 0;  ///< 0 for a block that takes no time embedding.
    double output_scale = 1;
  };

  ResnetBlock(const Weights& weights, int64_t in, int64_t out, const Options& options);
  Tensor operator()(const Tensor& x, const Tensor& time = {}) const;

 private:
  ModulePath path_;
  GroupNorm norm1_;
  Conv2d conv1_;
  GroupNorm norm2_;
  Conv2d conv2_;
  Linear time_emb_proj_;
  Conv2d conv_shortcut_;
  double output_scale_;
};

}  // namespace sfumato
