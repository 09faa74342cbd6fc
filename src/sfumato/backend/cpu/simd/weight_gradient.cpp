#include "sfumato/backend/cpu/simd/weight_gradient.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sfumato/backend/cpu/simd/weight_gradient.cpp"
#include <hwy/foreach_target.h>

#include "sfumato/backend/cpu/simd/dispatch.h"
#include "sfumato/backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {
namespace {

using Six = std::array<Vector, kPoints>;

/// A d
HWY_INLINE Six gradient_points(const std::array<Vector, kTile>& d) {
  const Vector even1 = hn::Add(d[0], d[2]);
  const Vector odd1 = hn::Add(d[1], d[3]);
  const Vector even2 = hn::MulAdd(splat(4), d[2], d[0]);
  const Vector odd2 = hn::MulAdd(splat(4), d[3], d[1]);
  return {d[0],
          hn::Add(even1, odd1),
          hn::Sub(even1, odd1),
          hn::MulAdd(splat(2), odd2, even2),
          hn::NegMulAdd(splat(2), odd2, even2),
          d[3]};
}

/// Gᵀ m
HWY_INLINE std::array<Vector, 3> taps_of(const Six& m) {
  const Vector sum1 = hn::Mul(hn::Add(m[1], m[2]), splat(-1.F / 6));
  const Vector sum2 = hn::Add(m[3], m[4]);
  return {hn::MulAdd(splat(1.F / 4), m[0], hn::MulAdd(splat(1.F / 24), sum2, sum1)),
          hn::MulAdd(splat(1.F / 6), hn::Sub(m[2], m[1]),
                     hn::Mul(splat(1.F / 12), hn::Sub(m[3], m[4]))),
          hn::Add(hn::MulAdd(splat(1.F / 6), sum2, sum1), m[5])};
}

}  // namespace

void transform_gradient(const GradientTile& tile, int64_t filters, const Transformed& target,
                        int64_t row) {
  const auto [first, row_stride, pixel_stride, height, width] = tile;
  const int64_t stride = target.stride;
  for (int64_t filter = 0; filter < filters; filter += kLanes) {
    std::array<std::array<Vector, kTile>, kPoints> columns;
#pragma GCC unroll 4
    for (int y = 0; y < kTile; ++y) {
      std::array<Vector, kTile> pixels;
#pragma GCC unroll 4
      for (int x = 0; x < kTile; ++x) {
        const float* pixel = first + y * row_stride + x * pixel_stride + filter;
        __builtin_prefetch(pixel + kTile * pixel_stride, 0, 2);
        pixels[x] = y < height && x < width ? load(pixel, filters - filter) : splat(0);
      }
      const Six points = gradient_points(pixels);
#pragma GCC unroll 6
      for (int x = 0; x < kPoints; ++x) columns[x][y] = points[x];
    }
    float* to = target.first.at(row, filter);
#pragma GCC unroll 6
    for (int x = 0; x < kPoints; ++x) {
      const Six points = gradient_points(columns[x]);
#pragma GCC unroll 6
      for (int y = 0; y < kPoints; ++y) store(points[y], to + (y * kPoints + x) * stride);
    }
  }
}

void transform_products(const Transformed& products, const TapSums& target, bool accumulate) {
  const int64_t stride = products.stride;
  const int64_t tap_stride = target.tap_columns / kStrip * target.sums.stride;
  for (int64_t channel = 0; channel < target.channels; channel += kLanes) {
    const float* from = products.first.at(0, channel);
    float* to = target.sums.at(0, channel);
    for (int64_t left = target.filters; left > 0; --left, from += kStrip, to += kStrip) {
      std::array<Six, 3> rows;
#pragma GCC unroll 6
      for (int x = 0; x < kPoints; ++x) {
        Six column;
#pragma GCC unroll 6
        for (int y = 0; y < kPoints; ++y) column[y] = load(from + (y * kPoints + x) * stride);
        const auto taps = taps_of(column);
#pragma GCC unroll 3
        for (int y = 0; y < 3; ++y) rows[y][x] = taps[y];
      }
#pragma GCC unroll 3
      for (int y = 0; y < 3; ++y) {
        const auto taps = taps_of(rows[y]);
#pragma GCC unroll 3
        for (int x = 0; x < 3; ++x) {
          float* total = to + (y * 3 + x) * tap_stride;
          store(accumulate ? hn::Add(taps[x], load(total)) : taps[x], total);
        }
      }
    }
  }
}

void store_filters(const TapSums& source, float* target, int64_t filter_stride) {
  const auto [sums, filters, channels, taps, tap_columns] = source;
  for (int64_t filter = 0; filter < filters; ++filter, target += filter_stride) {
    if (taps == 1) {
      for (int64_t c = 0; c < channels; c += kLanes) {
        store(load(sums.at(filter, c)), target + c, channels - c);
      }
      continue;
    }
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t c = 0, count = 0; c < channels; c += count) {
        const int64_t column = tap * tap_columns + c;
        count = std::min(channels - c, kStrip - column % kStrip);
        const float* from = sums.at(filter, column);
        float* to = target + c * taps + tap;
#pragma GCC unroll 16
        for (int64_t i = 0; i < count; ++i) to[i * taps] = from[i];
      }
    }
  }
}

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sfumato::cpu::simd {

SFUMATO_DISPATCH(transform_gradient,
                 (const GradientTile& tile, int64_t filters, const Transformed& target,
                  int64_t row),
                 (tile, filters, target, row))
SFUMATO_DISPATCH(transform_products,
                 (const Transformed& products, const TapSums& target, bool accumulate),
                 (products, target, accumulate))
SFUMATO_DISPATCH(store_filters, (const TapSums& source, float* target, int64_t filter_stride),
                 (source, target, filter_stride))

}  // namespace sfumato::cpu::simd
#endif
