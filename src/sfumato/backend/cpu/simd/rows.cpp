#include "sfumato/backend/cpu/simd/rows.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sfumato/backend/cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>

#include "sfumato/backend/cpu/simd/dispatch.h"
#include "sfumato/backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sfumato::cpu::simd::HWY_NAMESPACE {
namespace {

/// The share of a standard normal distribution that lies above |x|, to 1e-7.
HWY_INLINE Vector normal_tail(Vector x) {
  const Vector distance = hn::Abs(x);
  // A minimax fit of the tail's base-2 logarithm on [0, 6], weighted by the tail.
  const Vector power =
      polynomial(distance, -1.F, -1.151107334F, -0.4591827156F, -5.259392355e-2F, 7.232416791e-3F,
                 -2.858929332e-4F, -1.172599127e-4F, 2.356913179e-5F, -1.428990929e-6F);
  return hn::IfThenZeroElse(hn::Gt(distance, splat(6)), exp2(power));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = normal_tail(x);
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector far =
      hn::NegMulAdd(splat(2), normal_tail(hn::Mul(x, splat(1.414213562F))), splat(1));
  const Vector near = hn::Mul(x, polynomial(hn::Mul(x, x), 1.128379167F, -0.376126389F,
                                            0.112837917F, -0.026866171F, 0.005223978F));
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.3F)), near, hn::CopySign(far, x));
}

HWY_INLINE Vector exp(Vector x) {
  // Halving the power keeps exp2 in range; the square then overflows or underflows as it should.
  const Vector half = hn::Mul(x, splat(0.7213475204F));
  const Vector root = exp2(at_most(splat(127), half));
  return hn::Mul(root, root);
}

HWY_INLINE Vector or_nan(Vector result, Vector a, Vector b) {
  return hn::IfThenElse(hn::IsEitherNaN(a, b), splat(NAN), result);
}

template <class Formula>
HWY_FLATTEN void map_vectors(const float* a, const float* b, const float* c, int64_t count,
                             float* target, const Formula& formula) {
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kLanes <= count; i += kLanes) {
    store(formula(load(a + i), load(b + i), load(c + i)), target + i);
  }
  if (const int64_t rest = count - i; rest > 0) {
    store(formula(load(a + i, rest), load(b + i, rest), load(c + i, rest)), target + i, rest);
  }
}

template <class T>
void widen_run(const T* source, int64_t stride, int64_t count, float* target) {
  int64_t i = 0;
  if (stride == 0) {
    const Vector value = splat(hwy::ConvertScalarTo<float>(*source));
    for (; i < count; i += kLanes) store(value, target + i, count - i);
  } else if (stride == 1) {
    for (; i + kLanes <= count; i += kLanes) store(load(source + i), target + i);
  }
  for (; i < count; ++i) target[i] = hwy::ConvertScalarTo<float>(source[i * stride]);
}

template <class T>
void narrow_run(const float* source, int64_t count, T* target) {
  const hn::Rebind<T, Floats> halves;
  for (int64_t i = 0; i < count; i += kLanes) {
    hn::StoreN(hn::DemoteTo(halves, load(source + i, count - i)), halves, target + i, count - i);
  }
}

/// Calls `visit` with a pointer to F16, BF16 or F32.
template <class Visit>
HWY_INLINE void as_typed(const void* data, DType dtype, const Visit& visit) {
  dtype == DType::F16    ? visit(static_cast<const hwy::float16_t*>(data))
  : dtype == DType::BF16 ? visit(static_cast<const hwy::bfloat16_t*>(data))
                         : visit(static_cast<const float*>(data));
}

template <class T>
void transpose_filters_from(const T* source, const Filters& filters, float* strip) {
  const auto [first, dtype, stride, count, channels, taps] = filters;
  const int64_t length = channels * taps;
  for (int64_t lane = 0; lane < kStrip; lane += kLanes) {
    int64_t tap = 0;
    float* next = strip + lane;
    const auto write_row = [&](Vector row) HWY_ATTR {
      store(row, next);
      next += channels * kStrip;
      if (++tap == taps) tap = 0, next -= (length - 1) * kStrip;
    };
    int64_t done = 0;
    for (; lane + kLanes <= count && done + kLanes <= length; done += kLanes) {
      std::array<Vector, kLanes> lines;
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        const T* from = source + (lane + i) * stride + done;
        __builtin_prefetch(from + 8 * kStrip);
        lines[i] = load(from);
      }
      transpose_square(Floats(), lines);
#pragma GCC unroll 16
      for (const Vector& row : lines) write_row(row);
    }
    for (; done < length; ++done) {
      std::array<float, kLanes> row{};
      for (int64_t i = 0; i < std::min(kLanes, count - lane); ++i) {
        row[i] = hwy::ConvertScalarTo<float>(source[(lane + i) * stride + done]);
      }
      write_row(load(row.data()));
    }
  }
}

