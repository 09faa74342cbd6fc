#pragma once

#include "fold.cuh"

// The statistics of the norms, in F32. A fold gives partial moments for each channel, the kernels
// here turn them into coefficients, and a map applies those. Layer norm does all in one.

namespace sfumato::cuda::device {

/// The part of `count` terms in a total of `all`.
DEVICE f32 share_of(f32 count, f32 all) { return all == 0 ? 0 : __fdividef(count, all); }

/// Combined by the rule of Chan, Golub and LeVeque, which a large mean does not upset.
struct Moments {
  f32 count;
  f32 mean;
  f32 squares;  ///< The sum of the squared deviations.

  static DEVICE Moments none() { return {}; }
  static DEVICE Moments of(f32 x) { return {1, x, 0}; }

  DEVICE Moments operator+(const Moments& other) const {
    const f32 share = share_of(other.count, count + other.count);
    const f32 gap = other.mean - mean;
    return {count + other.count, mean + gap * share,
            squares + other.squares + gap * (count * share) * gap};
  }

  DEVICE f32 inverse_deviation(f32 epsilon) const { return rsqrtf(squares / count + epsilon); }
};

/// All that a norm's gradient needs of x and dy, from one pass.
struct JointMoments {
  Moments x;
  f32 dy_mean;
  f32 products;  ///< The sum of the products of both deviations.

  static DEVICE JointMoments none() { return {}; }
  static DEVICE JointMoments of(f32 x, f32 dy) { return {Moments::of(x), dy, 0}; }

  DEVICE JointMoments operator+(const JointMoments& other) const {
    const f32 share = share_of(other.x.count, x.count + other.x.count);
    const f32 gap = other.dy_mean - dy_mean;
    return {x + other.x, dy_mean + gap * share,
            products + other.products + gap * (x.count * share) * (other.x.mean - x.mean)};
  }
};

/// The sums of dy times the normalised x, and of dy: the gradients of the weight and the bias.
struct GradientSums {
  f32 weight;
  f32 bias;

  static DEVICE GradientSums none() { return {}; }
  static DEVICE GradientSums of(f32 x, f32 dy, f32 mean, f32 inverse_deviation = 1) {
    return {dy * (x - mean) * inverse_deviation, dy};
  }
  DEVICE GradientSums operator+(GradientSums other) const {
    return {weight + other.weight, bias + other.bias};
  }
};

/// The total of this team's row of partial results, or of the part of each that `pick` gives.
template <class Partial, class Pick>
DEVICE auto total_of_row(const Team& team, const Partial* partials, const Pick& pick) {
  const Partial* row = partials + team.row * team.length;
  auto total = pick(Partial::none());
  team.for_each<1>([&](Span span) { total = total + pick(row[span.first]); });
  return Team::total(total);
}

template <class Partial>
DEVICE Partial total_of_row(const Team& team, const Partial* partials) {
  return total_of_row(team, partials, [](const Partial& partial) { return partial; });
}

template <class Mean, class Variance>
KERNEL finish_statistics(Extent extent, const Moments* partials, Mean* mean, Variance* variance) {
  const Team team(extent);
  const Moments moments = total_of_row(team, partials);
  if (!team.leads()) return;
  mean[team.row] = convert<Mean>(moments.mean);
  variance[team.row] = convert<Variance>(moments.squares / moments.count);
}

template <class Weight, class Bias>
KERNEL finish_gradient_sums(Extent extent, const GradientSums* partials, Weight* weight,
                            Bias* bias) {
  const Team team(extent);
  const GradientSums sums = total_of_row(team, partials);
  if (!team.leads()) return;
  weight[team.row] = convert<Weight>(sums.weight);
  bias[team.row] = convert<Bias>(sums.bias);
}

/// A team for each group of each sample.
struct GroupTeam : Team {
  i64 channels;

  DEVICE explicit GroupTeam(const Groups& groups)
      : Team({groups.count, groups.channels * groups.splits}), channels(groups.channels) {}

