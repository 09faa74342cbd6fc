#pragma once

#include "functions.cuh"
#include "tensors.cuh"

// Threads that work on one row together, and the totals that they form. A total is a struct with
// `none()`, `of(elements...)` and an associative `+`. No atomics take part, so bits repeat.

namespace sfumato::cuda::device {

template <class T>
struct Sum {
  T value;

  static DEVICE Sum none() { return {0}; }
  static DEVICE Sum of(T x) { return {x}; }
  DEVICE Sum operator+(Sum other) const { return {fn::add(value, other.value)}; }
};

template <class T>
struct Max {
  T value;

  static DEVICE Max none() {
    if constexpr (kReal<T>) {
      return {-infinity()};
    } else {
      return {-kLargest - 1};
    }
  }
  static DEVICE Max of(T x) { return {x}; }
  DEVICE Max operator+(Max other) const { return {fn::maximum(value, other.value)}; }
};

template <class T>
struct Words {
  u32 at[sizeof(T) / sizeof(u32)];
};

/// Applies a shuffle of words to any struct.
template <class T, class Shuffle>
DEVICE T shuffled(const T& value, const Shuffle& shuffle) {
  auto words = bit_cast<Words<T>>(value);
#pragma unroll
  for (u32& word : words.at) word = shuffle(word);
  return bit_cast<T>(words);
}

constexpr u32 kWholeWarp = 0xFFFF'FFFF;

/// The blockDim.x threads of one row; a power of two. Those past the last row get an empty one,
/// since all of a block must reach each `total`.
struct Team {
  i64 row;
  i64 length;
  bool active;

  DEVICE explicit Team(const Extent& extent) {
    row = i64{blockIdx.x} * blockDim.y + threadIdx.y;
    active = row < extent.rows;
    length = active ? extent.length : 0;
    if (!active) row = 0;
  }

  DEVICE bool leads() const { return active && threadIdx.x == 0; }

  /// Calls `visit(span)` for this thread's packs of the row.
  template <int N, class Visit>
  DEVICE void for_each(const Visit& visit) const {
#pragma unroll 1
    for (i64 first = threadIdx.x * N; first < length; first += blockDim.x * N) {
      visit(Span{first, static_cast<int>(least(N, length - first))});
    }
  }

  /// The total of each member's part, for all of them.
  template <class Total>
  static DEVICE Total total(Total part) {
#pragma unroll 1
    for (u32 distance = 1; distance < blockDim.x && distance < kWarp; distance *= 2) {
      const auto swap = [&](u32 word) { return __shfl_xor_sync(kWholeWarp, word, distance); };
      part = part + shuffled(part, swap);
    }
    if (blockDim.x <= kWarp) return part;

    __shared__ Total by_warp[kThreads / kWarp];
    const int warps = blockDim.x / kWarp;
    Total* const ours = by_warp + threadIdx.y * warps;
    if (threadIdx.x % kWarp == 0) ours[threadIdx.x / kWarp] = part;
    __syncthreads();
    part = ours[0];
#pragma unroll 1
    for (int warp = 1; warp < warps; ++warp) part = part + ours[warp];
    __syncthreads();
    return part;
  }
};

/// The total of the first `count` elements of some packs.
template <class Total, int N, class... T>
DEVICE Total total_of(int count, const Pack<T, N>&... packs) {
  Total total = Total::of(widen(packs[0])...);
#pragma unroll
  for (int i = 1; i < N; ++i) {
    if (i < count) total = total + Total::of(widen(packs[i])...);
  }
  return total;
}

/// Adds each element of some packs to a total of its own.
template <class Total, int N, class... T>
DEVICE void add_each(Total (&totals)[N], const Pack<T, N>&... packs) {
#pragma unroll
  for (int i = 0; i < N; ++i) totals[i] = totals[i] + Total::of(widen(packs[i])...);
}

}  // namespace sfumato::cuda::device
