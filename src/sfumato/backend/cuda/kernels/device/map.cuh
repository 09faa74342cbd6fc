#pragma once

#include "functions.cuh"
#include "tensors.cuh"

// Elementwise programs, of which a copy is the shortest.

namespace sfumato::cuda::device {

template <class Program, class Out, int N, class... In>
DEVICE Pack<Out, N> evaluate(const Constants& constants, int count, i32* fault,
                             const Pack<In, N>&... in) {
  Pack<Out, N> results;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    bool divides_by_zero = false;
    results.set(i, Program::run(constants, divides_by_zero, in[i]...));
    if (divides_by_zero && i < count) *fault = kDivisionByZero;
  }
  return results;
}

template <class Program, int N, class Out, class... In>
KERNEL map(Runs runs, Constants constants, i32* fault, Strided<Out> out, Strided<In>... in) {
  const Span span = span_of<N>(thread_number(), runs);
  if (span.count == 0) return;
  out.store(span,
            evaluate<Program, Out, N>(constants, span.count, fault, in.template load<N>(span)...));
}

template <int N, class T>
KERNEL fill(Runs runs, u64 bits, Strided<T> out) {
  Pack<T, N> pack;
#pragma unroll
  for (int i = 0; i < N; ++i) pack.set(i, bit_cast<Pack<T, 8 / sizeof(T)>>(bits)[0]);
  out.store(span_of<N>(thread_number(), runs), pack);
}

/// Copies a batch of matrices whose rows are stored as the columns of `to`. A tile passes through
/// shared memory, so that both sides are coalesced.
template <class From, class To>
KERNEL transpose(Extent extent, Tiles tiles, Rows<From> from, Rows<To> to) {
  constexpr int kTile = kTransposeTile;
  constexpr int kRowsAtOnce = kThreads / kTile;
  __shared__ To tile[kTile][kTile + (sizeof(To) < 4 ? 4 / sizeof(To) : 1)];  // One bank apart.

  const i64 matrix = blockIdx.x / tiles.by_in_matrix;
  const i64 number = blockIdx.x - matrix * tiles.in_matrix;
  const i64 tile_row = number / tiles.by_in_row;
  const i64 top = tile_row * kTile;
  const i64 left = (number - tile_row * tiles.in_row) * kTile;
  const i64 height = extent.rows - top;
  const i64 width = extent.length - left;
  const int x = threadIdx.x;

  const Row<From> source = from[matrix];
#pragma unroll
  for (int i = 0; i < kTile; i += kRowsAtOnce) {
    const int y = i + threadIdx.y;
    if (y < height && x < width) tile[y][x] = convert<To>((&source[top + y])[left + x]);
  }
  __syncthreads();
  const Row<To> target = to[matrix];
#pragma unroll
  for (int i = 0; i < kTile; i += kRowsAtOnce) {
    const int y = i + threadIdx.y;
    if (y < width && x < height) (&target[left + y])[top + x] = tile[x][y];
  }
}

/// Blocks along x take a copy each, and those along y share it.
template <class Byte>
KERNEL copy_many(const ByteCopy* copies, Byte* base) {
  constexpr int kBytes = 16;
  const ByteCopy copy = copies[blockIdx.x];
  const Row<Byte> from{base + copy.source, 1};
  const Row<Byte> to{base + copy.target, 1};
#pragma unroll 1
  for (i64 first = (blockIdx.y * kThreads + threadIdx.x) * kBytes; first < copy.bytes;
       first += gridDim.y * kThreads * kBytes) {
    const Span span{first, static_cast<int>(least(kBytes, copy.bytes - first))};
    to.store(span, from.template load<kBytes>(span));
  }
}

}  // namespace sfumato::cuda::device
