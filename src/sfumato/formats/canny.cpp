#include "sfumato/formats/canny.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "sfumato/core/error.h"

// libvips' own Canny blurs first, has no hysteresis, and so draws other lines.

namespace sfumato {
namespace {

struct Gradient {
  int magnitude() const { return std::abs(across) + std::abs(down); }

  int16_t across = 0;
  int16_t down = 0;
};

/// Sobel's operator on the colour that changes most. The border's pixels repeat outwards.
Gradient gradient_at(const Image& image, int64_t x, int64_t y) {
  const int64_t left = std::max<int64_t>(x - 1, 0);
  const int64_t right = std::min(x + 1, image.width - 1);
  const int64_t above = std::max<int64_t>(y - 1, 0);
  const int64_t below = std::min(y + 1, image.height - 1);
  Gradient steepest;
  for (int64_t colour = 0; colour < kColours; ++colour) {
    const auto at = [&](int64_t i, int64_t j) -> int {
      return image.pixels[(j * image.width + i) * kColours + colour];
    };
    const auto column = [&](int64_t i) { return at(i, above) + 2 * at(i, y) + at(i, below); };
    const auto row = [&](int64_t j) { return at(left, j) + 2 * at(x, j) + at(right, j); };
    const Gradient gradient = {static_cast<int16_t>(column(right) - column(left)),
                               static_cast<int16_t>(row(below) - row(above))};
    if (gradient.magnitude() > steepest.magnitude()) steepest = gradient;
  }
  return steepest;
}

/// Whether the gradient at `i` tops both its neighbours along its own direction, rounded to 45
/// degrees. Of two equal ones in a row or a column, the first does.
bool is_ridge(const std::vector<Gradient>& gradients, int64_t i, int64_t stride) {
  constexpr double kTangent = 13573.0 / 32768;  // Of 22.5 degrees, in OpenCV's 15 bits.
  const auto [across, down] = gradients[i];
  const auto lead = [&](int64_t offset) {
    return gradients[i].magnitude() - gradients[i + offset].magnitude();
  };
  if (std::abs(down) < kTangent * std::abs(across)) return lead(-1) > 0 && lead(1) >= 0;
  if (std::abs(down) > (kTangent + 2) * std::abs(across)) {
    return lead(-stride) > 0 && lead(stride) >= 0;
  }
  const int64_t diagonal = (across < 0) == (down < 0) ? stride + 1 : stride - 1;
  return lead(-diagonal) > 0 && lead(diagonal) > 0;
}

}  // namespace

Image canny(const Image& image, int low, int high) {
  require(0 <= low && low <= high,
          "Canny's thresholds must be in rising order from 0, not {} and {}", low, high);
  // A frame of flat pixels gives every real one eight neighbours.
  const int64_t stride = image.width + 2;
  std::vector<Gradient> gradients(stride * (image.height + 2));
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      gradients[(y + 1) * stride + x + 1] = gradient_at(image, x, y);
    }
  }

  Image edges = {image.width, image.height, std::vector<uint8_t>(image.pixels.size())};
  std::vector<int64_t> to_follow;
  const auto draw_if_above = [&](int64_t i, int threshold) {
    if (gradients[i].magnitude() <= threshold) return;
    uint8_t* pixel = &edges.pixels[((i / stride - 1) * image.width + i % stride - 1) * kColours];
    if (*pixel != 0 || !is_ridge(gradients, i, stride)) return;
    std::fill_n(pixel, kColours, 255);
    to_follow.push_back(i);
  };
  for (int64_t start = 0; start < std::ssize(gradients); ++start) {
    draw_if_above(start, high);
    while (!to_follow.empty()) {
      const int64_t i = to_follow.back();
      to_follow.pop_back();
      for (const int64_t row : {i - stride, i, i + stride}) {
        for (const int64_t neighbour : {row - 1, row, row + 1}) draw_if_above(neighbour, low);
      }
    }
  }
  return edges;
}

}  // namespace sfumato
