#include "sfumato/formats/image_operations.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "sfumato/core/error.h"
#include "sfumato/formats/image_reading.h"
#include "sfumato/formats/vips_chain.h"

namespace sfumato {
namespace {

/// A chain that starts from the picture's own memory.
template <Picture T>
VipsChain chain_on(const T& picture) {
  VipsChain chain(fmt::format("libvips could not process an image of {}", size_of(picture)));
  chain.keep(vips_image_new_from_memory(
      picture.pixels.data(), picture.pixels.size() * sizeof(picture.pixels[0]),
      static_cast<int>(picture.width), static_cast<int>(picture.height),
      std::same_as<T, Image> ? kColours : 1,
      std::same_as<T, DepthMap> ? VIPS_FORMAT_FLOAT : VIPS_FORMAT_UCHAR));
  return chain;
}

template <Picture T>
T result_of(const VipsChain& chain) {
  using Value = decltype(T::pixels)::value_type;
  return {chain.latest()->Xsize, chain.latest()->Ysize, chain.values<Value>()};
}

void round_to_bytes(VipsChain& chain) { chain.then(vips_linear1, 1.0, 0.5, "uchar", TRUE); }

void check_size(ImageSize size) {
  require(size.width > 0 && size.height > 0 && size.width <= kMaxImagePixels / size.height,
          "an image of {} cannot be made: it must have from one pixel to {} megapixels", size,
          kMaxImagePixels / 1'000'000);
}

void check_within(const Box& box, ImageSize size) {
  require(box.left >= 0 && box.top >= 0 && box.width > 0 && box.height > 0 &&
              box.width <= size.width - box.left && box.height <= size.height - box.top,
          "a part of {}x{} at ({}, {}) does not lie within an image of {}", box.width, box.height,
          box.left, box.top, size);
}

}  // namespace

template <Picture T>
T resize(const T& picture, ImageSize size) {
  check_size(size);
  VipsChain chain = chain_on(picture);
  // On bytes, libvips' fixed-point filter would turn white into 254.
  chain.then(vips_cast, VIPS_FORMAT_FLOAT);
  chain.scale_to(size);
  if constexpr (!std::same_as<T, DepthMap>) round_to_bytes(chain);
  return result_of<T>(chain);
}

template <Picture T>
T crop(const T& picture, const Box& box) {
  check_within(box, size_of(picture));
  VipsChain chain = chain_on(picture);
  chain.cut(box.left, box.top, {box.width, box.height});
  return result_of<T>(chain);
}

template <Picture T>
T pad(const T& picture, const Margins& margins, Fill fill) {
  const auto [left, top, right, bottom] = margins;
  for (const int64_t margin : {left, top, right, bottom}) {
    require(margin >= 0 && margin <= kMaxImagePixels, "an image cannot be extended by {} pixels",
            margin);
  }
  const ImageSize size = {left + picture.width + right, top + picture.height + bottom};
  check_size(size);
  constexpr std::array kExtends = {VIPS_EXTEND_COPY, VIPS_EXTEND_MIRROR, VIPS_EXTEND_BLACK,
                                   VIPS_EXTEND_WHITE};
  VipsChain chain = chain_on(picture);
  chain.then(vips_embed, static_cast<int>(left), static_cast<int>(top),
             static_cast<int>(size.width), static_cast<int>(size.height), "extend",
             kExtends.at(static_cast<size_t>(fill)));
  return result_of<T>(chain);
}

template Image resize(const Image&, ImageSize);
template Mask resize(const Mask&, ImageSize);
template DepthMap resize(const DepthMap&, ImageSize);
template Image crop(const Image&, const Box&);
template Mask crop(const Mask&, const Box&);
template DepthMap crop(const DepthMap&, const Box&);
template Image pad(const Image&, const Margins&, Fill);
template Mask pad(const Mask&, const Margins&, Fill);
template DepthMap pad(const DepthMap&, const Margins&, Fill);

Mask feather(const Mask& mask, double sigma) {
  constexpr double kReach = 2.5;  // In standard deviations.
  require(sigma >= 0 && sigma <= kMaxFeather, "a mask's blur must be from 0 to {} pixels, not {}",
          kMaxFeather, sigma);
  if (kReach * sigma < 1) return mask;
  VipsChain chain = chain_on(mask);
  // The kernel ends where it falls below "min_ampl".
  chain.then(vips_gaussblur, sigma, "min_ampl", std::exp(-kReach * kReach / 2) * (1 - 1e-9),
             "precision", VIPS_PRECISION_FLOAT);
  round_to_bytes(chain);
  return result_of<Mask>(chain);
}

std::optional<Box> bounding_box(const Mask& mask, uint8_t threshold) {
  int64_t left = mask.width;
  int64_t top = mask.height;
  int64_t right = 0;
  int64_t bottom = 0;
  for (int64_t y = 0; y < mask.height; ++y) {
    for (int64_t x = 0; x < mask.width; ++x) {
      if (mask.pixels[y * mask.width + x] < threshold) continue;
      left = std::min(left, x);
      top = std::min(top, y);
      right = std::max(right, x + 1);
      bottom = y + 1;
    }
  }
  if (bottom == 0) return std::nullopt;
  return Box{left, top, right - left, bottom - top};
}

Image blend(Image original, const Image& painted, const Mask& mask, int64_t left, int64_t top) {
  require(size_of(painted) == size_of(mask), "an image of {} cannot be blended by a mask of {}",
          size_of(painted), size_of(mask));
  check_within({left, top, mask.width, mask.height}, size_of(original));
  for (int64_t y = 0; y < mask.height; ++y) {
    uint8_t* below = &original.pixels[((top + y) * original.width + left) * kColours];
    const uint8_t* above = &painted.pixels[y * mask.width * kColours];
    for (int64_t i = 0; i < mask.width * kColours; ++i) {
      const int weight = mask.pixels[y * mask.width + i / kColours];
      below[i] = static_cast<uint8_t>((above[i] * weight + below[i] * (255 - weight) + 127) / 255);
    }
  }
  return original;
}

}  // namespace sfumato
