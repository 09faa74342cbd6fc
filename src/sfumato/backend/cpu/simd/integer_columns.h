#pragma once

#include <array>

#include "sfumato/backend/cpu/simd/integers.h"

// Making the right operand of an integer product.

namespace sfumato::cpu::simd {

/// Some channels of 16 columns of weights, as [taps, channels, 16].
struct WeightTile {
  const float* values;
  int64_t taps;
  int64_t channels;
  int64_t tap_stride;
  const float* factors;  ///< One for each channel, which multiplies it first.
};

using PerColumn = std::array<float, kStrip>;

/// Of the squares in each column, summed over the taps.
struct ColumnSquares {
  PerColumn sums{};
  PerColumn peaks{};
};

void measure_columns(const WeightTile& tile, ColumnSquares& squares);

/// Writes each channel's sum of squares, with each column multiplied by its factor.
void weigh_channels(const WeightTile& tile, const PerColumn& factors, float* squares);

struct WeightRounding {
  WeightTile tile;  ///< It fills whole strips of words.
  const PerColumn& factors;
  Precision precision;
  Word* words;
  int64_t tap_stride;
};

void round_weights(const WeightRounding& rounding);

// A block of this many rows at most is rounded to elements of at most 2^kRoundedBits, which keeps
// its columns within kColumnLength.
constexpr int64_t kMostRoundedRows = 128;
constexpr float kRoundedBits = 13.5;

/// Replaces a block of floats by its words in Int16, with zeros to the end of the last 16 words.
void round_columns(Strips block, int64_t rows, int64_t columns, float* scales);

/// Transposes 32 elements of the depth of an Int16 matrix: [16 words, columns] becomes
/// [columns / 2 words, 32]. The columns are whole panels.
void turn_words(ConstWords source, int64_t columns, Words target);

}  // namespace sfumato::cpu::simd
