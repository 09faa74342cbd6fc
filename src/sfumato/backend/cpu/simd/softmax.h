#pragma once

#include "sfumato/backend/cpu/strips.h"

// Attention keeps a column for each query, so a softmax runs down the rows and needs no shuffles.
// A weight is proportional to 2^(factor score).

namespace sfumato::cpu::simd {

/// Adds `factor` times a mask to a block of scores.
struct MaskBlock {
  Strips scores;  ///< [keys, queries]
  int64_t keys;
  int64_t queries;
  const float* mask;
  int64_t key_stride;
  bool varies_by_query;  ///< If it does, its queries are neighbours.
  float factor;
};

void add_mask(const MaskBlock& block);

/// One block of keys in a softmax that sees them a block at a time.
struct SoftmaxBlock {
  Strips scores;  ///< [keys, queries]; they become weights, relative to the new maxima.
  int64_t keys;
  int64_t queries;
  float factor;   ///< Positive.
  float* maxima;  ///< Of factor score so far, for each query.
  float* sums;    ///< Of the weights so far.
  Strips output;  ///< [output_rows, queries]; like the sums, it is rescaled to the new maxima.
  int64_t output_rows;
};

void softmax_block(const SoftmaxBlock& block);

/// The same, but the weights become words of Int16, as by `round_columns`. NaN is not kept.
void rounded_softmax_block(const SoftmaxBlock& block, float* weight_scales);

/// The softmax's last step, after all blocks.
void divide_columns(Strips output, int64_t rows, int64_t queries, const float* sums);

/// The same block on the way back.
struct SoftmaxGradientBlock {
  Strips scores;     ///< They become the weights.
  Strips gradients;  ///< Of the weights; they become those of the query-key products.
  int64_t keys;
  int64_t queries;
  const float* log_sums;      ///< In base 2.
  const float* expectations;  ///< For each query, the weighted mean of `gradients` over all keys.
  float factor;
  float scale;  ///< The same in base e.
};

void softmax_gradient_block(const SoftmaxGradientBlock& block);

}  // namespace sfumato::cpu::simd
