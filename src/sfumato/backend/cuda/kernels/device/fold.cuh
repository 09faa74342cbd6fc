#pragma once

#include "teams.cuh"

// Reductions over any axes, in any layout. Blocks along y split each result's terms among them, and
// write a partial result each.

namespace sfumato::cuda::device {

/// A tensor in two walks: over the axes that are kept, and over those that are folded.
template <class T>
struct Folded {
  Strided<T> kept;
  Indexer folded;
};

template <class Out, class Total>
DEVICE void write(Out& out, const Total& total) {
  if constexpr (kSame<Out, Total>) {
    out = total;
  } else {
    out = convert<Out>(total.value);
  }
}

template <class T, int N>
DEVICE Pack<T, N> load_terms(const Folded<T>& x, i64 result, Span terms) {
  return Pack<T, N>::load(&x.kept[result] + offset_of(terms.first, x.folded), x.folded.step,
                          terms.count);
}

/// For terms that are neighbours in memory: a team for each result.
template <class Total, int N, class Out, class... In>
KERNEL fold_rows(Extent extent, Runs terms, Rows<Out> out, Folded<In>... in) {
  const Team team(extent);
  Total total = Total::none();
  const i64 packs = team.active ? terms.packs : 0;
#pragma unroll 1
  for (i64 pack = blockIdx.y * blockDim.x + threadIdx.x; pack < packs;
       pack += gridDim.y * blockDim.x) {
    const Span span = span_of<N>(pack, terms);
    total = total + total_of<Total, N>(span.count, load_terms<In, N>(in, team.row, span)...);
  }
  total = Team::total(total);
  if (team.leads()) write(out[team.row][blockIdx.y], total);
}

/// For results that are neighbours, as the channels of channels-last pixels are: threads along x
/// take a pack of results each, and those along y share the terms.
template <class Total, int N, class Out, class... In>
KERNEL fold_columns(i64 terms, Runs results, Rows<Out> out, Folded<In>... in) {
  const Span span = span_of<N>(thread_number(), results);
  Total totals[N];
#pragma unroll
  for (Total& total : totals) total = Total::none();
#pragma unroll 1
  for (i64 term = blockIdx.y * blockDim.y + threadIdx.y; term < terms && span.count > 0;
       term += gridDim.y * blockDim.y) {
    add_each(totals, in.kept.template load<N>(span, offset_of(term, in.folded))...);
  }

  // By thread along y, element of the pack and thread along x.
  __shared__ Total parts[kThreads * N];
  const int width = blockDim.x * N;
#pragma unroll
  for (int i = 0; i < N; ++i) parts[threadIdx.y * width + i * blockDim.x + threadIdx.x] = totals[i];
  __syncthreads();
#pragma unroll 1
  for (int half = kThreads * N / 2; half >= width; half /= 2) {
#pragma unroll 1
    for (int i = threadIdx.y * blockDim.x + threadIdx.x; i < half; i += kThreads) {
      parts[i] = parts[i] + parts[i + half];
    }
    __syncthreads();
  }
#pragma unroll 1
  for (int i = threadIdx.y; i < span.count; i += blockDim.y) {
    write(out[span.first + i][blockIdx.y], parts[i * blockDim.x + threadIdx.x]);
  }
}

/// Running sums. A team is at most a warp, and takes N elements for each member at a time.
template <int N, class T, class Y>
KERNEL cumsum(Extent extent, Rows<T> x, Rows<Y> y) {
  const Team team(extent);
  const Row<T> in = x[team.row];
  const Row<Y> out = y[team.row];
  Wide<T> carry = 0;
#pragma unroll 1
  for (i64 start = 0; start < extent.length; start += blockDim.x * N) {
    const i64 first = start + threadIdx.x * N;
    const Span span{first,
                    first < team.length ? static_cast<int>(least(N, team.length - first)) : 0};
    const Pack<T, N> pack = in.template load<N>(span);

    // The sum of the members up to this one, and then of those before it.
    Wide<T> sum = total_of<Sum<Wide<T>>, N>(N, pack).value;
#pragma unroll 1
    for (u32 distance = 1; distance < blockDim.x; distance *= 2) {
      const Wide<T> lower = __shfl_up_sync(kWholeWarp, sum, distance, blockDim.x);
      if (threadIdx.x >= distance) sum = fn::add(sum, lower);
    }
    const Wide<T> before = __shfl_up_sync(kWholeWarp, sum, 1, blockDim.x);
    Wide<T> running = threadIdx.x == 0 ? carry : fn::add(carry, before);
    carry = fn::add(carry, __shfl_sync(kWholeWarp, sum, blockDim.x - 1, blockDim.x));

    Pack<Y, N> sums;
#pragma unroll
    for (int i = 0; i < N; ++i) sums.set(i, running = fn::add(running, widen(pack[i])));
    out.store(span, sums);
  }
}

}  // namespace sfumato::cuda::device
