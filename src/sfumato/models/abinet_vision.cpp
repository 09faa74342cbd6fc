#include "sfumato/models/abinet_vision.h"

#include <utility>

#include "sfumato/autodiff/checkpoint.h"
#include "sfumato/formats/image.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

constexpr int kKeyLevels = 4;

/// [N, C, H, W] as [N, H W, C].
Tensor as_rows(const Tensor& x) {
  return reshape(permute(x, {0, 2, 3, 1}), {x.size(0), -1, x.size(1)});
}

Tensor as_pixels(const Tensor& rows, const Shape& shape) {
  return permute(reshape(rows, {shape[0], shape[2], shape[3], shape[1]}), {0, 3, 1, 2});
}

}  // namespace

AbinetVision::Block::Block(const Weights& weights, int64_t in, int64_t out, int64_t stride)
    : path(weights.path()),
      first{{weights / "conv1", in, out, 1, {}, Bias::No}, {weights / "bn1", out}},
      second{{weights / "conv2", out, out, 3, {.stride = {stride}, .padding = {1}}, Bias::No},
             {weights / "bn2", out}} {
  if (in == out && stride == 1) return;
  shortcut = {{weights / "downsample.0", in, out, 1, {.stride = {stride}}, Bias::No},
              {weights / "downsample.1", out}};
}

Tensor AbinetVision::Block::operator()(const Tensor& x) const {
  const Scope scope(path);
  return checkpoint([&] {
    const Tensor residual = shortcut ? shortcut(x) : x;
    return relu(second(relu(first(x))) + residual);
  });
}

AbinetVision::Keys::Keys(const Weights& weights, const AbinetConfig& config) {
  const int64_t inner = config.key_width;
  for (int level = 1; level <= kKeyLevels; ++level) {
    const Weights stage = weights / fmt::format("k_encoder{}", level);
    const ConvOptions halving = {.stride = {level == 1 ? 1 : 2, 2}, .padding = {1}};
    down.push_back(
        {{stage / 0, level == 1 ? config.width() : inner, inner, 3, halving}, {stage / 1, inner}});
  }
  for (int level = 1; level <= kKeyLevels; ++level) {
    const Weights stage = weights / fmt::format("k_decoder{}", level);
    const int64_t out = level == kKeyLevels ? config.width() : inner;
    up.push_back({{stage / 1, inner, out, 3}, {stage / 2, out}});
  }
}

Tensor AbinetVision::Keys::operator()(const Tensor& features) const {
  return checkpoint([&] {
    Tensors skips;
    Tensor h = features;
    for (const NormedConv& layer : down) skips.push_back(std::exchange(h, relu(layer(h))));
    for (const NormedConv& layer : up) {
      const Tensor skip = skips.back();
      skips.pop_back();
      h = relu(layer(resize_nearest(h, skip.size(2), skip.size(3))));
      if (!skips.empty()) h = h + skip;
    }
    return h;
  });
}

AbinetVision::AbinetVision(const Weights& weights, const AbinetConfig& config)
    : path_(weights.path()),
      pixel_positions_(position_encodings(
          config.feature_size().width * config.feature_size().height, config.width())),
      dropout_(config.dropout),
      keys_(weights / "attention", config),
      word_positions_(position_encodings(config.positions(), config.width())),
      query_(weights / "attention.project", config.width(), config.width()) {
  const Weights resnet = weights / "backbone.resnet";
  int64_t width = config.stem_width;
  stem_ = {{resnet / "conv1", kColours, width, 3, {.padding = {1}}, Bias::No},
           {resnet / "bn1", width}};
  for (size_t stage = 0; stage < config.stage_widths.size(); ++stage) {
    for (int64_t i = 0; i < config.stage_depths[stage]; ++i) {
      const int64_t in = std::exchange(width, config.stage_widths[stage]);
      blocks_.emplace_back(resnet / fmt::format("layer{}", stage + 1) / i, in, width,
                           i == 0 ? config.stage_strides[stage] : 1);
    }
  }
  for (int64_t i = 0; i < config.vision_layers; ++i) {
    layers_.emplace_back(weights / "backbone.transformer.blocks" / i, config,
                         AbinetLayer::Kind::Self);
  }
}

Tensor AbinetVision::operator()(const Tensor& pictures) const {
  const Scope scope(path_);
  Tensor pixels = relu(stem_(pictures));
  for (const Block& block : blocks_) pixels = block(pixels);

  Tensor values = dropout_(as_rows(pixels) + pixel_positions_);
  for (const AbinetLayer& layer : layers_) values = layer(values, values);

  const Tensor keys = as_rows(keys_(as_pixels(values, pixels.shape())));
  const Shape shape = {values.size(0), word_positions_.size(0), values.size(2)};
  const Tensor queries = broadcast_to(query_(word_positions_), shape);
  return reshape(attention(unsqueeze(queries, 1), unsqueeze(keys, 1), unsqueeze(values, 1)), shape);
}

}  // namespace sfumato
