// The gradient of a convolution's weight: a product whose depth is the pixels. A task sums one
// block of the weight over its part of them.

#include "sfumato/backend/cpu/simd/weight_gradient.h"

#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/backend/cpu/stencil.h"
#include "sfumato/backend/cpu/upcoming.h"
#include "sfumato/backend/cpu/winograd_products.h"

namespace sfumato::cpu {
namespace {

using simd::kPoints;
using simd::kPositions;
using simd::kTile;

/// Some filters and channels, and a part of the pixels or tiles.
struct Block {
  int64_t filter;
  int64_t channel;
  simd::TapSums sums;
  Share depth;
  int thread;
};

/// Cuts the work into blocks, and puts their sums together.
struct Blocks {
  /// The depth is counted in pixels or in tiles, and is cut no finer than `chunk`.
  Blocks(const PixelSums& problem, int64_t total_depth, int64_t chunk, int64_t most_filters,
         int64_t most_channels)
      : sums(problem),
        depth(total_depth),
        block_filters(even_share(filters, most_filters)),
        block_channels(even_share(channels, most_channels)),
        across(ceil_div(channels, block_channels)),
        blocks(ceil_div(filters, block_filters) * across),
        // Each part takes a copy of the weight, so there are few where blocks are many.
        parts(threads.parts_to_balance(
            blocks, std::min(ceil_div(depth, chunk), ceil_div(4 * threads.count(), blocks)))),
        block_sums(workspace.per_thread(
            strips_size(block_filters, taps * round_up(block_channels, kStrip)), threads)),
        part_sums(workspace.shared((parts - 1) * size)) {}

  static int64_t even_share(int64_t total, int64_t most) {
    return total <= most ? total : round_up(ceil_div(total, ceil_div(total, most)), kStrip);
  }

  /// `sum(block)` fills a block's sums.
  template <class Sum>
  void run_all(const Arguments& arguments, int64_t tap_columns, const Sum& sum) const {
    const auto result = [&](int64_t part) {
      return part == 0 ? arguments.output() : part_sums.in(arguments) + (part - 1) * size;
    };
    threads.each(blocks * parts, [&](int64_t task, int thread) {
      const int64_t filter = task % blocks / across * block_filters;
      const int64_t channel = task % across * block_channels;
      const simd::TapSums own{{block_sums.in(arguments, thread), strip_stride(block_filters)},
                              std::min(block_filters, filters - filter),
                              std::min(block_channels, channels - channel),
                              taps,
                              tap_columns};
      sum(Block{filter, channel, own, {depth, parts, task / blocks}, thread});
      simd::store_filters(own, result(task / blocks) + (filter * channels + channel) * taps,
                          channels * taps);
    });
    if (parts == 1) return;
    threads.ranges(size, parts, [&](int64_t begin, int64_t end, int) {
      float* total = result(0) + begin;
      for (int64_t part = 1; part < parts; ++part) {
        simd::map(Fn::Add, {total, result(part) + begin}, end - begin, total);
      }
    });
  }

  PixelSums sums;
  int64_t filters = sums.weight[0];
  int64_t channels = sums.weight[1];
  int64_t taps = sums.weight[2] * sums.weight[3];
  int64_t size = element_count(sums.weight);
  Threads threads;
  Workspace workspace;
  int64_t depth;
  int64_t block_filters;
  int64_t block_channels;
  int64_t across;  ///< Blocks along the channels.
  int64_t blocks;
  int64_t parts;
  Workspace::PerThread<float> block_sums;
  Workspace::Shared<float> part_sums;
};

/// Multiplies copies of the output's gradient and of the patches, a chunk of pixels at a time.
struct ByPatches : Blocks {
  // The sums and both copies stay in L2.
  static constexpr int64_t kChunk = 128;
  static constexpr int64_t kFilters = 256;
  static constexpr int64_t kColumns = 288;

  explicit ByPatches(const PixelSums& problem)
      : Blocks(problem, element_count(problem.target) / problem.target[1], kChunk, kFilters,
               std::max(kColumns / (problem.weight[2] * problem.weight[3]), kStrip)),
        stencil(problem),
        gradients(workspace.per_thread(strips_size(kChunk, block_filters), threads)),
        patches(workspace.per_thread(strips_size(kChunk, taps * block_channels), threads)),
        pixels(workspace.per_thread<simd::Pixel>(kChunk, threads)),
        upcoming(workspace.per_thread<const void*>(Upcoming::kCapacity, threads)) {
    workspace.limit_to(blocks * parts);
    for (const int64_t width : {block_channels, channels - (across - 1) * block_channels}) {
      for (const Stencil::Region& region : stencil.regions) {
        auto& list = segments.emplace_back();
        for (const auto [index, offset] : region.taps) {
          append(list, {offset * channels, index * block_channels, width});
        }
      }
    }
  }

