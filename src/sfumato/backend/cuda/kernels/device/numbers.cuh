#pragma once

#include <intrinsics.cuh>

#include "parameters.h"

// Element types, under the names that DType prints, and conversions between them.

#define KERNEL __global__ __launch_bounds__(kThreads) void
#define DEVICE __device__ __forceinline__

namespace sfumato::cuda::device {

struct f16 {
  unsigned short bits;
};
struct bf16 {
  unsigned short bits;
};
using f32 = float;
using f64 = double;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class T>
constexpr bool kReal = kSame<T, f32> || kSame<T, f64>;

constexpr i64 kLargest = 0x7FFF'FFFF'FFFF'FFFF;

template <class To, class From>
DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

DEVICE f32 infinity() { return bit_cast<f32>(0x7F80'0000); }

template <class To, class From>
DEVICE To convert(From x) {
  if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (kSame<From, f16>) {
    return convert<To>(f16_to_float(x.bits));
  } else if constexpr (kSame<From, bf16>) {
    return convert<To>(bit_cast<f32>(u32{x.bits} << 16));
  } else if constexpr (kSame<To, f16>) {
    return {float_to_f16(static_cast<f32>(x))};
  } else if constexpr (kSame<To, bf16>) {
    return {float_to_bf16(static_cast<f32>(x))};
  } else if constexpr (kSame<To, u8> && kReal<From>) {
    return static_cast<u8>(static_cast<i32>(x));  // It wraps on a CPU, and would saturate here.
  } else {
    return static_cast<To>(x);
  }
}

/// In the type that it is computed in: f32, f64 or i64.
template <class T>
DEVICE auto widen(T x) {
  if constexpr (kSame<T, f16> || kSame<T, bf16>) {
    return convert<f32>(x);
  } else if constexpr (kReal<T>) {
    return x;
  } else {
    return convert<i64>(x);
  }
}

template <class T>
using Wide = decltype(widen(T{}));

DEVICE i64 least(i64 a, i64 b) { return a < b ? a : b; }

}  // namespace sfumato::cuda::device
