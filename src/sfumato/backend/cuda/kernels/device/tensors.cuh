#pragma once

#include "numbers.cuh"

// How kernels find, load and store elements. Every index has 64 bits.

namespace sfumato::cuda::device {

DEVICE i64 operator/(i64 n, const Divisor& divisor) {
  return (__umul64hi(n, divisor.magic) + n) >> divisor.shift;
}

DEVICE i64 offset_of(i64 number, const Indexer& indexer) {
  i64 offset = number * indexer.step;
#pragma unroll 1
  for (int i = 0; i < static_cast<int>(indexer.count); ++i) {
    number = number / indexer.carries[i].after;
    offset += number * indexer.carries[i].jump;
  }
  return offset;
}

/// N elements, held as words, so that nothing waits for a load until an element is used.
template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack {
  u32 words[N * sizeof(T) / sizeof(u32)];

  DEVICE T operator[](int i) const {
    T value;
    memcpy(&value, reinterpret_cast<const char*>(words) + i * sizeof(T), sizeof(T));
    return value;
  }

  template <class From>
  DEVICE void set(int i, From given) {
    const T value = convert<T>(given);
    memcpy(reinterpret_cast<char*>(words) + i * sizeof(T), &value, sizeof(T));
  }

  /// Whether one wide access moves them all. Deciding that here, and not when the kernel is
  /// compiled, lets one kernel serve every shape, layout and alignment.
  static DEVICE bool is_whole(const T* first, i64 step, int count) {
    return count == N && step == 1 && reinterpret_cast<u64>(first) % alignof(Pack) == 0;
  }

  /// Elements past `count` are not read, and are zero.
  static DEVICE Pack load(const T* first, i64 step, int count) {
    if (is_whole(first, step, count)) return *reinterpret_cast<const Pack*>(first);
    Pack pack{};
#pragma unroll
    for (int i = 0; i < N; ++i, first += step) {
      if (i < count) pack.set(i, *first);
    }
    return pack;
  }

  DEVICE void store(T* first, i64 step, int count) const {
    if (is_whole(first, step, count)) {
      *reinterpret_cast<Pack*>(first) = *this;
      return;
    }
#pragma unroll
    for (int i = 0; i < N; ++i, first += step) {
      if (i < count) *first = (*this)[i];
    }
  }
};

template <class To, class From, int N>
DEVICE Pack<To, N> converted(const Pack<From, N>& pack) {
  Pack<To, N> result;
#pragma unroll
  for (int i = 0; i < N; ++i) result.set(i, pack[i]);
  return result;
}

/// The elements of one pack: the number of the first, and how many there are.
struct Span {
  i64 first;
  int count;
};

/// It is empty past the last pack.
template <int N>
DEVICE Span span_of(i64 pack, const Runs& runs) {
  if (pack >= runs.packs) return {0, 0};
  const i64 run = pack / runs.by_packs_in_run;
  const i64 start = (pack - run * runs.packs_in_run) * N;
  return {run * runs.length + start, static_cast<int>(least(N, runs.length - start))};
}

DEVICE i64 thread_number() { return i64{blockIdx.x} * blockDim.x + threadIdx.x; }

/// A tensor, in the order of one walk.
template <class T>
struct Strided {
  T* data;
  Indexer indexer;

  DEVICE T& operator[](i64 number) const { return data[offset_of(number, indexer)]; }

  /// `shift` adds what the walk leaves out, such as the place along an axis that is chosen.
  template <int N>
  DEVICE Pack<T, N> load(Span span, i64 shift = 0) const {
    return Pack<T, N>::load(data + offset_of(span.first, indexer) + shift, indexer.step,
                            span.count);
  }

  template <int N>
  DEVICE void store(Span span, const Pack<T, N>& pack) const {
    pack.store(data + offset_of(span.first, indexer), indexer.step, span.count);
  }
};

/// Evenly spaced elements.
template <class T>
struct Row {
  T* data;
  i64 step;

  DEVICE T& operator[](i64 i) const { return data[i * step]; }

  template <int N>
  DEVICE Pack<T, N> load(Span span) const {
    return Pack<T, N>::load(data + span.first * step, step, span.count);
  }

  template <int N>
  DEVICE void store(Span span, const Pack<T, N>& pack) const {
    pack.store(data + span.first * step, step, span.count);
  }
};

/// A tensor as its rows along one axis.
template <class T>
struct Rows {
  Strided<T> starts;
  i64 step;

  DEVICE Row<T> operator[](i64 row) const { return {&starts[row], step}; }
};

}  // namespace sfumato::cuda::device
