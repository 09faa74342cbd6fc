#include "sfumato/backend/cpu/simd/integers.h"

#include <algorithm>
#include <array>
#include <utility>

#include "sfumato/backend/cpu/simd/prefetcher.h"

// This file alone is also built for AVX-512 with VNNI, on Intel's cores and on AMD's.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS                                                               \
  (~(HWY_AVX3_ZEN4 | HWY_AVX3_DL | HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | \
     HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sfumato/backend/cpu/simd/integers.cpp"
#include <hwy/foreach_target.h>

#include "sfumato/backend/cpu/simd/dispatch.h"
#include "sfumato/backend/cpu/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {
namespace {

using enum Precision;

constexpr bool kHasVnni = HWY_TARGET == HWY_AVX3_ZEN4 || HWY_TARGET == HWY_AVX3_DL;

// Without VNNI, bytes would be widened to be multiplied, so no kernel is built for them.
constexpr Precision kNarrowest = kHasVnni ? Int8 : Int16;

// Zen has two pipes that multiply and two more that only add. Winograd's inner product (1968)
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// trades a multiplication for two additions, and its last terms belong to a row or to a column
// alone. In integers it is exact. Folding two words of every three fills all four pipes.
template <Precision kPrecision>
constexpr bool kFolds = HWY_TARGET == HWY_AVX3_ZEN4 && kPrecision == Int16;

constexpr int kTileRows = kLanes == kStrip ? 12 : 6;

/// Adds each lane's dot product. Sums may wrap around on their way.
template <Precision kPrecision>
HWY_INLINE WordVector add_products(WordVector sum, WordVector a, WordVector b) {
  if constexpr (kPrecision == Int8) {
    sum = hn::SumOfMulQuadAccumulate(Integers(), hn::BitCast(hn::Repartition<uint8_t, Floats>(), b),
                                     hn::BitCast(hn::Repartition<int8_t, Floats>(), a), sum);
  } else if constexpr (kHasVnni) {
    WordVector unused = sum;
    sum = hn::ReorderWidenMulAccumulate(Integers(), as_halves(a), as_halves(b), sum, unused);
  } else {
    sum = hn::Add(sum, hn::WidenMulPairwiseAdd(Integers(), as_halves(a), as_halves(b)));
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  asm("" : "+v"(sum.raw));  // Else GCC keeps each sum as two types of vector, and spills.
#endif
  return sum;
}

HWY_INLINE WordVector add_halves(WordVector a, WordVector b) {
  return as_words(hn::Add(as_halves(a), as_halves(b)));
}

/// What is compared with a row's limit, squared: its length in Int16, else its largest element.
template <Precision kPrecision>
HWY_INLINE float squared_size(const RowRounding& rounding, int64_t row) {
  const float* strips = rounding.source.at(row, 0);
  const int64_t stride = rounding.source.stride;
  Vector sums[2] = {splat(0), splat(0)};
  Vector peak = splat(0);
  for (int64_t column = 0; column < rounding.depth; column += kPanel, strips += 2 * stride) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kPanel; i += kLanes) {
      const Vector x = hn::Mul(load(strips + i / kStrip * stride + i % kStrip),
                               load(rounding.factors + column + i));
      sums[i / kStrip] = hn::MulAdd(x, x, sums[i / kStrip]);
      if constexpr (kPrecision == Int8) peak = hn::Max(peak, hn::Mul(x, x));
    }
  }
  const float sum = hn::ReduceSum(Floats(), hn::Add(sums[0], sums[1]));
  return kPrecision == Int16 ? sum : hn::ReduceMax(Floats(), peak) + 0 * sum;  // Keeps NaN.
}

/// Returns the row's offset.
template <Precision kPrecision>
HWY_INLINE int32_t round_row(const RowRounding& rounding, int64_t row, Vector factor,
                             Words target) {
  constexpr int64_t kElements = per_word(kPrecision);
  const int64_t stride = rounding.source.stride;
  const float* strips = rounding.source.at(row, 0);
  const float* factors = rounding.factors;
  WordVector surplus = hn::Zero(Integers());
  for (const float* end = factors + rounding.depth; factors < end;
       factors += kElements * kStrip, strips += kElements * stride, target.data += target.stride) {
    for (int64_t lane = 0; lane < kStrip; lane += kLanes) {
      const WordVector words = words_of<kPrecision>([&](int i) HWY_ATTR {
        return rounded(hn::Mul(load(strips + i * stride + lane), load(factors + i * kStrip + lane)),
                       factor);
      });
      store(words, target.data + lane);
      if constexpr (kPrecision == Int8) {
        surplus = add_products<Int8>(surplus, words, hn::Set(Integers(), Word(0x80808080)));
      } else if constexpr (kFolds<kPrecision>) {
        surplus = add_products<Int16>(surplus, words, hn::Slide1Down(Integers(), words));
      }
    }
  }
  if constexpr (kFolds<kPrecision>) {
    static constexpr std::array<Word, kStrip> kStartsAFold{-1, 0, 0,  -1, 0, 0, -1,
                                                           0,  0, -1, 0,  0, -1};
    surplus = hn::And(surplus, load(kStartsAFold.data()));
  }
  return hn::ReduceSum(Integers(), hn::Neg(surplus));
}

/// A vector's worth of rows at a time, which share the root and the division.
template <Precision kPrecision>
void round_rows_to(const RowRounding& shared) {
  const RowRounding rounding = shared;
  const Vector limit = splat(kPrecision == Int16 ? rounding.length : kLargestInt8);
  for (int64_t first = 0; first < rounding.rows; first += kLanes) {
    const int64_t count = std::min(kLanes, rounding.rows - first);
    std::array<float, kLanes> scales{};
    std::array<float, kLanes> factors;
    for (int64_t i = 0; i < count; ++i) scales[i] = squared_size<kPrecision>(rounding, first + i);
    const Vector sizes = hn::Sqrt(hn::Add(load(scales.data()), splat(kLeastSquares)));
    store(hn::Div(sizes, limit), scales.data());
    store(hn::Div(limit, sizes), factors.data());
    for (int64_t i = 0, row = first; i < count; ++i, ++row) {
      const IntegerRows target = rounding.matrix_stride != 0
                                     ? rounding.target.shifted(row * rounding.matrix_stride)
                                     : rounding.target.from(row);
      *target.scales = {scales[i],
                        round_row<kPrecision>(rounding, row, splat(factors[i]), target.words)};
    }
  }
}

/// Two vectors' worth of columns.
struct Columns {
  const Word* b;
  int64_t b_step;  ///< From the first vector to the second.
  int64_t c_step;
  Vector scales[2];
  WordVector surplus[2];
};

template <Precision kPrecision>
HWY_INLINE Columns columns_from(const IntegerProduct& product, int64_t column) {
  Columns columns{product.b.at(0, column), kLanes == kStrip ? product.b.stride : kLanes,
                  kLanes == kStrip ? product.c.stride : kLanes};
  WordVector surplus[2] = {hn::Zero(Integers()), hn::Zero(Integers())};
  for (int64_t strip = 0; kFolds<kPrecision> && strip < product.words; strip += kStrip) {
    for (int64_t word = 0; word + 1 < std::min(product.words - strip, kStrip); word += 3) {
      const Word* b = columns.b + (strip + word) * kStrip;
      surplus[0] = add_products<Int16>(surplus[0], load(b), load(b + kStrip));
      b += columns.b_step;
      surplus[1] = add_products<Int16>(surplus[1], load(b), load(b + kStrip));
    }
  }
  for (int i = 0; i < 2; ++i) {
    columns.surplus[i] = surplus[i];
    columns.scales[i] =
        hn::Mul(load(product.column_scales.at(0, column + i * kLanes)), splat(product.factor));
  }
  return columns;
}

template <int kRows, Precision kPrecision>
HWY_INLINE void add_word(const Word* a, const Word* b, int64_t b_step, WordVector* sums) {
  const WordVector left = load(b);
  const WordVector right = load(b + b_step);
#pragma GCC unroll 12
  for (int row = 0; row < kRows; ++row, sums += 2) {
    const WordVector factor = hn::Set(Integers(), a[row * kStrip]);
    sums[0] = add_products<kPrecision>(sums[0], factor, left);
    sums[1] = add_products<kPrecision>(sums[1], factor, right);
  }
}

template <int kRows>
HWY_INLINE void add_folded_words(const Word* a, const Word* b, int64_t b_step, WordVector* sums) {
  const WordVector left[2] = {load(b), load(b + kStrip)};
  const WordVector right[2] = {load(b + b_step), load(b + b_step + kStrip)};
#pragma GCC unroll 12
  for (int row = 0; row < kRows; ++row, sums += 2) {
    const WordVector a0 = hn::Set(Integers(), a[row * kStrip]);
    const WordVector a1 = hn::Set(Integers(), a[row * kStrip + 1]);
    sums[0] = add_products<Int16>(sums[0], add_halves(a0, left[1]), add_halves(a1, left[0]));
    sums[1] = add_products<Int16>(sums[1], add_halves(a0, right[1]), add_halves(a1, right[0]));
  }
}

template <int kRows, Precision kPrecision>
void multiply_tile(const IntegerProduct& product, const Columns& columns, int64_t first_row,
                   float* c, Prefetcher& shared_prefetcher) {
  const auto [scales, words] = product.a.from(first_row);
  const int64_t b_step = columns.b_step;
  Prefetcher prefetcher = shared_prefetcher;

  WordVector sums[2 * kRows];
#pragma GCC unroll 24
  for (int i = 0; i < 2 * kRows; ++i) {
    sums[i] = hn::Sub(hn::Set(Integers(), scales[i / 2].offset), columns.surplus[i % 2]);
  }
  const Word* a = words.data;
  const Word* b = columns.b;
  for (int64_t left = product.words; left > 0;
       left -= kStrip, a += words.stride, b += kStrip * kStrip) {
    prefetcher.advance();
    // The jump to a's next strip, or to the next tile, is too far for the hardware to foresee.
    const Word* ahead = left > kStrip ? a + words.stride : words.data + kRows * kStrip;
#pragma GCC unroll 12
    for (int row = 0; row < kRows; ++row) __builtin_prefetch(ahead + row * kStrip);
    const int64_t count = std::min(left, kStrip);
    if constexpr (kFolds<kPrecision>) {
      // The last three may pass the end, where a is zero. One word alone is not worth that.
      const int64_t last = count - 1;
      for (int64_t i = 0; i < last; i += 3) {
        add_folded_words<kRows>(a + i, b + i * kStrip, b_step, sums);
        add_word<kRows, Int16>(a + i + 2, b + (i + 2) * kStrip, b_step, sums);
      }
      if (last % 3 == 0) add_word<kRows, Int16>(a + last, b + last * kStrip, b_step, sums);
    } else {
      for (int64_t i = 0; i < count; ++i) {
        add_word<kRows, kPrecision>(a + i, b + i * kStrip, b_step, sums);
      }
    }
  }
  const bool accumulate = product.accumulate;
  float* const targets[2] = {c, c + columns.c_step};
  const Vector column_scales[2] = {columns.scales[0], columns.scales[1]};
#pragma GCC unroll 24
  for (int i = 0; i < 2 * kRows; ++i) {
    float* target = targets[i % 2] + i / 2 * kStrip;
    const Vector sum = hn::ConvertTo(Floats(), sums[i]);
    const Vector scale = hn::Mul(splat(scales[i / 2].scale), column_scales[i % 2]);
    store(accumulate ? hn::MulAdd(sum, scale, load(target)) : hn::Mul(sum, scale), target);
  }
  shared_prefetcher.next = prefetcher.next;
}

/// The tiles of 1, 2, 3... rows.
template <Precision kPrecision, int... kIndex>
constexpr auto tiles_of(std::integer_sequence<int, kIndex...>) {
  return std::array{multiply_tile<kIndex + 1, kPrecision>...};
}

template <Precision kPrecision>
void multiply_in(const IntegerProduct& product) {
  static constexpr auto kTiles = tiles_of<kPrecision>(std::make_integer_sequence<int, kTileRows>());
  const int64_t tiles = (product.rows + kTileRows - 1) / kTileRows;
  const int64_t least = product.rows / tiles;
  const int64_t taller = product.rows % tiles;
  Prefetcher prefetcher(product.upcoming, tiles * strip_count(product.words) *
                                              std::max<int64_t>(product.columns / (2 * kLanes), 1));
  for (int64_t column = 0; column < product.columns; column += 2 * kLanes) {
    const Columns columns = columns_from<kPrecision>(product, column);
    for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
      const int64_t height = least + (tile < taller ? 1 : 0);
      kTiles[height - 1](product, columns, row, product.c.at(row, column), prefetcher);
      row += height;
    }
  }
}

}  // namespace

void round_rows(const RowRounding& rounding) {
  (rounding.precision == Int8 ? round_rows_to<kNarrowest> : round_rows_to<Int16>)(rounding);
}

void multiply_integers(const IntegerProduct& product) {
  (product.precision == Int8 ? multiply_in<kNarrowest> : multiply_in<Int16>)(product);
}

// NEON multiplies no more 16-bit integers at a time than floats.
Precision narrowest_precision() { return HWY_ARCH_X86 ? kNarrowest : F32; }

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sfumato::cpu::simd {

SFUMATO_DISPATCH(round_rows, (const RowRounding& rounding), (rounding))
SFUMATO_DISPATCH(multiply_integers, (const IntegerProduct& product), (product))

HWY_EXPORT(narrowest_precision);
Precision narrowest_precision() { return HWY_DYNAMIC_DISPATCH(narrowest_precision)(); }

}  // namespace sfumato::cpu::simd
#endif
