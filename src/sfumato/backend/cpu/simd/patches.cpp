#include "sfumato/backend/cpu/simd/patches.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sfumato/backend/cpu/simd/patches.cpp"
#include <hwy/foreach_target.h>

#include "sfumato/backend/cpu/simd/dispatch.h"
#include "sfumato/backend/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {
namespace {

// Each pixel takes a pointer, so a tile is wide where the matrix kernel's is tall.
constexpr int kTilePixels = 6;
constexpr int kTileVectors = kLanes == kStrip ? 4 : 2;

/// The pixels of a tile. Where too few are left, the last one is repeated.
struct TilePlaces {
  std::array<int64_t, kTilePixels> sources;
  std::array<int64_t, kTilePixels> targets;
  int64_t next_sources;  ///< How far on the next tile's are, like the next.
  int64_t next_targets;
  int64_t next_weights;  ///< How far on this tile's share of the upcoming weights is.
};

/// Fetches the next tile's part of an image that is laid out like the target.
template <int kVectors>
HWY_INLINE void fetch_next(const float* image, const TilePlaces& places) {
#pragma GCC unroll 6
  for (const int64_t place : places.targets) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kVectors * kLanes; i += kStrip) {
      __builtin_prefetch(image + places.next_targets + place + i, 0, 2);
    }
  }
}

template <int kVectors, bool kIsWhole>
void multiply_tile(const PatchProduct& product, const TilePlaces& places, int64_t channel) {
  const int64_t count = kIsWhole ? kVectors * kLanes : product.end_channel - channel;
  const int64_t vector_stride = kLanes == kStrip ? product.weights.stride : kLanes;
  fetch_next<kVectors>(product.target + channel, places);
  if (const float* residual = product.epilogue.residual) {
    fetch_next<kVectors>(residual + channel, places);
  }
  Tile<kTilePixels, kVectors> tile;
  tile.clear();
  for (const Segment& segment : product.patches.segments) {
    const float* weights = product.weights.at(segment.place, channel);
    const float* patches[kTilePixels];
#pragma GCC unroll 6
    for (int i = 0; i < kTilePixels; ++i) {
      patches[i] = product.patches.image + (places.sources[i] + segment.offset);
    }
    for (int64_t k = 0, length = segment.length; k < length;) {
#pragma GCC unroll 6
      for (int i = 0; i < kTilePixels; ++i)
        __builtin_prefetch(patches[i] + k + places.next_sources);
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) {
        __builtin_prefetch(weights + i * vector_stride + places.next_weights, 0, 2);
      }
      for (const int64_t stop = std::min(k + kStrip, length); k < stop; ++k, weights += kStrip) {
        Vector row[kVectors];
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) row[j] = load(weights + j * vector_stride);
#pragma GCC unroll 6
        for (int i = 0; i < kTilePixels; ++i) {
          const Vector factor = splat(patches[i][k]);
          Vector* sums = tile.sums + i * kVectors;
#pragma GCC unroll 4
          for (int j = 0; j < kVectors; ++j) sums[j] = hn::MulAdd(factor, row[j], sums[j]);
        }
      }
    }
  }
  int64_t targets[kTilePixels];
#pragma GCC unroll 6
  for (int i = 0; i < kTilePixels; ++i) targets[i] = places.targets[i] + channel;
  if (product.accumulate) tile.add(product.target, targets, count);
  tile.finish(product.epilogue, channel, count, targets, product.target);
}

/// The tiles of 1, 2... vectors.
template <bool kIsWhole, int... kIndex>
constexpr auto tiles_of(std::integer_sequence<int, kIndex...>) {
  return std::array{multiply_tile<kIndex + 1, kIsWhole>...};
}

}  // namespace

void multiply_patches(const PatchProduct& product) {
  static constexpr auto kWhole = tiles_of<true>(std::make_integer_sequence<int, kTileVectors>());
  static constexpr auto kCut = tiles_of<false>(std::make_integer_sequence<int, kTileVectors>());
  const std::span pixels = product.patches.pixels;
  const int64_t last = std::ssize(pixels) - 1;
  const int64_t channels = product.patches.channels;
  for (int64_t first = 0; first <= last; first += kTilePixels) {
    TilePlaces places;
#pragma GCC unroll 6
    for (int i = 0; i < kTilePixels; ++i) {
      const Pixel& pixel = pixels[std::min(first + i, last)];
      places.sources[i] = pixel.source * channels;
      places.targets[i] = pixel.target * product.target_channels;
    }
    const Pixel& next = pixels[std::min(first + kTilePixels, last)];
    places.next_sources = next.source * channels - places.sources[0];
    places.next_targets = next.target * product.target_channels - places.targets[0];
    // A tile fetches one row in 16, so the last 16 tiles fetch them all.
    const int64_t tiles_left = (last - first) / kTilePixels;
    places.next_weights = tiles_left < kStrip ? product.upcoming_weights + tiles_left * kStrip : 0;
    for (int64_t channel = product.first_channel; channel < product.end_channel;) {
      const int64_t left = product.end_channel - channel;
      int64_t vectors = std::min<int64_t>((left + kLanes - 1) / kLanes, kTileVectors);
      // One vector alone would wait on its own sums.
      if (kTileVectors == 4 && left > 4 * kLanes && left <= 5 * kLanes) vectors = 3;
      (vectors * kLanes <= left ? kWhole : kCut)[vectors - 1](product, places, channel);
      channel += vectors * kLanes;
    }
  }
}

void copy_patches(const Patches& patches, int64_t Pixel::* side, Strips target) {
  const auto [image, channels, pixels, segments] = patches;
  for (const Pixel& pixel : pixels) {
    const int64_t start = pixel.*side * channels;
    for (const Segment& segment : segments) {
      const float* source = image + (start + segment.offset);
      float* line = target.at(0, segment.place);
      int64_t left = segment.length;
      const auto copy = [&](int64_t count) HWY_ATTR {
        for (int64_t i = 0; i < count; i += kLanes) {
          store(load(source + i, count - i), line + i, count - i);
        }
        source += count;
        left -= count;
      };
      if (const int64_t lane = segment.place % kStrip; lane != 0) {
        copy(std::min(left, kStrip - lane));
        line += target.stride - lane;
      }
      for (; left >= kStrip; line += target.stride) copy(kStrip);
      copy(left);
    }
    target.data += kStrip;
  }
}

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sfumato::cpu::simd {

SFUMATO_DISPATCH(multiply_patches, (const PatchProduct& product), (product))
SFUMATO_DISPATCH(copy_patches, (const Patches& patches, int64_t Pixel::* side, Strips target),
                 (patches, side, target))

}  // namespace sfumato::cpu::simd
#endif
