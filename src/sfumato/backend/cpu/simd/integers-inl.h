// Vectors of words. Highway compiles this once for each instruction set.
#if defined(SFUMATO_INTEGERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SFUMATO_INTEGERS_INL_H
#undef SFUMATO_INTEGERS_INL_H
#else
#define SFUMATO_INTEGERS_INL_H
#endif

#include "sfumato/backend/cpu/simd/integers.h"
#include "sfumato/backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {

using Integers = hn::RebindToSigned<Floats>;
using Halves = hn::Repartition<int16_t, Floats>;
using WordVector = hn::Vec<Integers>;
using HalfVector = hn::Vec<Halves>;

HWY_INLINE WordVector load(const Word* from) { return hn::LoadU(Integers(), from); }
HWY_INLINE void store(WordVector value, Word* to) { hn::StoreU(value, Integers(), to); }
HWY_INLINE HalfVector as_halves(WordVector words) { return hn::BitCast(Halves(), words); }
HWY_INLINE WordVector as_words(HalfVector halves) { return hn::BitCast(Integers(), halves); }

/// x times `factor`, rounded, in the lowest 22 bits of each lane.
HWY_INLINE WordVector rounded(Vector x, Vector factor) {
  return hn::BitCast(Integers(), hn::MulAdd(x, factor, splat(0x1.8p23F)));
}

/// Words of the lowest 16 bits of each.
HWY_INLINE WordVector joined(WordVector low, WordVector high) {
  return hn::BitwiseIfThenElse(hn::Set(Integers(), 0xFFFF), low, hn::ShiftLeft<16>(high));
}

/// The words whose element i is the lowest bits of `element(i)`.
template <Precision kPrecision, class Element>
HWY_INLINE WordVector words_of(const Element& element) {
  if constexpr (kPrecision == Precision::Int16) {
    return joined(element(0), element(1));
  } else {
    const WordVector lowest = hn::Set(Integers(), 0xFF);
    return joined(hn::BitwiseIfThenElse(lowest, element(0), hn::ShiftLeft<8>(element(1))),
                  hn::BitwiseIfThenElse(lowest, element(2), hn::ShiftLeft<8>(element(3))));
  }
}

/// Fills up some columns of a strip to whole words of Int16, and returns the rows that they then
/// have.
HWY_INLINE int64_t pad_to_words(float* columns, int64_t rows, Vector filling) {
  for (; rows % kPanel != 0; ++rows) store(filling, columns + rows * kStrip);
  return rows;
}

/// Replaces them by words, which take the first half of the rows. `round(row, half)` makes each
/// half.
template <class Round>
HWY_INLINE void replace_by_words(float* columns, int64_t rows, const Round& round) {
  for (int64_t first = 0; first < rows; first += kPanel) {
    const float* from = columns + first * kStrip;
    float* to = columns + first / 2 * kStrip;
#pragma GCC unroll 4
    for (int64_t i = 0; i < kStrip * kStrip; i += kStrip) {
      const WordVector low = round(load(from + i), 0);
      const WordVector high = round(load(from + kStrip * kStrip + i), 1);
      store(hn::BitCast(Floats(), joined(low, high)), to + i);
    }
  }
}

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
