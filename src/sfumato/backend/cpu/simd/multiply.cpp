#include "sfumato/backend/cpu/simd/multiply.h"

#include <algorithm>
#include <array>
#include <utility>

#include "sfumato/backend/cpu/simd/prefetcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sfumato/backend/cpu/simd/multiply.cpp"
#include <hwy/foreach_target.h>

#include "sfumato/backend/cpu/simd/dispatch.h"
#include "sfumato/backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {
namespace {

// A tile is two vectors wide and as tall as the registers allow: 32 of them with AVX-512, else 16.
constexpr int kTileRows = kLanes == kStrip ? 12 : 6;

// Transposed, a tile's rows must lie in one strip.
constexpr int kTransposedTileRows = std::min(kTileRows, 8);

template <int kRows, int kVectors, bool kTransposed>
void multiply_tile(const Product& product, const float* a, int64_t column, float* c,
                   Prefetcher& shared_prefetcher) {
  constexpr int64_t kRowStep = kTransposed ? 1 : kStrip;
  constexpr int64_t kDepthStep = kTransposed ? kStrip : 1;
  const int64_t a_block = kTransposed ? kStrip * kStrip : product.a.stride;
  const int64_t b_vector = kLanes == kStrip ? product.b.stride : kLanes;
  const int64_t c_vector = kLanes == kStrip ? product.c.stride : kLanes;
  const float* b = product.b.at(0, column);
  Prefetcher prefetcher = shared_prefetcher;

  Vector sums[kRows * kVectors];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    sums[i] =
        product.accumulate ? load(c + i / kVectors * kStrip + i % kVectors * c_vector) : splat(0);
  }
  for (int64_t left = product.depth; left > 0; left -= kStrip, a += a_block) {
    prefetcher.advance();
    if constexpr (!kTransposed) {
      // The jump to a's next strip is too far for the hardware to foresee.
      const float* ahead = left > kStrip ? a + a_block : a;
#pragma GCC unroll 12
      for (int row = 0; row < kRows; ++row) __builtin_prefetch(ahead + row * kStrip);
    }
    const float* const stop = a + std::min(left, kStrip) * kDepthStep;
    for (const float* factors = a; factors < stop; factors += kDepthStep, b += kStrip) {
      const Vector first = load(b);
      const Vector second = load(b + (kVectors - 1) * b_vector);
#pragma GCC unroll 12
      for (int row = 0; row < kRows; ++row) {
        const Vector factor = splat(factors[row * kRowStep]);
        Vector* sum = sums + row * kVectors;
        sum[0] = hn::MulAdd(factor, first, sum[0]);
        if constexpr (kVectors == 2) sum[1] = hn::MulAdd(factor, second, sum[1]);
      }
    }
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) {
    store(sums[i], c + i / kVectors * kStrip + i % kVectors * c_vector);
  }
  shared_prefetcher.next = prefetcher.next;
}

/// The tiles of 1, 2, 3... rows.
template <int kVectors, bool kTransposed, int... kIndex>
constexpr auto tiles_of(std::integer_sequence<int, kIndex...>) {
  return std::array{multiply_tile<kIndex + 1, kVectors, kTransposed>...};
}

/// Rows [begin, end) of the product, in tiles of nearly equal height.
template <bool kTransposed>
void multiply_rows(const Product& product, int64_t begin, int64_t end, Prefetcher& prefetcher) {
  constexpr int kTallest = kTransposed ? kTransposedTileRows : kTileRows;
  constexpr auto kHeights = std::make_integer_sequence<int, kTallest>();
  static constexpr auto kWide = tiles_of<2, kTransposed>(kHeights);
  static constexpr auto kNarrow = tiles_of<kLanes == kStrip ? 1 : 2, kTransposed>(kHeights);
  const int64_t columns = strip_count(product.columns) * kStrip;
  const int64_t tiles = (end - begin + kTallest - 1) / kTallest;
  const int64_t least = (end - begin) / tiles;
  const int64_t taller = (end - begin) % tiles;
  for (int64_t tile = 0, row = begin; tile < tiles; ++tile) {
    const int64_t height = least + (tile < taller ? 1 : 0);
    const float* a = kTransposed ? product.a.at(0, row) : product.a.at(row, 0);
    for (int64_t column = 0; column < columns; column += 2 * kLanes) {
      const auto& kernels = column + 2 * kLanes <= columns ? kWide : kNarrow;
      kernels[height - 1](product, a, column, product.c.at(row, column), prefetcher);
    }
    row += height;
  }
}

}  // namespace

void multiply(const Product& product) {
  Prefetcher prefetcher(product.upcoming, (product.rows + kTileRows - 1) / kTileRows *
                                              strip_count(product.depth) *
                                              std::max<int64_t>(product.columns / (2 * kLanes), 1));
  if (!product.a_is_transposed) {
    multiply_rows<false>(product, 0, product.rows, prefetcher);
    return;
  }
  for (int64_t row = 0; row < product.rows; row += kStrip) {
    multiply_rows<true>(product, row, std::min(row + kStrip, product.rows), prefetcher);
  }
}

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sfumato::cpu::simd {

SFUMATO_DISPATCH(multiply, (const Product& product), (product))

}  // namespace sfumato::cpu::simd
#endif
