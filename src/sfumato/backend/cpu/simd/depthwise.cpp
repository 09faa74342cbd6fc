#include "sfumato/backend/cpu/simd/depthwise.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sfumato/backend/cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "sfumato/backend/cpu/simd/dispatch.h"
#include "sfumato/backend/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {
namespace {

// A gradient's sums stay in registers for this many pixels, whose lines stay in L1.
constexpr int64_t kGradientPixels = 16;

// In elements. The hardware's own fetching stops at the end of each page.
constexpr int64_t kTargetAhead = 2048;

/// Fetches the share of what is upcoming that falls to `count` elements, from the run's `done`th
/// on.
HWY_INLINE void fetch_upcoming(const float* source, int64_t channels, const PixelRun& run,
                               int64_t done, int64_t count) {
  const float* first = source + run.upcoming * channels + done * run.upcoming_step;
  for (int64_t i = 0; i < count * run.upcoming_step; i += kStrip)
    __builtin_prefetch(first + i, 0, 2);
}

/// Whether the run's taps come in threes that are neighbours, as its pixels are.
bool slides(const PixelRun& run) {
  if (run.step.source != 1 || run.taps.size() % 3 != 0) return false;
  for (size_t i = 0; i < run.taps.size(); ++i) {
    if (i % 3 != 0 && run.taps[i] != Tap{run.taps[i - 1].index + 1, run.taps[i - 1].offset + 1})
      return false;
  }
  return true;
}

/// `count` channels from `first` on, of the run's first pixels. Each load serves `kTaps` taps.
template <int kPixels, int kVectors, int kTaps>
HWY_INLINE void convolve(const Depthwise& images, const PixelRun& run, int64_t first,
                         int64_t count) {
  using Sums = Tile<kPixels, kVectors>;
  const int64_t channels = images.channels;
  const int64_t step = run.step.source * channels;
  fetch_upcoming(images.source, channels, run, first * kPixels, kPixels * kVectors * kLanes);
  Sums tile;
  tile.clear();
  for (size_t group = 0; group < run.taps.size(); group += kTaps) {
    const auto [index, offset] = run.taps[group];
    const float* source = images.source + (run.first.source + offset) * channels + first;
#pragma GCC unroll 2
    for (int i = 0; i < kVectors; ++i) {
      const int64_t lanes = Sums::lanes_of(i, count);
      Vector weights[kTaps];
#pragma GCC unroll 3
      for (int tap = 0; tap < kTaps; ++tap) {
        weights[tap] = load(images.weights + (index + tap) * channels + first + i * kLanes, lanes);
      }
#pragma GCC unroll 6
      for (int place = 0; place < kPixels + kTaps - 1; ++place) {
        const Vector x = load(source + place * step + i * kLanes, lanes);
#pragma GCC unroll 3
        for (int tap = 0; tap < kTaps; ++tap) {
          if (const int pixel = place - tap; pixel >= 0 && pixel < kPixels) {
            Vector& sum = tile.sums[pixel * kVectors + i];
            sum = hn::MulAdd(x, weights[tap], sum);
          }
        }
      }
    }
  }
  int64_t places[kPixels];
#pragma GCC unroll 4
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    places[pixel] = (run.first.target + pixel * run.step.target) * channels + first;
#pragma GCC unroll 2
    for (int64_t i = 0; i < kVectors * kLanes; i += kStrip) {
      __builtin_prefetch(images.target + places[pixel] + i + kTargetAhead, 0, 2);
    }
  }
  tile.finish(images.epilogue, first, count, places, images.target);
}

/// Takes pixels off the run for as long as it has enough.
template <int kPixels, int kTaps = 1>
HWY_INLINE void convolve_pixels(const Depthwise& images, PixelRun& run) {
  const int64_t channels = images.channels;
  for (; run.count >= kPixels; run = run.from(kPixels)) {
    int64_t channel = 0;
    for (; channel + 2 * kLanes <= channels; channel += 2 * kLanes) {
      convolve<kPixels, 2, kTaps>(images, run, channel, 2 * kLanes);
    }
    for (; channel < channels; channel += kLanes) {
      convolve<kPixels, 1, kTaps>(images, run, channel, channels - channel);
    }
  }
}

template <int kTaps>
HWY_INLINE void correlate(const DepthwiseGradient& images, const PixelRun& run, int64_t channel,
                          int64_t count) {
  const int64_t channels = images.channels;
  const float* sources[kTaps];
  Vector sums[kTaps];
#pragma GCC unroll 9
  for (int i = 0; i < kTaps; ++i) {
    sources[i] = images.x + (run.first.source + run.taps[i].offset) * channels + channel;
    sums[i] = splat(0);
  }
  const float* dy = images.dy + run.first.target * channels + channel;
  const int64_t step = run.step.source * channels;
  fetch_upcoming(images.x, channels, run, channel * run.count, kLanes * run.count);
  const int64_t ahead = std::max(kTargetAhead, kGradientPixels * channels);
  for (int64_t at = 0, end = run.count * step; at < end; at += step, dy += channels) {
    __builtin_prefetch(dy + ahead, 0, 2);
    const Vector gradient = load(dy, count);
#pragma GCC unroll 9
    for (int i = 0; i < kTaps; ++i) {
      sums[i] = hn::MulAdd(load(sources[i] + at, count), gradient, sums[i]);
    }
  }
#pragma GCC unroll 9
  for (int i = 0; i < kTaps; ++i) {
    float* total = images.sums + run.taps[i].index * channels + channel;
    store(hn::Add(load(total, count), sums[i]), total, count);
  }
}

/// Takes taps off the run for as long as it has enough.
template <int kTaps>
HWY_INLINE void correlate_taps(const DepthwiseGradient& images, PixelRun& run) {
  for (; run.taps.size() >= kTaps; run.taps = run.taps.subspan(kTaps)) {
    int64_t channel = 0;
    for (; channel + kLanes <= images.channels; channel += kLanes) {
      correlate<kTaps>(images, run, channel, kLanes);
    }
    if (channel < images.channels)
      correlate<kTaps>(images, run, channel, images.channels - channel);
  }
}

}  // namespace

void depthwise(const Depthwise& images, const PixelRun& run) {
  const Depthwise own = images;  // The stores cannot alias a copy.
  PixelRun rest = run;
  if (run.count >= 4 && slides(run)) convolve_pixels<4, 3>(own, rest);
  convolve_pixels<4>(own, rest);
  convolve_pixels<2>(own, rest);
  convolve_pixels<1>(own, rest);
}

void add_depthwise_gradient(const DepthwiseGradient& images, const PixelRun& run) {
  const DepthwiseGradient own = images;
  for (int64_t done = 0; done < run.count; done += kGradientPixels) {
    PixelRun part = run.from(done);
    part.count = std::min(part.count, kGradientPixels);
    correlate_taps<9>(own, part);
    correlate_taps<3>(own, part);
    correlate_taps<1>(own, part);
  }
}

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sfumato::cpu::simd {

SFUMATO_DISPATCH(depthwise, (const Depthwise& images, const PixelRun& run), (images, run))
SFUMATO_DISPATCH(add_depthwise_gradient, (const DepthwiseGradient& images, const PixelRun& run),
                 (images, run))

}  // namespace sfumato::cpu::simd
#endif