  /// Calls `visit` with the place in [N, C] of each of this thread's channels.
  template <class Visit>
  DEVICE void for_each_channel(const Visit& visit) const {
#pragma unroll 1
    for (i64 i = threadIdx.x; active && i < channels; i += blockDim.x) visit(row * channels + i);
  }
};

/// The norm is x * scale + shift.
template <class Weight, class Bias, class Scale, class Shift>
KERNEL group_coefficients(Groups groups, const Moments* partials, Strided<Weight> weight,
                          Strided<Bias> bias, Scale* scale, Shift* shift) {
  const GroupTeam team(groups);
  const Moments moments = total_of_row(team, partials);
  const f32 inverse_deviation = moments.inverse_deviation(groups.epsilon);
  team.for_each_channel([&](i64 channel) {
    const Scale factor = convert<Scale>(inverse_deviation * convert<f32>(weight[channel]));
    scale[channel] = factor;
    shift[channel] = convert<Shift>(convert<f32>(bias[channel]) - moments.mean * widen(factor));
  });
}

/// The gradient of x is dy * dy_scale + x * x_scale + shift.
template <class Weight>
KERNEL group_gradient_coefficients(Groups groups, const JointMoments* partials,
                                   Strided<Weight> weight, Strided<GradientSums> sums,
                                   f32* dy_scale, f32* x_scale, f32* shift) {
  const GroupTeam team(groups);
  const Moments moments =
      total_of_row(team, partials, [](const JointMoments& partial) { return partial.x; });
  const f32 inverse_deviation = moments.inverse_deviation(groups.epsilon);
  GradientSums weighted{};
  team.for_each_channel([&](i64 channel) {
    GradientSums own{};
#pragma unroll 8
    for (i64 split = 0; split < groups.splits; ++split) {
      const JointMoments& part = partials[channel * groups.splits + split];
      const f32 dy = part.dy_mean * part.x.count;
      own = own + GradientSums{part.products + dy * (part.x.mean - moments.mean), dy};
    }
    own.weight *= inverse_deviation;
    sums[channel] = own;
    const f32 factor = convert<f32>(weight[channel]);
    dy_scale[channel] = inverse_deviation * factor;
    weighted = weighted + GradientSums{own.weight * factor, own.bias * factor};
  });
  weighted = Team::total(weighted);
  const f32 slope = -inverse_deviation * inverse_deviation * weighted.weight / moments.count;
  const f32 offset = -inverse_deviation * weighted.bias / moments.count - slope * moments.mean;
  team.for_each_channel([&](i64 channel) {
    x_scale[channel] = slope;
    shift[channel] = offset;
  });
}

// A layer norm reads each row twice, the second time from the cache.

template <int N, class X, class Weight, class Bias, class Y>
KERNEL layer_norm(Extent extent, f32 epsilon, Rows<X> inputs, Row<Weight> weight, Row<Bias> bias,
                  Rows<Y> outputs) {
  const Team team(extent);
  const Row<X> x = inputs[team.row];
  const Row<Y> y = outputs[team.row];
  Moments moments{};
  team.for_each<N>([&](Span span) {
    moments = moments + total_of<Moments, N>(span.count, x.template load<N>(span));
  });
  moments = Team::total(moments);
  const f32 inverse_deviation = moments.inverse_deviation(epsilon);
  team.for_each<N>([&](Span span) {
    const auto values = x.template load<N>(span);
    const auto weights = weight.template load<N>(span);
    const auto biases = bias.template load<N>(span);
    Pack<Y, N> results;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const f32 normal = (widen(values[i]) - moments.mean) * inverse_deviation;
      results.set(i, normal * convert<f32>(weights[i]) + convert<f32>(biases[i]));
    }
    y.store(span, results);
  });
}

/// Also writes each row's statistics, from which a fold makes the other two gradients.
template <int N, class X, class Weight, class Dy, class Dx>
KERNEL layer_norm_gradient(Extent extent, f32 epsilon, Rows<X> inputs, Row<Weight> weight,
                           Rows<Dy> cotangents, Rows<Dx> gradients, f32* means,
                           f32* inverse_deviations) {
  const Team team(extent);
  const Row<X> x = inputs[team.row];
  const Row<Dy> dy = cotangents[team.row];
  const Row<Dx> dx = gradients[team.row];
  const auto weighted_dy = [&](Span span) {
    const auto given = dy.template load<N>(span);
    const auto weights = weight.template load<N>(span);
    Pack<f32, N> products;
#pragma unroll
    for (int i = 0; i < N; ++i) products.set(i, widen(given[i]) * convert<f32>(weights[i]));
    return products;
  };
  JointMoments moments{};
  team.for_each<N>([&](Span span) {
    const auto values = x.template load<N>(span);
    moments = moments + total_of<JointMoments, N>(span.count, values, weighted_dy(span));
  });
  moments = Team::total(moments);
  const f32 inverse_deviation = moments.x.inverse_deviation(epsilon);
  const f32 slope = moments.products / moments.x.count * inverse_deviation * inverse_deviation;
  team.for_each<N>([&](Span span) {
    const auto values = x.template load<N>(span);
    const auto weighted = weighted_dy(span);
    Pack<Dx, N> results;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const f32 centred = widen(values[i]) - moments.x.mean;
      results.set(i, (weighted[i] - moments.dy_mean - centred * slope) * inverse_deviation);
    }
    dx.store(span, results);
  });
  if (!team.leads()) return;
  means[team.row] = moments.x.mean;
  inverse_deviations[team.row] = inverse_deviation;
}

}  // namespace sfumato::cuda::device
