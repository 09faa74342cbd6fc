// Vector types and functions. Highway compiles this once for each instruction set.
#if defined(SFUMATO_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SFUMATO_VECTORS_INL_H
#undef SFUMATO_VECTORS_INL_H
#else
#define SFUMATO_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>

#include "sfumato/backend/cpu/strips.h"
#include "sfumato/ops/scalar_functions.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kStrip>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Floats(), to); }

HWY_INLINE Vector load(const hwy::float16_t* from) {
  return hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::float16_t, Floats>(), from));
}

HWY_INLINE Vector load(const hwy::bfloat16_t* from) {
  return hn::PromoteTo(Floats(), hn::LoadU(hn::Rebind<hwy::bfloat16_t, Floats>(), from));
}

/// Touches no memory past `count` elements, which may be any number; the other lanes are zero.
HWY_INLINE Vector load(const float* from, int64_t count) {
  return HWY_LIKELY(count >= kLanes) ? load(from) : hn::LoadN(Floats(), from, HWY_MAX(count, 0));
}

HWY_INLINE void store(Vector value, float* to, int64_t count) {
  HWY_LIKELY(count >= kLanes) ? store(value, to)
                              : hn::StoreN(value, Floats(), to, HWY_MAX(count, 0));
}

/// Each perfect shuffle rotates the bits of an element's index by one.
template <class Tag>
HWY_INLINE void transpose_square(Tag tag, std::array<hn::Vec<Tag>, kLanes>& lines) {
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
    const auto before = lines;
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      lines[2 * i] = hn::InterleaveWholeLower(tag, before[i], before[i + kLanes / 2]);
      lines[2 * i + 1] = hn::InterleaveWholeUpper(tag, before[i], before[i + kLanes / 2]);
    }
  }
}

/// c0 + c1 x + c2 x² + ...
template <class... Higher>
HWY_INLINE Vector polynomial(Vector x, float c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(c0);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(c0));
  }
}

// In these NaN stays NaN. That is what x86's own minimum and maximum do with their second operand.
HWY_INLINE Vector at_least(Vector lowest, Vector x) {
  return HWY_ARCH_X86 ? hn::Max(lowest, x) : hn::IfThenElse(hn::Lt(x, lowest), lowest, x);
}

HWY_INLINE Vector at_most(Vector highest, Vector x) {
  return HWY_ARCH_X86 ? hn::Min(highest, x) : hn::IfThenElse(hn::Gt(x, highest), highest, x);
}

struct SplitExponent {
  Vector power;     ///< 2 to the nearest whole number.
  Vector fraction;  ///< What is left, from -1/2 to 1/2.
};

/// For x from -127 to 128.
HWY_INLINE SplitExponent split_exponent(Vector x) {
  // Adding this rounds x, and leaves the biased exponent of its power in the lowest bits.
  const Vector shifter = splat(0x1.8p23F + 127);
  const Vector shifted = hn::Add(x, shifter);
  const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted));
  return {hn::BitCast(Floats(), power), hn::Sub(x, hn::Sub(shifted, shifter))};
}

/// 2^x to 2e-7, for x up to 128. Results below the normal range are zero, and NaN stays NaN.
/// It takes half the instructions of Highway's Exp2, which covers the subnormal range.
HWY_INLINE Vector exp2(Vector x) {
  const auto [power, fraction] = split_exponent(at_least(splat(-127), x));
  return hn::Mul(power, polynomial(fraction, 1.F, 0.693146978F, 0.24022242F, 0.055507338F,
                                   0.009671518F, 0.001326474F));
}

/// 2^x to 8e-5, for x from -1/2 to 1/2: enough for a result that is rounded to Int16.
HWY_INLINE Vector rough_exp2(Vector x) {
  return polynomial(x, 0.99992807F, 0.69326099F, 0.24261112F, 0.05517167F);
}

/// 1 + e^-x
HWY_INLINE Vector logistic_denominator(Vector x) {
  const Vector power = hn::Mul(x, splat(-1.442695041F));
  return hn::Add(splat(1), exp2(at_most(splat(128), power)));
}

HWY_INLINE Vector silu(Vector x) { return hn::Div(x, logistic_denominator(x)); }

/// Relu, Relu6, or for Copy nothing. NaN stays NaN.
HWY_INLINE Vector rectify(Vector x, Fn rectifier) {
  if (rectifier == Fn::Copy) return x;
  return at_least(splat(0), rectifier == Fn::Relu6 ? at_most(splat(6), x) : x);
}

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
