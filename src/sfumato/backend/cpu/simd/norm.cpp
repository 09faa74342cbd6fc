#include "sfumato/backend/cpu/simd/norm.h"

#include <algorithm>
#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sfumato/backend/cpu/simd/norm.cpp"
#include <hwy/foreach_target.h>

#include "sfumato/backend/cpu/simd/dispatch.h"
#include "sfumato/backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {
namespace {

// Sums run in floats over this many rows, and in doubles from there on.
constexpr int64_t kBlockRows = 32;

HWY_INLINE void add_to(double* totals, Vector sums, int64_t count) {
  std::array<float, kLanes> lanes;
  store(sums, lanes.data());
  const int64_t used = std::min(count, kLanes);
#pragma omp simd
  for (int64_t i = 0; i < used; ++i) totals[i] += lanes[i];
}

HWY_INLINE float mean_of(Vector sums, int64_t count) {
  return hn::ReduceSum(Floats(), sums) / static_cast<float>(count);
}

struct RowStatistics {
  Vector mean;
  Vector inverse_deviation;

  /// Zero in the lanes past `count`.
  HWY_INLINE Vector normalize(const float* x, int64_t count) const {
    const Vector normal = hn::Mul(hn::Sub(load(x, count), mean), inverse_deviation);
    return count >= kLanes ? normal : hn::IfThenElseZero(hn::FirstN(Floats(), count), normal);
  }
};

HWY_INLINE RowStatistics statistics_of(const float* x, int64_t count, float epsilon) {
  Vector sums = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) sums = hn::Add(sums, load(x + i, count - i));
  const RowStatistics centring{splat(mean_of(sums, count)), splat(1)};
  Vector squares = splat(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector centred = centring.normalize(x + i, count - i);
    squares = hn::MulAdd(centred, centred, squares);
  }
  return {centring.mean, splat(1 / std::sqrt(mean_of(squares, count) + epsilon))};
}

template <bool kGradient>
void add_moments(const NormRows& all, const float* pivots, double* moments) {
  const int64_t channels = all.channels;
  for (int64_t first = 0; first < all.rows; first += kBlockRows) {
    const NormRows block = all.part(first, std::min(first + kBlockRows, all.rows));
    // The next block is fetched in order while this one is read a column at a time.
    const float* upcoming =
        block.x + (first + 2 * kBlockRows <= all.rows ? kBlockRows * channels : 0);
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      const int64_t count = channels - channel;
      const Vector pivot = load(pivots + channel, count);
      std::array<Vector, 4> sums{splat(0), splat(0), splat(0), splat(0)};
      for (int64_t row = 0; row < block.rows; ++row, upcoming += std::min(count, kLanes)) {
        __builtin_prefetch(upcoming, 0, 2);
        const Vector d = hn::Sub(load(block.x + row * channels + channel, count), pivot);
        sums[0] = hn::Add(sums[0], d);
        sums[1] = hn::MulAdd(d, d, sums[1]);
        if constexpr (kGradient) {
          const Vector dy = load(block.dy + row * channels + channel, count);
          sums[2] = hn::Add(sums[2], dy);
          sums[3] = hn::MulAdd(dy, d, sums[3]);
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < (kGradient ? 4 : 2); ++i) {
        add_to(moments + i * channels + channel, sums[i], count);
      }
    }
  }
}

/// Asks for the memory a little past `address`. The hardware stops at the end of each page.
HWY_INLINE void fetch_after(const float* address) {
  constexpr int64_t kAhead = 1024;
  __builtin_prefetch(address + kAhead, 0, 2);
}

/// A `ChannelNorm` for the channels of one vector.
struct NormLanes {
  HWY_INLINE NormLanes(const ChannelNorm& norm, int64_t channel, int64_t count)
      : mean(load(norm.mean + channel, count)),
        scale(norm.scale != nullptr ? load(norm.scale + channel, count) : splat(0)),
        bias(norm.bias != nullptr ? load(norm.bias + channel, count) : splat(0)),
        rectifier(norm.rectifier) {}

