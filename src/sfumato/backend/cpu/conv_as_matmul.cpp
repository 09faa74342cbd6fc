// Pointwise and strided convolutions as one product, whose rows are gathered as they are packed.

#include "sfumato/backend/cpu/conv2d.h"
#include "sfumato/backend/cpu/gemm.h"
#include "sfumato/backend/cpu/simd/rows.h"

namespace sfumato::cpu {
namespace {

/// Packs, for each output pixel, the channels under each tap.
struct PatchPacker {
  void operator()(const float* x, int64_t, Share pixels, Strips target) const {
    const auto& [stride, padding, padding_after, dilation, groups] = conv.fused.options;
    const int64_t sample_size = element_count(conv.input) * conv.channels;
    const int64_t height = conv.output[0];
    const int64_t width = conv.output[1];
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      const float* sample = x + pixel / (height * width) * sample_size;
      const int64_t* top = &rows[pixel / width % height * stride[0]];
      const int64_t* left = &columns[pixel % width * stride[1]];
      // Away from the edges, the pixels under a row of taps are usually one run of memory.
      const bool is_run =
          dilation[1] == 1 && !conv.fused.resize && left[0] >= 0 && left[conv.taps[1] - 1] >= 0;
      const int64_t run = is_run ? conv.taps[1] : 1;
      const Strips patch = target.from(pixel - pixels.begin, 0);
      for (int64_t i = 0; i < conv.taps[0]; ++i) {
        for (int64_t j = 0; j < conv.taps[1]; j += run) {
          const int64_t row = top[i * dilation[0]];
          const int64_t column = left[j * dilation[1]];
          const float* source = row < 0 || column < 0 ? zeros.data() : sample + row + column;
          simd::copy_into_row(source, run * conv.channels, patch,
                              (i * conv.taps[1] + j) * conv.channels);
        }
      }
    }
  }

  Conv2d conv;
  std::vector<int64_t> rows = conv.source_offsets(0);
  std::vector<int64_t> columns = conv.source_offsets(1);
  std::vector<float> zeros = std::vector<float>(conv.taps[1] * conv.channels);
};

bool accepts(const Node& node) {
  const auto conv = Conv2d::of(node);
  return conv && !conv->fused.normalized && (!conv->is_gradient || conv->taps == Shape{1, 1});
}

Kernel prepare(const Node& node, InputStrides strides, Precision precision) {
  const Conv2d conv = Conv2d::of(node).value();
  const int64_t pixels = element_count(conv.output);
  GemmProblem problem{.rows = conv.batch * pixels,
                      .columns = conv.filters,
                      .depth = element_count(conv.taps) * conv.channels,
                      .b_type = conv.weight_type,
                      .b_is_transposed = conv.is_gradient,
                      .pack_rows = PatchPacker{conv},
                      .epilogue = {.bias = conv.fused.bias, .residual = conv.fused.residual},
                      .bias_input = conv.fused.bias_index(),
                      .rows_per_bias = conv.has_bias_per_sample ? pixels : 0,
                      .gain_input = conv.fused.gain ? conv.fused.gain_index() : 0,
                      .rectifier = conv.fused.activation};
  problem.precision =
      IntegerWeights::precision_for(precision, problem.depth, problem.columns, conv.is_gradient);
  Kernel kernel = conv.with_layouts(
      kernel_of(kernel_name("gemm", problem.precision), Gemm(problem)), node, strides);
  if (problem.precision != Precision::F32) {
    kernel.conversions[1] =
        problem.integer_weights().packing(node.inputs[1].type(), strides[1], Conv2d::weight_view());
  }
  return kernel;
}

}  // namespace

const KernelFamily kConvAsMatmul{accepts, prepare_in_f32<prepare>, prepare};

}  // namespace sfumato::cpu
