#pragma once

#include <concepts>
#include <optional>

#include "sfumato/formats/image.h"
#include "sfumato/formats/image_planes.h"
#include "sfumato/formats/image_size.h"

// What editing does to pictures before and after a model sees them. Any thread may call.

namespace sfumato {

template <class T>
concept Picture = std::same_as<T, Image> || std::same_as<T, Mask> || std::same_as<T, DepthMap>;

struct Box {
  bool operator==(const Box&) const = default;

  int64_t left = 0;
  int64_t top = 0;
  int64_t width = 0;
  int64_t height = 0;
};

struct Margins {
  bool operator==(const Margins&) const = default;

  int64_t left = 0;
  int64_t top = 0;
  int64_t right = 0;
  int64_t bottom = 0;
};

/// What new margins hold: the nearest pixel, the picture's reflection, 0 or 255.
enum class Fill : uint8_t { Edge, Mirror, Black, White };

template <Picture T>
ImageSize size_of(const T& picture) {
  return {picture.width, picture.height};
}

/// Stretched to `size`: Lanczos down and bicubic up. Its own size changes nothing.
template <Picture T>
T resize(const T& picture, ImageSize size);

/// Throws unless the box lies within the picture.
template <Picture T>
T crop(const T& picture, const Box& box);

template <Picture T>
T pad(const T& picture, const Margins& margins, Fill fill);

inline constexpr double kMaxFeather = 256;

/// A Gaussian blur whose standard deviation is `sigma` pixels, from 0 to kMaxFeather. It reaches
/// no further than 2.5 `sigma` along each axis.
Mask feather(const Mask& mask, double sigma);

/// The least box around the values of `threshold` or more; nothing if there are none.
std::optional<Box> bounding_box(const Mask& mask, uint8_t threshold = 1);

/// `original` with `painted` laid over it through `mask`, the corner of both at (`left`, `top`).
/// Beyond them, and where the mask is 0, it stays the same bit for bit.
Image blend(Image original, const Image& painted, const Mask& mask, int64_t left = 0,
            int64_t top = 0);

}  // namespace sfumato
