#include "sfumato/backend/cpu/integer_weights.h"

#include <algorithm>
#include <cmath>

#include "sfumato/backend/cpu/simd/integer_columns.h"
#include "sfumato/backend/cpu/simd/rows.h"
#include "sfumato/backend/cpu/threads.h"

namespace sfumato::cpu {
namespace {

constexpr int64_t kLongestRun = 320;

TensorType one_strip_of(TensorType type, const MatrixView& view) {
  type.shape[view.columns] = kStrip;
  return type;
}

const float* floats_of(const std::byte* packed) { return reinterpret_cast<const float*>(packed); }

}  // namespace

/// Two passes over the strips: one weighs the channels, and one rounds.
class IntegerWeights::Packer {
 public:
  Packer(const IntegerWeights& weights, const TensorType& type, const Strides& strides,
         const MatrixView& view)
      : weights_(weights),
        dtype_(type.dtype),
        strip_bytes_(kStrip * strides[view.columns] * size_of(dtype_)),
        gather_(to_strips(one_strip_of(type, view), strides, view)) {}

  void operator()(const std::byte* source, std::byte* target) const {
    const int64_t channels = weights_.channels_;
    const Form& form = weights_.form_;
    auto* const packed = reinterpret_cast<float*>(target);
    std::vector<float> squares(strips() * channels);
    each_strip(source, [&](int64_t index, const simd::WeightStrip& strip) {
      simd::weigh_channels(strip, &squares[index * channels]);
    });
    std::vector<float> factors = sums_of(squares, 0, strips());
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float scale = packed[kChannelScales + channel] = std::sqrt(factors[channel]);
      factors[channel] = scale > 0 ? 1 / scale : 0;
    }
    each_strip(source, [&](int64_t index, const simd::WeightStrip& strip) {
      simd::round_weights(
          {strip, factors.data(), run_of(channels), form.growth, form.precision,
           reinterpret_cast<simd::Word*>(target) + weights_.strips() + index * weights_.stride(),
           packed + weights_.filter_scales() + index * kStrip, &squares[index * channels]});
    });
    packed[0] = simd::kRowLength * simd::kColumnLength /
                std::max(simd::kColumnLength, form.growth * longest_turned_column(squares));
  }

 private:
  int64_t strips() const { return weights_.filters_ / kStrip; }

  void each_strip(const std::byte* source,
                  const std::function<void(int64_t, const simd::WeightStrip&)>& visit) const {
    const int64_t count = weights_.form_.taps * weights_.channels_ * kStrip;
    threads_.ranges(strips(), count, [&](int64_t begin, int64_t end, int) {
      // A conversion has no workspace. These grow to one strip of the deepest weight.
      thread_local std::vector<std::byte> stored;
      thread_local std::vector<float> values;
      const bool widens = dtype_ != DType::F32;
      if (widens) stored.resize(std::max<size_t>(stored.size(), gather_.bytes));
      values.resize(
          std::max<size_t>(values.size(), widens ? count : gather_.bytes / sizeof(float)));
      for (int64_t index = begin; index < end; ++index) {
        gather_.run(source + index * strip_bytes_,
                    widens ? stored.data() : reinterpret_cast<std::byte*>(values.data()));
        if (widens) simd::widen(stored.data(), dtype_, 1, count, values.data());
        visit(index, {values.data(), weights_.form_.taps, weights_.channels_});
      }
    });
  }

  /// For each channel, over these strips.
  std::vector<float> sums_of(const std::vector<float>& squares, int64_t begin, int64_t end) const {
    std::vector<float> sums(weights_.channels_);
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
  DType dtype_;
  int64_t strip_bytes_;
  Conversion gather_;
  Threads threads_;
};

Precision IntegerWeights::precision_for(Precision precision, int64_t depth, int64_t columns,
                                        bool is_turned) {
  if (depth % kPanel != 0 || columns % kPanel != 0) return Precision::F32;
  const bool fits_bytes = !is_turned && depth % (2 * kPanel) == 0;
  return precision == Precision::Int8 && !fits_bytes ? Precision::Int16 : precision;
}

int64_t IntegerWeights::run_of(int64_t depth) {
  return std::min(depth, round_up(ceil_div(depth, ceil_div(depth, kLongestRun)), 2 * kPanel));
}

IntegerWeights::IntegerWeights(const Form& form)
    : form_(form),
      channels_(form.is_turned ? form.columns : form.depth),
      filters_(form.is_turned ? form.depth : form.columns) {}

Conversion IntegerWeights::packing(const TensorType& type, const Strides& strides,
                                   const MatrixView& view) const {
  return {fmt::format("{} of {}, {} taps", to_strips(type, strides, view).format, form_.precision,
                      form_.taps),
          (strips() + filters_ / kStrip * stride()) * int64_t{sizeof(simd::Word)},
          Packer(*this, type, strides, view)};
}

simd::RowRounding IntegerWeights::rounding(const std::byte* packed, ConstStrips source,
                                           int64_t rows, int64_t first, int64_t depth,
                                           simd::IntegerRows target) const {
  return {source,
          rows,
          depth,
          floats_of(packed) + (form_.is_turned ? filter_scales() : kChannelScales) + first,
          target,
          form_.precision,
          form_.is_turned ? *floats_of(packed) : simd::kRowLength};
}

const float* IntegerWeights::column_scales(const std::byte* packed) const {
  return floats_of(packed) + (form_.is_turned ? kChannelScales : filter_scales());
}

simd::ConstWords IntegerWeights::at(const std::byte* packed, int64_t tap, int64_t channel,
                                    int64_t filter) const {
  return simd::ConstWords{reinterpret_cast<const simd::Word*>(packed) + strips(), stride()}.from(
      words(tap * channels_ + channel), filter);
}

simd::ConstWords IntegerWeights::panel(const std::byte* packed, int64_t tap, int64_t first,
                                       int64_t depth, int64_t column, simd::Words scratch) const {
  if (!form_.is_turned) return at(packed, tap, first, column);
  simd::turn_words(at(packed, tap, column, first), depth, scratch);
  return scratch;
}

void IntegerWeights::list(const std::byte* packed, int64_t tap, int64_t first, int64_t depth,
                          int64_t column, int64_t columns, Upcoming& upcoming) const {
  if (form_.is_turned) {
    std::swap(first, column);
    std::swap(depth, columns);
  }
  for (int64_t filter = column; filter < column + columns; filter += kStrip) {
    upcoming.add(at(packed, tap, first, filter).data, words(depth) * kStrip * sizeof(simd::Word));
  }
}

}  // namespace sfumato::cpu
