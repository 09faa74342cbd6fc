#include "sfumato/backend/cpu/simd/integer_columns.h"

#include <algorithm>
#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sfumato/backend/cpu/simd/integer_columns.cpp"
#include <hwy/foreach_target.h>

#include "sfumato/backend/cpu/simd/dispatch.h"
#include "sfumato/backend/cpu/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int kRowVectors = kStrip / kLanes;

/// A channel's squares, summed over the taps.
HWY_INLINE std::array<Vector, kRowVectors> squares_of(const WeightTile& tile, int64_t channel) {
  std::array<Vector, kRowVectors> sums;
  sums.fill(splat(0));
  const Vector factor = splat(tile.factors[channel]);
  const float* row = tile.values + channel * kStrip;
  for (int64_t tap = 0; tap < tile.taps; ++tap, row += tile.tap_stride) {
#pragma GCC unroll 4
    for (int i = 0; i < kRowVectors; ++i) {
      const Vector weight = hn::Mul(load(row + i * kLanes), factor);
      sums[i] = hn::MulAdd(weight, weight, sums[i]);
    }
  }
  return sums;
}

HWY_INLINE std::array<Vector, kRowVectors> load_row(const PerColumn& values) {
  std::array<Vector, kRowVectors> row;
#pragma GCC unroll 4
  for (int i = 0; i < kRowVectors; ++i) row[i] = load(values.data() + i * kLanes);
  return row;
}

template <Precision kPrecision>
void write_words(const WeightRounding& rounding) {
  constexpr int64_t kGroup = per_word(kPrecision) * kStrip;
  const WeightTile tile = rounding.tile;
  const auto column_factors = load_row(rounding.factors);
  const WordVector sign_bits =
      hn::Set(Integers(), kPrecision == Precision::Int8 ? Word(0x80808080) : 0);
  for (int64_t tap = 0; tap < tile.taps; ++tap) {
    const float* values = tile.values + tap * tile.tap_stride;
    Word* target = rounding.words + tap * rounding.tap_stride;
    for (int64_t group = 0; group < tile.channels; group += kGroup) {
      for (int64_t first = group; first < group + kStrip; ++first, target += kStrip) {
#pragma GCC unroll 4
        for (int part = 0; part < kRowVectors; ++part) {
          const WordVector words = words_of<kPrecision>([&](int i) HWY_ATTR {
            const int64_t channel = first + i * kStrip;
            const Vector weight = load(values + channel * kStrip + part * kLanes);
            return rounded(hn::Mul(weight, splat(tile.factors[channel])), column_factors[part]);
          });
          store(hn::Xor(words, sign_bits), target + part * kLanes);
        }
      }
    }
  }
}

}  // namespace

void measure_columns(const WeightTile& tile, ColumnSquares& squares) {
  auto sums = load_row(squares.sums);
  auto peaks = load_row(squares.peaks);
  for (int64_t channel = 0; channel < tile.channels; ++channel) {
    const auto row = squares_of(tile, channel);
#pragma GCC unroll 4
    for (int i = 0; i < kRowVectors; ++i) {
      sums[i] = hn::Add(sums[i], row[i]);
      peaks[i] = hn::Max(peaks[i], row[i]);
    }
  }
  for (int i = 0; i < kRowVectors; ++i) {
    store(sums[i], squares.sums.data() + i * kLanes);
    store(peaks[i], squares.peaks.data() + i * kLanes);
  }
}

void weigh_channels(const WeightTile& tile, const PerColumn& factors, float* squares) {
  const WeightTile own = tile;  // The stores cannot alias a copy.
  const auto column_factors = load_row(factors);
  for (int64_t channel = 0; channel < own.channels; ++channel) {
    const auto row = squares_of(own, channel);
    Vector sum = splat(0);
#pragma GCC unroll 4
    for (int i = 0; i < kRowVectors; ++i) {
      sum = hn::MulAdd(hn::Mul(row[i], column_factors[i]), column_factors[i], sum);
    }
    squares[channel] = hn::ReduceSum(Floats(), sum);
  }
}

void round_weights(const WeightRounding& rounding) {
  rounding.precision == Precision::Int8 ? write_words<Precision::Int8>(rounding)
                                        : write_words<Precision::Int16>(rounding);
}

void round_columns(Strips block, int64_t rows, int64_t columns, float* scales) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    float* values = block.at(0, column);
    const int64_t padded = pad_to_words(values, rows, splat(0));
    // As integers, the bits of NaN are the largest.
    WordVector peak = hn::BitCast(Integers(), splat(kLeastSquares));
#pragma GCC unroll 4
    for (int64_t row = 0; row < padded; ++row) {
      peak = hn::Max(peak, hn::BitCast(Integers(), hn::Abs(load(values + row * kStrip))));
    }
    const Vector scale = hn::Mul(hn::BitCast(Floats(), peak), splat(std::exp2(-kRoundedBits)));
    const Vector factor = hn::Div(splat(1), scale);
    store(scale, scales + column);
    replace_by_words(values, padded, [&](Vector x, int) HWY_ATTR { return rounded(x, factor); });
  }
}

void turn_words(ConstWords source, int64_t columns, Words target) {
  const WordVector low_half = hn::Set(Integers(), 0xFFFF);
  for (int64_t panel = 0; panel < columns; panel += kPanel) {
    for (int64_t column = 0; column < kStrip; column += kLanes) {
      // A column of the result is the low half of a word, or from 16 on the high one.
      for (int64_t half = 0; half < kPanel; half += kLanes) {
        const Word* from = source.at(half % kStrip, panel + column);
        std::array<WordVector, kLanes> lines;
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) {
          const WordVector first = load(from + i * kStrip);
          const WordVector second = load(from + i * kStrip + source.stride);
          lines[i] = half < kStrip
                         ? joined(first, second)
                         : hn::BitwiseIfThenElse(low_half, hn::ShiftRight<16>(first), second);
        }
        transpose_square(Integers(), lines);
        Word* to = target.at(panel / 2 + column, half);
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) store(lines[i], to + i * kStrip);
      }
    }
  }
}

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sfumato::cpu::simd {

SFUMATO_DISPATCH(measure_columns, (const WeightTile& tile, ColumnSquares& squares), (tile, squares))
SFUMATO_DISPATCH(weigh_channels, (const WeightTile& tile, const PerColumn& factors, float* squares),
                 (tile, factors, squares))
SFUMATO_DISPATCH(round_weights, (const WeightRounding& rounding), (rounding))
SFUMATO_DISPATCH(round_columns, (Strips block, int64_t rows, int64_t columns, float* scales),
                 (block, rows, columns, scales))
SFUMATO_DISPATCH(turn_words, (ConstWords source, int64_t columns, Words target),
                 (source, columns, target))

}  // namespace sfumato::cpu::simd
#endif