  HWY_INLINE Vector z(Vector centred) const { return hn::MulAdd(centred, scale, bias); }

  HWY_INLINE Vector g(Vector centred, Vector dy) const {
    if (rectifier == Fn::Copy) return dy;
    if (rectifier == Fn::Relu6) dy = hn::IfThenZeroElse(hn::Ge(z(centred), splat(6)), dy);
    return hn::IfThenZeroElse(hn::Le(z(centred), splat(0)), dy);
  }

  Vector mean;
  Vector scale;
  Vector bias;
  Fn rectifier;
};

/// Calls `visit(offset, channel, count)` for each vector, in the order of memory.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t rows, int64_t channels, const Visit& visit) {
  for (int64_t row = 0; row < rows * channels; row += channels) {
    int64_t channel = 0;
    for (; channel + kLanes <= channels; channel += kLanes) visit(row + channel, channel, kLanes);
    if (channel < channels) visit(row + channel, channel, channels - channel);
  }
}

}  // namespace

HWY_FLATTEN void normalize_channels(const NormRows& rows, const ChannelNorm& norm, float* y) {
  const auto [x, residual, height, channels] = rows;
  for_each_vector(height, channels, [=](int64_t at, int64_t channel, int64_t count) HWY_ATTR {
    const NormLanes lanes(norm, channel, count);
    fetch_after(x + at);
    fetch_after(y + at);
    Vector z = lanes.z(hn::Sub(load(x + at, count), lanes.mean));
    if (residual != nullptr) {
      fetch_after(residual + at);
      z = hn::Add(z, load(residual + at, count));
    }
    store(rectify(z, norm.rectifier), y + at, count);
  });
}

void add_channel_gradients(const NormRows& rows, const ChannelNorm& norm, double* sums) {
  const int64_t channels = rows.channels;
  for (int64_t first = 0; first < rows.rows; first += kBlockRows) {
    const NormRows block = rows.part(first, std::min(first + kBlockRows, rows.rows));
    int64_t upcoming = first + kBlockRows < rows.rows ? kBlockRows * channels : 0;
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      const int64_t count = std::min(channels - channel, kLanes);
      const NormLanes lanes(norm, channel, count);
      Vector products = splat(0);
      Vector plain = splat(0);
      for (int64_t at = channel; at < block.rows * channels; at += channels, upcoming += count) {
        __builtin_prefetch(block.x + upcoming, 0, 2);
        __builtin_prefetch(block.dy + upcoming, 0, 2);
        const Vector centred = hn::Sub(load(block.x + at, count), lanes.mean);
        const Vector g = lanes.g(centred, load(block.dy + at, count));
        products = hn::MulAdd(g, centred, products);
        plain = hn::Add(plain, g);
      }
      add_to(sums + channel, products, count);
      add_to(sums + channels + channel, plain, count);
    }
  }
}

HWY_FLATTEN void channel_norm_gradient(const NormRows& rows, const ChannelNorm& norm,
                                       const float* slope, const float* offset, float* dx) {
  const auto [x, dy, height, channels] = rows;
  for_each_vector(height, channels, [=](int64_t at, int64_t channel, int64_t count) HWY_ATTR {
    const NormLanes lanes(norm, channel, count);
    fetch_after(x + at);
    fetch_after(dy + at);
    fetch_after(dx + at);
    const Vector centred = hn::Sub(load(x + at, count), lanes.mean);
    const Vector rest =
        hn::MulAdd(centred, load(slope + channel, count), load(offset + channel, count));
    store(hn::MulAdd(lanes.g(centred, load(dy + at, count)), lanes.scale, rest), dx + at, count);
  });
}

void add_channel_moments(const NormRows& rows, const float* pivot, double* moments) {
  (rows.dy != nullptr ? add_moments<true> : add_moments<false>)(rows, pivot, moments);
}

