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

/// Summed over the taps.
HWY_INLINE Vector squares_of(const WeightStrip& strip, int64_t channel, int64_t lane) {
  Vector sum = splat(0);
  for (int64_t tap = 0; tap < strip.taps; ++tap) {
    const Vector weight = load(strip.values + (tap * strip.channels + channel) * kStrip + lane);
    sum = hn::MulAdd(weight, weight, sum);
  }
  return sum;
}

HWY_INLINE Vector scaled_squares(const WeightRounding& rounding, int64_t channel, int64_t lane) {
  const Vector factor = splat(rounding.factors[channel]);
  return hn::Mul(hn::Mul(squares_of(rounding.strip, channel, lane), factor), factor);
}

/// The least scales that keep these columns within the limits.
HWY_INLINE Vector column_scales(const WeightRounding& rounding, int64_t lane) {
  const int64_t channels = rounding.strip.channels;
  Vector peak = splat(0);
  Vector longest = splat(0);
  for (int64_t first = 0; first < channels; first += rounding.run) {
    Vector length = splat(0);
    for (int64_t channel = first; channel < std::min(first + rounding.run, channels); ++channel) {
      const Vector squares = scaled_squares(rounding, channel, lane);
      peak = hn::Max(peak, squares);
      length = hn::Add(length, squares);
    }
    longest = hn::Max(longest, length);
  }
  const auto over = [&](Vector squares, float limit) HWY_ATTR {
    return hn::Mul(hn::Sqrt(hn::Add(squares, splat(kLeastSquares))),
                   splat(rounding.growth / limit));
  };
  return rounding.precision == Precision::Int8
             ? over(peak, kLargestInt8)
             : hn::Max(over(peak, kLargestInt16), over(longest, kColumnLength));
}

template <Precision kPrecision>
void write_words(const WeightRounding& rounding, int64_t lane, Vector factor) {
  constexpr int64_t kGroup = per_word(kPrecision) * kStrip;
  const auto [values, taps, channels] = rounding.strip;
  const WordVector sign_bits =
      hn::Set(Integers(), kPrecision == Precision::Int8 ? Word(0x80808080) : 0);
  const float* factors = rounding.factors;
  Word* target = rounding.words + lane;
  for (const float* tap = values + lane; tap < values + taps * channels * kStrip;
       tap += channels * kStrip) {
    for (int64_t group = 0; group < channels; group += kGroup) {
      for (int64_t first = group; first < group + kStrip; ++first, target += kStrip) {
        const WordVector words = words_of<kPrecision>([&](int i) HWY_ATTR {
          const int64_t channel = first + i * kStrip;
          return rounded(hn::Mul(load(tap + channel * kStrip), splat(factors[channel])), factor);
        });
        store(hn::Xor(words, sign_bits), target);
      }
    }
  }
}

}  // namespace

void weigh_channels(const WeightStrip& strip, float* squares) {
  std::fill_n(squares, strip.channels, 0.F);
  for (int64_t lane = 0; lane < kStrip; lane += kLanes) {
    Vector total = splat(kLeastSquares);
    for (int64_t channel = 0; channel < strip.channels; ++channel) {
      total = hn::Add(total, squares_of(strip, channel, lane));
    }
    const Vector share = hn::Div(splat(1), total);
    for (int64_t channel = 0; channel < strip.channels; ++channel) {
      squares[channel] += hn::ReduceSum(Floats(), hn::Mul(squares_of(strip, channel, lane), share));
    }
  }
}

void round_weights(const WeightRounding& rounding) {
  std::fill_n(rounding.squares, rounding.strip.channels, 0.F);
  for (int64_t lane = 0; lane < kStrip; lane += kLanes) {
    const Vector scales = column_scales(rounding, lane);
    const Vector factor = hn::Div(splat(1), scales);
    store(scales, rounding.column_scales + lane);
    (rounding.precision == Precision::Int8 ? write_words<Precision::Int8>
                                           : write_words<Precision::Int16>)(rounding, lane, factor);
    for (int64_t channel = 0; channel < rounding.strip.channels; ++channel) {
      rounding.squares[channel] += hn::ReduceSum(
          Floats(), hn::Mul(hn::Mul(scaled_squares(rounding, channel, lane), factor), factor));
    }
  }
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

SFUMATO_DISPATCH(weigh_channels, (const WeightStrip& strip, float* squares), (strip, squares))
SFUMATO_DISPATCH(round_weights, (const WeightRounding& rounding), (rounding))
SFUMATO_DISPATCH(round_columns, (Strips block, int64_t rows, int64_t columns, float* scales),
                 (block, rows, columns, scales))
SFUMATO_DISPATCH(turn_words, (ConstWords source, int64_t columns, Words target),
                 (source, columns, target))

}  // namespace sfumato::cpu::simd
#endif
