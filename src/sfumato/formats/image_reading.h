#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sfumato/formats/image.h"
#include "sfumato/formats/image_planes.h"
#include "sfumato/formats/image_size.h"

// Reads PNG, JPEG, WebP, TIFF, GIF, BMP, HEIC and AVIF, told apart by content. The result is what a
// viewer shows: upright, in sRGB and on white. Errors call the bytes `name`. Any thread may call.

namespace sfumato {

/// More than a 200-megapixel camera gives.
inline constexpr int64_t kMaxImagePixels = 250'000'000;

/// How an image is scaled to cover a size, and where the middle part of that size then starts.
struct Crop {
  static Crop to_cover(ImageSize original, ImageSize size);

  ImageSize scaled;
  int64_t left = 0;
  int64_t top = 0;
};

/// Those of the formats above whose plug-in libvips lacks.
std::vector<std::string> unreadable_image_formats();

/// The upright size, from the header alone.
ImageSize image_size_in(std::string_view bytes, std::string_view name);

/// Decodes every pixel and keeps none, so it throws if `decode_image` would. Gives the upright
/// size.
ImageSize check_image(std::string_view bytes, std::string_view name);

Image decode_image(std::string_view bytes, std::string_view name);

/// Scaled (Lanczos down, bicubic up) and cropped, as `Crop::to_cover` says.
Image decode_image(std::string_view bytes, std::string_view name, ImageSize size);

/// The brightness of the upright image on white, so white and transparent pixels are repainted.
/// A colour profile is ignored, since the values are weights. Of a picture with parts erased, only
/// those are repainted. White with transparency alone is refused: OpenAI's API repaints the one
/// and A1111 the other.
Mask decode_mask(std::string_view bytes, std::string_view name);

/// The alpha channel of the upright image, for APIs that say which way it counts; 255 if it has
/// none.
Mask decode_opacity(std::string_view bytes, std::string_view name);

/// Upright, with all the precision of a file of 16 bits or of floats. Colours are averaged; a
/// profile and transparency are ignored.
DepthMap decode_depth_map(std::string_view bytes, std::string_view name);

Image read_image(const std::filesystem::path& file);
Mask read_mask(const std::filesystem::path& file);

}  // namespace sfumato
