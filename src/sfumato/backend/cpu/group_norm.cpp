// Group norm on channels-last images. One pass gathers sums for each channel, from which follow the
// coefficients that the next kernel applies, or those of the gradient.

#include <algorithm>
#include <cmath>

#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/backend/cpu/kernels.h"
#include "sfumato/backend/cpu/simd/norm.h"
#include "sfumato/backend/cpu/threads.h"
#include "sfumato/backend/cpu/workspace.h"
#include "sfumato/ops/norm.h"

namespace sfumato::cpu {
namespace {

// A sample's parts follow from its size alone. Where they begin decides how the sums round, and an
// image must not depend on what it is batched with.
constexpr int64_t kFewestPartPixels = 64;
constexpr int64_t kMostParts = 64;

/// The sums of `add_channel_moments` over one sample, whose first pixel is the pivot.
struct Moments {
  const double* sums;
  const float* pivot;
  int64_t channels;
  double pixels;

  double sum(int64_t c) const { return sums[c] + pixels * pivot[c]; }
  double gradient_sum(int64_t c) const { return sums[2 * channels + c]; }

  /// The sum of (x - mean)².
  double squares(int64_t c, double mean) const {
    const double offset = pivot[c] - mean;
    return sums[channels + c] + (2 * sums[c] + pixels * offset) * offset;
  }

  /// The sum of dy (x - mean).
  double products(int64_t c, double mean) const {
    return sums[3 * channels + c] + gradient_sum(c) * (pivot[c] - mean);
  }
};

struct Group {
  Group(const Moments& moments, Share own_channels, double epsilon)
      : channels(own_channels), size(moments.pixels * static_cast<double>(channels.size())) {
    for (int64_t c = channels.begin; c < channels.end; ++c) mean += moments.sum(c) / size;
    double variance = 0;
    for (int64_t c = channels.begin; c < channels.end; ++c)
      variance += moments.squares(c, mean) / size;
    inverse_deviation = 1 / std::sqrt(std::max(variance, 0.) + epsilon);
  }

  Share channels;
  double size;
  double mean = 0;
  double inverse_deviation;
};

struct GroupNorm {
  explicit GroupNorm(const Node& node)
      : settings(node.attributes.as<op::GroupNorm>()),
        is_gradient(node.op == &op::group_norm_gradient),
        batch(node.inputs[0].size(0)),
        channels(node.inputs[0].size(1)),
        pixels(node.inputs[0].element_count() / (batch * channels)),
        parts(std::min(kMostParts, ceil_div(pixels, kFewestPartPixels))),
        part_size((is_gradient ? 4 : 2) * channels),
        running_sums(workspace.per_thread<double>(part_size, threads)),
        sums(workspace.shared<double>(part_size * batch * parts)),
        coefficients(workspace.shared(3 * channels * batch)),
        vector_gradients(workspace.shared<double>(2 * channels)) {}

  /// Calls `body(task, thread, rows)` for each part of each sample.
  template <class Body>
  void for_each_part(const Arguments& arguments, const Body& body) const {
    const simd::NormRows all{arguments.input(0), is_gradient ? arguments.input(2) : nullptr,
                             batch * pixels, channels};
    threads.each(batch * parts, [&](int64_t task, int thread) {
      const int64_t sample = task / parts;
      const Share share(pixels, parts, task % parts);
      body(task, thread, all.part(sample * pixels + share.begin, sample * pixels + share.end));
    });
  }

  const float* pivot(const Arguments& arguments, int64_t sample) const {
    return arguments.input(0) + sample * pixels * channels;
  }

  void run(const Arguments& arguments) const {
    for_each_part(arguments, [&](int64_t task, int thread, const simd::NormRows& rows) {
      double* own = running_sums.in(arguments, thread);
      std::fill_n(own, part_size, 0.);
      simd::add_channel_moments(rows, pivot(arguments, task / parts), own);
      std::copy_n(own, part_size, sums.in(arguments) + task * part_size);
    });
    std::fill_n(vector_gradients.in(arguments), 2 * channels, 0.);
    threads.ranges(settings.groups, batch * parts * part_size / settings.groups,
                   [&](int64_t begin, int64_t end, int) { finish_groups(arguments, begin, end); });
    if (!is_gradient) return;
    std::copy_n(vector_gradients.in(arguments), channels, arguments.output(1));
    std::copy_n(vector_gradients.in(arguments) + channels, channels, arguments.output(2));
    for_each_part(arguments, [&](int64_t task, int, const simd::NormRows& rows) {
      simd::combine_rows(rows, coefficients.in(arguments) + task / parts * 3 * channels,
                         arguments.output() + (rows.x - arguments.input(0)));
    });
  }

