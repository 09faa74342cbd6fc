#include "sfumato/backend/cpu/simd/winograd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sfumato/backend/cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "sfumato/backend/cpu/simd/dispatch.h"
#include "sfumato/backend/cpu/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {
namespace {

using Six = std::array<Vector, kPoints>;

HWY_INLINE Vector times_plus(float factor, Vector x, Vector addend) {
  return hn::MulAdd(splat(factor), x, addend);
}

/// Bᵀ d
HWY_INLINE Six input_points(const Six& d, Points points) {
  const auto [p, q] = points;
  const Vector even1 = times_plus(-q * q, d[2], d[4]);
  const Vector odd1 = times_plus(-q * q, d[1], d[3]);
  const Vector even2 = times_plus(-p * p, d[2], d[4]);
  const Vector odd2 = times_plus(-p * p, d[1], d[3]);
  return {times_plus(-q * q, times_plus(-p * p, d[0], d[2]), even2),
          times_plus(p, odd1, even1),
          times_plus(-p, odd1, even1),
          times_plus(q, odd2, even2),
          times_plus(-q, odd2, even2),
          times_plus(-q * q, odd2, times_plus(-p * p, d[3], d[5]))};
}

/// The rows of G.
constexpr std::array<std::array<float, 3>, kPoints> kWeightRows{{{1.F / 4, 0, 0},
                                                                 {-1.F / 6, -1.F / 6, -1.F / 6},
                                                                 {-1.F / 6, 1.F / 6, -1.F / 6},
                                                                 {1.F / 24, 1.F / 12, 1.F / 6},
                                                                 {1.F / 24, -1.F / 12, 1.F / 6},
                                                                 {0, 0, 1}}};

/// G g
HWY_INLINE Six weight_points(Vector g0, Vector g1, Vector g2) {
  const Vector even1 = hn::Mul(hn::Add(g0, g2), splat(-1.F / 6));
  const Vector even2 = hn::Mul(times_plus(4, g2, g0), splat(1.F / 24));
  return {hn::Mul(g0, splat(1.F / 4)),      times_plus(-1.F / 6, g1, even1),
          times_plus(1.F / 6, g1, even1),   times_plus(1.F / 12, g1, even2),
          times_plus(-1.F / 12, g1, even2), g2};
}

/// Aᵀ m
HWY_INLINE std::array<Vector, kTile> output_pixels(const Six& m, Points points) {
  const auto [p, q] = points;
  const Vector sum1 = hn::Add(m[1], m[2]);
  const Vector difference1 = hn::Sub(m[1], m[2]);
  const Vector sum2 = hn::Add(m[3], m[4]);
  const Vector difference2 = hn::Sub(m[3], m[4]);
  return {hn::Add(hn::Add(m[0], sum1), sum2),
          times_plus(q, difference2, hn::Mul(splat(p), difference1)),
          times_plus(q * q, sum2, hn::Mul(splat(p * p), sum1)),
          times_plus(q * q * q, difference2, times_plus(p * p * p, difference1, m[5]))};
}

template <bool kNormalized>
HWY_INLINE void transform_input_lanes(const InputTile& tile, int64_t channel, int64_t count,
                                      float* target, int64_t stride, Points at) {
  const Vector scale = kNormalized ? load(tile.scale + channel, count) : splat(1);
  const Vector shift = kNormalized ? load(tile.shift + channel, count) : splat(0);
  std::array<Six, kPoints> columns;
  for (int y = 0; y < kPoints; ++y) {
    Six pixels;
#pragma GCC unroll 6
    for (int x = 0; x < kPoints; ++x) {
      const float* pixel = tile.pixels[y * kPoints + x];
      pixels[x] = splat(0);
      if (HWY_UNLIKELY(pixel == nullptr)) continue;
      pixels[x] = load(pixel + channel, count);
      if constexpr (kNormalized) pixels[x] = silu(hn::MulAdd(pixels[x], scale, shift));
    }
    const Six points = input_points(pixels, at);
#pragma GCC unroll 6
    for (int x = 0; x < kPoints; ++x) columns[x][y] = points[x];
  }
  for (int x = 0; x < kPoints; ++x) {
    const Six points = input_points(columns[x], at);
#pragma GCC unroll 6
    for (int y = 0; y < kPoints; ++y) store(points[y], target + (y * kPoints + x) * stride);
  }
}

template <bool kNormalized>
void transform_input_tile(const InputTile& tile, const InputTile& upcoming, int64_t channels,
                          const Transformed& target, int64_t row, Points points) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    if (channel % kStrip == 0) {
      // The first two columns are shared with the tile before.
      for (int y = 0; y < kPoints; ++y) {
#pragma GCC unroll 4
        for (int x = 2; x < kPoints; ++x) {
          const float* pixel = upcoming.pixels[y * kPoints + x];
          if (pixel != nullptr) __builtin_prefetch(pixel + channel, 0, 2);
        }
      }
    }
    float* first = target.first.at(row, channel);
    if (channel + kLanes <= channels) {  // A constant count spares the checks.
      transform_input_lanes<kNormalized>(tile, channel, kLanes, first, target.stride, points);
    } else {
      transform_input_lanes<kNormalized>(tile, channel, channels - channel, first, target.stride,
                                         points);
    }
  }
}

