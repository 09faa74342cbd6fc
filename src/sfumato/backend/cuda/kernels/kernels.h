#pragma once

#include "sfumato/backend/cuda/kernels/launch.h"
#include "sfumato/ops/fused.h"

// Our own CUDA kernels: whole nodes, and the pieces that go around a library's product.
// Sums and statistics are in F32 or wider and in a fixed order, so bits repeat for one Target.

namespace sfumato::cuda {

/// True of every op that has neither a decomposition nor a product in it, and of those whose
/// kernels beat their decompositions.
bool has_kernel(const Node& node);

/// Inputs may have any strides. The types are read from the node, so a pass may narrow the inputs
/// or the result of a program or a norm to 16 bits.
Recipe recipe_for(const Target& target, const Node& node, std::span<const Strides> input_strides);

/// Many copies in one launch. Input 0 is a table of `count` rows of three int64: the offsets of a
/// target and of its source from output 0, and their bytes. `most_bytes` only shapes the grid.
Launch copy_many(const Target& target, int64_t count, int64_t most_bytes);

// Each piece appends launches to `recipe`. Views may have any strides and any mix of types. Only
// `group_norm` takes workspace.

/// Converts, and broadcasts `from`.
void copy(Recipe& recipe, const View& from, const View& to);

void fill(Recipe& recipe, double value, const View& to);

/// Adds `from`, which is broadcast, to `total`.
void accumulate(Recipe& recipe, const View& from, const View& total);

/// Runs a program in F32 over broadcast inputs. `to` may be one of them.
void map(Recipe& recipe, const op::Program& program, std::span<const View> inputs, const View& to);

/// What follows the product in `fused`. `rest` holds those of its bias and residual that it has.
/// `to` may be `product`, unless it is gated.
void matmul_epilogue(Recipe& recipe, const op::FusedMatmul& fused, const View& product,
                     std::span<const View> rest, const View& to);

/// The same, where `rest` holds those of the gain, bias and residual that it has.
void conv_epilogue(Recipe& recipe, const op::FusedConv& fused, const View& product,
                   std::span<const View> rest, const View& to);

/// activation(x * scale + shift), which with the results of `group_norm_coefficients` is the norm.
void scale_and_shift(Recipe& recipe, const View& x, const View& scale, const View& shift,
                     Fn activation, const View& to);

/// activation(group_norm(x)).
void group_norm(Recipe& recipe, const op::GroupNorm& settings, const View& x, const View& weight,
                const View& bias, Fn activation, const View& to);

/// Both are [N, C, H, W].
void resize_nearest(Recipe& recipe, const View& from, const View& to);

/// Query-key products [..., queries, keys] for a run of queries, and how they become scores.
struct Scores {
  View products;
  double scale = 1;
  std::optional<View> mask;  ///< Broadcasts to the products, and is added.
  bool causal = false;
  int64_t first_query = 0;  ///< The number of the run's first, which `causal` needs.
};

/// Writes the softmax to `weights`, which may be the products, and the log of its denominator to
/// `log_sum` [..., queries], in F32. A query that sees no key gives zeros in both.
void attention_softmax(Recipe& recipe, const Scores& scores, const View& weights,
                       const View& log_sum);

/// The tensors of the backward pass for one run of queries.
struct ScoresGradient {
  View log_sum;            ///< Read: F32 [..., queries].
  View output;             ///< Read: [..., queries, E].
  View output_gradient;    ///< Read: the same shape.
  View weights_gradient;   ///< Read: output_gradient valueᵀ, in the products' shape.
  View weights;            ///< Written: the softmax again. It may be the products.
  View products_gradient;  ///< Written, with the scale in it. It may be `weights_gradient`.
};

void attention_softmax_gradient(Recipe& recipe, const Scores& scores, const ScoresGradient& views);

}  // namespace sfumato::cuda
