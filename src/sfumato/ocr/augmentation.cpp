#include "sfumato/ocr/augmentation.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "sfumato/formats/image_operations.h"
#include "sfumato/ocr/pictures.h"

namespace sfumato::ocr {
namespace {

constexpr double kDegree = std::numbers::pi / 180;

// How far each change goes at full strength.
constexpr double kTurn = 45 * kDegree;
constexpr double kSlant = 45 * kDegree;
constexpr double kSlope = 15 * kDegree;
constexpr double kTilt = 0.25;  // Of the picture's sides, at each corner.
constexpr double kShrinking = 4;
constexpr double kSmear = 0.15;  // Of the picture's height.
constexpr double kNoise = 8;     // Of 255.
constexpr double kLevels = 0.5;  // Of the brightness, the contrast and the saturation.
constexpr double kHue = 36 * kDegree;

/// The standard fixes the bits of this engine, but not those of any distribution.
class Dice {
 public:
  Dice(double strength, uint64_t seed, uint64_t sample) : strength_(strength) {
    std::seed_seq key = {seed, seed >> 32, sample, sample >> 32};
    engine_.seed(key);
  }

  /// In [0, 1).
  double uniform() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }

  /// From 0 to the strength.
  double amount() { return strength_ * uniform(); }

  /// Within the strength on either side of 0, and seldom far out.
  double deviation() { return strength_ * ((uniform() + uniform() + uniform()) / 1.5 - 1); }

 private:
  double strength_;
  std::mt19937_64 engine_;
};

/// The upright frame around a picture that has been sheared and turned, seen from the picture.
Corners frame_around(ImageSize size, double turn, double slant, double slope) {
  const auto width = static_cast<double>(size.width);
  const auto height = static_cast<double>(size.height);
  const auto turned = [&](double x, double y) {
    return Point{x * std::cos(turn) - y * std::sin(turn), x * std::sin(turn) + y * std::cos(turn)};
  };
  const Point top = turned(width, width * std::tan(slope));
  const Point side = turned(height * std::tan(slant), height);
  const double area = top.x * side.y - top.y * side.x;
  Corners corners = kWholePicture;
  for (Point& corner : corners) {
    const double x = (corner.x - 0.5) * (std::abs(top.x) + std::abs(side.x));
    const double y = (corner.y - 0.5) * (std::abs(top.y) + std::abs(side.y));
    corner = {0.5 + (x * side.y - y * side.x) / area, 0.5 + (y * top.x - x * top.y) / area};
  }
  return corners;
}

Corners viewpoint(ImageSize size, Dice& dice) {
  const double kind = 3 * dice.uniform();
  const double turn = kTurn * dice.deviation();
  if (kind < 1) return frame_around(size, turn, 0, 0);
  const double slant = kSlant * dice.deviation();
  if (kind < 2) return frame_around(size, turn, slant, kSlope * dice.deviation());
  Corners corners = kWholePicture;
  for (Point& corner : corners) {
    corner.x += (2 * corner.x - 1) * kTilt * dice.amount();
    corner.y += (2 * corner.y - 1) * kTilt * dice.amount();
  }
  return corners;
}

uint8_t to_byte(double level) { return std::lrint(std::clamp(level, 0.0, 255.0)); }

Image coarsened(const Image& picture, double factor) {
  const auto fewer = [&](int64_t pixels) {
    return std::max<int64_t>(std::lround(static_cast<double>(pixels) / factor), 1);
  };
  return stretch(stretch(picture, {fewer(picture.width), fewer(picture.height)}), size_of(picture));
}

/// As if it had moved by `way` while the shutter was open.
Image smeared(Image picture, Point way) {
  constexpr int kMoments = 5;
  std::vector<double> sums(picture.pixels.size());
  for (int moment = 0; moment < kMoments; ++moment) {
    const double share = moment / (kMoments - 1.0) - 0.5;
    Corners corners = kWholePicture;
    for (Point& corner : corners) corner = {corner.x + share * way.x, corner.y + share * way.y};
    const Image moved = stretch(picture, size_of(picture), corners);
    std::ranges::transform(sums, moved.pixels, sums.begin(), std::plus());
  }
  std::ranges::transform(sums, picture.pixels.begin(),
                         [](double sum) { return to_byte(sum / kMoments); });
  return picture;
}

Image worn(Image picture, Dice& dice) {
  picture = coarsened(picture, std::pow(kShrinking, std::abs(dice.deviation())));
  const double aspect = static_cast<double>(picture.width) / static_cast<double>(picture.height);
  picture =
      smeared(std::move(picture), {kSmear * dice.deviation() / aspect, kSmear * dice.deviation()});
  const double noise = 3 * kNoise * dice.uniform();  // `deviation` has a spread of a third.
  for (uint8_t& level : picture.pixels) level = to_byte(level + noise * dice.deviation());
  return picture;
}

Image recoloured(Image picture, Dice& dice) {
  const double brightness = 1 + kLevels * dice.deviation();
  const double contrast = 1 + kLevels * dice.deviation();
  const double saturation = 1 + kLevels * dice.deviation();
  const double hue = kHue * dice.deviation();
  // A hue changes by a turn around the axis of the greys.
  const double kept = saturation * std::cos(hue);
  const double turned = saturation * std::sin(hue) * std::numbers::inv_sqrt3;
  double mean = 0;
  for (const uint8_t level : picture.pixels) mean += level;
  mean /= static_cast<double>(picture.pixels.size());
  for (size_t at = 0; at < picture.pixels.size(); at += 3) {
    uint8_t* pixel = &picture.pixels[at];
    const std::array<int, 3> old = {pixel[0], pixel[1], pixel[2]};
    const double grey = (old[0] + old[1] + old[2]) / 3.0;
    for (int i = 0; i < 3; ++i) {
      const double level =
          grey + kept * (old[i] - grey) + turned * (old[(i + 2) % 3] - old[(i + 1) % 3]);
      pixel[i] = to_byte(brightness * (mean + contrast * (level - mean)));
    }
  }
  return picture;
}

}  // namespace

Image augment(const Image& picture, ImageSize size, double strength, uint64_t seed,
              int64_t sample) {
  if (strength == 0) return stretch(picture, size);
  Dice dice(strength, seed, sample);
  Image result = stretch(picture, size,
                         dice.uniform() < 0.5 ? viewpoint(size_of(picture), dice) : kWholePicture);
  if (dice.uniform() < 0.25) result = worn(std::move(result), dice);
  if (dice.uniform() < 0.25) result = recoloured(std::move(result), dice);
  return result;
}

}  // namespace sfumato::ocr
