// A convolution's sums while they are in registers.
#if defined(SFUMATO_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SFUMATO_TILE_INL_H
#undef SFUMATO_TILE_INL_H
#else
#define SFUMATO_TILE_INL_H
#endif

#include "sfumato/backend/cpu/simd/patches.h"
#include "sfumato/backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {

/// Sums for neighbouring channels of a few pixels. Only the last vector of each may be partly used.
/// Below, `count` is the number of channels, and `places` says where each pixel's are in an image.
template <int kPixels, int kVectors>
struct Tile {
  static constexpr int kSize = kPixels * kVectors;

  static HWY_INLINE int64_t channel_of(int i) { return i % kVectors * kLanes; }
  static HWY_INLINE int64_t lanes_of(int i, int64_t count) {
    return (i + 1) % kVectors != 0 ? kLanes : count - channel_of(i);
  }

  HWY_INLINE void clear() {
#pragma GCC unroll 24
    for (int i = 0; i < kSize; ++i) sums[i] = splat(0);
  }

  HWY_INLINE void add(const float* image, const int64_t* places, int64_t count) {
#pragma GCC unroll 24
    for (int i = 0; i < kSize; ++i) {
      const float* addend = image + places[i / kVectors] + channel_of(i);
      sums[i] = hn::Add(sums[i], load(addend, lanes_of(i, count)));
    }
  }

  HWY_INLINE void apply(Fn rectifier) {
#pragma GCC unroll 24
    for (int i = 0; i < kSize; ++i) sums[i] = rectify(sums[i], rectifier);
  }

  /// `first` is the tile's first channel.
  HWY_INLINE void finish(const Epilogue& epilogue, int64_t first, int64_t count,
                         const int64_t* places, float* target) {
    const auto [gains, biases, residual, rectifier] = epilogue;
    if (gains != nullptr || biases != nullptr) {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) {
        const int64_t at = first + channel_of(i);
        const Vector gain = gains != nullptr ? load(gains + at, lanes_of(i, count)) : splat(1);
        const Vector bias = biases != nullptr ? load(biases + at, lanes_of(i, count)) : splat(0);
#pragma GCC unroll 6
        for (int j = i; j < kSize; j += kVectors) sums[j] = hn::MulAdd(sums[j], gain, bias);
      }
    }
    if (residual != nullptr) add(residual, places, count);
    if (rectifier == Fn::Relu) apply(Fn::Relu);
    if (rectifier == Fn::Relu6) apply(Fn::Relu6);
#pragma GCC unroll 24
    for (int i = 0; i < kSize; ++i) {
      store(sums[i], target + places[i / kVectors] + channel_of(i), lanes_of(i, count));
    }
  }

  Vector sums[kSize];
};

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