template <class T>
void transpose_strips(StripsOf<const T> source, int64_t rows, int64_t columns, Strips target) {
  for (int64_t row = 0; row < strip_count(rows) * kStrip; row += kLanes) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const T* from = source.at(row, column);
      std::array<Vector, kLanes> lines;
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i)
        lines[i] = row + i < rows ? load(from + i * kStrip) : splat(0);
      transpose_square(Floats(), lines);
      float* to = target.at(column, row);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (column + i < columns) store(lines[i], to + i * kStrip);
      }
    }
  }
}

/// A whole panel, which never has a gate, runs without a branch.
template <bool kIsWhole, bool kHasResidual>
void finish_rows(const Finish& rows) {
  constexpr int64_t kVectors = kPanel / kLanes;
  const auto [sums, height, width, target, stride, gate, gain, bias, residual, rectifier] = rows;
  const int64_t columns = kIsWhole ? kPanel : width;
  const Vector lowest = splat(rectifier == Fn::Copy ? -INFINITY : 0);
  const Vector highest = splat(rectifier == Fn::Relu6 ? 6 : INFINITY);
  std::array<Vector, kVectors> gains;
  std::array<Vector, kVectors> biases;
#pragma GCC unroll 4
  for (int64_t i = 0; i < kVectors; ++i) {
    gains[i] = gain != nullptr ? load(gain + i * kLanes, columns - i * kLanes) : splat(1);
    biases[i] = bias != nullptr ? load(bias + i * kLanes, columns - i * kLanes) : splat(-0.F);
  }
  for (int64_t row = 0; row < height; ++row) {
#pragma GCC unroll 4
    for (int64_t column = 0; column < kPanel; column += kLanes) {
      const int64_t count = columns - column;
      if (count <= 0) break;
      Vector value = load(sums.at(row, column));
      if (!kIsWhole && gate != nullptr) value = hn::Mul(value, load(gate + row * kStrip + column));
      value = hn::MulAdd(value, gains[column / kLanes], biases[column / kLanes]);
      if (kHasResidual) value = hn::Add(value, load(residual + row * stride + column, count));
      value = at_most(highest, at_least(lowest, value));
      store(value, target + row * stride + column, count);
    }
  }
}

}  // namespace

void widen(const std::byte* source, DType dtype, int64_t stride, int64_t count, float* target) {
  if (dtype == DType::F32) {
    widen_run(reinterpret_cast<const float*>(source), stride, count, target);
  } else if (dtype == DType::F16) {
    widen_run(reinterpret_cast<const hwy::float16_t*>(source), stride, count, target);
  } else if (dtype == DType::BF16) {
    widen_run(reinterpret_cast<const hwy::bfloat16_t*>(source), stride, count, target);
  } else if (stride == 1) {
    convert(source, dtype, target, DType::F32, count);
  } else {
    for (int64_t i = 0; i < count; ++i) {
      convert(source + i * stride * size_of(dtype), dtype, target + i, DType::F32, 1);
    }
  }
}

// A case of `map`: a formula in the vectors a, b and c. Operands that it leaves out are not loaded.
#define SFUMATO_LOOP(function, formula)                                                   \
  case Fn::function:                                                                      \
    return map_vectors(first, second, third, count, target,                               \
                       [](Vector a, [[maybe_unused]] Vector b, [[maybe_unused]] Vector c) \
                           HWY_ATTR { return formula; })

