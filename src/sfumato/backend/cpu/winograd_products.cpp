#include "sfumato/backend/cpu/winograd_products.h"

#include <algorithm>

namespace sfumato::cpu {
namespace {

using simd::kPoints;
using simd::kPositions;

constexpr int kTaps = 9;

class FloatProducts final : public WinogradProducts {
 public:
  FloatProducts(const Conv2d& conv, int64_t tiles, Workspace& workspace, const Threads& threads)
      : WinogradProducts(
            round_up(ceil_div(conv.channels, ceil_div(conv.channels, kPassChannels)), kStrip), {}),
        conv_(conv),
        is_doubled_(conv.fused.resize && conv.fused.options.padding == Shape{1, 1} &&
                    conv.fused.resize->height == 2 * conv.input[0] &&
                    conv.fused.resize->width == 2 * conv.input[1]),
        inputs_(workspace, kPositions, tiles, pass_channels(), threads),
        weights_(workspace, kPoints, pass_channels(), kPanel, threads),
        turned_taps_(workspace.per_thread(
            conv.is_gradient ? strips_size(kTaps * pass_channels(), kPanel) : 0, threads)) {}

  bool is_zero(int point) const override {
    return is_doubled_ && point == simd::kPointThatDoublingZeroes;
  }

  void transform_input(const Pass& pass, const simd::InputTile& tile, const simd::InputTile& next,
                       int64_t index) const override {
    simd::transform_input(tile, next, pass.channels, inputs_.in(pass.arguments, pass.thread),
                          index);
  }

  void list_weights(const Pass& pass, int64_t filter, Upcoming& upcoming) const override {
    int64_t rows = pass.channels;
    int64_t columns = filters_from(filter);
    if (conv_.is_gradient) std::swap(rows, columns);
    const int64_t size = size_of(conv_.weight_type);
    for (int tap = 0; tap < kTaps; ++tap) {
      const simd::TypedStrips next = packed(pass, tap, filter);
      for (int64_t strip = 0; strip < strip_count(columns); ++strip) {
        upcoming.add(static_cast<const std::byte*>(next.data) + strip * next.stride * size,
                     rows * kStrip * size);
      }
    }
  }

  void multiply(const Pass& pass, int64_t filter, const simd::Transformed& sums,
                Upcoming& upcoming) const override {
    const simd::Transformed inputs = inputs_.in(pass.arguments, pass.thread);
    const simd::Transformed weights = weights_.in(pass.arguments, pass.thread);
    const simd::PackedTaps panel = taps(pass, filter);
    for (int row = 0; row < kPoints; ++row) {
      if (is_zero(row)) continue;
      simd::transform_weights(panel, row, weights);
      for (int column = 0; column < kPoints; ++column) {
        if (is_zero(column)) continue;
        const int position = row * kPoints + column;
        simd::multiply({.a = inputs.at(position),
                        .b = weights.at(column),
                        .c = sums.at(position),
                        .rows = pass.tiles,
                        .columns = filters_from(filter),
                        .depth = pass.channels,
                        .upcoming = upcoming.take(kPositions - position)});
      }
    }
  }

 private:
  static constexpr int64_t kPassChannels = 320;

  int64_t filters_from(int64_t first) const { return std::min(kPanel, conv_.filters - first); }

  /// The packed weights of one tap, from the pass's first channel and a filter on.
  simd::TypedStrips packed(const Pass& pass, int tap, int64_t filter) const {
    const int64_t rows = conv_.is_gradient ? conv_.filters : conv_.channels;
    int64_t channel = pass.channel;
    if (conv_.is_gradient) std::swap(channel, filter);
    const int64_t stride = strip_stride(kTaps * rows);
    const int64_t offset = filter / kStrip * stride + (tap * rows + channel) * kStrip;
    return {pass.arguments.inputs[1] + offset * size_of(conv_.weight_type), conv_.weight_type,
            stride};
  }

  /// This pass's weights for a panel. For a gradient they are turned: flipped and transposed.
  simd::PackedTaps taps(const Pass& pass, int64_t filter) const {
    const int64_t channels = pass.channels;
    const int64_t strips = strip_count(filters_from(filter));
    if (!conv_.is_gradient)
      return {packed(pass, 0, filter), conv_.channels * kStrip, strips, channels};
    const Strips turned{turned_taps_.in(pass.arguments, pass.thread),
                        strip_stride(kTaps * pass_channels())};
    for (int tap = 0; tap < kTaps; ++tap) {
      simd::transpose(packed(pass, kTaps - 1 - tap, filter), filters_from(filter), channels,
                      turned.from(tap * channels, 0));
    }
    return {{turned.data, DType::F32, turned.stride}, channels * kStrip, strips, channels};
  }