void combine_rows(const NormRows& rows, const float* coefficients, float* dx) {
  const auto [x, dy, height, channels] = rows;
  for (int64_t row = 0; row < height * channels; row += channels) {
    for (int64_t i = 0; i < channels; i += kLanes) {
      const int64_t count = channels - i;
      const float* a = coefficients + i;
      const Vector rest = hn::MulAdd(load(a + channels, count), load(x + row + i, count),
                                     load(a + 2 * channels, count));
      store(hn::MulAdd(load(a, count), load(dy + row + i, count), rest), dx + row + i, count);
    }
  }
}

void layer_norm(const NormRows& rows, const float* weight, const float* bias, float epsilon,
                float* y) {
  const int64_t channels = rows.channels;
  for (int64_t row = 0; row < rows.rows; ++row, y += channels) {
    const float* x = rows.x + row * channels;
    const RowStatistics statistics = statistics_of(x, channels, epsilon);
    for (int64_t i = 0; i < channels; i += kLanes) {
      const int64_t count = channels - i;
      const Vector normal = statistics.normalize(x + i, count);
      store(hn::MulAdd(normal, load(weight + i, count), load(bias + i, count)), y + i, count);
    }
  }
}

void layer_norm_gradient(const NormRows& rows, const float* weight, float epsilon, float* dx,
                         double* sums) {
  const int64_t channels = rows.channels;
  for (int64_t row = 0; row < rows.rows; ++row, dx += channels) {
    const float* x = rows.x + row * channels;
    const float* dy = rows.dy + row * channels;
    const RowStatistics statistics = statistics_of(x, channels, epsilon);
    Vector plain = splat(0);
    Vector projected = splat(0);
    for (int64_t i = 0; i < channels; i += kLanes) {
      const int64_t count = channels - i;
      const Vector normal = statistics.normalize(x + i, count);
      const Vector gradient = load(dy + i, count);
      const Vector weighted = hn::Mul(gradient, load(weight + i, count));
      plain = hn::Add(plain, weighted);
      projected = hn::MulAdd(weighted, normal, projected);
      add_to(sums + i, hn::Mul(gradient, normal), count);
      add_to(sums + channels + i, gradient, count);
    }
    plain = splat(mean_of(plain, channels));
    projected = splat(mean_of(projected, channels));
    for (int64_t i = 0; i < channels; i += kLanes) {
      const int64_t count = channels - i;
      const Vector centred = hn::MulSub(load(dy + i, count), load(weight + i, count), plain);
      const Vector rest = hn::NegMulAdd(statistics.normalize(x + i, count), projected, centred);
      store(hn::Mul(rest, statistics.inverse_deviation), dx + i, count);
    }
  }
}

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sfumato::cpu::simd {

SFUMATO_DISPATCH(add_channel_moments, (const NormRows& rows, const float* pivot, double* moments),
                 (rows, pivot, moments))
SFUMATO_DISPATCH(normalize_channels, (const NormRows& rows, const ChannelNorm& norm, float* y),
                 (rows, norm, y))
SFUMATO_DISPATCH(add_channel_gradients,
                 (const NormRows& rows, const ChannelNorm& norm, double* sums), (rows, norm, sums))
SFUMATO_DISPATCH(channel_norm_gradient,
                 (const NormRows& rows, const ChannelNorm& norm, const float* slope,
                  const float* offset, float* dx),
                 (rows, norm, slope, offset, dx))
SFUMATO_DISPATCH(combine_rows, (const NormRows& rows, const float* coefficients, float* dx),
                 (rows, coefficients, dx))
SFUMATO_DISPATCH(layer_norm,
                 (const NormRows& rows, const float* weight, const float* bias, float epsilon,
                  float* y),
                 (rows, weight, bias, epsilon, y))
SFUMATO_DISPATCH(layer_norm_gradient,
                 (const NormRows& rows, const float* weight, float epsilon, float* dx,
                  double* sums),
                 (rows, weight, epsilon, dx, sums))

}  // namespace sfumato::cpu::simd
#endif
