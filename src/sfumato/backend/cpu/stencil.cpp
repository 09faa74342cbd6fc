#include "sfumato/backend/cpu/stencil.h"

#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/ops/fused_training.h"

namespace sfumato::cpu {
namespace {

// There may be as many regions as taps, and each lists its own.
constexpr int64_t kMostTaps = 256;

}  // namespace

std::optional<PixelSums> PixelSums::of(const Node& node) {
  const bool accumulates = node.op == &op::accumulated_input_gradient;
  const bool is_input_gradient = accumulates || node.op == &op::conv_input_gradient;
  const bool is_weight_gradient = node.op == &op::conv_weight_gradient;
  std::optional<op::FusedConv> fused = op::as_fused_conv(node);
  if (is_input_gradient || is_weight_gradient) {
    fused = {.options = node.attributes.as<op::ConvGradient>().options, .residual = accumulates};
  }
  if (!fused || node.types[0].rank() != 4 || !is_f32_arithmetic(node) || fused->normalized ||
      fused->resize || !op::is_rectifier(fused->activation)) {
    return std::nullopt;
  }
  PixelSums sums{*fused,
                 is_input_gradient,
                 fused->bias && node.inputs[fused->bias_index()].size(0) > 1,
                 node.inputs[0].shape(),
                 node.types[0].shape,
                 node.inputs[1].shape()};
  if (is_weight_gradient) std::swap(sums.target, sums.weight);
  if (sums.weight[2] * sums.weight[3] > kMostTaps) return std::nullopt;
  return sums;
}

Kernel PixelSums::with_layouts(Kernel kernel, const Node& node, InputStrides strides,
                               std::optional<Conversion> packed_weight) const {
  const Axes order = channels_last(4);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    kernel.conversions.push_back(to_dense(node.inputs[i].type(), strides[i], order));
  }
  kernel.conversions[1] = std::move(packed_weight);
  kernel.output_strides = {dense_strides(target, order)};
  return kernel;
}

simd::Epilogue PixelSums::epilogue(const Arguments& arguments, int64_t sample) const {
  const int64_t bias_offset = has_bias_per_sample ? sample * target[1] : 0;
  return {.gain = fused.gain ? arguments.input(fused.gain_index()) : nullptr,
          .bias = fused.bias ? arguments.input(fused.bias_index()) + bias_offset : nullptr,
          .residual = fused.residual ? arguments.input(arguments.inputs.size() - 1) : nullptr,
          .rectifier = fused.activation};
}

Stencil::Axis::Axis(const PixelSums& sums, int axis)
    : source_length(sums.source[axis + 2]),
      target_length(sums.target[axis + 2]),
      source_step(sums.is_input_gradient ? 1 : sums.fused.options.stride[axis]),
      target_step(sums.is_input_gradient ? sums.fused.options.stride[axis] : 1) {
  const ConvOptions& options = sums.fused.options;
  std::vector<simd::Tap> taps;
  for (int64_t phase = 0; phase < std::min(target_step, target_length); ++phase) {
    for (int64_t target = phase; target < target_length; target += target_step) {
      const int64_t base = target / target_step * source_step;
      taps.clear();
      for (int64_t tap = 0; tap < sums.weight[axis + 2]; ++tap) {
        const int64_t reach = tap * options.dilation[axis] - options.padding[axis];
        const int64_t scaled = sums.is_input_gradient ? target - reach : base + reach;
        const int64_t source = scaled / target_step;
        if (scaled % target_step == 0 && source >= 0 && source < source_length) {
          taps.push_back({tap, source - base});
        }
      }
      if (target == phase || taps != spans.back().taps) spans.push_back({target, 0, base, taps});
      ++spans.back().count;
    }
  }
}

Stencil::Stencil(const PixelSums& sums)
    : down(sums, 0), across(sums, 1), row_places_(down.target_length) {
  int64_t pixels = 0;
  for (size_t i = 0; i < down.spans.size(); ++i) {
    const Span& rows = down.spans[i];
    for (int64_t row = 0; row < rows.count; ++row) {
      row_places_[rows.first + row * down.target_step] = {i, rows.source + row * down.source_step};
    }
    for (size_t j = 0; j < across.spans.size(); ++j) {
      const Span& columns = across.spans[j];
      Region region{i, j, pixels, pixels + sums.target[0] * rows.count * columns.count};
      for (const simd::Tap& y : rows.taps) {
        for (const simd::Tap& x : columns.taps) {
          region.taps.push_back(
              {y.index * sums.weight[3] + x.index, y.offset * across.source_length + x.offset});
        }
      }
      pixels = region.end;
      regions.push_back(std::move(region));
    }
  }
}

void Stencil::list_pixels(int64_t begin, int64_t end, simd::Pixel* list) const {
  for (const Region* region = &regions[region_of(begin)]; begin < end; ++region) {
    const Span& rows = down.spans[region->rows];
    const Span& columns = across.spans[region->columns];
    const int64_t stop = std::min(end, region->end);
    int64_t x = (begin - region->begin) % columns.count;
    for (int64_t line = (begin - region->begin) / columns.count; begin < stop; ++line, x = 0) {
      const int64_t sample = line / rows.count;
      const int64_t y = line % rows.count;
      const int64_t source_row = sample * down.source_length + rows.source + y * down.source_step;
      const int64_t target_row = sample * down.target_length + rows.first + y * down.target_step;
      simd::Pixel pixel{source_row * across.source_length + columns.source + x * across.source_step,
                        target_row * across.target_length + columns.first + x * across.target_step};
      const simd::Pixel step{across.source_step, across.target_step};
      const int64_t count = std::min(columns.count - x, stop - begin);
      for (int64_t i = 0; i < count;
           ++i, pixel.source += step.source, pixel.target += step.target) {
        *list++ = pixel;
      }
      begin += count;
    }
  }
}

void append(std::vector<simd::Segment>& segments, const simd::Segment& next) {
  simd::Segment* last = segments.empty() ? nullptr : &segments.back();
  if (last != nullptr && last->offset + last->length == next.offset &&
      last->place + last->length == next.place) {
    last->length += next.length;
  } else {
    segments.push_back(next);
  }
}

}  // namespace sfumato::cpu