  void finish_groups(const Arguments& arguments, int64_t begin, int64_t end) const {
    const int64_t width = channels / settings.groups;
    for (int64_t sample = 0; sample < batch; ++sample) {
      double* total = sums.in(arguments) + sample * parts * part_size;
      for (int64_t row = part_size; row < parts * part_size; row += channels) {
        double* target = total + row % part_size;
#pragma omp simd
        for (int64_t c = begin * width; c < end * width; ++c) target[c] += total[row + c];
      }
      const Moments moments{total, pivot(arguments, sample), channels, static_cast<double>(pixels)};
      for (int64_t index = begin; index < end; ++index) {
        const Group group(moments, {channels, settings.groups, index}, settings.epsilon);
        is_gradient ? differentiate(arguments, sample, moments, group)
                    : normalize(arguments, sample, group);
      }
    }
  }

  void normalize(const Arguments& arguments, int64_t sample, const Group& group) const {
    for (int64_t c = group.channels.begin; c < group.channels.end; ++c) {
      const auto scale = static_cast<float>(arguments.input(1)[c] * group.inverse_deviation);
      arguments.output(0)[sample * channels + c] = scale;
      arguments.output(1)[sample * channels + c] =
          static_cast<float>(arguments.input(2)[c] - group.mean * scale);
    }
  }

  void differentiate(const Arguments& arguments, int64_t sample, const Moments& moments,
                     const Group& group) const {
    const float* weight = arguments.input(1);
    const double inverse = group.inverse_deviation;
    double plain = 0;      // The mean of weight dy.
    double projected = 0;  // The mean of weight dy times the normalised x.
    for (int64_t c = group.channels.begin; c < group.channels.end; ++c) {
      const double weight_gradient = moments.products(c, group.mean) * inverse;
      vector_gradients.in(arguments)[c] += weight_gradient;
      vector_gradients.in(arguments)[channels + c] += moments.gradient_sum(c);
      plain += weight[c] * moments.gradient_sum(c) / group.size;
      projected += weight[c] * weight_gradient / group.size;
    }
    const auto slope = static_cast<float>(-projected * inverse * inverse);
    float* rows = coefficients.in(arguments) + sample * 3 * channels;
    for (int64_t c = group.channels.begin; c < group.channels.end; ++c) {
      rows[c] = static_cast<float>(weight[c] * inverse);
      rows[channels + c] = slope;
      rows[2 * channels + c] = static_cast<float>(-plain * inverse - slope * group.mean);
    }
  }

  Threads threads;
  Workspace workspace;
  op::GroupNorm settings;
  bool is_gradient;
  int64_t batch;
  int64_t channels;
  int64_t pixels;
  int64_t parts;
  int64_t part_size;  ///< Of its sums.
  Workspace::PerThread<double> running_sums;
  Workspace::Shared<double> sums;
  Workspace::Shared<float> coefficients;
  Workspace::Shared<double> vector_gradients;  ///< Of the weight, then of the bias.
};

bool accepts(const Node& node) {
  return (node.op == &op::group_norm_coefficients || node.op == &op::group_norm_gradient) &&
         is_f32_arithmetic(node);
}

Kernel prepare(const Node& node, InputStrides strides) {
  Kernel kernel = kernel_of("group norm", GroupNorm(node));
  kernel.conversions = norm_inputs(node, strides);
  const TensorType& result = node.types[0];
  kernel.output_strides = {dense_strides(result.shape, channels_last(result.rank()))};
  return kernel;
}

}  // namespace

const KernelFamily kGroupNorm{accepts, prepare};

}  // namespace sfumato::cpu
