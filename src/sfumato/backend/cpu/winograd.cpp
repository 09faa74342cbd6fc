// 3x3 convolution at stride 1 by Winograd's F(4x4, 3x3), with a quarter of the multiplications.

#include <algorithm>

#include "sfumato/backend/cpu/grid.h"
#include "sfumato/backend/cpu/winograd_products.h"

namespace sfumato::cpu {
namespace {

using simd::kPoints;
using simd::kPositions;
using simd::kTile;

// A task's tiles: enough to pay for transforming the weights, while their sums stay in L2.
constexpr int64_t kBlockTiles = 132;

// Shallower products end too soon to pay for listing the output's addresses.
constexpr int64_t kFewestChannelsToPrefetch = 128;

struct Winograd {
  Winograd(const Conv2d& problem, Precision precision)
      : conv(problem),
        tiles_across(ceil_div(conv.output[1], kTile)),
        tiles_per_sample(ceil_div(conv.output[0], kTile) * tiles_across),
        tiles(conv.batch * tiles_per_sample),
        panels(ceil_div(conv.filters, kPanel)) {
    grid = Grid::of({tiles, panels, kPositions * conv.channels, kBlockTiles}, threads);
    const int64_t block_tiles = ceil_div(tiles, grid.blocks);
    products = WinogradProducts::of(conv, precision, block_tiles, workspace, threads);
    sums = Matrices(workspace, kPositions, block_tiles, kPanel, threads);
    upcoming = workspace.per_thread<const void*>(Upcoming::kCapacity, threads);
    workspace.limit_to(grid.blocks * grid.parts);
  }

  void run(const Arguments& arguments) const;

  Conv2d conv;
  std::vector<int64_t> source_rows = conv.source_offsets(0, kTile);
  std::vector<int64_t> source_columns = conv.source_offsets(1, kTile);
  int64_t tiles_across;
  int64_t tiles_per_sample;
  int64_t tiles;
  int64_t panels;
  Grid grid;
  Threads threads;
  Workspace workspace;
  std::shared_ptr<const WinogradProducts> products;
  Matrices sums;
  Workspace::PerThread<const void*> upcoming;
};

/// A block of tiles, for some of the panels of output channels.
class Task {
 public:
  Task(const Winograd& plan, const Arguments& arguments, Share tiles, int thread)
      : plan_(plan),
        conv_(plan.conv),
        products_(*plan.products),
        arguments_(arguments),
        thread_(thread),
        count_(tiles.size()),
        sums_(plan.sums.in(arguments, thread)),
        upcoming_(plan.upcoming.in(arguments, thread)) {
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t within = (tiles.begin + i) % plan.tiles_per_sample;
      corners_[i] = {(tiles.begin + i) / plan.tiles_per_sample, within / plan.tiles_across * kTile,
                     within % plan.tiles_across * kTile};
    }
    for (int position = 0; position < kPositions; ++position) {
      if (products_.is_zero(position / kPoints) || products_.is_zero(position % kPoints)) {
        std::fill_n(sums_.at(position).data, sums_.stride, 0.F);
      }
    }
  }

  void run(Share panels) {
    const int64_t step = products_.pass_channels();
    for (channel_ = 0; channel_ < conv_.channels; channel_ += step) {
      const Pass pass = pass_from(channel_);
      transform_inputs(pass);
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const int64_t filter = panel * kPanel;
        if (panel + 1 < panels.end) {
          products_.list_weights(pass, filter + kPanel, upcoming_);
        } else if (!is_last_pass()) {
          products_.list_weights(pass_from(channel_ + step), panels.begin * kPanel, upcoming_);
        }
        if (step >= kFewestChannelsToPrefetch) list_outputs(filter);
        products_.multiply(pass, filter, sums_, upcoming_);
        for (int64_t i = 0; i < count_; ++i) {
          simd::transform_output(sums_, i, std::min(kPanel, conv_.filters - filter),
                                 output_tile(i, filter), products_.points());
        }
      }
    }
  }

 private:
  using Pass = WinogradProducts::Pass;

  struct Corner {
    int64_t sample;
    int64_t y;
    int64_t x;
  };

  Pass pass_from(int64_t channel) const {
    return {arguments_, thread_, count_, channel,
            std::min(products_.pass_channels(), conv_.channels - channel)};
  }

  bool is_last_pass() const { return channel_ + products_.pass_channels() >= conv_.channels; }

