#pragma once

#include <span>

#include "sfumato/backend/cpu/strips.h"
#include "sfumato/ops/scalar_functions.h"

// Loops over the patches of channels-last images: what a convolution reads for one of its pixels.

namespace sfumato::cpu::simd {

/// A pixel of the target, and the pixel of the source from which its taps are counted. The latter
/// may lie outside the source.
struct Pixel {
  int64_t source;
  int64_t target;
};

struct Tap {
  int64_t index;   ///< Among the weight's.
  int64_t offset;  ///< In pixels.

  bool operator==(const Tap&) const = default;
};

/// Evenly spaced pixels with the same taps.
struct PixelRun {
  Pixel first;
  Pixel step;
  int64_t count;
  std::span<const Tap> taps;

  // What the next row of the target adds to the source's pixels, to fetch meanwhile.
  int64_t upcoming;
  int64_t upcoming_step;  ///< How many there are for each pixel of the run.

  /// Without the first `done` pixels.
  PixelRun from(int64_t done) const {
    return {{first.source + done * step.source, first.target + done * step.target},
            step,
            count - done,
            taps,
            upcoming + done * upcoming_step,
            upcoming_step};
  }
};

/// Elements of a patch that are neighbours in the image too.
struct Segment {
  int64_t offset;  ///< From the first channel of the source's pixel.
  int64_t place;   ///< In the patch.
  int64_t length;
};

/// Patches of one form.
struct Patches {
  const float* image;
  int64_t channels;
  std::span<const Pixel> pixels;
  std::span<const Segment> segments;
};

/// rectifier(sums * gain + bias + residual), for whichever of them are not null.
struct Epilogue {
  const float* gain = nullptr;  ///< By channel, like the bias.
  const float* bias = nullptr;
  const float* residual = nullptr;  ///< Laid out like the target.
  Fn rectifier = Fn::Copy;
};

/// Some channels of the target's pixels, as their patches times the weights.
struct PatchProduct {
  Patches patches;
  ConstStrips weights;  ///< [places in a patch, the target's channels]
  float* target;
  int64_t target_channels;
  int64_t first_channel;  ///< It starts a strip.
  int64_t end_channel;
  bool accumulate;  ///< Whether the sums start from what the target holds.
  Epilogue epilogue;
  int64_t upcoming_weights;  ///< How far on those for the next call are, to fetch them meanwhile.
};

void multiply_patches(const PatchProduct& product);

/// Writes a row of `target` for each patch. `side` says whether the image is the pixels' source or
/// their target. Places that no segment has are left as they are.
void copy_patches(const Patches& patches, int64_t Pixel::* side, Strips target);

}  // namespace sfumato::cpu::simd
