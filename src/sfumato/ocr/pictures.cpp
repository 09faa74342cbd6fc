#include "sfumato/ocr/pictures.h"

#include <algorithm>
#include <cmath>

#include "sfumato/formats/image_operations.h"

namespace sfumato::ocr {
namespace {

/// The perspective that takes the unit square to four corners (Heckbert 1989, "Fundamentals of
/// Texture Mapping and Image Warping").
class Projection {
 public:
  explicit Projection(const Corners& corners) : origin_(corners[0]) {
    const auto& [a, b, c, d] = corners;
    const Point right = {b.x - c.x, b.y - c.y};
    const Point bottom = {d.x - c.x, d.y - c.y};
    const Point excess = {a.x - b.x + c.x - d.x, a.y - b.y + c.y - d.y};
    const auto cross = [](Point p, Point q) { return p.x * q.y - p.y * q.x; };
    depth_ = {cross(excess, bottom) / cross(right, bottom),
              cross(right, excess) / cross(right, bottom)};
    across_ = {b.x * (1 + depth_.x) - a.x, b.y * (1 + depth_.x) - a.y};
    down_ = {d.x * (1 + depth_.y) - a.x, d.y * (1 + depth_.y) - a.y};
  }

  Point operator()(double u, double v) const {
    const double depth = depth_.x * u + depth_.y * v + 1;
    return {(origin_.x + across_.x * u + down_.x * v) / depth,
            (origin_.y + across_.y * u + down_.y * v) / depth};
  }

 private:
  Point origin_, across_{}, down_{}, depth_{};
};

/// The two pixels around a place from 0 to 1 along an axis, and the second one's share.
struct Neighbours {
  Neighbours(double place, int64_t length) {
    const auto last = static_cast<double>(length - 1);
    const double pixel = std::clamp(place * (last + 1) - 0.5, 0.0, last);
    first = static_cast<int64_t>(pixel);
    second = std::min(first + 1, length - 1);
    share = pixel - static_cast<double>(first);
  }

  double mix(double at_first, double at_second) const {
    return at_first + (at_second - at_first) * share;
  }

  int64_t first;
  int64_t second;
  double share;
};

double centre(int64_t pixel, int64_t length) {
  return (static_cast<double>(pixel) + 0.5) / static_cast<double>(length);
}

}  // namespace

// libvips' mapim would do, but starting its pipeline takes ten times as long as this loop.
Image stretch(const Image& picture, ImageSize size, const Corners& corners) {
  const ImageSize most = {std::min(picture.width, 2 * size.width),
                          std::min(picture.height, 2 * size.height)};
  if (most != size_of(picture)) return stretch(resize(picture, most), size, corners);

  const Projection project(corners);
  Image result = {size.width, size.height,
                  std::vector<uint8_t>(size.width * size.height * kColours)};
  uint8_t* target = result.pixels.data();
  for (int64_t row = 0; row < size.height; ++row) {
    for (int64_t column = 0; column < size.width; ++column) {
      const Point place = project(centre(column, size.width), centre(row, size.height));
      const Neighbours x(place.x, picture.width);
      const Neighbours y(place.y, picture.height);
      for (int colour = 0; colour < kColours; ++colour) {
        const auto along = [&](int64_t line) {
          const uint8_t* start = &picture.pixels[line * picture.width * kColours + colour];
          return x.mix(start[x.first * kColours], start[x.second * kColours]);
        };
        *target++ = std::lrint(y.mix(along(y.first), along(y.second)));
      }
    }
  }
  return result;
}

Tensor to_tensor(const std::vector<Image>& pictures) {
  const auto [width, height] = size_of(pictures.at(0));
  std::vector<float> values;
  values.reserve(pictures.size() * pictures[0].pixels.size());
  for (const Image& picture : pictures) {
    for (int colour = 0; colour < kColours; ++colour) {
      for (size_t i = colour; i < picture.pixels.size(); i += kColours) {
        values.push_back(static_cast<float>(picture.pixels[i]) / 255);
      }
    }
  }
  return Tensor::from(values, {std::ssize(pictures), kColours, height, width});
}

int64_t preparing_bytes(int64_t pixels) { return 2 * kColours * pixels; }

}  // namespace sfumato::ocr