  Conv2d conv_;
  bool is_doubled_;  ///< Then 11 of the 36 products are zero.
  Matrices inputs_;
  Matrices weights_;
  Workspace::PerThread<float> turned_taps_;
};

/// Tiles are transformed as floats and then rounded. Weights are transformed as integers. The
/// points that would spare a doubled image 11 products would leave it with more error than BF16.
class IntegerProducts final : public WinogradProducts {
 public:
  IntegerProducts(const Conv2d& conv, int64_t tiles, Workspace& workspace, const Threads& threads)
      : WinogradProducts(IntegerWeights::run_of(conv.channels), simd::kBalancedPoints),
        packing_(integer_weights(conv)),
        is_turned_(conv.is_gradient),
        words_(packing_.words(pass_channels())),
        tap_words_(is_turned_ ? words_ : packing_.words(conv.channels)),
        input_stride_(strip_stride(simd::IntegerRows::size(tiles, words_) / kStrip)),
        staging_(workspace.per_thread(strips_size(kPositions, pass_channels()), threads)),
        inputs_(workspace.per_thread<simd::Word>(kPositions * input_stride_, threads)),
        weights_(workspace.per_thread<simd::Word>(strips_size(words_, kPoints * kPanel), threads)),
        turned_taps_(workspace.per_thread<simd::Word>(
            is_turned_ ? strips_size(kTaps * words_, kPanel) : 0, threads)) {}

  void transform_input(const Pass& pass, const simd::InputTile& tile, const simd::InputTile& next,
                       int64_t index) const override {
    const Strips staging{staging_.in(pass.arguments, pass.thread), strip_stride(kPositions)};
    simd::transform_input(tile, next, pass.channels, {staging, kStrip}, 0, points());
    simd::RowRounding rounding =
        packing_.rounding(pass.arguments.inputs[1], staging, kPositions, pass.channel,
                          pass.channels, inputs_of(pass).from(index));
    rounding.matrix_stride = input_stride_;
    simd::round_rows(rounding);
  }

  void list_weights(const Pass& pass, int64_t filter, Upcoming& upcoming) const override {
    for (int tap = 0; tap < kTaps; ++tap) {
      packing_.list(pass.arguments.inputs[1], tap, pass.channel, pass.channels, filter, kPanel,
                    upcoming);
    }
  }

  void multiply(const Pass& pass, int64_t filter, const simd::Transformed& sums,
                Upcoming& upcoming) const override {
    const simd::IntegerRows inputs = inputs_of(pass);
    const simd::Words weights{weights_.in(pass.arguments, pass.thread), strip_stride(words_)};
    const simd::IntegerTaps panel = taps(pass, filter);
    const float* scales = packing_.column_scales(pass.arguments.inputs[1]) + filter;
    for (int row = 0; row < kPoints; ++row) {
      simd::transform_integer_weights(panel, row, weights);
      for (int column = 0; column < kPoints; ++column) {
        const int position = row * kPoints + column;
        simd::multiply_integers({.a = inputs.shifted(position * input_stride_),
                                 .b = weights.from(0, column * kPanel),
                                 .column_scales = {scales, kStrip},
                                 .c = sums.at(position),
                                 .rows = pass.tiles,
                                 .columns = kPanel,
                                 .words = panel.words,
                                 .factor = simd::kWeightFactors[row] * simd::kWeightFactors[column],
                                 .upcoming = upcoming.take(kPositions - position)});
      }
    }
  }

 private:
  simd::IntegerRows inputs_of(const Pass& pass) const {
    return simd::IntegerRows::in(inputs_.in(pass.arguments, pass.thread), pass.tiles);
  }

  /// As FloatProducts::taps.
  simd::IntegerTaps taps(const Pass& pass, int64_t filter) const {
    const simd::Words turned{turned_taps_.in(pass.arguments, pass.thread),
                             strip_stride(kTaps * words_)};
    const auto panel = [&](int tap, simd::Words scratch) {
      return packing_.panel(pass.arguments.inputs[1], is_turned_ ? kTaps - 1 - tap : tap,
                            pass.channel, pass.channels, filter, scratch);
    };
    for (int tap = 1; is_turned_ && tap < kTaps; ++tap) panel(tap, turned.from(tap * words_, 0));
    return {panel(0, turned), tap_words_ * kStrip, packing_.words(pass.channels)};
  }

  IntegerWeights packing_;
  bool is_turned_;
  int64_t words_;
  int64_t tap_words_;  ///< From one tap to the next.
  int64_t input_stride_;
  Workspace::PerThread<float> staging_;
  Workspace::PerThread<simd::Word> inputs_;
  Workspace::PerThread<simd::Word> weights_;
  Workspace::PerThread<simd::Word> turned_taps_;
};

}  // namespace

IntegerWeights WinogradProducts::integer_weights(const Conv2d& conv) {
  return IntegerWeights({conv.channels, conv.filters, Precision::Int16, conv.is_gradient, kTaps,
                         simd::kWeightGrowth});
}

std::unique_ptr<WinogradProducts> WinogradProducts::of(const Conv2d& conv, Precision precision,
                                                       int64_t tiles, Workspace& workspace,
                                                       const Threads& threads) {
  if (precision == Precision::F32)
    return std::make_unique<FloatProducts>(conv, tiles, workspace, threads);
  return std::make_unique<IntegerProducts>(conv, tiles, workspace, threads);
}

}  // namespace sfumato::cpu
