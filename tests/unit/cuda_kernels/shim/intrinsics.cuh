#pragma once

// Takes the place of device/intrinsics.cuh on the host, and adds what CUDA has built in.

#include <math.h>
#include <string.h>

#include <utility>

#include "fibers.cuh"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

// A macro, since glibc declares a function of this name.
#define __expf expf

inline float f16_to_float(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }

inline unsigned short float_to_f16(float value) {
  return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
}

inline unsigned short float_to_bf16(float value) {
  const auto bits = __builtin_bit_cast(unsigned, value);
  return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<__uint128_t>(a) * b >> 64;
}

inline float __fdividef(float a, float b) { return a * (1 / b); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }

inline void __syncthreads() { fibers::wait(fibers::State::AtBarrier); }

template <class T>
T __shfl_xor_sync(unsigned, T value, int mask) {
  return fibers::exchange(value, fibers::lane() ^ mask);
}

template <class T>
T __shfl_up_sync(unsigned, T value, int distance, int width) {
  const int lane = fibers::lane();
  return fibers::exchange(value, lane % width < distance ? lane : lane - distance);
}

template <class T>
T __shfl_sync(unsigned, T value, int source, int width) {
  return fibers::exchange(value, fibers::lane() / width * width + source % width);
}

template <class... Parameters, size_t... kIndices>
void call_kernel(void (*kernel)(Parameters...), void** given, std::index_sequence<kIndices...>) {
  kernel(*static_cast<Parameters*>(given[kIndices])...);
}

/// Calls a kernel with the parameters that cuLaunchKernel takes.
template <class... Parameters>
void call_kernel(void (*kernel)(Parameters...), void** given) {
  call_kernel(kernel, given, std::index_sequence_for<Parameters...>());
}
