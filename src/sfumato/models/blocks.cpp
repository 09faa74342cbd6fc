#include "sfumato/models/blocks.h"

#include "sfumato/autodiff/checkpoint.h"
#include "sfumato/core/error.h"
#include "sfumato/ops/ops.h"

namespace sfumato {

Tensor repeat_batch(const Tensor& x, int64_t batch) {
  if (x.size(0) >= batch) return x;
  require(batch % x.size(0) == 0, "{}: a batch of {} cannot be repeated to make one of {}",
          locate("repeat_batch", Scope::current()), x.size(0), batch);
  return concat(Tensors(batch / x.size(0), x), 0);
}

Tensor add_batches(const Tensor& a, const Tensor& b) {
  if (a.size(0) == 1 || b.size(0) == 1) return a + b;
  return repeat_batch(a, b.size(0)) + repeat_batch(b, a.size(0));
}

Tensor to_tokens(const Tensor& image) {
  return transpose(reshape(image, {image.size(0), image.size(1), -1}));
}

Tensor to_image(const Tensor& tokens, const Tensor& like) {
  return reshape(transpose(tokens), {tokens.size(0), tokens.size(2), like.size(2), like.size(3)});
}

Tensor split_heads(const Tensor& tokens, int64_t heads) {
  return transpose(reshape(tokens, {tokens.size(0), tokens.size(1), heads, -1}), 1, 2);
}

Tensor join_heads(const Tensor& x) {
  return reshape(transpose(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Tensor multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                            int64_t heads, bool causal) {
  return join_heads(attention(split_heads(query, heads), split_heads(key, heads),
                              split_heads(value, heads), causal));
}

Conv2d downsampler(const Weights& block, int64_t channels, int64_t padding) {
  const ConvOptions options = {
      .stride = {2}, .padding = {padding}, .padding_after = {padding == 0 ? 1 : padding}};
  return {block / "downsamplers.0.conv", channels, channels, 3, options};
}

Conv2d upsampler(const Weights& block, int64_t channels) {
  return {block / "upsamplers.0.conv", channels, channels, 3};
}

ResnetBlock::ResnetBlock(const Weights& weights, int64_t in, int64_t out, const Options& options)
    : path_(weights.path()),
      norm1_(weights / "norm1", options.groups, in, options.epsilon),
      conv1_(weights / "conv1", in, out, 3),
      norm2_(weights / "norm2", options.groups, out, options.epsilon),
      conv2_(weights / "conv2", out, out, 3),
      output_scale_(options.output_scale) {
  if (options.time_width > 0) time_emb_proj_ = {weights / "time_emb_proj", options.time_width, out};
  if (in != out) conv_shortcut_ = {weights / "conv_shortcut", in, out, 1};
}

Tensor ResnetBlock::operator()(const Tensor& x, const Tensor& time) const {
  const Scope scope(path_);
  return checkpoint([&] {
    Tensor h = conv1_(silu(norm1_(x)));
    if (time_emb_proj_) {
      h = add_batches(h, reshape(time_emb_proj_(silu(time)), {time.size(0), -1, 1, 1}));
    }
    h = conv2_(silu(norm2_(h)));
    h = add_batches(h, conv_shortcut_ ? conv_shortcut_(x) : x);
    return output_scale_ == 1 ? h : h / output_scale_;
  });
}

}  // namespace sfumato
