// Attention and its gradient in F32, and the choice of their kernels.

#include "sfumato/backend/cpu/attention_heads.h"
#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/backend/cpu/simd/multiply.h"

namespace sfumato::cpu {
namespace {

// A block of scores, with the queries and their output, fits L1.
constexpr int64_t kKeys = 96;

// [B, L, H, size], as HeadRows reads it.
const Axes kHeadsInside{0, 2, 1, 3};

// [B, H, S, L]: a mask, laid out like the scores.
const Axes kQueriesInside{0, 1, 3, 2};

/// Keys and values arrive as strips, a matrix for each head.
struct FloatHeads : Heads {
  explicit FloatHeads(const Node& node) : Heads(node) {
    if (!settings.masked) return;
    const Shape& shape = node.inputs.back().shape();
    mask_strides = dense_strides(shape, kQueriesInside);
    for (int axis = 0; axis < 4; ++axis) {
      if (shape[axis] == 1) mask_strides[axis] = 0;
    }
  }

  ConstStrips packed(const float* tensor, int64_t head, int64_t key, int64_t size) const {
    return ConstStrips{tensor + head * strips_size(keys, size), strip_stride(keys)}.from(key, 0);
  }

  int64_t keys_seen_from(int64_t query) const {
    return settings.causal ? std::min(keys, query + kQueries) : keys;
  }

  /// The scores of the blocks from `key` and `query` on, which returns the number of keys.
  int64_t score(const Arguments& arguments, int64_t head, int64_t key, int64_t query,
                ConstStrips query_columns, Strips scores) const {
    const int64_t height = std::min(kKeys, keys_seen_from(query) - key);
    const int64_t width = std::min(kQueries, queries - query);
    simd::multiply({packed(arguments.input(1), head, key, key_size), query_columns, scores, height,
                    width, key_size});
    if (settings.masked) {
      const float* mask =
          arguments.input(arguments.inputs.size() - 1) + head / per_sample * mask_strides[0] +
          head % per_sample * mask_strides[1] + query * mask_strides[2] + key * mask_strides[3];
      simd::add_mask({scores, height, width, mask, mask_strides[3], mask_strides[2] != 0,
                      static_cast<float>(1 / settings.scale)});
    }
    for (int64_t i = 0; settings.causal && i < height; ++i) {
      for (int64_t j = 0; j < std::min(width, key + i - query); ++j) *scores.at(i, j) = -INFINITY;
    }
    return height;
  }

  Strides mask_strides;
};

struct Forward : FloatHeads {
  explicit Forward(const Node& node) : FloatHeads(node) {
    workspace.limit_to(count * ceil_div(queries, kQueries));
  }

  void run(const Arguments& arguments) const {
    const int64_t blocks = ceil_div(queries, kQueries);
    threads.each(count * blocks, [&](int64_t task, int thread) {
      attend(arguments, task / blocks, task % blocks * kQueries, thread);
    });
  }

  void attend(const Arguments& arguments, int64_t head, int64_t query, int thread) const {
    const Strips columns = query_columns.in(arguments, thread);
    const Strips weights = scores.in(arguments, thread);
    const Strips output = output_columns.in(arguments, thread);
    const auto source = block(arguments.input(0), head, query, key_size);
    source.to_columns(staging.in(arguments, thread), columns);
    Running running;
    for (int64_t key = 0; key < keys_seen_from(query); key += kKeys) {
      const int64_t height = score(arguments, head, key, query, columns, weights);
      simd::softmax_block({weights, height, source.count, score_factor(), running.maxima.data(),
                           running.sums.data(), output, key > 0 ? value_size : 0});
      simd::multiply({packed(arguments.input(2), head, key, value_size), weights, output,
                      value_size, source.count, height, /*a_is_transposed=*/true,
                      /*accumulate=*/key > 0});
    }
    finish(arguments, head, query, running, output, staging.in(arguments, thread));
  }

  Scratch query_columns = scratch(key_size, kQueries);
  Scratch scores = scratch(kKeys, kQueries);
  Scratch staging = scratch(kQueries, std::max(key_size, value_size));
  Scratch output_columns = scratch(value_size, kQueries);
};

/// A task is a whole head, so the sums over its queries need no locks and have one order.
struct Gradient : FloatHeads {
  explicit Gradient(const Node& node) : FloatHeads(node) { workspace.limit_to(count); }

