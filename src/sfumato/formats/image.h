#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace sfumato {

/// Red, green and blue.
inline constexpr int64_t kColours = 3;

/// 8-bit sRGB.
struct Image {
  int64_t width = 0;
  int64_t height = 0;
  std::vector<uint8_t> pixels;  ///< [height, width, 3]
};

enum class ImageFormat : uint8_t { Png, Jpeg, Webp };

/// The format that the file's extension asks for. Throws if it is none of ours.
ImageFormat image_format_of(const std::filesystem::path& file);

/// Throws if the format cannot hold an image of this size with this text.
void check_encodable(ImageFormat format, int64_t width, int64_t height,
                     std::string_view parameters);

/// The bytes of an image file. `parameters`, in UTF-8, go where Stable Diffusion tools look for
/// them: a PNG's `parameters` text, or else the EXIF UserComment.
std::string encode_image(const Image& image, ImageFormat format, std::string_view parameters = {});

}  // namespace sfumato
