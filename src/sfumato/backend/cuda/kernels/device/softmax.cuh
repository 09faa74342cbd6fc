#pragma once

#include "teams.cuh"

// Softmax, alone and between the products of attention. A team reads its row twice. Each thread
// writes only what it has read itself, so the results may replace the inputs.

namespace sfumato::cuda::device {

/// The sum of exp(x - highest). A NaN shows in the sum.
struct Exponentials {
  f32 highest;
  f32 sum;

  static DEVICE Exponentials none() { return {-infinity(), 0}; }

  /// What to subtract, so that scores that are all hidden give zeros.
  static DEVICE f32 base(f32 highest) { return highest == -infinity() ? 0 : highest; }

  template <int N>
  static DEVICE Exponentials of(const Pack<f32, N>& scores) {
    Exponentials total = none();
#pragma unroll
    for (int i = 0; i < N; ++i) total.highest = fmaxf(total.highest, scores[i]);
#pragma unroll
    for (int i = 0; i < N; ++i) total.sum += __expf(scores[i] - base(total.highest));
    return total;
  }

  DEVICE Exponentials operator+(Exponentials other) const {
    const f32 top = fmaxf(highest, other.highest);
    return {top, sum * __expf(highest - base(top)) + other.sum * __expf(other.highest - base(top))};
  }
};

/// A row's scores: products times a scale, plus any mask, and minus infinity from `seen` on.
template <int N, class T>
struct ScoreRow {
  Row<T> products;
  Row<f32> mask;
  f32 scale;
  i64 seen;

  DEVICE Pack<f32, N> operator()(Span span) const {
    const auto given = products.template load<N>(span);
    const auto added = mask.data != nullptr ? mask.template load<N>(span) : Pack<f32, N>{};
    const i64 rest = least(seen - span.first, N);
    const int visible = rest < 0 ? 0 : static_cast<int>(rest);
    Pack<f32, N> scores;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      scores.set(i, i < visible ? widen(given[i]) * scale + added[i] : -infinity());
    }
    return scores;
  }

  DEVICE Exponentials exponentials(const Team& team) const {
    Exponentials total = Exponentials::none();
    team.for_each<N>([&](Span span) { total = total + Exponentials::of((*this)(span)); });
    return Team::total(total);
  }

  /// Stores `function` of each score.
  template <class Out, class Function>
  DEVICE void store(const Team& team, const Row<Out>& out, const Function& function) const {
    team.for_each<N>([&](Span span) {
      const Pack<f32, N> scores = (*this)(span);
      Pack<Out, N> results;
#pragma unroll
      for (int i = 0; i < N; ++i) results.set(i, function(scores[i]));
      out.store(span, results);
    });
  }
};

template <bool kLogarithmic, int N, class X, class Y>
KERNEL softmax(Extent extent, Rows<X> x, Rows<Y> y) {
  const Team team(extent);
  const ScoreRow<N, X> scores{x[team.row], {}, 1, team.length};
  const Exponentials total = scores.exponentials(team);
  const f32 divisor = kLogarithmic ? logf(total.sum) : 1 / total.sum;
  scores.store(team, y[team.row], [&](f32 score) {
    const f32 shifted = score - total.highest;
    return kLogarithmic ? shifted - divisor : __expf(shifted) * divisor;
  });
}

/// The rows are in row-major order, so the queries are innermost.
template <bool kMasked, int N, class T>
DEVICE ScoreRow<N, T> attention_scores(const Team& team, const ScoreRule& rule,
                                       const Rows<T>& products, const Rows<f32>& mask) {
  const i64 seen = rule.causal ? rule.first_query + team.row % rule.queries + 1 : team.length;
  return {products[team.row], kMasked ? mask[team.row] : Row<f32>{}, rule.scale,
          least(seen, team.length)};
}

template <bool kMasked, int N, class Product, class Weight>
KERNEL attention_softmax(Extent extent, ScoreRule rule, Rows<Product> products, Rows<f32> mask,
                         Rows<Weight> weights, Strided<f32> log_sum) {
  const Team team(extent);
  const auto scores = attention_scores<kMasked, N>(team, rule, products, mask);
  const Exponentials total = scores.exponentials(team);
  const f32 base = Exponentials::base(total.highest);
  const f32 factor = total.sum == 0 ? 0 : 1 / total.sum;
  scores.store(team, weights[team.row], [&](f32 score) { return __expf(score - base) * factor; });
  if (team.leads()) log_sum[team.row] = total.sum == 0 ? 0 : base + logf(total.sum);
}

template <bool kMasked, int N, class Product, class Output, class Dy, class DWeight, class Weight,
          class DProduct>
KERNEL attention_softmax_gradient(Extent extent, ScoreRule rule, Rows<Product> products,
                                  Rows<f32> mask, Strided<f32> log_sum, i64 width,
                                  Rows<Output> outputs, Rows<Dy> cotangents,
                                  Rows<DWeight> weights_gradient, Rows<Weight> weights,
                                  Rows<DProduct> products_gradient) {
  const Team team(extent);
  // The weighted mean of the weights' gradients equals this much shorter sum.
  const Row<Output> output = outputs[team.row];
  const Row<Dy> dy = cotangents[team.row];
  f32 mean = 0;
#pragma unroll 1
  for (i64 i = threadIdx.x; i < width; i += blockDim.x) mean += widen(output[i]) * widen(dy[i]);
  mean = Team::total(Sum<f32>{mean}).value;

  const auto scores = attention_scores<kMasked, N>(team, rule, products, mask);
  const f32 base = log_sum[team.row];
  const Row<DWeight> given = weights_gradient[team.row];
  const Row<Weight> weights_row = weights[team.row];
  const Row<DProduct> gradient_row = products_gradient[team.row];
  team.for_each<N>([&](Span span) {
    const auto slopes = given.template load<N>(span);
    const Pack<f32, N> values = scores(span);
    Pack<Weight, N> shares;
    Pack<DProduct, N> gradients;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const f32 share = __expf(values[i] - base);
      shares.set(i, share);
      gradients.set(i, share * (widen(slopes[i]) - mean) * rule.scale);
    }
    weights_row.store(span, shares);
    gradient_row.store(span, gradients);
  });
}

}  // namespace sfumato::cuda::device