  void run(const Arguments& arguments) const {
    run_all(arguments, block_channels, [&](const Block& block) { sum(arguments, block); });
  }

  static void list_memory(const simd::Patches& patches, int64_t simd::Pixel::* side,
                          Upcoming& list) {
    for (const simd::Pixel& pixel : patches.pixels) {
      for (const simd::Segment& segment : patches.segments) {
        list.add(patches.image + (pixel.*side * patches.channels + segment.offset),
                 segment.length * int64_t{sizeof(float)});
      }
    }
  }

  void sum(const Arguments& arguments, const Block& block) const {
    const Strips a{gradients.in(arguments, block.thread), strip_stride(kChunk)};
    const Strips b{patches.in(arguments, block.thread), strip_stride(kChunk)};
    const int64_t columns = (taps - 1) * block_channels + block.sums.channels;
    const float* x = arguments.input(0) + block.channel;
    const float* dy = arguments.input(1) + block.filter;
    const simd::Segment own_filters{0, 0, block.sums.filters};
    const auto* own_segments =
        &segments[block.sums.channels == block_channels ? 0 : stencil.regions.size()];
    simd::Pixel* const list = pixels.in(arguments, block.thread);
    const auto listed_from = [&](int64_t first) {
      const int64_t end = std::min(first + kChunk, block.depth.end);
      stencil.list_pixels(first, end, list);
      return std::span(list, end - first);
    };
    Upcoming next(upcoming.in(arguments, block.thread));

    std::span chunk = listed_from(block.depth.begin);
    for (int64_t first = block.depth.begin; first < block.depth.end; first += kChunk) {
      const int64_t count = std::ssize(chunk);
      simd::copy_patches({dy, filters, chunk, {&own_filters, 1}}, &simd::Pixel::target, a);
      stencil.for_each_region(first, chunk, [&](size_t region, auto part) {
        const Strips rows = b.from(part.data() - list, 0);
        if (std::ssize(stencil.regions[region].taps) < taps) {
          for (int64_t column = 0; column < columns; column += kStrip) {
            std::fill_n(rows.at(0, column), part.size() * kStrip, 0.F);
          }
        }
        simd::copy_patches({x, channels, part, own_segments[region]}, &simd::Pixel::source, rows);
      });
      if (first + kChunk < block.depth.end) {
        chunk = listed_from(first + kChunk);
        list_memory({dy, filters, chunk, {&own_filters, 1}}, &simd::Pixel::target, next);
        stencil.for_each_region(first + kChunk, chunk, [&](size_t region, auto part) {
          list_memory({x, channels, part, own_segments[region]}, &simd::Pixel::source, next);
        });
      }
      simd::multiply({.a = a,
                      .b = b,
                      .c = block.sums.sums,
                      .rows = block.sums.filters,
                      .columns = columns,
                      .depth = count,
                      .a_is_transposed = true,
                      .accumulate = first > block.depth.begin,
                      .upcoming = next.take()});
    }
  }

  Stencil stencil;
  std::vector<std::vector<simd::Segment>> segments;  ///< By region; then for the last block.
  Workspace::PerThread<float> gradients;
  Workspace::PerThread<float> patches;
  Workspace::PerThread<simd::Pixel> pixels;
  Workspace::PerThread<const void*> upcoming;
};

/// For 3x3 at stride 1, with a quarter of the multiplications.
struct ByWinograd : Blocks {
  // Larger blocks repeat fewer transforms of tiles, and deeper chunks fewer of products.
  static constexpr int64_t kChunk = 64;
  static constexpr int64_t kSide = 128;

  // The 36 products of this many filters and channels stay in L2.
  static constexpr int64_t kProductFilters = 32;
  static constexpr int64_t kProductChannels = 64;

  static bool suits(const PixelSums& sums) {
    const Shape ones{1, 1};
    return sums.weight[2] == 3 && sums.weight[3] == 3 && sums.fused.options.stride == ones &&
           sums.fused.options.dilation == ones && sums.weight[1] >= kStrip;
  }

  static int64_t tiles_along(const PixelSums& sums, int axis) {
    return ceil_div(sums.target[axis], kTile);
  }

  explicit ByWinograd(const PixelSums& problem)
      : Blocks(problem, problem.target[0] * tiles_along(problem, 2) * tiles_along(problem, 3),
               kChunk, kSide, kSide),
        gradients(workspace, kPositions, std::min(depth, kChunk), block_filters, threads),
        inputs(workspace, kPositions, std::min(depth, kChunk), block_channels, threads),
        products(workspace, kPositions, kProductFilters, kProductChannels, threads) {
    workspace.limit_to(blocks * parts);
  }