  void run(const Arguments& arguments) const {
    threads.each(count, [&](int64_t head, int thread) {
      const Strips dk = key_gradient.in(arguments, thread);
      const Strips dv = value_gradient.in(arguments, thread);
      std::fill_n(dk.data, strips_size(keys, key_size), 0.F);
      std::fill_n(dv.data, strips_size(keys, value_size), 0.F);
      for (int64_t query = 0; query < queries; query += kQueries) {
        pull_back(arguments, head, query, thread);
      }
      rows(arguments.output(1), head, keys, key_size).copy_from(dk);
      rows(arguments.output(2), head, keys, value_size).copy_from(dv);
    });
  }

  void pull_back(const Arguments& arguments, int64_t head, int64_t query, int thread) const {
    const auto own = [&](const Scratch& matrix) { return matrix.in(arguments, thread); };
    const auto q = block(arguments.input(0), head, query, key_size);
    const auto dy = block(arguments.input(5), head, query, value_size);
    q.to_columns(own(query_rows), own(query_columns));
    dy.to_columns(own(dy_rows), own(dy_columns));
    const auto [log_sums, expectations] = statistics(arguments, head, query);
    const Strips p = own(scores);
    const Strips ds = own(score_gradients);
    for (int64_t key = 0; key < keys_seen_from(query); key += kKeys) {
      const int64_t height = score(arguments, head, key, query, own(query_columns), p);
      simd::multiply({packed(arguments.input(2), head, key, value_size), own(dy_columns), ds,
                      height, q.count, value_size});
      simd::softmax_gradient_block({p, ds, height, q.count, log_sums.data(), expectations.data(),
                                    score_factor(), static_cast<float>(settings.scale)});
      simd::multiply({packed(arguments.input(1), head, key, key_size), ds, own(dq_columns),
                      key_size, q.count, height, /*a_is_transposed=*/true, /*accumulate=*/key > 0});
      simd::multiply({ds, own(query_rows), own(key_gradient).from(key, 0), height, key_size,
                      q.count,
                      /*a_is_transposed=*/false, /*accumulate=*/true});
      simd::multiply({p, own(dy_rows), own(value_gradient).from(key, 0), height, value_size,
                      q.count,
                      /*a_is_transposed=*/false, /*accumulate=*/true});
    }
    block(arguments.output(0), head, query, key_size)
        .from_columns(own(dq_columns), own(query_rows));
  }

  Scratch query_columns = scratch(key_size, kQueries);
  Scratch query_rows = scratch(kQueries, key_size);
  Scratch dy_columns = scratch(value_size, kQueries);
  Scratch dy_rows = scratch(kQueries, value_size);
  Scratch scores = scratch(kKeys, kQueries);
  Scratch score_gradients = scratch(kKeys, kQueries);
  Scratch dq_columns = scratch(key_size, kQueries);
  Scratch key_gradient = scratch(keys, key_size);
  Scratch value_gradient = scratch(keys, value_size);
};

bool accepts(const Node& node) {
  return (node.op == &op::attention || node.op == &op::attention_gradient) &&
         is_f32_arithmetic(node);
}

Kernel prepare(const Node& node, InputStrides strides, Precision precision) {
  const auto integer = precision != Precision::F32 ? integer_attention(node) : std::nullopt;
  Kernel kernel = integer                     ? *integer
                  : node.op == &op::attention ? kernel_of("attention", Forward(node))
                                              : kernel_of("attention gradient", Gradient(node));
  const auto order_of = [](const TensorType& type) {
    return type.rank() == 4 ? kHeadsInside : all_axes(type.rank());
  };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const TensorType& type = node.inputs[i].type();
    const bool is_mask = node.attributes.as<op::Attention>().masked && i + 1 == node.inputs.size();
    kernel.conversions.push_back(
        !integer && (i == 1 || i == 2)
            ? to_strips(type, strides[i], {{0, 1}, {2}, 3})
            : to_dense(type, strides[i], is_mask ? kQueriesInside : order_of(type)));
  }
  for (const TensorType& type : node.types) {
    kernel.output_strides.push_back(dense_strides(type.shape, order_of(type)));
  }
  return kernel;
}

}  // namespace

const KernelFamily kAttention{accepts, prepare_in_f32<prepare>, prepare};

}  // namespace sfumato::cpu