void map(Fn function, const std::array<const float*, 3>& operands, int64_t count, float* target) {
  const float* first = operands[0];
  const float* second = operands[1] != nullptr ? operands[1] : first;
  const float* third = operands[2] != nullptr ? operands[2] : first;
  switch (function) {
    SFUMATO_LOOP(Copy, a);
    SFUMATO_LOOP(Negate, hn::Neg(a));
    SFUMATO_LOOP(Abs, hn::Abs(a));
    SFUMATO_LOOP(Floor, hn::Floor(a));
    SFUMATO_LOOP(Round, hn::Round(a));
    SFUMATO_LOOP(Sqrt, hn::Sqrt(a));
    SFUMATO_LOOP(Exp, exp(a));
    SFUMATO_LOOP(Erf, erf(a));
    SFUMATO_LOOP(Sigmoid, hn::Div(splat(1), logistic_denominator(a)));
    SFUMATO_LOOP(Silu, silu(a));
    SFUMATO_LOOP(Gelu, gelu(a));
    SFUMATO_LOOP(Relu, rectify(a, Fn::Relu));
    SFUMATO_LOOP(Relu6, rectify(a, Fn::Relu6));
    SFUMATO_LOOP(Add, hn::Add(a, b));
    SFUMATO_LOOP(Subtract, hn::Sub(a, b));
    SFUMATO_LOOP(Multiply, hn::Mul(a, b));
    SFUMATO_LOOP(Divide, hn::Div(a, b));
    SFUMATO_LOOP(Maximum, or_nan(hn::Max(a, b), a, b));
    SFUMATO_LOOP(Minimum, or_nan(hn::Min(a, b), a, b));
    SFUMATO_LOOP(Less, hn::IfThenElseZero(hn::Lt(a, b), splat(1)));
    SFUMATO_LOOP(LessEqual, hn::IfThenElseZero(hn::Le(a, b), splat(1)));
    SFUMATO_LOOP(NotEqual, hn::IfThenZeroElse(hn::Eq(a, b), splat(1)));
    SFUMATO_LOOP(Equal, hn::IfThenElseZero(hn::Eq(a, b), splat(1)));
    SFUMATO_LOOP(Where, hn::IfThenElse(hn::Eq(a, splat(0)), c, b));
    default:  // Any other function runs from its definition, so a new one needs no loop here.
      const auto evaluate = scalar_function(function).evaluate;
      for (int64_t i = 0; i < count; ++i) {
        target[i] = static_cast<float>(evaluate(first[i], second[i], third[i]));
      }
  }
}

#undef SFUMATO_LOOP

void softmax_row(const float* x, int64_t count, bool logarithmic, float* target) {
  const auto padded = [&](int64_t i) HWY_ATTR {
    return hn::LoadNOr(splat(-INFINITY), Floats(), x + i, count - i);
  };
  Vector highest = splat(-INFINITY);
  for (int64_t i = 0; i < count; i += kLanes) highest = hn::Max(highest, padded(i));
  highest = hn::MaxOfLanes(Floats(), highest);
  // Sums run in floats over this many elements, and in a double from there on.
  constexpr int64_t kRun = 512;
  double total = 0;
  for (int64_t first = 0; first < count; first += kRun) {
    Vector sums = splat(0);
    for (int64_t i = first; i < std::min(first + kRun, count); i += kLanes) {
      const Vector shifted = hn::Sub(padded(i), highest);
      const Vector term = exp(shifted);
      store(logarithmic ? shifted : term, target + i, count - i);
      sums = hn::Add(sums, term);
    }
    total += hn::ReduceSum(Floats(), sums);
  }
  const Vector factor = splat(logarithmic ? 1 : static_cast<float>(1 / total));
  const Vector offset = splat(logarithmic ? static_cast<float>(std::log(total)) : 0);
  for (int64_t i = 0; i < count; i += kLanes) {
    store(hn::MulSub(load(target + i, count - i), factor, offset), target + i, count - i);
  }
}

void finish(const Finish& rows) {
  const bool is_whole = rows.columns == kPanel;
  if (rows.residual != nullptr) {
    is_whole ? finish_rows<true, true>(rows) : finish_rows<false, true>(rows);
  } else {
    is_whole ? finish_rows<true, false>(rows) : finish_rows<false, false>(rows);
  }
}

void finish_geglu(const Geglu& rows) {
  const auto [sums, height, bias, gate_bias, target, stride] = rows;
  for (int64_t column = 0; column < kStrip; column += kLanes) {
    const Vector value_shift = load(bias + column);
    const Vector gate_shift = load(gate_bias + column);
    const float* values = sums.at(0, column);
#pragma GCC unroll 2
    for (int64_t row = 0; row < height; ++row) {
      const Vector gate = gelu(hn::Add(load(values + sums.stride + row * kStrip), gate_shift));
      store(hn::Mul(hn::Add(load(values + row * kStrip), value_shift), gate),
            target + row * stride + column);
    }
  }
}

