#include "sfumato/diffusion/sources/shapes.h"

#include <algorithm>
#include <array>

#include "sfumato/core/error.h"

namespace sfumato {
namespace {

constexpr int64_t kMaxListLength = 64;
constexpr int64_t kHeadWidth = 64;  ///< In every published model but SD 1's UNet.
constexpr int64_t kSd1TextWidth = 768;
constexpr int64_t kTimeIdWidth = 256;

struct PublishedClip {
  int64_t width;
  int64_t layers;
  ClipConfig::Activation activation;
};

/// OpenAI's ViT-L, and OpenCLIP's ViT-H and bigG. SD 2 never runs the last of ViT-H's 24 layers.
constexpr std::array<PublishedClip, 3> kClips = {{{768, 12, ClipConfig::Activation::QuickGelu},
                                                  {1024, 23, ClipConfig::Activation::Gelu},
                                                  {1280, 32, ClipConfig::Activation::Gelu}}};

template <class T>
PerBlock<T> shortest(PerBlock<T> setting) {
  if (!setting.empty() && setting == PerBlock<T>(setting.size(), setting[0])) setting.resize(1);
  return setting;
}

/// The depth of each transformer in a block.
PerBlock<int64_t> depths_in(const Shapes& shapes, const std::string& block) {
  PerBlock<int64_t> depths(shapes.count(block + ".attentions"));
  for (size_t i = 0; i < depths.size(); ++i) {
    depths[i] = shapes.count(fmt::format("{}.attentions.{}.transformer_blocks", block, i));
  }
  return depths.empty() ? PerBlock<int64_t>{1} : shortest(depths);
}

void infer_depths(const Shapes& shapes, UNetConfig& unet) {
  const size_t levels = unet.block_out_channels.size();
  PerBlock<PerBlock<int64_t>> down;
  PerBlock<PerBlock<int64_t>> up;
  for (size_t level = 0; level < levels; ++level) {
    down.push_back(depths_in(shapes, fmt::format("down_blocks.{}", level)));
    up.push_back(depths_in(shapes, fmt::format("up_blocks.{}", level)));
  }
  // The middle has no setting of its own: it takes the last level's.
  if (!unet.down_block_attention.back()) down.back() = depths_in(shapes, "mid_block");
  unet.transformer_layers_per_block = shortest(down);
  for (size_t level = 0; level < levels; ++level) {
    const PerBlock<int64_t>& mirror = down[levels - 1 - level];
    if (mirror.size() > 1 || (unet.up_block_attention[level] && up[level] != mirror)) {
      unet.reverse_transformer_layers_per_block = up;
    }
  }
}

void infer_attention(const Shapes& shapes, UNetConfig& unet) {
  const auto keys = shapes.find(".attn2.to_k.weight");
  const auto projection = shapes.find(".proj_in.weight");
  unet.cross_attention_dim = keys ? shapes.size(*keys, 1) : 0;
  unet.use_linear_projection = projection && shapes.rank(*projection) == 2;
  if (unet.cross_attention_dim == kSd1TextWidth) return;
  unet.attention_heads.clear();
  for (const int64_t width : unet.block_out_channels) {
    unet.attention_heads.push_back(std::max<int64_t>(width / kHeadWidth, 1));
  }
}

}  // namespace

bool Shapes::has(std::string_view path) const {
  const std::string prefix = fmt::format("{}.", path);
  const auto found = tensors_.lower_bound(prefix);
  return found != tensors_.end() && found->first.starts_with(prefix);
}

int64_t Shapes::count(std::string_view list) const {
  int64_t count = 0;
  while (has(fmt::format("{}.{}", list, count))) {
    require(++count <= kMaxListLength, "{} has more than {} {}", origin_, kMaxListLength, list);
  }
  return count;
}

std::optional<std::string> Shapes::find(std::string_view ending) const {
  for (const auto& [name, tensor] : tensors_) {
    if (name.ends_with(ending)) return name;
  }
  return std::nullopt;
}

const Tensor& Shapes::tensor(const std::string& name) const {
  const auto found = tensors_.find(name);
  require(found != tensors_.end(), "{} lacks the tensor {}", origin_, name);
  return found->second;
}

int64_t Shapes::size(const std::string& name, int axis) const {
  const Shape& shape = tensor(name).shape();
  require(axis < std::ssize(shape), "{} has {} in the shape {}, which has too few axes", origin_,
          name, to_string(shape));
  return shape[axis];
}

UNetConfig original_levels(const Shapes& shapes) {
  UNetConfig unet = {.down_block_attention = {false}, .layers_per_block = {0}};
  const int64_t stages = shapes.count("input_blocks");
  for (int64_t stage = 1; stage < stages; ++stage) {
    if (shapes.has(fmt::format("input_blocks.{}.0.op", stage))) {
      unet.layers_per_block.push_back(0);
      unet.down_block_attention.push_back(false);
    } else {
      ++unet.layers_per_block.back();
      if (shapes.has(fmt::format("input_blocks.{}.1", stage))) {
        unet.down_block_attention.back() = true;
      }
    }
  }
  const size_t levels = unet.layers_per_block.size();
  unet.block_out_channels.resize(levels);
  unet.up_block_attention.clear();
  for (int64_t stage = 0; unet.up_block_attention.size() < levels;) {
    unet.up_block_attention.push_back(
        shapes.has(fmt::format("output_blocks.{}.1.transformer_blocks", stage)));
    stage += unet.layers_per_block[levels - unet.up_block_attention.size()] + 1;
  }
  return unet;
}

UNetConfig infer_unet(const Shapes& shapes) {
  UNetConfig unet = {.in_channels = shapes.size("conv_in.weight", 1),
                     .block_out_channels = {},
                     .down_block_attention = {},
                     .up_block_attention = {},
                     .layers_per_block = {}};
  const int64_t levels = shapes.count("down_blocks");
  require(levels > 0, "{} has no down blocks: download the whole checkpoint", shapes.origin());
  for (int64_t level = 0; level < levels; ++level) {
    const std::string block = fmt::format("down_blocks.{}", level);
    unet.block_out_channels.push_back(shapes.size(block + ".resnets.0.conv1.weight", 0));
    unet.layers_per_block.push_back(shapes.count(block + ".resnets"));
    unet.down_block_attention.push_back(shapes.has(block + ".attentions"));
    unet.up_block_attention.push_back(shapes.has(fmt::format("up_blocks.{}.attentions", level)));
  }
  unet.layers_per_block = shortest(unet.layers_per_block);
  if (!shapes.has("mid_block.attentions")) {
    unet.mid_block =
        shapes.has("mid_block") ? UNetConfig::MidBlock::Resnet : UNetConfig::MidBlock::None;
  }
  infer_attention(shapes, unet);
  infer_depths(shapes, unet);
  if (shapes.has("conv_out")) unet.out_channels = shapes.size("conv_out.weight", 0);
  if (shapes.has("add_embedding")) {
    unet.addition_time_embed_dim = kTimeIdWidth;
    unet.projection_class_embeddings_input_dim = shapes.size("add_embedding.linear_1.weight", 1);
  }
  return unet;
}

VaeConfig infer_vae(const Shapes& shapes) {
  if (shapes.has("decoder.layers")) {
    VaeConfig tiny = VaeConfig::taesd();
    std::ranges::fill(tiny.block_out_channels, shapes.size("decoder.layers.0.weight", 0));
    tiny.latent_channels = shapes.size("decoder.layers.0.weight", 1);
    return tiny;
  }
  VaeConfig vae = {.latent_channels = shapes.size("decoder.conv_in.weight", 1),
                   .block_out_channels = {},
                   .layers_per_block = shapes.count("decoder.up_blocks.0.resnets") - 1};
  for (int64_t level = shapes.count("decoder.up_blocks") - 1; level >= 0; --level) {
    vae.block_out_channels.push_back(
        shapes.size(fmt::format("decoder.up_blocks.{}.resnets.0.conv1.weight", level), 0));
  }
  return vae;
}

ClipConfig infer_clip(const Shapes& shapes) {
  const std::string tokens = "text_model.embeddings.token_embedding.weight";
  const int64_t width = shapes.size(tokens, 1);
  const auto* published = std::ranges::find(kClips, width, &PublishedClip::width);
  require(published != kClips.end(), "{} is {} wide, which is no published CLIP model's width",
          shapes.origin(), width);
  ClipConfig clip = {
      .vocab_size = shapes.size(tokens, 0),
      .hidden_size = width,
      .intermediate_size = shapes.size("text_model.encoder.layers.0.mlp.fc1.weight", 0),
      .num_hidden_layers = published->layers,
      .num_attention_heads = width / kHeadWidth,
      .max_position_embeddings = shapes.size("text_model.embeddings.position_embedding.weight", 0),
      .hidden_act = published->activation,
      .projection_dim = width};
  if (shapes.has("text_projection")) clip.projection_dim = shapes.size("text_projection.weight", 0);
  return clip;
}

}  // namespace sfumato
