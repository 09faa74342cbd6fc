#include "sfumato/backend/cpu/simd/softmax.h"

#include <cmath>

#include "sfumato/backend/cpu/simd/integer_columns.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sfumato/backend/cpu/simd/softmax.cpp"
#include <hwy/foreach_target.h>

#include "sfumato/backend/cpu/simd/dispatch.h"
#include "sfumato/backend/cpu/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {
namespace {

/// Four running maxima hide the instruction's latency.
HWY_INLINE Vector column_maximum(const float* scores, int64_t keys) {
  const Vector start = load(scores);
  Vector maxima[4] = {start, start, start, start};
  int64_t key = 0;
  for (; key + 4 <= keys; key += 4) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) maxima[i] = hn::Max(maxima[i], load(scores + (key + i) * kStrip));
  }
  for (; key < keys; ++key) maxima[0] = hn::Max(maxima[0], load(scores + key * kStrip));
  return hn::Max(hn::Max(maxima[0], maxima[1]), hn::Max(maxima[2], maxima[3]));
}

HWY_INLINE void scale_column(float* column, int64_t rows, Vector factor) {
  for (int64_t row = 0; row < rows; ++row) {
    store(hn::Mul(load(column + row * kStrip), factor), column + row * kStrip);
  }
}

/// Moves what is summed so far to new maxima, and adds `sum`, which is relative to those.
HWY_INLINE void advance(const SoftmaxBlock& block, int64_t query, Vector maximum, Vector sum) {
  const Vector rescale = exp2(hn::Sub(load(block.maxima + query), maximum));
  store(maximum, block.maxima + query);
  store(hn::MulAdd(load(block.sums + query), rescale, sum), block.sums + query);
  scale_column(block.output.at(0, query), block.output_rows, rescale);
}

}  // namespace

void add_mask(const MaskBlock& block) {
  const auto [scores, keys, queries, mask, key_stride, varies_by_query, factor] = block;
  for (int64_t query = 0; query < queries; query += kLanes) {
    float* score = scores.at(0, query);
    for (int64_t key = 0; key < keys; ++key, score += kStrip) {
      const float* row = mask + key * key_stride;
      const Vector addend = varies_by_query ? load(row + query, queries - query) : splat(*row);
      store(hn::MulAdd(addend, splat(factor), load(score)), score);
    }
  }
}

void softmax_block(const SoftmaxBlock& block) {
  const auto [all_scores, keys, queries, factor, maxima, sums, all_output, output_rows] = block;
  for (int64_t query = 0; query < queries; query += kLanes) {
    float* scores = all_scores.at(0, query);
    const Vector maximum =
        hn::Max(load(maxima + query), hn::Mul(column_maximum(scores, keys), splat(factor)));
    Vector sum = splat(0);
#pragma GCC unroll 4
    for (int64_t key = 0; key < keys; ++key) {
      const Vector weight = exp2(hn::MulSub(load(scores + key * kStrip), splat(factor), maximum));
      store(weight, scores + key * kStrip);
      sum = hn::Add(sum, weight);
    }
    advance(block, query, maximum, sum);
  }
}

void rounded_softmax_block(const SoftmaxBlock& block, float* weight_scales) {
  const Vector factor = splat(block.factor);
  for (int64_t query = 0; query < block.queries; query += kLanes) {
    float* scores = block.scores.at(0, query);
    // Weights are relative to the block's own peak, so that a block of small ones keeps its bits.
    const Vector peak = column_maximum(scores, block.keys);
    Vector sums[2] = {splat(0), splat(0)};
    const auto weight = [&](Vector score, int half) HWY_ATTR {
      // Subtracting first keeps the weights within their bits, however large the scores are.
      const Vector exponent = hn::MulAdd(hn::Sub(score, peak), factor, splat(kRoundedBits));
      const auto [power, fraction] = split_exponent(hn::Max(exponent, splat(-32)));
      const Vector rest = rough_exp2(fraction);
      sums[half] = hn::MulAdd(power, rest, sums[half]);
      return rounded(power, rest);
    };
    replace_by_words(scores, pad_to_words(scores, block.keys, splat(-INFINITY)), weight);
    const Vector before = load(block.maxima + query);
    const Vector maximum = hn::Max(before, hn::Mul(peak, factor));
    const Vector lead = hn::Max(hn::NegMulAdd(peak, factor, before), splat(0));
    const Vector scale = exp2(hn::Sub(splat(-kRoundedBits), lead));
    store(scale, weight_scales + query);
    advance(block, query, maximum, hn::Mul(hn::Add(sums[0], sums[1]), scale));
  }
}

void divide_columns(Strips output, int64_t rows, int64_t queries, const float* sums) {
  for (int64_t query = 0; query < queries; query += kLanes) {
    scale_column(output.at(0, query), rows, hn::Div(splat(1), load(sums + query)));
  }
}

void softmax_gradient_block(const SoftmaxGradientBlock& block) {
  const Vector factor = splat(block.factor);
  const Vector scale = splat(block.scale);
  for (int64_t query = 0; query < block.queries; query += kLanes) {
    const Vector log_sum = load(block.log_sums + query);
    const Vector expectation = load(block.expectations + query);
    float* score = block.scores.at(0, query);
    float* gradient = block.gradients.at(0, query);
    for (int64_t left = block.keys; left > 0; --left, score += kStrip, gradient += kStrip) {
      const Vector weight = exp2(hn::MulSub(load(score), factor, log_sum));
      store(weight, score);
      store(hn::Mul(hn::Mul(weight, scale), hn::Sub(load(gradient), expectation)), gradient);
    }
  }
}

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sfumato::cpu::simd {

SFUMATO_DISPATCH(add_mask, (const MaskBlock& block), (block))
SFUMATO_DISPATCH(softmax_block, (const SoftmaxBlock& block), (block))
SFUMATO_DISPATCH(rounded_softmax_block, (const SoftmaxBlock& block, float* weight_scales),
                 (block, weight_scales))
SFUMATO_DISPATCH(divide_columns, (Strips output, int64_t rows, int64_t queries, const float* sums),
                 (output, rows, queries, sums))
SFUMATO_DISPATCH(softmax_gradient_block, (const SoftmaxGradientBlock& block), (block))

}  // namespace sfumato::cpu::simd
#endif
