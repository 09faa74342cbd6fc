#include "sfumato/formats/image_reading.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <utility>

#include "sfumato/core/error.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/libvips.h"
#include "sfumato/formats/vips_chain.h"

namespace sfumato {
namespace {

struct Loader {
  std::string_view format;
  size_t offset;
  std::string_view signature;
  const char* operation;
};

/// Left to choose, libvips would also render PDF and SVG, and offer the rest to ImageMagick.
constexpr std::array<Loader, 8> kLoaders{{{"PNG", 0, "\x89PNG", "pngload_buffer"},
                                          {"JPEG", 0, "\xFF\xD8", "jpegload_buffer"},
                                          {"WebP", 8, "WEBP", "webpload_buffer"},
                                          {"GIF", 0, "GIF8", "gifload_buffer"},
                                          {"TIFF", 0, "II", "tiffload_buffer"},
                                          {"TIFF", 0, "MM", "tiffload_buffer"},
                                          {"HEIC or AVIF", 4, "ftyp", "heifload_buffer"},
                                          {"BMP", 0, "BM", "magickload_buffer"}}};

bool is_present(const Loader& loader) {
  start_libvips();
  return vips_type_find("VipsOperation", loader.operation) != 0;
}

const Loader& loader_for(std::string_view bytes, std::string_view name) {
  require(!bytes.empty(), "{} is an empty file", name);
  for (const Loader& loader : kLoaders) {
    if (!bytes.substr(std::min(loader.offset, bytes.size())).starts_with(loader.signature))
      continue;
    require(is_present(loader), "{} is {}, which this build of libvips cannot read: save it as PNG",
            name, loader.format);
    return loader;
  }
  check_not_a_stand_in(bytes, name);
  fail("{} is not a PNG, JPEG, WebP, TIFF, GIF, BMP, HEIC or AVIF image", name);
}

/// A chain that starts from a file.
class Pipeline : public VipsChain {
 public:
  Pipeline(std::string_view bytes, std::string_view name)
      : Pipeline(bytes, name, loader_for(bytes, name)) {}

  ImageSize upright_size() const { return turned({latest()->Xsize, latest()->Ysize}); }

  void decode_and_discard() const {
    double mean = 0;
    check(vips_avg(latest(), &mean, nullptr) == 0);
  }

  void convert_to_srgb() {
    if (has_usable_profile()) {
      then(vips_icc_transform, "srgb", "embedded", TRUE, "intent", VIPS_INTENT_PERCEPTUAL, "depth",
           8);
    } else {
      convert_without_profile();
    }
    if (latest()->Bands > 3) flatten_on_white();
    check(latest()->Bands == 3 && latest()->BandFmt == VIPS_FORMAT_UCHAR);
  }

  /// Bytes of red, green, blue and opacity.
  void convert_to_rgba() {
    convert_without_profile();
    then(vips_bandjoin_const1, 255.0);
    then(vips_extract_band, 0, "n", 4);
    check(latest()->BandFmt == VIPS_FORMAT_UCHAR);
  }

  void convert_to_opacity() {
    convert_to_rgba();
    then(vips_extract_band, 3);
  }

  /// The stored values as floats, averaged over the colours, with no regard to opacity.
  void convert_to_levels() {
    if (latest()->Type == VIPS_INTERPRETATION_CMYK) convert_plain_cmyk();
    then(vips_extract_band, 0, "n", latest()->Bands < 3 ? 1 : 3);
    then(vips_cast, VIPS_FORMAT_FLOAT);
    then(vips_bandmean);
  }

  /// Cuts equally from opposite edges, so that it can come before turning, which needs all its
  /// input in memory. An odd row or column is left for `finish`.
  void cover(ImageSize size) {
    const Crop crop = Crop::to_cover(upright_size(), size);
    const ImageSize scaled = turned(crop.scaled);
    const auto [left, top] = turned({crop.left, crop.top});
    scale_to(scaled);
    cut(left, top, {scaled.width - 2 * left, scaled.height - 2 * top});
  }

  /// The top left part of the upright image.
  template <class T>
  std::vector<T> finish(ImageSize size) {
    keep(vips_image_copy_memory(latest()));
    then(vips_autorot);
    cut(0, 0, size);
    return values<T>();
  }

 private:
  Pipeline(std::string_view bytes, std::string_view name, const Loader& loader)
      : VipsChain(fmt::format("{} cannot be decoded as {}: it is cut short or damaged", name,
                              loader.format)) {
    VipsBlob* blob = vips_blob_new(nullptr, bytes.data(), bytes.size());
    VipsImage* image = nullptr;
    // Mere warnings pass: the JPEG files of many phones cause some.
    const int status = vips_call(loader.operation, blob, &image, "access", VIPS_ACCESS_SEQUENTIAL,
                                 "fail_on", VIPS_FAIL_ON_ERROR, nullptr);
    vips_area_unref(&blob->area);
    check(status == 0);
    keep(image);
    require(VIPS_IMAGE_N_PELS(image) <= kMaxImagePixels,
            "{} is {}, more than the {} megapixels allowed: scale it down", name, upright_size(),
            kMaxImagePixels / 1'000'000);
  }

  /// From the file's axes to the viewer's, or back.
  ImageSize turned(ImageSize size) const {
    if (vips_image_get_orientation_swap(latest()) != 0) std::swap(size.width, size.height);
    return size;
  }

  bool has_usable_profile() const {
    const void* profile = nullptr;
    size_t bytes = 0;
    return vips_image_get_typeof(latest(), VIPS_META_ICC_NAME) != 0 &&
           vips_image_get_blob(latest(), VIPS_META_ICC_NAME, &profile, &bytes) == 0 &&
           vips_icc_is_compatible_profile(latest(), profile, bytes) != 0;
  }

