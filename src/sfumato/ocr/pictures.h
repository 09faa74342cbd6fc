#pragma once

#include <array>

#include "sfumato/core/tensor.h"
#include "sfumato/formats/image.h"
#include "sfumato/formats/image_size.h"

// From a picture of a word to a model's input. It is host code, for the thread that makes batches.

namespace sfumato::ocr {

/// In a picture that reaches from (0, 0) to (1, 1).
struct Point {
  double x;
  double y;
};

/// Clockwise from the top left.
using Corners = std::array<Point, 4>;
inline constexpr Corners kWholePicture = {{{0, 0}, {1, 0}, {1, 1}, {0, 1}}};

/// What lies within `corners`, stretched to `size` in perspective. Past its edges a picture goes on
/// with their colour.
///
/// It interpolates linearly, as mindocr does with OpenCV. That would skip the pixels of a picture
/// of over twice the size, so such a one is first scaled down to that.
Image stretch(const Image& picture, ImageSize size, const Corners& corners = kWholePicture);

/// Pictures of one size, as F32 [N, 3, H, W] from 0 to 1.
Tensor to_tensor(const std::vector<Image>& pictures);

/// About what decoding and stretching a picture of so many pixels takes.
int64_t preparing_bytes(int64_t pixels);

}  // namespace sfumato::ocr
