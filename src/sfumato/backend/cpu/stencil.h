#pragma once

#include <algorithm>

#include "sfumato/backend/cpu/kernels.h"
#include "sfumato/backend/cpu/simd/patches.h"
#include "sfumato/backend/cpu/threads.h"
#include "sfumato/ops/fused.h"

namespace sfumato::cpu {

/// A two-dimensional convolution, or a gradient of one, as sums that take pixels of a channels-last
/// source to pixels of a target. The input's gradient takes the output's to it. For the weight's
/// gradient the source is the input, and the target the output's gradient.
struct PixelSums {
  /// Nothing for any other node, or for one with a prologue or hundreds of taps.
  static std::optional<PixelSums> of(const Node& node);

  bool is_depthwise() const { return fused.options.groups == source[1] && target[1] == source[1]; }

  /// Gives a kernel that writes the target its layouts.
  Kernel with_layouts(Kernel kernel, const Node& node, InputStrides strides,
                      std::optional<Conversion> weight) const;

  simd::Epilogue epilogue(const Arguments& arguments, int64_t sample = 0) const;

  op::FusedConv fused;  ///< With the forward options. Its activation is a rectifier, if any.
  bool is_input_gradient;
  bool has_bias_per_sample;
  Shape source;  ///< [N, C, H, W], like the target.
  Shape target;
  Shape weight;
};

/// Which pixels those sums read. The target is cut into regions whose pixels all have the same
/// taps, so a loop over a region meets neither the padding nor the gaps that a stride leaves in a
/// gradient.
class Stencil {
 public:
  /// Evenly spaced positions along an axis of the target, and the source's position for the first.
  struct Span {
    int64_t first;
    int64_t count;
    int64_t source;
    std::vector<simd::Tap> taps;
  };

  struct Axis {
    Axis(const PixelSums& sums, int axis);

    int64_t source_length;
    int64_t target_length;
    int64_t source_step;  ///< Within a span, like the next.
    int64_t target_step;
    std::vector<Span> spans;
  };

  /// The same part of every sample. The target's pixels are numbered region by region.
  struct Region {
    size_t rows;  ///< Which span, like the next.
    size_t columns;
    int64_t begin;
    int64_t end;
    std::vector<simd::Tap> taps;
  };

  explicit Stencil(const PixelSums& sums);

  int64_t pixel_count() const { return regions.back().end; }

  /// Writes the pixels with the numbers [begin, end) to `list`.
  void list_pixels(int64_t begin, int64_t end, simd::Pixel* list) const;

  /// Calls `visit(region's index, its part of the list)` for a list that starts at `begin`.
  template <class Visit>
  void for_each_region(int64_t begin, std::span<const simd::Pixel> list, const Visit& visit) const {
    const int64_t end = begin + std::ssize(list);
    for (size_t i = region_of(begin); i < regions.size() && regions[i].begin < end; ++i) {
      const int64_t first = std::max(regions[i].begin, begin);
      visit(i, list.subspan(first - begin, std::min(regions[i].end, end) - first));
    }
  }

  /// Calls `visit(run)` for each region that crosses a row of the target. Rows count on from one
  /// sample to the next.
  template <class Visit>
  void for_each_run(int64_t row, const Visit& visit) const {
    const auto [span, source] = row_places_[row % down.target_length];
    const int64_t source_row = row / down.target_length * down.source_length + source;
    const std::vector<simd::Tap>& taps = down.spans[span].taps;
    const int64_t next_row =
        source_row + 1 + (taps.empty() ? 0 : std::max(taps.front().offset, taps.back().offset));
    for (size_t i = 0; i < across.spans.size(); ++i) {
      const Span& columns = across.spans[i];
      visit(simd::PixelRun{{source_row * across.source_length + columns.source,
                            row * across.target_length + columns.first},
                           {across.source_step, across.target_step},
                           columns.count,
                           regions[span * across.spans.size() + i].taps,
                           next_row * across.source_length + columns.source * down.source_step,
                           across.source_step * down.source_step});
    }
  }

  Axis down;
  Axis across;
  std::vector<Region> regions;

 private:
  size_t region_of(int64_t pixel) const {
    return std::ranges::upper_bound(regions, pixel, {}, &Region::end) - regions.begin();
  }

  std::vector<std::pair<size_t, int64_t>> row_places_;  ///< Each row's span and source row.
};

/// Adds a segment to a list, or lengthens the last one if it goes on from that.
void append(std::vector<simd::Segment>& segments, const simd::Segment& next);

}  // namespace sfumato::cpu
