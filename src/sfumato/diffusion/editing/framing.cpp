#include "sfumato/diffusion/editing/framing.h"

#include <algorithm>
#include <cmath>

#include "sfumato/core/error.h"
#include "sfumato/core/shape.h"
#include "sfumato/diffusion/request.h"
#include "sfumato/formats/image_reading.h"

namespace sfumato {
namespace {

/// Just over 1920x1080. Beyond it a step takes minutes, and no model keeps a composition.
constexpr int64_t kMostOwnPixels = int64_t{1} << 21;

constexpr double kMaskBlur = 4;
constexpr double kBlurReach = 3;  // In deviations.
constexpr int64_t kLeastPadding = 32;

int64_t pixels_in(ImageSize size) { return size.width * size.height; }

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

/// The shape of `shape` with about the pixels of `model`.
ImageSize with_area_of(ImageSize model, ImageSize shape, int64_t factor) {
  return scaled_size(shape, std::sqrt(ratio(pixels_in(model), pixels_in(shape))), factor);
}

/// The positions [start, stop) of one axis.
struct Span {
  int64_t length() const { return stop - start; }

  /// What it covers once an axis of `from` is scaled to `to`, and then moved.
  Span scaled(int64_t from, int64_t to, int64_t shift) const {
    return {start * to / from + shift, ceil_div(stop * to, from) + shift};
  }

  Span joined(Span other) const {
    if (length() <= 0 || other.length() <= 0) return length() <= 0 ? other : *this;
    return {std::min(start, other.start), std::max(stop, other.stop)};
  }

  /// Of the length `wanted` around the same middle, as far as an axis of `limit` has room.
  Span resized(int64_t wanted, int64_t limit) const {
    wanted = std::clamp<int64_t>(wanted, 1, limit);
    const int64_t first = std::clamp<int64_t>((start + stop - wanted) / 2, 0, limit - wanted);
    return {first, first + wanted};
  }

  int64_t start = 0;
  int64_t stop = 0;
};

struct Bounds {
  Bounds joined(Bounds other) const {
    if (other.x.length() <= 0 || other.y.length() <= 0) return *this;
    return {x.joined(other.x), y.joined(other.y)};
  }

  Span x, y;
};

/// Of the image with its extension, or else of the first picture that steers.
std::optional<ImageSize> own_size(const Edit& edit) {
  if (edit.image) {
    const auto [left, top, right, bottom] = edit.extend.value_or(Margins{});
    return ImageSize{left + edit.image->width + right, top + edit.image->height + bottom};
  }
  if (edit.depth) return size_of(*edit.depth);
  if (!edit.controls.empty()) return size_of(*edit.controls[0].image);
  return std::nullopt;
}

/// A mask may be the image's shape at another scale, to within the rounding of a side.
void check_shape(ImageSize mask, ImageSize image) {
  const int64_t difference = std::abs(mask.width * image.height - mask.height * image.width);
  require(difference <= std::max({mask.width, mask.height, image.width, image.height}),
          "the mask is {} and the image is {}: make the mask the size of the image as a viewer "
          "shows it",
          mask, image);
}

/// Around all that is repainted, in the result of `size`.
Bounds repainted_bounds(const Edit& edit, ImageSize size) {
  const auto [left, top, right, bottom] = edit.extend.value_or(Margins{});
  const ImageSize image = size_of(*edit.image);
  const auto [width, height] = *own_size(edit);
  Bounds bounds;
  if (edit.mask) {
    check_shape(size_of(*edit.mask), image);
    const std::optional<Box> box = bounding_box(*edit.mask, kRepainted);
    require(box || edit.extend, "the mask is all black: white marks what to repaint");
    if (box) {
      const Span x = {box->left, box->left + box->width};
      const Span y = {box->top, box->top + box->height};
      bounds = {x.scaled(edit.mask->width, image.width, left),
                y.scaled(edit.mask->height, image.height, top)};
    }
  }
  bounds = bounds.joined({{0, left}, {0, height}})
               .joined({{width - right, width}, {0, height}})
               .joined({{0, width}, {0, top}})
               .joined({{0, width}, {height - bottom, height}});
  const Crop crop = Crop::to_cover({width, height}, size);
  return {bounds.x.scaled(width, crop.scaled.width, -crop.left),
          bounds.y.scaled(height, crop.scaled.height, -crop.top)};
}

/// The bounds with their padding, grown towards the shape of `model`.
Box region_around(Bounds bounds, int64_t padding, ImageSize model, ImageSize size) {
  const int64_t width = std::min(bounds.x.length() + 2 * padding, size.width);
  const int64_t height = std::min(bounds.y.length() + 2 * padding, size.height);
  const Span x = bounds.x.resized(std::max(width, height * model.width / model.height), size.width);
  const Span y =
      bounds.y.resized(std::max(height, width * model.height / model.width), size.height);
  return {x.start, y.start, x.length(), y.length()};
}

void frame_mask(Framing& framing, const Edit& edit, ImageSize native, int64_t factor) {
  const Bounds bounds = repainted_bounds(edit, framing.size);
  const ImageSize model = edit.inpaint_size.value_or(native);
  const bool is_local = framing.is_reduced || edit.padding;
  framing.area = edit.area.value_or(is_local ? InpaintArea::Masked : InpaintArea::Whole);
  framing.mask_blur = edit.mask_blur.value_or(kMaskBlur);
  if (framing.area == InpaintArea::Masked) {
    const int64_t context = std::max(bounds.x.length(), bounds.y.length()) / 4;
    framing.padding = edit.padding ? *edit.padding : std::clamp(context, kLeastPadding, kMaxSide);
    const auto fade = static_cast<int64_t>(kBlurReach * framing.mask_blur);
    framing.region = region_around(bounds, std::max(framing.padding, fade), model, framing.size);
  }
  if (framing.area == InpaintArea::Masked || framing.is_reduced || edit.inpaint_size) {
    framing.inpaint_size = model;
    framing.drawn = with_area_of(model, framing.region_size(), factor);
  }
}

}  // namespace

ImageSize scaled_size(ImageSize size, double scale, int64_t factor) {
  const auto side = [&](int64_t length) {
    return factor * std::max<int64_t>(1, std::llrint(ratio(length, factor) * scale));
  };
  return {side(size.width), side(size.height)};
}

Framing Framing::choose(const Edit& edit, std::optional<ImageSize> asked, ImageSize native,
                        int64_t factor) {
  const std::optional<ImageSize> own = own_size(edit);
  Framing framing = {.size = asked.value_or(own.value_or(native))};
  if (own) {
    require(pixels_in(*own) <= kMaxImagePixels,
            "the picture would be {}, and the limit is {} megapixels: pass a smaller --extend",
            *own, kMaxImagePixels / 1'000'000);
    framing.is_reduced = !asked && pixels_in(*own) > std::max(kMostOwnPixels, pixels_in(native));
  }
  if (framing.is_reduced && !edit.is_masked()) framing.size = with_area_of(native, *own, factor);
  framing.region = {0, 0, framing.size.width, framing.size.height};
  framing.drawn = framing.size;
  if (edit.is_masked()) frame_mask(framing, edit, native, factor);
  framing.canvas = {round_up(framing.drawn.width, factor), round_up(framing.drawn.height, factor)};
  return framing;
}

}  // namespace sfumato
