#include "sfumato/models/image_preprocessor.h"

#include <algorithm>

#include "sfumato/core/error.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image_operations.h"
#include "sfumato/formats/image_reading.h"

namespace sfumato {
namespace {

constexpr int64_t kMaxSide = 8192;
/// From this size up, ConvNeXt's processor stretches a picture and crops nothing.
constexpr int64_t kStretchedSide = 384;

/// Older files have one number where newer ones have an object.
int64_t read_side(const Config& config, std::string_view key, std::string_view part,
                  int64_t fallback) {
  const int64_t side =
      config.is_object(key) ? config.object(key).get<int64_t>(part) : config.get(key, fallback);
  if (side < 1 || side > kMaxSide) config.invalid(key, fmt::format("from 1 to {}", kMaxSide));
  return side;
}

Image read_fitted(const std::filesystem::path& file, int64_t edge, ImageSize size) {
  if (edge == 0) return resize(read_image(file), size);
  return crop(decode_image(read_file(file), file.string(), {edge, edge}),
              {(edge - size.width) / 2, (edge - size.height) / 2, size.width, size.height});
}

}  // namespace

ImagePreprocessor ImagePreprocessor::from(const Config& config) {
  config.expect_defaults({{"do_resize", true},
                          {"do_center_crop", true},
                          {"do_rescale", true},
                          {"rescale_factor", 1.0 / 255},
                          {"do_normalize", true}});
  const char* type_key =
      config.has("feature_extractor_type") ? "feature_extractor_type" : "image_processor_type";
  const auto type = config.get<std::string>(type_key);

  ImagePreprocessor result;
  if (type.starts_with("ConvNext")) {  // Which ResNets use.
    const int64_t side = read_side(config, "size", "shortest_edge", kStretchedSide);
    const double share = config.get("crop_pct", 0.875);
    if (!(share >= 0.1 && share <= 1)) config.invalid("crop_pct", "from 0.1 to 1");
    result.shortest_edge = side < kStretchedSide ? static_cast<int64_t>(side / share) : 0;
    result.size = {side, side};
  } else if (type.starts_with("MobileNetV2")) {
    result.shortest_edge = read_side(config, "size", "shortest_edge", result.shortest_edge);
    result.size = {read_side(config, "crop_size", "width", result.size.width),
                   read_side(config, "crop_size", "height", result.size.height)};
    if (std::max(result.size.width, result.size.height) > result.shortest_edge) {
      config.invalid("crop_size", "no larger than size");
    }
  } else {
    config.unsupported(type_key);
  }
  result.mean = config.per_block("image_mean", 0.5F, kColours);
  result.deviation = config.per_block("image_std", 0.5F, kColours);
  if (!(std::ranges::min(result.deviation) > 0)) config.invalid("image_std", "positive");
  return result;
}

Tensor ImagePreprocessor::operator()(const std::vector<std::filesystem::path>& files) const {
  std::vector<float> values;
  values.reserve(files.size() * kColours * size.height * size.width);
  for (const std::filesystem::path& file : files) {
    const Image image = read_fitted(file, shortest_edge, size);
    for (size_t channel = 0; channel < kColours; ++channel) {
      for (size_t i = channel; i < image.pixels.size(); i += kColours) {
        values.push_back((image.pixels[i] / 255.F - mean.at(channel)) / deviation.at(channel));
      }
    }
  }
  return Tensor::from(values, {std::ssize(files), kColours, size.height, size.width});
}

}  // namespace sfumato