  void run(const Arguments& arguments) const {
    run_all(arguments, round_up(block_channels, kStrip), [&](const Block& block) {
      const int64_t chunks = ceil_div(block.depth.size(), kChunk);
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        const Share tiles(block.depth.size(), chunks, chunk);
        transform(arguments, block, block.depth.begin + tiles.begin, tiles.size());
        multiply(arguments, block, tiles.size(), chunk > 0);
      }
    });
  }

  struct Corner {
    int64_t sample;
    int64_t y;
    int64_t x;
  };

  Corner corner_of(int64_t tile) const {
    const int64_t down = tiles_along(sums, 2);
    const int64_t row = tile / tiles_along(sums, 3);
    return {row / down, row % down * kTile, tile % tiles_along(sums, 3) * kTile};
  }

  simd::InputTile input_tile(const float* x, int64_t index) const {
    const Corner corner = corner_of(std::min(index, depth - 1));
    const int64_t height = sums.source[2];
    const int64_t width = sums.source[3];
    const int64_t top = corner.y - sums.fused.options.padding[0];
    const int64_t left = corner.x - sums.fused.options.padding[1];
    simd::InputTile tile{};
    for (int64_t i = std::max<int64_t>(-top, 0); i < kPoints && top + i < height; ++i) {
      for (int64_t j = std::max<int64_t>(-left, 0); j < kPoints && left + j < width; ++j) {
        tile.pixels[i * kPoints + j] =
            x + ((corner.sample * height + top + i) * width + left + j) * channels;
      }
    }
    return tile;
  }

  void transform(const Arguments& arguments, const Block& block, int64_t first,
                 int64_t count) const {
    const float* x = arguments.input(0) + block.channel;
    simd::InputTile next = input_tile(x, first);
    for (int64_t i = 0; i < count; ++i) {
      const simd::InputTile tile = std::exchange(next, input_tile(x, first + i + 1));
      simd::transform_input(tile, next, block.sums.channels, inputs.in(arguments, block.thread), i);
    }
    const int64_t height = sums.target[2];
    const int64_t width = sums.target[3];
    for (int64_t i = 0; i < count; ++i) {
      const Corner corner = corner_of(first + i);
      const int64_t pixel = (corner.sample * height + corner.y) * width + corner.x;
      simd::transform_gradient({arguments.input(1) + pixel * filters + block.filter,
                                width * filters, filters, height - corner.y, width - corner.x},
                               block.sums.filters, gradients.in(arguments, block.thread), i);
    }
  }

  void multiply(const Arguments& arguments, const Block& block, int64_t tiles,
                bool accumulate) const {
    const simd::Transformed a = gradients.in(arguments, block.thread);
    const simd::Transformed b = inputs.in(arguments, block.thread);
    const simd::Transformed c = products.in(arguments, block.thread);
    for (int64_t channel = 0; channel < block.sums.channels; channel += kProductChannels) {
      for (int64_t filter = 0; filter < block.sums.filters; filter += kProductFilters) {
        const simd::TapSums part{block.sums.sums.from(filter, channel),
                                 std::min(kProductFilters, block.sums.filters - filter),
                                 std::min(kProductChannels, block.sums.channels - channel), taps,
                                 block.sums.tap_columns};
        for (int position = 0; position < kPositions; ++position) {
          simd::multiply({.a = a.at(position).from(0, filter),
                          .b = b.at(position).from(0, channel),
                          .c = c.at(position),
                          .rows = part.filters,
                          .columns = part.channels,
                          .depth = tiles,
                          .a_is_transposed = true});
        }
        simd::transform_products(c, part, accumulate);
      }
    }
  }

  Matrices gradients;
  Matrices inputs;
  Matrices products;
};

bool accepts(const Node& node) {
  if (node.op != &op::conv_weight_gradient) return false;
  const auto sums = PixelSums::of(node);
  return sums && sums->fused.options.groups == 1;
}

Kernel prepare(const Node& node, InputStrides strides) {
  const PixelSums sums = PixelSums::of(node).value();
  Kernel kernel = ByWinograd::suits(sums) ? kernel_of("winograd gradient", ByWinograd(sums))
                                          : kernel_of("gemm gradient", ByPatches(sums));
  kernel.conversions = norm_inputs(node, strides);
  return kernel;
}

}  // namespace

const KernelFamily kWeightGradient{accepts, prepare};

}  // namespace sfumato::cpu
