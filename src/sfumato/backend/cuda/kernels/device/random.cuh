#pragma once

#include "tensors.cuh"

// Philox4x32-10, with the same bits as on the CPU. Each sample is a run, and a pack has the four
// values of one counter.

namespace sfumato::cuda::device {

constexpr int kDraws = 4;

DEVICE Pack<f32, kDraws> draw_uniform(i64 pack, const Runs& samples, const Rows<i64>& keys,
                                      u32 stream) {
  const i64 sample = pack / samples.by_packs_in_run;
  const u64 seed = keys[sample][0];
  const u64 number = keys[sample][1];
  u32 x[] = {static_cast<u32>(pack - sample * samples.packs_in_run), stream,
             static_cast<u32>(number), static_cast<u32>(number >> 32)};
#pragma unroll
  for (u32 round = 0; round < 10; ++round) {
    const u64 first = u64{0xD2511F53} * x[0];
    const u64 second = u64{0xCD9E8D57} * x[2];
    x[0] = (second >> 32) ^ x[1] ^ (seed + round * 0x9E3779B9);
    x[1] = second;
    x[2] = (first >> 32) ^ x[3] ^ ((seed >> 32) + round * 0xBB67AE85);
    x[3] = first;
  }
  Pack<f32, kDraws> draws;
#pragma unroll
  for (int i = 0; i < kDraws; ++i) draws.set(i, static_cast<f32>(x[i] >> 8) * 0x1p-24F);
  return draws;
}

template <class Y>
KERNEL random_uniform(Runs samples, u32 stream, Rows<i64> keys, Row<Y> y) {
  const Span span = span_of<kDraws>(thread_number(), samples);
  if (span.count == 0) return;
  y.store(span, converted<Y>(draw_uniform(thread_number(), samples, keys, stream)));
}

/// Both tensors are row-major.
template <class X, class Y>
KERNEL dropout(Runs samples, u32 stream, Rows<i64> keys, f32 rate, Row<X> x, Row<Y> y) {
  const Span span = span_of<kDraws>(thread_number(), samples);
  if (span.count == 0) return;
  const auto values = x.template load<kDraws>(span);
  const auto draws = draw_uniform(thread_number(), samples, keys, stream);
  const f32 factor = 1 / (1 - rate);
  Pack<Y, kDraws> results;
#pragma unroll
  for (int i = 0; i < kDraws; ++i) results.set(i, draws[i] < rate ? 0 : widen(values[i]) * factor);
  y.store(span, results);
}

}  // namespace sfumato::cuda::device