template <class T>
void transform_taps(const PackedTaps& taps, int point, const Transformed& target) {
  const auto [top, middle, bottom] = kWeightRows[point];
  const int64_t tap = taps.tap_stride;
  const int64_t count = taps.channels * kStrip;
  const int64_t stride = target.stride;
  for (int64_t strip = 0; strip < taps.strips; ++strip) {
    const T* from = static_cast<const T*>(taps.first_tap.data) + strip * taps.first_tap.stride;
    float* to = target.first.at(0, strip * kStrip);
    for (int64_t i = 0; i < count; i += kLanes) {
      std::array<Vector, 3> g;
#pragma GCC unroll 3
      for (int x = 0; x < 3; ++x) {
        const T* column = from + x * tap + i;
        g[x] = times_plus(top, load(column),
                          times_plus(middle, load(column + 3 * tap),
                                     hn::Mul(splat(bottom), load(column + 6 * tap))));
      }
      const Six points = weight_points(g[0], g[1], g[2]);
#pragma GCC unroll 6
      for (int x = 0; x < kPoints; ++x) store(points[x], to + x * stride + i);
    }
  }
}

/// G g at the balanced points, but for kWeightFactors.
HWY_INLINE std::array<HalfVector, kPoints> weight_points(HalfVector g0, HalfVector g1,
                                                         HalfVector g2) {
  const auto times = [](float factor, HalfVector g) HWY_ATTR {
    return hn::MulFixedPoint15(hn::Set(Halves(), static_cast<int16_t>(factor * 0x1p15F)), g);
  };
  constexpr float kP = kBalancedPoints.p;
  const HalfVector odd = times(kP, g1);
  const HalfVector even1 = hn::Add(g0, times(kP * kP, g2));
  const HalfVector even2 = hn::Add(g2, times(kP * kP, g0));
  return {g0, hn::Add(even1, odd), hn::Sub(even1, odd), hn::Add(even2, odd), hn::Sub(even2, odd),
          g2};
}

template <int kPoint>
void transform_integer_taps(const IntegerTaps& taps, Words target) {
  const auto [first_tap, tap, words] = taps;
  for (int64_t column = 0; column < kPanel; column += kStrip) {
    const Word* from = first_tap.at(0, column);
    Word* to = target.at(0, column);
    for (const Word* end = from + words * kStrip; from < end; from += kLanes, to += kLanes) {
      std::array<HalfVector, 3> g;
#pragma GCC unroll 3
      for (int x = 0; x < 3; ++x) {
        g[x] = weight_points(as_halves(load(from + x * tap)), as_halves(load(from + (x + 3) * tap)),
                             as_halves(load(from + (x + 6) * tap)))[kPoint];
      }
      const auto points = weight_points(g[0], g[1], g[2]);
#pragma GCC unroll 6
      for (int x = 0; x < kPoints; ++x) store(as_words(points[x]), to + 2 * x * target.stride);
    }
  }
}

}  // namespace

void transform_input(const InputTile& tile, const InputTile& upcoming, int64_t channels,
                     const Transformed& target, int64_t row, Points points) {
  const auto transform =
      tile.scale != nullptr ? transform_input_tile<true> : transform_input_tile<false>;
  transform(tile, upcoming, channels, target, row, points);
}

void transform_weights(const PackedTaps& taps, int point, const Transformed& target) {
  const DType dtype = taps.first_tap.dtype;
  const auto transform = dtype == DType::F16    ? transform_taps<hwy::float16_t>
                         : dtype == DType::BF16 ? transform_taps<hwy::bfloat16_t>
                                                : transform_taps<float>;
  transform(taps, point, target);
}

void transform_integer_weights(const IntegerTaps& taps, int point, Words target) {
  static constexpr std::array kRows{transform_integer_taps<0>, transform_integer_taps<1>,
                                    transform_integer_taps<2>, transform_integer_taps<3>,
                                    transform_integer_taps<4>, transform_integer_taps<5>};
  kRows[point](taps, target);
}

void transform_output(const Transformed& source, int64_t row, int64_t channels,
                      const OutputTile& tile, Points points) {
  const auto [target, residual, gains, biases, row_stride, pixel_stride, height, width, rectifier] =
      tile;
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    const int64_t count = channels - channel;
    const float* sums = source.first.at(row, channel);
    std::array<Six, kTile> rows;
#pragma GCC unroll 6
    for (int x = 0; x < kPoints; ++x) {
      Six column;
#pragma GCC unroll 6
      for (int y = 0; y < kPoints; ++y) column[y] = load(sums + (y * kPoints + x) * source.stride);
      const auto pixels = output_pixels(column, points);
#pragma GCC unroll 4
      for (int y = 0; y < kTile; ++y) rows[y][x] = pixels[y];
    }
    const Vector gain = gains != nullptr ? load(gains + channel, count) : splat(1);
    const Vector bias = biases != nullptr ? load(biases + channel, count) : splat(0);
    for (int y = 0; y < height; ++y) {
      const auto pixels = output_pixels(rows[y], points);
#pragma GCC unroll 4
      for (int x = 0; x < kTile; ++x) {
        if (x >= width) break;
        const int64_t offset = y * row_stride + x * pixel_stride + channel;
        Vector value = hn::MulAdd(pixels[x], gain, bias);
        if (residual != nullptr) value = hn::Add(value, load(residual + offset, count));
        store(rectify(value, rectifier), target + offset, count);
      }
    }
  }
}

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sfumato::cpu::simd {

SFUMATO_DISPATCH(transform_input,
                 (const InputTile& tile, const InputTile& upcoming, int64_t channels,
                  const Transformed& target, int64_t row, Points points),
                 (tile, upcoming, channels, target, row, points))
SFUMATO_DISPATCH(transform_integer_weights, (const IntegerTaps& taps, int point, Words target),
                 (taps, point, target))
SFUMATO_DISPATCH(transform_weights, (const PackedTaps& taps, int point, const Transformed& target),
                 (taps, point, target))
SFUMATO_DISPATCH(transform_output,
                 (const Transformed& source, int64_t row, int64_t channels, const OutputTile& tile,
                  Points points),
                 (source, row, channels, tile, points))

}  // namespace sfumato::cpu::simd
#endif
