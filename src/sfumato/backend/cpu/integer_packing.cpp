// Rounds a weight into the form of IntegerWeights.

#include <algorithm>
#include <cmath>

#include "sfumato/backend/cpu/integer_weights.h"
#include "sfumato/backend/cpu/simd/integer_columns.h"
#include "sfumato/backend/cpu/simd/rows.h"
#include "sfumato/backend/cpu/threads.h"

namespace sfumato::cpu {
namespace {

using simd::PerColumn;
using simd::WeightTile;

/// A weight as it is stored.
struct Source {
  DType dtype;
  MatrixLayout layout;
  int64_t taps;
  int64_t channels;
  bool has_dense_filters = layout.has_dense_columns() && layout.run_length == channels;
};

/// One strip of a weight as floats. A conversion has no workspace, so it holds a tile at a time.
class StripReader {
 public:
  /// `factors` has one for each channel.
  StripReader(const Source& source, const std::byte* weight, int64_t strip, const float* factors)
      : source_(source),
        first_(weight + strip * kStrip * source.layout.column_stride * size_of(source.dtype)),
        factors_(factors),
        tile_channels_(kTileRows / source.taps / kWholeWords * kWholeWords) {}

  /// Calls `visit(first channel, tile)` until the channels [begin, end) are covered.
  template <class Visit>
  void for_each_tile(int64_t begin, int64_t end, const Visit& visit) {
    while (begin < end) {
      const int64_t first = begin / tile_channels_ * tile_channels_;
      const int64_t held = std::min(tile_channels_, source_.channels - first);
      if (std::exchange(loaded_, first) != first) load(first, held);
      const int64_t count = std::min(end, first + held) - begin;
      visit(begin, WeightTile{&values_[(begin - first) * kStrip], source_.taps, count,
                              held * kStrip, factors_ + begin});
      begin += count;
    }
  }

  simd::ColumnSquares measure(int64_t begin, int64_t end) {
    simd::ColumnSquares squares;
    for_each_tile(begin, end,
                  [&](int64_t, const WeightTile& tile) { simd::measure_columns(tile, squares); });
    return squares;
  }

 private:
  static constexpr int64_t kTileRows = 1280;
  static constexpr int64_t kWholeWords = simd::per_word(Precision::Int8) * kStrip;

  void load(int64_t first, int64_t count) {
    const auto& [dtype, layout, taps, channels, has_dense_filters] = source_;
    const int64_t size = size_of(dtype);
    if (has_dense_filters) {
      simd::transpose_filters(
          {first_ + first * taps * size, dtype, layout.column_stride, kStrip, count, taps},
          values_.data());
      return;
    }
    float* target = values_.data();
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (int64_t channel = first; channel < first + count; ++channel, target += kStrip) {
        const std::byte* row = first_ + layout.offset_of(tap * channels + channel) * size;
        __builtin_prefetch(row + 8 * layout.row_stride * size, 0, 2);
        simd::widen(row, dtype, layout.column_stride, kStrip, target);
      }
    }
  }

  const Source& source_;
  const std::byte* first_;
  const float* factors_;
  int64_t tile_channels_;
  int64_t loaded_ = -1;
  alignas(Buffer::kAlignment) std::array<float, kTileRows * kStrip> values_;
};

float length_of(float squares) { return std::sqrt(squares + simd::kLeastSquares); }

}  // namespace

/// Two passes over the strips: one weighs the channels, and one rounds.
class IntegerWeights::Packer {
 public:
  Packer(const IntegerWeights& weights, DType dtype, const MatrixLayout& layout)
      : weights_(weights), source_{dtype, layout, weights.form_.taps, weights.channels_} {}

