#pragma once

#include <array>
#include <cstddef>

#include "sfumato/backend/cpu/simd/integers.h"
#include "sfumato/backend/cpu/simd/rows.h"

// The transforms of Winograd's F(4x4, 3x3), at the points 0, p, -p, q, -q and infinity (Lavin and
// Gray, "Fast Algorithms for Convolutional Neural Networks"). Between them, a 4x4 tile of output
// costs 36 products for each pair of channels instead of 144.

namespace sfumato::cpu::simd {

constexpr int kTile = 4;
constexpr int kPoints = 6;
constexpr int kPositions = kPoints * kPoints;

struct Points {
  float p = 1;
  float q = 2;
};

/// These enlarge rounding errors half as much, which matters in Int16.
constexpr Points kBalancedPoints{2.F / 3, 1.5F};

/// In an image that was enlarged twice, neighbours are equal, and the transform at -1 is zero.
constexpr int kPointThatDoublingZeroes = 2;

/// A [tiles, channels] matrix for each of the 36 positions.
struct Transformed {
  Strips first;
  int64_t stride;

  Strips at(int position) const { return {first.data + position * stride, first.stride}; }
};

struct InputTile {
  std::array<const float*, kPositions> pixels;  ///< Their channels; null in the padding.
  const float* scale;  ///< If not null, a pixel is read as silu(x * scale + shift).
  const float* shift;
};

/// Writes row `row` of each matrix. It also fetches `upcoming`, a tile whose turn comes soon.
void transform_input(const InputTile& tile, const InputTile& upcoming, int64_t channels,
                     const Transformed& target, int64_t row, Points points = {});

/// Weights of a panel of output channels, as `to_strips` packs them with the rows (tap, channel).
struct PackedTaps {
  TypedStrips first_tap;
  int64_t tap_stride;  ///< In elements.
  int64_t strips;
  int64_t channels;
};

/// Writes the [channels, panel] matrices of the six positions in row `point`, as positions 0 to 5.
/// It knows only the default points.
void transform_weights(const PackedTaps& taps, int point, const Transformed& target);

/// At the balanced points, the rows of G are multiples of (1, 0, 0), (1, ±2/3, 4/9), (4/9, ±2/3, 1)
/// and (0, 0, 1). Int16 takes those, and leaves these factors to the sums.
constexpr std::array<float, kPoints> kWeightFactors{1,         -81.F / 130, -81.F / 130,
                                                    18.F / 65, 18.F / 65,   1};

/// The largest squared length of those rows.
constexpr float kWeightGrowth = 133.F / 81;

struct IntegerTaps {
  ConstWords first_tap;  ///< A whole panel.
  int64_t tap_stride;
  int64_t words;
};

/// Writes the six positions in row `point` as six panels, side by side.
void transform_integer_weights(const IntegerTaps& taps, int point, Words target);

struct OutputTile {
  float* target;          ///< Its first pixel, at the panel's first channel.
  const float* residual;  ///< Laid out like the target, or null.
  const float* gain;      ///< Or null.
  const float* bias;      ///< Or null.
  int64_t row_stride;
  int64_t pixel_stride;
  int64_t height;  ///< Less than a tile at the image's edge, like the width.
  int64_t width;
  Fn rectifier = Fn::Copy;
};

/// Reads row `row` of each matrix.
void transform_output(const Transformed& source, int64_t row, int64_t channels,
                      const OutputTile& tile, Points points = {});

}  // namespace sfumato::cpu::simd
