#include "sfumato/models/abinet_config.h"

#include <algorithm>

#include "sfumato/core/error.h"
#include "sfumato/models/config_reading.h"
#include "sfumato/text/alphabet.h"

namespace sfumato {
namespace {

constexpr int64_t kMaxSide = 2048;
constexpr int64_t kMaxLength = 1024;
constexpr int64_t kMaxLayers = 64;

int64_t read_up_to(const Config& config, std::string_view key, int64_t fallback, int64_t most) {
  const int64_t count = config.get(key, fallback);
  if (count < 1 || count > most) config.invalid(key, fmt::format("from 1 to {}", most));
  return count;
}

}  // namespace

AbinetConfig AbinetConfig::small() {
  return {.max_length = 12,
          .size = {80, 16},
          .stem_width = 16,
          .stage_widths = {32, 64},
          .stage_depths = {1, 2},
          .stage_strides = {2, 2},
          .key_width = 32,
          .num_attention_heads = 4,
          .intermediate_size = 128,
          .vision_layers = 1,
          .language_layers = 1,
          .rounds = 1,
          .dropout = 0};
}

AbinetConfig AbinetConfig::from(const Config& config) {
  AbinetConfig c;
  const std::vector<std::string> keys = c.to_config().keys();
  config.expect_only({keys.begin(), keys.end()});
  c.alphabet = config.get("alphabet", c.alphabet);
  if (!Alphabet::is_valid(c.alphabet)) config.invalid("alphabet", "characters that all differ");
  c.max_length = read_up_to(config, "max_length", c.max_length, kMaxLength);
  if (const auto size = config.find<std::string>("size")) c.size = ImageSize::parse(*size);
  if (std::max(c.size.width, c.size.height) > kMaxSide ||
      std::min(c.size.width, c.size.height) < 1) {
    config.invalid("size", fmt::format("from 1 to {} pixels a side", kMaxSide));
  }

  c.stem_width = read_count(config, "stem_width", c.stem_width);
  c.stage_widths = read_block_counts(config, "stage_widths", c.stage_widths);
  c.stage_depths = read_block_counts(config, "stage_depths", c.stage_depths);
  c.stage_strides = read_block_counts(config, "stage_strides", c.stage_strides);
  const size_t stages = c.stage_widths.size();
  require(c.stage_depths.size() == stages && c.stage_strides.size() == stages,
          "{} has {} stage_widths, and must have as many stage_depths and stage_strides",
          config.source(), stages);
  if (std::ranges::max(c.stage_depths) > kMaxLayers) {
    config.invalid("stage_depths", fmt::format("at most {} each", kMaxLayers));
  }
  c.key_width = read_count(config, "key_width", c.key_width);

  c.num_attention_heads = read_count(config, "num_attention_heads", c.num_attention_heads);
  require(c.width() % c.num_attention_heads == 0,
          "{} has a last stage of {} channels, which num_attention_heads ({}) does not divide",
          config.source(), c.width(), c.num_attention_heads);
  c.intermediate_size = read_count(config, "intermediate_size", c.intermediate_size);
  c.vision_layers = read_up_to(config, "vision_layers", c.vision_layers, kMaxLayers);
  c.language_layers = read_up_to(config, "language_layers", c.language_layers, kMaxLayers);
  c.rounds = read_up_to(config, "rounds", c.rounds, kMaxLayers);
  c.dropout = config.get("dropout", c.dropout);
  if (!(c.dropout >= 0 && c.dropout < 1)) config.invalid("dropout", "at least 0 and below 1");
  return c;
}

Config AbinetConfig::to_config() const {
  return {{"alphabet", alphabet},
          {"max_length", max_length},
          {"size", format_as(size)},
          {"stem_width", stem_width},
          {"stage_widths", stage_widths},
          {"stage_depths", stage_depths},
          {"stage_strides", stage_strides},
          {"key_width", key_width},
          {"num_attention_heads", num_attention_heads},
          {"intermediate_size", intermediate_size},
          {"vision_layers", vision_layers},
          {"language_layers", language_layers},
          {"rounds", rounds},
          {"dropout", dropout}};
}

int64_t AbinetConfig::classes() const { return Alphabet(alphabet).classes(); }

ImageSize AbinetConfig::feature_size() const {
  ImageSize features = size;
  for (const int64_t stride : stage_strides) {
    features = {ceil_div(features.width, stride), ceil_div(features.height, stride)};
  }
  return features;
}

}  // namespace sfumato