  simd::InputTile input_tile(int64_t index) const {
    const auto [sample, y, x] = corners_[std::min(index, count_ - 1)];
    const float* image =
        arguments_.input(0) + sample * conv_.input[0] * conv_.input[1] * conv_.channels + channel_;
    simd::InputTile tile{};
    for (int i = 0; i < kPoints; ++i) {
      const int64_t row = plan_.source_rows[y + i];
      for (int j = 0; j < kPoints && row >= 0; ++j) {
        const int64_t column = plan_.source_columns[x + j];
        if (column >= 0) tile.pixels[i * kPoints + j] = image + row + column;
      }
    }
    if (conv_.fused.normalized) {
      tile.scale = arguments_.input(op::FusedConv::kScale) + sample * conv_.channels + channel_;
      tile.shift = arguments_.input(op::FusedConv::kShift) + sample * conv_.channels + channel_;
    }
    return tile;
  }

  void transform_inputs(const Pass& pass) const {
    simd::InputTile next = input_tile(0);
    for (int64_t i = 0; i < count_; ++i) {
      const simd::InputTile tile = std::exchange(next, input_tile(i + 1));
      products_.transform_input(pass, tile, next, i);
    }
  }

  /// The first pass adds the bias and the residual, each later one what is there, and the last
  /// rectifies.
  simd::OutputTile output_tile(int64_t index, int64_t filter) const {
    const auto [sample, y, x] = corners_[index];
    const int64_t height = conv_.output[0];
    const int64_t width = conv_.output[1];
    const int64_t offset = ((sample * height + y) * width + x) * conv_.filters + filter;
    simd::OutputTile tile{.target = arguments_.output() + offset,
                          .row_stride = width * conv_.filters,
                          .pixel_stride = conv_.filters,
                          .height = std::min<int64_t>(kTile, height - y),
                          .width = std::min<int64_t>(kTile, width - x)};
    if (conv_.fused.gain) tile.gain = arguments_.input(conv_.fused.gain_index()) + filter;
    if (is_last_pass()) tile.rectifier = conv_.fused.activation;
    if (channel_ > 0) {
      tile.residual = tile.target;
      return tile;
    }
    if (conv_.fused.residual)
      tile.residual = arguments_.input(arguments_.inputs.size() - 1) + offset;
    if (conv_.fused.bias) tile.bias = conv_.bias(arguments_, sample) + filter;
    return tile;
  }

  void list_outputs(int64_t filter) {
    for (int64_t i = 0; i < count_; ++i) {
      const simd::OutputTile tile = output_tile(i, filter);
      const bool has_residual = tile.residual != nullptr && tile.residual != tile.target;
      for (int64_t y = 0; y < tile.height; ++y) {
        for (int64_t x = 0; x < tile.width; ++x) {
          const int64_t offset = y * tile.row_stride + x * tile.pixel_stride;
          upcoming_.add(tile.target + offset, 1);
          if (has_residual) upcoming_.add(tile.residual + offset, 1);
        }
      }
    }
  }

  const Winograd& plan_;
  const Conv2d& conv_;
  const WinogradProducts& products_;
  const Arguments& arguments_;
  int thread_;
  int64_t count_;
  std::array<Corner, kBlockTiles> corners_{};
  int64_t channel_ = 0;  ///< The first of this pass.
  simd::Transformed sums_;
  Upcoming upcoming_;
};

void Winograd::run(const Arguments& arguments) const {
  threads.each(grid.blocks * grid.parts, [&](int64_t task, int thread) {
    Task(*this, arguments, {tiles, grid.blocks, task % grid.blocks}, thread)
        .run({panels, grid.parts, task / grid.blocks});
  });
}

bool accepts(const Node& node) {
  const auto conv = Conv2d::of(node);
  const Shape ones{1, 1};
  return conv && conv->taps == Shape{3, 3} && conv->fused.options.stride == ones &&
         conv->fused.options.dilation == ones;
}

Kernel prepare(const Node& node, InputStrides strides, Precision precision) {
  const Conv2d conv = Conv2d::of(node).value();
  // The transforms enlarge rounding errors too much for Int8.
  if (precision != Precision::F32) {
    precision = IntegerWeights::precision_for(Precision::Int16, conv.channels, conv.filters,
                                              conv.is_gradient);
  }
  Kernel kernel = conv.with_layouts(
      kernel_of(kernel_name("winograd", precision), Winograd(conv, precision)), node, strides);
  if (precision != Precision::F32) {
    kernel.conversions[1] = WinogradProducts::integer_weights(conv).packing(
        node.inputs[1].type(), strides[1], Conv2d::weight_view());
  }
  return kernel;
}

}  // namespace

const KernelFamily kWinograd{accepts, prepare_in_f32<prepare>, prepare};

}  // namespace sfumato::cpu
