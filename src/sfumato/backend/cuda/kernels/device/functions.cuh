#pragma once

#include "numbers.cuh"

// The rows of ops/scalar_functions.cpp under their names there, for T = f32, f64 or i64.

namespace sfumato::cuda::device::fn {

#define UNARY(name, formula) \
  template <class T>         \
  DEVICE T name(T a) {       \
    return formula;          \
  }
#define BINARY(name, formula) \
  template <class T>          \
  DEVICE T name(T a, T b) {   \
    return formula;           \
  }

// Integers have the overloads further down where these do not suit them.
UNARY(copy, a)
UNARY(negate, -a)
UNARY(abs, ::fabs(a))
UNARY(floor, ::floor(a))
UNARY(round, ::rint(a))
UNARY(sqrt, ::sqrt(a))
UNARY(exp, ::exp(a))
UNARY(expm1, ::expm1(a))
UNARY(log, ::log(a))
UNARY(log1p, ::log1p(a))
UNARY(sin, ::sin(a))
UNARY(cos, ::cos(a))
UNARY(tanh, ::tanh(a))
UNARY(erf, ::erf(a))
UNARY(sigmoid, 1 / (1 + ::exp(-a)))

/// The hardware's exponential and reciprocal keep SiLU within the time that memory takes. The
/// absolute error stays near 1e-7.
DEVICE f32 sigmoid(f32 a) { return __fdividef(1, 1 + __expf(-a)); }

UNARY(silu, sigmoid(a) * a)
UNARY(gelu, a / 2 * (1 + ::erf(a * static_cast<T>(0.70710678118654752))))
UNARY(relu, a < 0 ? 0 : a)
UNARY(relu6, a > 6 ? 6 : relu(a))
BINARY(add, a + b)
BINARY(subtract, a - b)
BINARY(multiply, (a * b))
BINARY(divide, a / b)
BINARY(power, ::pow(a, b))
BINARY(maximum, b != b || a < b ? b : a)
BINARY(minimum, b != b || b < a ? b : a)
BINARY(less, a < b)
BINARY(less_equal, a <= b)
BINARY(equal, a == b)
BINARY(not_equal, a != b)

#undef UNARY
#undef BINARY

template <class T>
DEVICE T where(T a, T b, T c) {
  return a != 0 ? b : c;
}

/// Whether a division that left `rest` was rounded up.
template <class T>
DEVICE bool rounded_up(T rest, T divisor) {
  return rest != 0 && (rest < 0) != (divisor < 0);
}

template <class T>
DEVICE T remainder(T a, T b) {
  const T rest = ::fmod(a, b);
  return rounded_up(rest, b) ? rest + b : rest;
}

template <class T>
DEVICE T floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T rest = ::fmod(a, b);
  return ::round((a - rest) / b) - rounded_up(rest, b);
}

// Integer arithmetic wraps.

DEVICE i64 negate(i64 a) { return -static_cast<u64>(a); }
DEVICE i64 abs(i64 a) { return a < 0 ? negate(a) : a; }
DEVICE i64 floor(i64 a) { return a; }
DEVICE i64 round(i64 a) { return a; }
DEVICE i64 add(i64 a, i64 b) { return static_cast<u64>(a) + b; }
DEVICE i64 subtract(i64 a, i64 b) { return static_cast<u64>(a) - b; }
DEVICE i64 multiply(i64 a, i64 b) { return static_cast<u64>(a) * b; }

/// The caller reports a divisor of 0.
DEVICE i64 floor_divide(i64 a, i64 b) {
  if (b == 0) return 0;
  return b == -1 ? negate(a) : a / b - rounded_up(a % b, b);
}

DEVICE i64 remainder(i64 a, i64 b) { return subtract(a, multiply(floor_divide(a, b), b)); }

DEVICE i64 power(i64 base, i64 exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  i64 result = 1;
  for (u64 bits = exponent; bits != 0; bits >>= 1, base = multiply(base, base)) {
    if (bits & 1) result = multiply(result, base);
  }
  return result;
}

}  // namespace sfumato::cuda::device::fn
