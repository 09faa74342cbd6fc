#pragma once

#include <span>

#include "sfumato/backend/cpu/strips.h"
#include "sfumato/core/precision.h"

// Products of integers, which stand for floats by a scale for each row of a and each column of b.
// docs/precision.md explains the scheme.

namespace sfumato::cpu::simd {

/// Two elements of Int16 or four of Int8, which lie 16 apart along the depth. So a strip of words
/// holds that many strips of floats, lane for lane, and is made without a shuffle.
using Word = int32_t;
using Words = StripsOf<Word>;
using ConstWords = StripsOf<const Word>;

constexpr int64_t per_word(Precision precision) { return precision == Precision::Int8 ? 4 : 2; }

// In Int16, rows and columns are no longer than these. Then no dot product leaves 32 bits, whatever
// the values (Cauchy and Schwarz).
constexpr float kRowLength = 16000;
constexpr float kColumnLength = 131072;

/// No element is larger either, so the sum of two stays within 16 bits.
constexpr float kLargestInt16 = 16000;
constexpr float kLargestInt8 = 127;

/// Added to a sum of squares, it covers those that underflowed, and makes a divisor of zeros.
constexpr float kLeastSquares = 1e-34F;

struct RowScale {
  float scale;     ///< Not finite if any element was not.
  int32_t offset;  ///< What the kernel's sums hold beside the dot product, negated.
};

/// The left operand: its rows' scales, and behind them their words as strips.
struct IntegerRows {
  /// The words that a matrix takes.
  static constexpr int64_t size(int64_t rows, int64_t words) {
    return strip_count(2 * rows) * kStrip + strips_size(rows, words);
  }

  static IntegerRows in(Word* memory, int64_t rows) {
    return {reinterpret_cast<RowScale*>(memory), {memory + size(rows, 0), strip_stride(rows)}};
  }

  IntegerRows from(int64_t row) const { return {scales + row, words.from(row, 0)}; }

  /// A matrix of the same shape, this many words on.
  IntegerRows shifted(int64_t distance) const {
    return {scales + distance / 2, {words.data + distance, words.stride}};
  }

  RowScale* scales;
  Words words;
};

struct RowRounding {
  ConstStrips source;
  int64_t rows;
  int64_t depth;         ///< It fills whole strips of words.
  const float* factors;  ///< One for each element of a row, which it multiplies first.
  IntegerRows target;
  Precision precision = Precision::Int16;
  float length = kRowLength;
  int64_t matrix_stride = 0;  ///< If not 0, each row goes to a matrix of its own, this far apart.
};

void round_rows(const RowRounding& rounding);

/// c [rows, columns] = a times b [words, columns], in whole panels of columns. To the end of its
/// last strip, a is zero and b is within the limits above. In Int8, b is unsigned: it has 128
/// added.
struct IntegerProduct {
  IntegerRows a;
  ConstWords b;
  ConstStrips column_scales;  ///< One row.
  Strips c;
  int64_t rows;
  int64_t columns;
  int64_t words;
  bool accumulate = false;
  float factor = 1;
  Precision precision = Precision::Int16;
  std::span<const void* const> upcoming = {};  ///< As in `Product`.
};

void multiply_integers(const IntegerProduct& product);

/// The narrowest type that this CPU multiplies faster than the next wider: Int8, Int16 or F32.
Precision narrowest_precision();

}  // namespace sfumato::cpu::simd
