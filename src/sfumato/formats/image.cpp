#include "sfumato/formats/image.h"

#include <vips/vips.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"
#include "sfumato/formats/libvips.h"
#include "sfumato/formats/png_pixels.h"
#include "sfumato/formats/text_encoding.h"

// libvips compresses JPEG and WebP, and the text is added here: libvips would mark an EXIF comment
// as ASCII.

namespace sfumato {
namespace {

using namespace std::string_literals;

struct Codec {
  std::string_view name;
  const char* vips_suffix;
  int64_t max_side;
};

/// In the order of ImageFormat.
constexpr std::array<Codec, 3> kCodecs{{{"PNG", nullptr, 1'000'000},
                                        {"JPEG", ".jpg[keep=none,Q=95]", 65'500},
                                        {"WebP", ".webp[keep=none,Q=95]", 16'383}}};

constexpr size_t kMaxJpegSegmentBytes = 65'533;

const Codec& codec_of(ImageFormat format) { return kCodecs.at(static_cast<size_t>(format)); }

std::string little_endian(uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

std::string big_endian(uint64_t value, int bytes) {
  const std::string text = little_endian(value, bytes);
  return {text.rbegin(), text.rend()};
}

std::u16string to_utf16(std::string_view text) {
  glong length = 0;
  const std::unique_ptr<gunichar2, decltype(&g_free)> units(
      g_utf8_to_utf16(text.data(), static_cast<glong>(text.size()), nullptr, &length, nullptr),
      g_free);
  return {units.get(), units.get() + length};
}

std::string png_chunk(std::string_view name, std::string_view body) {
  const std::string chunk = std::string(name).append(body);
  const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size());
  return big_endian(body.size(), 4) + chunk + big_endian(crc, 4);
}

/// tEXt, which every reader knows, if the text fits Latin-1 and could not then be taken for other
/// text in UTF-8. Else iTXt.
std::string png_text(std::string_view text) {
  const std::u16string units = to_utf16(text);
  const std::string latin1(units.begin(), units.end());
  const bool fits = std::ranges::max(units) <= 0xFF && (latin1 == text || !is_utf8(latin1));
  return fits ? png_chunk("tEXt", "parameters\0"s + latin1)
              : png_chunk("iTXt", "parameters\0\0\0\0\0"s.append(text));
}

std::string png_file(const Image& image, std::string_view text) {
  const std::string eight_bit_rgb = "\x08\x02\0\0\0"s;
  std::string file = "\x89PNG\r\n\x1A\n";
  file +=
      png_chunk("IHDR", big_endian(image.width, 4) + big_endian(image.height, 4) + eight_bit_rgb);
  if (!text.empty()) file += png_text(text);
  for (const std::string& piece : compress_png_pixels(image)) file += png_chunk("IDAT", piece);
  file += png_chunk("IEND", "");
  return file;
}

/// A TIFF structure in which the first directory points to the EXIF one, which has the comment.
std::string exif(std::string_view text) {
  constexpr int kHeaderBytes = 8;
  constexpr int kDirectoryBytes = 18;
  const auto directory = [](int tag, int type, size_t count, int offset) {
    return big_endian(1, 2) + big_endian(tag, 2) + big_endian(type, 2) + big_endian(count, 4) +
           big_endian(offset, 4) + big_endian(0, 4);
  };
  std::string comment = "UNICODE\0"s;
  for (const char16_t unit : to_utf16(text)) comment += big_endian(unit, 2);
  return "MM\0*"s + big_endian(kHeaderBytes, 4) +
         directory(/*ExifIFD*/ 0x8769, /*LONG*/ 4, 1, kHeaderBytes + kDirectoryBytes) +
         directory(/*UserComment*/ 0x9286, /*UNDEFINED*/ 7, comment.size(),
                   kHeaderBytes + 2 * kDirectoryBytes) +
         comment;
}

std::string jpeg_segment(std::string_view text) { return "Exif\0\0"s + exif(text); }

std::string with_jpeg_text(std::string jpeg, std::string_view text) {
  const std::string segment = jpeg_segment(text);
  return jpeg.insert(2, "\xFF\xE1" + big_endian(segment.size() + 2, 2) + segment);
}

/// Turns a simple WebP file into an extended one, whose VP8X chunk announces the EXIF chunk.
std::string with_webp_text(const std::string& webp, const Image& image, std::string_view text) {
  constexpr size_t kRiffHeaderBytes = 12;
  constexpr int kHasExif = 8;
  const auto chunk = [](const char* name, const std::string& body) {
    return name + little_endian(body.size(), 4) + body;
  };
  const std::string features = little_endian(kHasExif, 4) + little_endian(image.width - 1, 3) +
                               little_endian(image.height - 1, 3);
  return chunk("RIFF", "WEBP" + chunk("VP8X", features) + webp.substr(kRiffHeaderBytes) +
                           chunk("EXIF", exif(text)));
}

std::string compress_pixels(const Image& image, const Codec& codec) {
  start_libvips();
  const std::unique_ptr<VipsImage, decltype(&g_object_unref)> source(
      vips_image_new_from_memory(image.pixels.data(), image.pixels.size(),
                                 static_cast<int>(image.width), static_cast<int>(image.height), 3,
                                 VIPS_FORMAT_UCHAR),
      g_object_unref);
  void* data = nullptr;
  size_t size = 0;
  if (!source ||
      vips_image_write_to_buffer(source.get(), codec.vips_suffix, &data, &size, nullptr) != 0) {
    fail("cannot encode the image as {}: {}", codec.name, trim(vips_error_buffer()));
  }
  const std::unique_ptr<void, decltype(&g_free)> owner(data, g_free);
  return {static_cast<const char*>(data), size};
}

}  // namespace

ImageFormat image_format_of(const std::filesystem::path& file) {
  const std::string extension = ascii_lower(file.extension().string());
  if (extension == ".png") return ImageFormat::Png;
  if (extension == ".jpg" || extension == ".jpeg") return ImageFormat::Jpeg;
  if (extension == ".webp") return ImageFormat::Webp;
  fail("cannot write {}: an image's name must end in .png, .jpg or .webp", file.string());
}

void check_encodable(ImageFormat format, int64_t width, int64_t height,
                     std::string_view parameters) {
  const Codec& codec = codec_of(format);
  require(std::min(width, height) >= 1 && std::max(width, height) <= codec.max_side,
          "a {} image cannot be {}x{}: its sides go from 1 to {} pixels", codec.name, width, height,
          codec.max_side);
  if (parameters.empty()) return;
  require(g_utf8_validate_len(parameters.data(), parameters.size(), nullptr) != 0,
          "the text to store in the image is not valid UTF-8");
  require(format != ImageFormat::Jpeg || jpeg_segment(parameters).size() <= kMaxJpegSegmentBytes,
          "the prompt is too long to store in a JPEG file: use .png");
}

std::string encode_image(const Image& image, ImageFormat format, std::string_view parameters) {
  check_encodable(format, image.width, image.height, parameters);
  require(std::ssize(image.pixels) == image.width * image.height * 3,
          "{} bytes are not an RGB image of {}x{}", image.pixels.size(), image.width, image.height);
  if (format == ImageFormat::Png) return png_file(image, parameters);
  std::string file = compress_pixels(image, codec_of(format));
  if (parameters.empty()) return file;
  if (format == ImageFormat::Jpeg) return with_jpeg_text(std::move(file), parameters);
  return with_webp_text(file, image, parameters);
}

}  // namespace sfumato
