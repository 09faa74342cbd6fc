#pragma once

#include "sfumato/backend/cpu/conversions.h"
#include "sfumato/backend/cpu/simd/integers.h"
#include "sfumato/backend/cpu/upcoming.h"

namespace sfumato::cpu {

/// A weight as [taps, channels, filters] of integers, with a scale for each channel and each
/// filter. The channels' scales move into the activations before those are rounded, so an
/// activation is as exact as its effect is large, however unequal the channels are.
///
/// The backward pass reads the same copy turned. So `depth` and `columns` are the channels and the
/// filters, or if it is turned the other way round.
class IntegerWeights {
 public:
  struct Form {
    int64_t depth;
    int64_t columns;
    Precision precision;
    bool is_turned = false;
    int64_t taps = 1;
    float growth = 1;  ///< No element of b is more than this times the length of its taps.
  };

  /// The nearest that a product of these sizes comes to `precision`. Its sides must be whole
  /// panels, or it is F32; those that are not are small.
  static Precision precision_for(Precision precision, int64_t depth, int64_t columns,
                                 bool is_turned);

  /// The depth that one product sums over: a panel this deep stays in L1. Short runs are also more
  /// exact, since their elements share the limit on the length.
  static int64_t run_of(int64_t depth);

  explicit IntegerWeights(const Form& form);

  /// `view` has the rows (tap, channel), and the filters as columns.
  Conversion packing(const TensorType& type, const Strides& strides, const MatrixView& view) const;

  /// Rounds `depth` elements of rows, which stand for those from `first` on.
  simd::RowRounding rounding(const std::byte* packed, ConstStrips source, int64_t rows,
                             int64_t first, int64_t depth, simd::IntegerRows target) const;

  const float* column_scales(const std::byte* packed) const;

  /// A run of a panel. If it is turned, it is written to `scratch`.
  simd::ConstWords panel(const std::byte* packed, int64_t tap, int64_t first, int64_t depth,
                         int64_t column, simd::Words scratch) const;

  /// The memory behind these `columns` of a run.
  void list(const std::byte* packed, int64_t tap, int64_t first, int64_t depth, int64_t column,
            int64_t columns, Upcoming& upcoming) const;

  int64_t words(int64_t depth) const { return depth / simd::per_word(form_.precision); }

 private:
  class Packer;

  // In words: a line with the length that rows may have when it is turned, the scales, the strips.
  static constexpr int64_t kChannelScales = kStrip;
  int64_t filter_scales() const { return kChannelScales + channels_; }
  int64_t strips() const { return filter_scales() + filters_; }
  int64_t stride() const { return strip_stride(form_.taps * words(channels_)); }

  simd::ConstWords at(const std::byte* packed, int64_t tap, int64_t channel, int64_t filter) const;

  Form form_;
  int64_t channels_;
  int64_t filters_;
};

}  // namespace sfumato::cpu
