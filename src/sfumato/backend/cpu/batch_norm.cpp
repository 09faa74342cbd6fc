// Batch norm in training, on channels-last images. Each way takes two passes: one for the channels'
// sums, and one that applies them.

#include "sfumato/ops/batch_norm.h"

#include <algorithm>

#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/backend/cpu/kernels.h"
#include "sfumato/backend/cpu/simd/norm.h"
#include "sfumato/backend/cpu/workspace.h"
#include "sfumato/ops/fused_training.h"

namespace sfumato::cpu {
namespace {

constexpr int64_t kFewestPartRows = 128;

/// The pixels of a node's first input.
struct Pixels {
  explicit Pixels(const Node& node)
      : op(node.op),
        channels(node.inputs[0].size(1)),
        rows(node.inputs[0].element_count() / channels),
        is_fused(op != &op::batch_statistics && op != &op::batch_norm_sums),
        rectifier(is_fused ? node.attributes.as<op::RectifiedNorm>().rectifier : Fn::Copy) {}

  /// With the residual or the gradient, if there is one.
  simd::NormRows part(const Arguments& arguments, int64_t begin, int64_t end) const {
    const size_t second = is_fused ? 4 : 2;
    const float* dy = second < arguments.inputs.size() ? arguments.input(second) : nullptr;
    return simd::NormRows{arguments.input(0), dy, rows, channels}.part(begin, end);
  }

  simd::ChannelNorm norm(const Arguments& arguments) const {
    return {arguments.input(1), is_fused ? arguments.input(2) : nullptr,
            is_fused ? arguments.input(3) : nullptr, rectifier};
  }

  const Op* op;
  int64_t channels;
  int64_t rows;
  bool is_fused;
  Fn rectifier;
  Threads threads;
  Workspace workspace;
};

struct ChannelSums : Pixels {
  explicit ChannelSums(const Node& node)
      : Pixels(node),
        parts(threads.parts_to_balance(1, ceil_div(rows, kFewestPartRows))),
        running_sums(workspace.per_thread<double>(2 * channels, threads)),
        sums(workspace.shared<double>(2 * channels * parts)) {
    workspace.limit_to(parts);
  }

  void run(const Arguments& arguments) const {
    const bool is_gradient = op != &op::batch_statistics;
    const float* pivot = arguments.input(0);  // The first pixel.
    const int64_t size = 2 * channels;
    double* total = sums.in(arguments);
    threads.each(parts, [&](int64_t index, int thread) {
      const Share share(rows, parts, index);
      const simd::NormRows own_rows = part(arguments, share.begin, share.end);
      double* own = running_sums.in(arguments, thread);
      std::fill_n(own, size, 0.);
      is_gradient ? simd::add_channel_gradients(own_rows, norm(arguments), own)
                  : simd::add_channel_moments(own_rows, pivot, own);
      std::copy_n(own, size, total + index * size);
    });
    for (int64_t index = 1; index < parts; ++index) {
      std::transform(total, total + size, total + index * size, total, std::plus());
    }
    if (is_gradient) {
      std::copy_n(total, channels, arguments.output(0));
      std::copy_n(total + channels, channels, arguments.output(1));
      return;
    }
    const auto count = static_cast<double>(rows);
    for (int64_t c = 0; c < channels; ++c) {
      const double offset = total[c] / count;
      arguments.output(0)[c] = static_cast<float>(pivot[c] + offset);
      arguments.output(1)[c] =
          static_cast<float>(std::max(total[channels + c] / count - offset * offset, 0.));
    }
  }

  int64_t parts;
  Workspace::PerThread<double> running_sums;
  Workspace::Shared<double> sums;
};

struct Norm : Pixels {
  using Pixels::Pixels;

  void run(const Arguments& arguments) const {
    threads.ranges(rows, channels, [&](int64_t begin, int64_t end, int) {
      const simd::NormRows own_rows = part(arguments, begin, end);
      float* target = arguments.output() + begin * channels;
      op == &op::rectified_norm
          ? simd::normalize_channels(own_rows, norm(arguments), target)
          : simd::channel_norm_gradient(own_rows, norm(arguments), arguments.input(5),
                                        arguments.input(6), target);
    });
  }
};

bool gives_sums(const Node& node) {
  return node.op == &op::batch_statistics || node.op == &op::batch_norm_sums ||
         node.op == &op::rectified_norm_sums;
}

bool accepts(const Node& node) {
  return (gives_sums(node) || node.op == &op::rectified_norm ||
          node.op == &op::rectified_norm_gradient) &&
         is_f32_arithmetic(node);
}

Kernel prepare(const Node& node, InputStrides strides) {
  Kernel kernel = gives_sums(node) ? kernel_of("batch norm sums", ChannelSums(node))
                                   : kernel_of("batch norm", Norm(node));
  const TensorType& x = node.inputs[0].type();
  if (!gives_sums(node)) kernel.output_strides = {dense_strides(x.shape, channels_last(x.rank()))};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const TensorType& type = node.inputs[i].type();
    kernel.conversions.push_back(
        to_dense(type, strides[i], type.rank() == 1 ? Axes{0} : channels_last(type.rank())));
  }
  return kernel;
}

}  // namespace

const KernelFamily kBatchNorm{accepts, prepare};

}  // namespace sfumato::cpu