void copy_to_strips(const float* source, int64_t stride, int64_t rows, int64_t columns,
                    Strips target) {
  for (int64_t row = 0; row < rows; ++row, source += stride) {
    float* line = target.at(row, 0);
    for (int64_t column = 0; column < columns; column += kStrip, line += target.stride) {
      for (int64_t lane = 0; lane < kStrip; lane += kLanes) {
        store(load(source + column + lane, columns - column - lane), line + lane);
      }
    }
  }
}

void copy_into_row(const float* source, int64_t count, Strips target, int64_t column) {
  float* strip = target.at(0, column / kStrip * kStrip);
  for (int64_t lane = column % kStrip; count > 0; lane = 0, strip += target.stride) {
    const int64_t length = std::min(count, kStrip - lane);
    for (int64_t i = 0; i < length; i += kLanes) {
      store(load(source + i, length - i), strip + lane + i, length - i);
    }
    source += length;
    count -= length;
  }
}

void find_highest(const Contest& contest) {
  const auto [matrix, columns, rows, highest, winners] = contest;
  const hn::RebindToSigned<Floats> integers;
  for (int64_t i = 0; i < columns; i += kLanes) {
    const int64_t left = columns - i;
    Vector best = splat(-INFINITY);
    auto winner = hn::Set(integers, rows[0]);
    for (const int32_t row : rows) {
      const Vector value = load(matrix + row * columns + i, left);
      __builtin_prefetch(matrix + (int64_t{row} + 8) * columns + i, 0, 2);
      const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
      best = hn::IfThenElse(wins, value, best);
      winner = hn::IfThenElse(hn::RebindMask(integers, wins), hn::Set(integers, row), winner);
    }
    store(best, highest + i, left);
    hn::StoreN(winner, integers, winners + i, left);
  }
}

void transpose(const TypedStrips& source, int64_t rows, int64_t columns, Strips target) {
  as_typed(source.data, source.dtype, [&]<class T>(const T* data) HWY_ATTR {
    transpose_strips<T>({data, source.stride}, rows, columns, target);
  });
}

void transpose_filters(const Filters& filters, float* strip) {
  as_typed(filters.first, filters.dtype,
           [&](const auto* first) HWY_ATTR { transpose_filters_from(first, filters, strip); });
}

void narrow(const float* source, int64_t count, DType dtype, std::byte* target) {
  dtype == DType::F16 ? narrow_run(source, count, reinterpret_cast<hwy::float16_t*>(target))
                      : narrow_run(source, count, reinterpret_cast<hwy::bfloat16_t*>(target));
}

}  // namespace sfumato::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sfumato::cpu::simd {

SFUMATO_DISPATCH(widen,
                 (const std::byte* source, DType dtype, int64_t stride, int64_t count,
                  float* target),
                 (source, dtype, stride, count, target))
SFUMATO_DISPATCH(map,
                 (Fn function, const std::array<const float*, 3>& operands, int64_t count,
                  float* target),
                 (function, operands, count, target))
SFUMATO_DISPATCH(narrow, (const float* source, int64_t count, DType dtype, std::byte* target),
                 (source, count, dtype, target))
SFUMATO_DISPATCH(transpose,
                 (const TypedStrips& source, int64_t rows, int64_t columns, Strips target),
                 (source, rows, columns, target))
SFUMATO_DISPATCH(transpose_filters, (const Filters& filters, float* strip), (filters, strip))
SFUMATO_DISPATCH(copy_into_row, (const float* source, int64_t count, Strips target, int64_t column),
                 (source, count, target, column))
SFUMATO_DISPATCH(find_highest, (const Contest& contest), (contest))
SFUMATO_DISPATCH(softmax_row, (const float* x, int64_t count, bool logarithmic, float* target),
                 (x, count, logarithmic, target))
SFUMATO_DISPATCH(finish_geglu, (const Geglu& rows), (rows))
SFUMATO_DISPATCH(finish, (const Finish& rows), (rows))
SFUMATO_DISPATCH(copy_to_strips,
                 (const float* source, int64_t stride, int64_t rows, int64_t columns,
                  Strips target),
                 (source, stride, rows, columns, target))

}  // namespace sfumato::cpu::simd
#endif
