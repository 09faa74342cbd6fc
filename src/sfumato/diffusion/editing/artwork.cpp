#include "sfumato/diffusion/editing/artwork.h"

#include <algorithm>
#include <set>

#include "sfumato/core/error.h"
#include "sfumato/core/finite.h"
#include "sfumato/diffusion/editing/bicubic.h"
#include "sfumato/diffusion/latents.h"
#include "sfumato/formats/canny.h"
#include "sfumato/formats/image_reading.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

int64_t rgb_bytes(ImageSize size) { return size.width * size.height * kColours; }

Box all_of(ImageSize size) { return {0, 0, size.width, size.height}; }

/// The part of a picture that lies under `region` when the picture is scaled to cover `size`.
Box part_under(const Box& region, ImageSize size, ImageSize picture) {
  const auto [scaled, left, top] = Crop::to_cover(picture, size);
  const int64_t x = (left + region.left) * picture.width / scaled.width;
  const int64_t y = (top + region.top) * picture.height / scaled.height;
  return {x, y, std::min(ceil_div(region.width * picture.width, scaled.width), picture.width - x),
          std::min(ceil_div(region.height * picture.height, scaled.height), picture.height - y)};
}

template <Picture T>
T part_at_size(const T& picture, const Box& part, ImageSize size) {
  if (part == all_of(size_of(picture))) return resize(picture, size);
  return resize(crop(picture, part), size);
}

/// Scaled to cover `size`, with what sticks out cut off evenly.
template <Picture T>
T covering(T picture, ImageSize size) {
  if (size_of(picture) == size) return picture;
  return part_at_size(picture, part_under(all_of(size), size, size_of(picture)), size);
}

/// What the model sees of a picture that covers the result.
template <Picture T>
T on_canvas(const T& picture, const Framing& framing) {
  const Box part = part_under(framing.region, framing.size, size_of(picture));
  const Margins rest = {.right = framing.canvas.width - framing.drawn.width,
                        .bottom = framing.canvas.height - framing.drawn.height};
  return pad(part_at_size(picture, part, framing.drawn), rest, Fill::Edge);
}

Mask black_or_white(Mask mask) {
  for (uint8_t& value : mask.pixels) value = value >= kRepainted ? 255 : 0;
  return mask;
}

bool keeps_its_frame(const Edit& edit, ImageSize size) {
  return !edit.extend && size_of(*edit.image) == size;
}

/// The mask and the extension as one, of the size of the result.
Mask whole_mask(const Edit& edit, ImageSize size) {
  const auto [width, height] = size_of(*edit.image);
  Mask mask = edit.mask ? resize(*edit.mask, {width, height})
                        : Mask{width, height, std::vector<uint8_t>(width * height)};
  if (edit.extend) mask = pad(mask, *edit.extend, Fill::White);
  return black_or_white(covering(std::move(mask), size));
}

/// Opaque all over the mask, and fading away outside it. A blur is at one half on a straight edge.
Mask fading_outwards(const Mask& mask, double blur) {
  Mask opacity = feather(mask, blur);
  std::ranges::transform(
      opacity.pixels, mask.pixels, opacity.pixels.begin(),
      [](int soft, int hard) { return static_cast<uint8_t>(std::clamp(2 * soft, hard, 255)); });
  return opacity;
}

Tensor latent_mask_of(const Mask& mask, ImageSize latent) {
  const int64_t factor = mask.width / latent.width;
  std::vector<float> values;
  for (int64_t y = 0; y < mask.height; y += factor) {
    for (int64_t x = 0; x < mask.width; x += factor) {
      values.push_back(mask.pixels[y * mask.width + x] >= kRepainted ? 1 : 0);
    }
  }
  require(std::ranges::count(values, 1) > 0,
          "the model repaints squares of {0}x{0} pixels, and the mask is too thin to mark one in a "
          "picture of {1}: widen it, or pass --inpaint masked",
          factor, size_of(mask));
  return Tensor::from(values, {1, 1, latent.height, latent.width});
}

