#pragma once

#include "sfumato/backend/cpu/simd/integers.h"

// Making the right operand of an integer product.

namespace sfumato::cpu::simd {

/// 16 columns of weights, as [taps, channels, 16].
struct WeightStrip {
  const float* values;
  int64_t taps;
  int64_t channels;
};

/// Writes each channel's sum of squares, as if every column had the length 1.
void weigh_channels(const WeightStrip& strip, float* squares);

struct WeightRounding {
  WeightStrip strip;
  const float* factors;  ///< One for each channel, which multiplies it first.
  int64_t run;           ///< The channels that one product sums over.
  float growth;          ///< No element of b is more than this times the length of its taps.
  Precision precision;
  Word* words;
  float* column_scales;
  float* squares;  ///< For each channel, the sum of its rounded weights' squares.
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
