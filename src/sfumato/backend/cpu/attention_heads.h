#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "sfumato/backend/cpu/kernels.h"
#include "sfumato/backend/cpu/simd/rows.h"
#include "sfumato/backend/cpu/simd/softmax.h"
#include "sfumato/backend/cpu/workspace.h"
#include "sfumato/ops/attention.h"

// What the kernels of attention share. They take a block of queries and a block of keys at a time,
// so that memory is linear in the length. Scores are held as [keys, queries]: as strips, the
// softmax then runs down columns, and no head size needs padding.

namespace sfumato::cpu {

constexpr int64_t kQueries = 64;

using PerQuery = std::array<float, kQueries>;

/// Rows of one head, in a tensor stored as [B, L, H, size]: as the projections write heads, and the
/// next one reads them.
template <class T>
struct HeadRows {
  T* data;
  int64_t stride;
  int64_t count;
  int64_t size;

  T* row(int64_t index) const { return data + index * stride; }

  HeadRows part(int64_t first, int64_t most) const {
    return {row(first), stride, std::min(most, count - first), size};
  }

  void copy_to(Strips target) const { simd::copy_to_strips(data, stride, count, size, target); }

  void copy_from(ConstStrips source) const {
    for (int64_t j = 0; j < size; j += kPanel) {
      simd::finish({source.from(0, j), count, std::min(kPanel, size - j), data + j, stride});
    }
  }

  /// Writes them as columns, by way of `staging`, which keeps them as rows.
  void to_columns(Strips staging, Strips columns) const {
    copy_to(staging);
    simd::transpose(staging, count, size, columns);
  }

  void from_columns(ConstStrips columns, Strips staging) const {
    simd::transpose(columns, size, count, staging);
    copy_from(staging);
  }
};

struct Heads {
  /// A matrix of strips for each thread.
  struct Scratch {
    Workspace::PerThread<float> array;
    int64_t rows;

    Strips in(const Arguments& arguments, int64_t thread) const {
      return {array.in(arguments, thread), strip_stride(rows)};
    }
  };

  /// The state of a softmax between blocks of keys.
  struct Running {
    Running() { maxima.fill(std::numeric_limits<float>::lowest()); }

    PerQuery maxima;  ///< Finite, as a whole block may be masked.
    PerQuery sums{};
  };

  /// What the gradient needs to know of each query, as simd::SoftmaxGradientBlock names it.
  struct Statistics {
    PerQuery log_sums{};
    PerQuery expectations{};
  };

  explicit Heads(const Node& node)
      : settings(node.attributes.as<op::Attention>()),
        per_sample(node.inputs[0].size(1)),
        count(node.inputs[0].size(0) * per_sample),
        queries(node.inputs[0].size(2)),
        keys(node.inputs[1].size(2)),
        key_size(node.inputs[1].size(3)),
        value_size(node.inputs[2].size(3)) {}

  Scratch scratch(int64_t rows, int64_t columns) {
    return {workspace.per_thread(strips_size(rows, columns), threads), rows};
  }

  template <class T>
  HeadRows<T> rows(T* tensor, int64_t head, int64_t length, int64_t size) const {
    return {tensor + (head / per_sample * length * per_sample + head % per_sample) * size,
            per_sample * size, length, size};
  }

  /// The block from `query` on, of a tensor that has a row for each query.
  template <class T>
  HeadRows<T> block(T* tensor, int64_t head, int64_t query, int64_t size) const {
    return rows(tensor, head, queries, size).part(query, kQueries);
  }

  /// Turns a product of a query and a key into a base-2 score.
  float score_factor() const {
    return static_cast<float>(settings.scale) * std::numbers::log2e_v<float>;
  }

  /// Ends a block's softmax, and writes its results. `output` is [value_size, queries].
  void finish(const Arguments& arguments, int64_t head, int64_t query, Running running,
              Strips output, Strips staging) const {
    auto& [maxima, sums] = running;
    const HeadRows<float> target = block(arguments.output(0), head, query, value_size);
    float* log_sums = arguments.output(1) + head * queries + query;
    for (int64_t i = 0; i < target.count; ++i) {
      if (sums[i] == 0) {  // A query that saw no key gives zeros.
        sums[i] = 1;
        maxima[i] = 0;
      }
      log_sums[i] = maxima[i] * std::numbers::ln2_v<float> + std::log(sums[i]);
    }
    simd::divide_columns(output, value_size, target.count, sums.data());
    target.from_columns(output, staging);
  }

  Statistics statistics(const Arguments& arguments, int64_t head, int64_t query) const {
    const auto y = block(arguments.input(3), head, query, value_size);
    const auto dy = block(arguments.input(5), head, query, value_size);
    const float* log_sums = arguments.input(4) + head * queries + query;
    Statistics result;
    for (int64_t i = 0; i < y.count; ++i) {
      result.log_sums[i] = log_sums[i] * std::numbers::log2e_v<float>;
      result.expectations[i] = std::transform_reduce(y.row(i), y.row(i) + y.size, dy.row(i), 0.F);
    }
    return result;
  }

  op::Attention settings;
  int64_t per_sample;
  int64_t count;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
  Threads threads;
  Workspace workspace;
};

/// The kernel in Int16, which reads keys and values as it does queries. Nothing for a node with a
/// mask, or with heads too small to gain.
std::optional<Kernel> integer_attention(const Node& node);

}  // namespace sfumato::cpu
