// Convolutions and their inputs' gradients on F32 weights, with the pixels read where they lie and
// the epilogue applied in registers. That spares the two copies of `Gemm`, which are most of the
// work where channels are few.

#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/backend/cpu/stencil.h"
#include "sfumato/backend/cpu/workspace.h"

namespace sfumato::cpu {
namespace {

// The weights that a block of pixels passes at a time stay in L2. They are a few panels wide, and
// deep patches take several passes.
constexpr int64_t kWeightElements = 48 * 1024;
constexpr int64_t kPassDepth = 768;
constexpr int64_t kWidePanel = 4 * kStrip;

// Enough to pay for fetching the weights.
constexpr int64_t kBlockPixels = 408;
constexpr int64_t kFewestPixels = 48;

// Up to here, Winograd's transforms cost more than they save.
constexpr int64_t kFewChannels = 4;

struct DirectConv {
  explicit DirectConv(const PixelSums& problem)
      : sums(problem),
        stencil(problem),
        depth(sums.weight[2] * sums.weight[3] * sums.source[1]),
        passes(ceil_div(depth, kPassDepth)),
        group_channels(kWeightElements / ceil_div(depth, passes) / kWidePanel * kWidePanel),
        panels(ceil_div(sums.target[1], kWidePanel)),
        blocks(ceil_div(stencil.pixel_count(), kBlockPixels)) {
    for (int64_t pass = 0; pass < passes; ++pass) {
      for (const Stencil::Region& region : stencil.regions) {
        segments.push_back(segments_of(region, {depth, passes, pass}));
      }
    }
    // Threads share out the larger operand, so that it is fetched once.
    const int64_t count = stencil.pixel_count();
    const int64_t busy = std::min<int64_t>(
        threads.count(), threads.pieces(count * sums.target[1], ceil_div(depth, kStrip)));
    const int64_t by_pixels = count > sums.target[1] ? std::min(busy, count / kFewestPixels) : 1;
    blocks = std::min(round_up(blocks, std::max(by_pixels, ceil_div(busy, panels))), count);
    // In a strided gradient some blocks have all the taps, and others none.
    const bool is_even = stencil.down.target_step == 1 && stencil.across.target_step == 1;
    panel_parts = threads.parts_to_balance(is_even ? blocks : 1, panels);
    pixels = workspace.per_thread<simd::Pixel>(ceil_div(stencil.pixel_count(), blocks), threads);
    workspace.limit_to(blocks * panel_parts);
  }

  /// The parts of a region's patches whose places are among `places`.
  std::vector<simd::Segment> segments_of(const Stencil::Region& region, Share places) const {
    const int64_t channels = sums.source[1];
    std::vector<simd::Segment> list;
    for (const auto [index, offset] : region.taps) {
      const int64_t begin = std::max(index * channels, places.begin);
      const int64_t end = std::min((index + 1) * channels, places.end);
      if (begin < end) append(list, {(offset - index) * channels + begin, begin, end - begin});
    }
    return list;
  }

  void run(const Arguments& arguments) const {
    threads.each(blocks * panel_parts, [&](int64_t task, int thread) {
      const Share block(stencil.pixel_count(), blocks, task / panel_parts);
      const Share own(panels, panel_parts, task % panel_parts);
      const std::span list(pixels.in(arguments, thread), block.size());
      stencil.list_pixels(block.begin, block.end, list.data());
      for (int64_t pass = 0; pass < passes; ++pass) {
        run_pass(arguments, block.begin, list, own, pass);
      }
    });
  }

  void run_pass(const Arguments& arguments, int64_t first_pixel, std::span<const simd::Pixel> list,
                Share own, int64_t pass) const {
    const int64_t begin = own.begin * kWidePanel;
    const int64_t end = std::min(own.end * kWidePanel, sums.target[1]);
    const bool is_last = pass + 1 == passes;
    simd::PatchProduct product{.patches = {arguments.input(0), sums.source[1]},
                               .weights = {arguments.input(1), strip_stride(depth)},
                               .target = arguments.output(),
                               .target_channels = sums.target[1],
                               .accumulate = pass > 0,
                               .epilogue = is_last ? sums.epilogue(arguments) : simd::Epilogue()};
    for (int64_t channel = begin; channel < end; channel = product.end_channel) {
      product.first_channel = channel;
      product.end_channel = std::min(channel + group_channels, end);
      const float* next = product.end_channel < end
                              ? product.weights.at(0, product.end_channel)
                              : product.weights.at(is_last ? 0 : depth / passes, begin);
      product.upcoming_weights = next - product.weights.at(0, channel);
      stencil.for_each_region(first_pixel, list, [&](size_t region, auto part) {
        product.patches.pixels = part;
        product.patches.segments = segments[pass * stencil.regions.size() + region];
        if (!product.patches.segments.empty() || pass == 0 || is_last) {
          simd::multiply_patches(product);
        }
      });
    }
  }

  PixelSums sums;
  Stencil stencil;
  int64_t depth;
  int64_t passes;
  int64_t group_channels;  ///< The target's, for which weights are passed at a time.
  int64_t panels;
  int64_t blocks;
  int64_t panel_parts;
  std::vector<std::vector<simd::Segment>> segments;  ///< By pass and region.
  Threads threads;
  Workspace workspace;
  Workspace::PerThread<simd::Pixel> pixels;
};

bool accepts(const Node& node) {
  const auto sums = PixelSums::of(node);
  if (!sums || node.op == &op::conv_weight_gradient || sums->fused.options.groups != 1 ||
      sums->has_bias_per_sample || node.inputs[1].dtype() != DType::F32) {
    return false;
  }
  const ConvOptions& options = sums->fused.options;
  const Shape ones{1, 1};
  if (options.stride != ones) return true;
  const Shape taps{sums->weight[2], sums->weight[3]};
  if (taps == Shape{3, 3} && options.dilation == ones) return sums->source[1] <= kFewChannels;
  // On the way back, `Gemm` shares the packed copy of a frozen weight with the forward pass.
  return !(sums->is_input_gradient && taps == ones && node.inputs[1].has_values());
}

Kernel prepare(const Node& node, InputStrides strides) {
  const PixelSums sums = PixelSums::of(node).value();
  const MatrixView view =
      sums.is_input_gradient ? MatrixView{{}, {2, 3, 0}, 1} : MatrixView{{}, {2, 3, 1}, 0};
  return sums.with_layouts(kernel_of("direct", DirectConv(sums)), node, strides,
                           to_strips(node.inputs[1].type(), strides[1], view));
}

}  // namespace

const KernelFamily kDirectConv{accepts, prepare};

}  // namespace sfumato::cpu
