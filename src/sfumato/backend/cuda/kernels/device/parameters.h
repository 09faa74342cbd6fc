#pragma once

// What the host tells the kernels. Both sides compile this file, and NVRTC has no standard library.

namespace sfumato::cuda::device {

using u8 = unsigned char;
using u32 = unsigned;
using u64 = unsigned long long;
using i32 = int;
using i64 = long long;

constexpr int kThreads = 256;  ///< In every block.
constexpr int kWarp = 32;

constexpr i32 kBadIndex = 1;
constexpr i32 kDivisionByZero = 2;

/// Divides numbers below 2^63 by multiplying: (high half of n * magic, plus n) >> shift.
/// From Granlund and Montgomery, "Division by Invariant Integers using Multiplication".
struct Divisor {
  u64 magic;
  i64 shift;
};

/// Finds an element's offset from its number in a walk over some axes. That is the number times
/// `step`, plus a jump each time that the walk carries into an axis that does not follow on.
/// So a tensor that is stored in the order of the walk takes no division.
struct Indexer {
  static constexpr int kMostCarries = 7;
  struct Carry {
    Divisor after;
    i64 jump;
  };

  i64 step;
  i64 count;
  Carry carries[kMostCarries];
};

/// A walk cut into runs, within which each operand is evenly spaced, and those into packs of a few
/// elements. A thread handles a pack at a time.
struct Runs {
  i64 length;
  i64 packs_in_run;
  Divisor by_packs_in_run;
  i64 packs;
};

/// Equally long rows. A team of blockDim.x threads works on each.
struct Extent {
  i64 rows;
  i64 length;
};

struct Constants {
  static constexpr int kMost = 32;
  float at[kMost];
};

/// Offsets and a count, in bytes.
struct ByteCopy {
  i64 target;
  i64 source;
  i64 bytes;
};

constexpr int kTransposeTile = 64;

struct Tiles {
  i64 in_matrix;
  Divisor by_in_matrix;
  i64 in_row;
  Divisor by_in_row;
};

constexpr int kFirstSortedRun = 32;

/// The partial results of a norm: `splits` for each channel, and `channels` in each group.
struct Groups {
  i64 count;  ///< In all samples.
  i64 channels;
  i64 splits;
  double epsilon;
};

struct ScoreRule {
  i64 queries;
  i64 first_query;
  float scale;
  i32 causal;
};

/// An axis of a resize.
struct Resampling {
  Indexer pixel;  ///< The result's coordinate.
  i64 stride;
  i64 last;
  double step;  ///< A float's value, which decides the pixels that PyTorch picks.
};

/// A spatial axis of a pooling. One that is absent has a single pixel.
struct PoolAxis {
  Indexer window;  ///< The result's coordinate.
  i64 pixel_stride;
  i64 length;
  i64 kernel;
  i64 stride;
  i64 padding;
  i64 dilation;
};

/// The axis that indices choose along.
struct Choice {
  i64 length;  ///< That indices must stay below.
  i64 stride;  ///< Of the values that are read.
};

}  // namespace sfumato::cuda::device