  void operator()(const std::byte* weight, std::byte* target) const {
    const int64_t channels = source_.channels;
    auto* const packed = reinterpret_cast<float*>(target);
    std::vector<float> factors(channels, 1);
    std::vector<float> squares(strips() * channels);
    const auto each_strip = [&](const auto& visit) {
      threads_.ranges(strips(), source_.taps * channels * kStrip,
                      [&](int64_t begin, int64_t end, int) {
                        for (int64_t strip = begin; strip < end; ++strip) {
                          StripReader reader(source_, weight, strip, factors.data());
                          visit(strip, reader, &squares[strip * channels]);
                        }
                      });
    };
    each_strip([&](int64_t, StripReader& reader, float* own) { weigh(reader, own); });
    factors = sums_of(squares, 0, strips());
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float scale = packed[kChannelScales + channel] = std::sqrt(factors[channel]);
      factors[channel] = scale > 0 ? 1 / scale : 0;
    }
    each_strip([&](int64_t strip, StripReader& reader, float* own) {
      const PerColumn scales = column_scales(reader);
      std::ranges::copy(scales, packed + weights_.filter_scales() + strip * kStrip);
      round(reader, scales,
            reinterpret_cast<simd::Word*>(target) + weights_.strips() + strip * weights_.stride(),
            own);
    });
    packed[0] =
        simd::kRowLength * simd::kColumnLength /
        std::max(simd::kColumnLength, weights_.form_.growth * longest_turned_column(squares));
  }

 private:
  int64_t strips() const { return weights_.filters_ / kStrip; }

  /// Writes each channel's sum of squares, as if every column had the length 1.
  void weigh(StripReader& reader, float* squares) const {
    PerColumn factors = reader.measure(0, source_.channels).sums;
    for (float& factor : factors) factor = 1 / length_of(factor);
    reader.for_each_tile(0, source_.channels, [&](int64_t first, const WeightTile& tile) {
      simd::weigh_channels(tile, factors, squares + first);
    });
  }

  /// The least that keep the columns within the limits.
  PerColumn column_scales(StripReader& reader) const {
    const Form& form = weights_.form_;
    const int64_t run = run_of(source_.channels);
    PerColumn scales{};
    for (int64_t first = 0; first < source_.channels; first += run) {
      const auto [sums, peaks] = reader.measure(first, std::min(first + run, source_.channels));
      for (int64_t i = 0; i < kStrip; ++i) {
        const float least = form.precision == Precision::Int8
                                ? length_of(peaks[i]) / simd::kLargestInt8
                                : std::max(length_of(peaks[i]) / simd::kLargestInt16,
                                           length_of(sums[i]) / simd::kColumnLength);
        scales[i] = std::max(scales[i], form.growth * least);
      }
    }
    return scales;
  }

  /// Also writes each channel's sum of squares in the units of the words.
  void round(StripReader& reader, PerColumn factors, simd::Word* words, float* squares) const {
    for (float& factor : factors) factor = 1 / factor;
    reader.for_each_tile(0, source_.channels, [&](int64_t first, const WeightTile& tile) {
      simd::round_weights({tile, factors, weights_.form_.precision,
                           words + weights_.words(first) * kStrip,
                           weights_.words(source_.channels) * kStrip});
      simd::weigh_channels(tile, factors, squares + first);
    });
  }

  /// For each channel, over these strips.
  std::vector<float> sums_of(const std::vector<float>& squares, int64_t begin, int64_t end) const {
    std::vector<float> sums(source_.channels);
    for (int64_t strip = begin; strip < end; ++strip) {
      const float* row = &squares[strip * sums.size()];
#pragma omp simd
      for (size_t channel = 0; channel < sums.size(); ++channel) sums[channel] += row[channel];
    }
    return sums;
  }

  float longest_turned_column(const std::vector<float>& squares) const {
    const int64_t run = run_of(weights_.filters_) / kStrip;
    float longest = 0;
    for (int64_t first = 0; first < strips(); first += run) {
      longest = std::max(
          longest, std::ranges::max(sums_of(squares, first, std::min(first + run, strips()))));
    }
    return std::sqrt(longest);
  }

  IntegerWeights weights_;
  Source source_;
  Threads threads_;
};

Conversion IntegerWeights::packing(const TensorType& type, const Strides& strides,
                                   const MatrixView& view) const {
  return {fmt::format("{} of {}, {} taps", to_strips(type, strides, view).format, form_.precision,
                      form_.taps),
          (strips() + filters_ / kStrip * stride()) * int64_t{sizeof(simd::Word)},
          Packer(*this, type.dtype, {type.shape, strides, view})};
}

}  // namespace sfumato::cpu
