// Convolutions in which each channel is a group, and their gradients. They wait on memory, so what
// counts is that the norm and the activation after them take no pass of their own.

#include "sfumato/backend/cpu/simd/depthwise.h"

#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/backend/cpu/simd/rows.h"
#include "sfumato/backend/cpu/stencil.h"
#include "sfumato/backend/cpu/workspace.h"

namespace sfumato::cpu {
namespace {

/// The target's rows, of all samples.
struct Rows {
  PixelSums sums;
  Stencil stencil{sums};
  int64_t channels = sums.source[1];
  int64_t weight_size = element_count(sums.weight);
  int64_t rows = sums.target[0] * sums.target[2];
  int64_t row_work = sums.target[3] * weight_size;
  Threads threads;
  Workspace workspace;
};

struct Convolution : Rows {
  void run(const Arguments& arguments) const {
    threads.ranges(rows, row_work, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row) {
        const simd::Depthwise images{arguments.input(0), arguments.input(1), arguments.output(),
                                     channels, sums.epilogue(arguments, row / sums.target[2])};
        stencil.for_each_run(row, [&](const simd::PixelRun& run) { simd::depthwise(images, run); });
      }
    });
  }
};

struct WeightGradient : Rows {
  void run(const Arguments& arguments) const {
    float* total = part_sums.in(arguments);
    threads.each(parts, [&](int64_t part, int thread) {
      const simd::DepthwiseGradient images{arguments.input(0), arguments.input(1),
                                           running_sums.in(arguments, thread), channels};
      std::fill_n(images.sums, weight_size, 0.F);
      const Share share(rows, parts, part);
      for (int64_t row = share.begin; row < share.end; ++row) {
        stencil.for_each_run(
            row, [&](const simd::PixelRun& run) { simd::add_depthwise_gradient(images, run); });
      }
      std::copy_n(images.sums, weight_size, total + part * weight_size);
    });
    for (int64_t part = 1; part < parts; ++part) {
      simd::map(Fn::Add, {total, total + part * weight_size}, weight_size, total);
    }
    const int64_t taps = weight_size / channels;
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t c = 0; c < channels; ++c) arguments.output()[c * taps + tap] = *total++;
    }
  }

  int64_t parts = std::min<int64_t>(threads.pieces(rows, row_work), 2 * threads.count());
  Workspace::PerThread<float> running_sums = workspace.per_thread(weight_size, threads);
  Workspace::Shared<float> part_sums = workspace.shared(parts * weight_size);
};

bool accepts(const Node& node) {
  const auto sums = PixelSums::of(node);
  return sums && sums->is_depthwise();
}

Kernel prepare(const Node& node, InputStrides strides) {
  const PixelSums sums = PixelSums::of(node).value();
  if (node.op != &op::conv_weight_gradient) {
    return sums.with_layouts(kernel_of("depthwise", Convolution{{sums}}), node, strides,
                             to_dense(node.inputs[1].type(), strides[1], {1, 2, 3, 0}));
  }
  Kernel kernel = kernel_of("depthwise gradient", WeightGradient{{sums}});
  kernel.conversions = norm_inputs(node, strides);
  return kernel;
}

}  // namespace

const KernelFamily kDepthwise{accepts, prepare};

}  // namespace sfumato::cpu