  void convert_without_profile() {
    if (latest()->Type == VIPS_INTERPRETATION_CMYK) {
      convert_plain_cmyk();
    } else {
      then(vips_colourspace, VIPS_INTERPRETATION_sRGB);
    }
  }

  /// With no profile, inks are ideal filters, as in Pillow. libvips would assume a printing press.
  void convert_plain_cmyk() {
    then(vips_cast, VIPS_FORMAT_UCHAR, "shift", TRUE);
    VipsImage* const light = then(vips_invert);
    VipsImage* const black = then(vips_extract_band, 3);
    return_to(light);
    VipsImage* const colours = then(vips_extract_band, 0, "n", 3);
    VipsImage* product = nullptr;
    check(vips_multiply(colours, black, &product, nullptr) == 0);
    keep(product);
    then(vips_linear1, 1.0 / 255, 0.5, "uchar", TRUE);
  }

  void flatten_on_white() {
    const std::unique_ptr<VipsArea, decltype(&vips_area_unref)> white(
        &vips_array_double_newv(1, 255.0)->area, vips_area_unref);
    then(vips_extract_band, 0, "n", 4);
    then(vips_flatten, "background", white.get());
  }
};

/// ITU-R 601's weights, as in Pillow.
int brightness(const uint8_t* rgb) {
  return (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
}

/// Whether the colours of a mask are those of a picture with holes, and so say nothing.
bool is_erased_picture(const std::vector<uint8_t>& rgba, std::string_view name) {
  constexpr int kNear = 8;  // How far from black or white a lossy file may stray.
  int64_t clear = 0;
  int64_t black = 0;
  int64_t white = 0;
  int64_t other = 0;
  for (size_t i = 0; i < rgba.size(); i += 4) {
    const int level = brightness(&rgba[i]);
    if (rgba[i + 3] < 128) {
      ++clear;
    } else if (level <= kNear) {
      ++black;
    } else {
      ++(level >= 255 - kNear ? white : other);
    }
  }
  if (clear == 0) return false;
  require(white == 0 || black + other > 0,
          "the mask {} is only white and transparent, which tools read in opposite ways: save it "
          "with white to repaint and black to keep",
          name);
  return 3 * other > black + white;  // A drawn mask is grey only along its edges.
}

std::vector<uint8_t> mask_weights(const std::vector<uint8_t>& rgba, std::string_view name) {
  const bool only_opacity = is_erased_picture(rgba, name);
  std::vector<uint8_t> weights(rgba.size() / 4);
  for (size_t i = 0; i < weights.size(); ++i) {
    const int darkness = only_opacity ? 255 : 255 - brightness(&rgba[4 * i]);
    weights[i] = static_cast<uint8_t>(255 - (darkness * rgba[4 * i + 3] + 127) / 255);
  }
  return weights;
}

}  // namespace

Crop Crop::to_cover(ImageSize original, ImageSize size) {
  const auto rounded = [](int64_t product, int64_t divisor) {
    return (product + divisor / 2) / divisor;
  };
  const ImageSize scaled = {
      std::max(size.width, rounded(original.width * size.height, original.height)),
      std::max(size.height, rounded(original.height * size.width, original.width))};
  return {scaled, (scaled.width - size.width) / 2, (scaled.height - size.height) / 2};
}

std::vector<std::string> unreadable_image_formats() {
  std::vector<std::string> formats;
  for (const Loader& loader : kLoaders) {
    if (!is_present(loader)) formats.emplace_back(loader.format);
  }
  return formats;
}

ImageSize image_size_in(std::string_view bytes, std::string_view name) {
  return Pipeline(bytes, name).upright_size();
}

ImageSize check_image(std::string_view bytes, std::string_view name) {
  Pipeline pipeline(bytes, name);
  pipeline.decode_and_discard();
  pipeline.convert_to_srgb();  // Setting this up finds its faults, without the cost of running it.
  return pipeline.upright_size();
}

Image decode_image(std::string_view bytes, std::string_view name) {
  Pipeline pipeline(bytes, name);
  pipeline.convert_to_srgb();
  const ImageSize size = pipeline.upright_size();
  return {size.width, size.height, pipeline.finish<uint8_t>(size)};
}

Image decode_image(std::string_view bytes, std::string_view name, ImageSize size) {
  Pipeline pipeline(bytes, name);
  pipeline.convert_to_srgb();
  pipeline.cover(size);
  return {size.width, size.height, pipeline.finish<uint8_t>(size)};
}

Mask decode_mask(std::string_view bytes, std::string_view name) {
  Pipeline pipeline(bytes, name);
  pipeline.convert_to_rgba();
  const ImageSize size = pipeline.upright_size();
  return {size.width, size.height, mask_weights(pipeline.finish<uint8_t>(size), name)};
}

Mask decode_opacity(std::string_view bytes, std::string_view name) {
  Pipeline pipeline(bytes, name);
  pipeline.convert_to_opacity();
  const ImageSize size = pipeline.upright_size();
  return {size.width, size.height, pipeline.finish<uint8_t>(size)};
}

DepthMap decode_depth_map(std::string_view bytes, std::string_view name) {
  Pipeline pipeline(bytes, name);
  pipeline.convert_to_levels();
  const ImageSize size = pipeline.upright_size();
  DepthMap map = {size.width, size.height, pipeline.finish<float>(size)};
  require(std::ranges::all_of(map.pixels, [](float depth) { return std::isfinite(depth); }),
          "the depth map {} holds NaN or infinity: give every pixel a finite depth", name);
  return map;
}

Image read_image(const std::filesystem::path& file) {
  return decode_image(read_file(file), file.string());
}

Mask read_mask(const std::filesystem::path& file) {
  return decode_mask(read_file(file), file.string());
}

}  // namespace sfumato
