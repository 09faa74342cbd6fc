#include "sfumato/backend/cpu/integer_weights.h"

#include <algorithm>

#include "sfumato/backend/cpu/simd/integer_columns.h"

namespace sfumato::cpu {
namespace {

constexpr int64_t kLongestRun = 320;

const float* floats_of(const std::byte* packed) { return reinterpret_cast<const float*>(packed); }

}  // namespace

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