Tensor depth_input(const DepthMap& map, const Framing& framing, ImageSize latent) {
  const DepthMap part = crop(map, part_under(framing.region, framing.size, size_of(map)));
  const Tensor depth =
      resize_bicubic(Tensor::from(part.pixels, {1, 1, part.height, part.width}), latent);
  require(all_finite(depth), "the depth map holds NaN or infinity: give it a number everywhere");
  const auto [far, near] = std::ranges::minmax(depth.to_vector());
  // Resampling leaves rounding errors in a flat map, which must not be stretched into a relief.
  const bool is_flat = near - far <= 1e-5 * std::max(std::abs(near), std::abs(far));
  return is_flat ? 0 * depth : 2 * (depth - far) / (near - far) - 1;
}

Tensor hint_input(const Control& control, const Framing& framing, ImageSize canvas) {
  Image hint = resize(on_canvas(*control.image, framing), canvas);
  if (control.finds_edges) hint = canny(hint);
  return Tensor::from(hint.pixels, {1, hint.height, hint.width, kColours}, DType::F32);
}

std::set<ImageSize> canvases_of(const Settings& settings) {
  std::set<ImageSize> canvases;
  for (const Pass& pass : settings.passes) canvases.insert(pass.canvas);
  return canvases;
}

}  // namespace

Artwork::Memory Artwork::memory(const Edit& edit, const Settings& settings) {
  const Framing& framing = settings.framing;
  Memory memory;
  for (const ImageSize canvas : canvases_of(settings)) {
    memory.held += std::ssize(edit.controls) * rgb_bytes(canvas) * size_of(DType::F32);
  }
  if (edit.image) memory.held += rgb_bytes(framing.canvas);
  if (!edit.is_masked()) return memory;
  memory.held += (rgb_bytes(framing.canvas) + rgb_bytes(framing.region_size())) / kColours;
  if (!keeps_its_frame(edit, framing.size)) memory.held += rgb_bytes(framing.size);
  // Beside the result there is the scaled region, and later its file: as a PNG about half as large
  // as the result, and held twice.
  memory.finishing = 2 * rgb_bytes(framing.size);
  return memory;
}

Artwork::Artwork(const Edit& edit, const Settings& settings, const ModelConfig& model)
    : framing_(settings.framing) {
  if (edit.is_masked()) prepare_mask(edit, latent_size(model, framing_.canvas));
  if (edit.image) image_ = on_canvas(original_ ? *original_ : *edit.image, framing_);
  for (const ImageSize canvas : canvases_of(settings)) {
    Guides& guides = guides_[canvas];
    if (edit.depth) guides.depth = depth_input(*edit.depth, framing_, latent_size(model, canvas));
    for (const Control& control : edit.controls) {
      guides.hints.push_back(hint_input(control, framing_, canvas));
    }
  }
}

void Artwork::prepare_mask(const Edit& edit, ImageSize latent) {
  {
    const Mask mask = whole_mask(edit, framing_.size);
    mask_ = black_or_white(on_canvas(mask, framing_));
    latent_mask_ = latent_mask_of(mask_, latent);
    opacity_ = fading_outwards(crop(mask, framing_.region), framing_.mask_blur);
  }
  original_ = edit.image;
  if (keeps_its_frame(edit, framing_.size)) return;
  Image extended = pad(*edit.image, edit.extend.value_or(Margins{}), Fill::Mirror);
  original_ = std::make_shared<const Image>(covering(std::move(extended), framing_.size));
}

Image Artwork::finish(Image canvas) const {
  if (framing_.drawn != framing_.canvas) canvas = crop(canvas, all_of(framing_.drawn));
  if (!original_) return canvas;
  canvas = resize(canvas, framing_.region_size());
  return blend(*original_, canvas, opacity_, framing_.region.left, framing_.region.top);
}

}  // namespace sfumato
