#pragma once

#include "tensors.cuh"

// Results that are picked from an input. All of a pack comes from one place along the axes that are
// picked along, and the input's indexer leaves those axes out.

namespace sfumato::cuda::device {

template <int N, class From, class To>
KERNEL gather(Runs runs, Choice choice, i32* fault, Strided<From> x, Strided<i64> indices,
              Strided<To> y) {
  const Span span = span_of<N>(thread_number(), runs);
  if (span.count == 0) return;
  const i64 index = indices[span.first];
  if (index < 0 || index >= choice.length) {
    *fault = kBadIndex;
    y.store(span, Pack<To, N>{});
    return;
  }
  y.store(span, converted<To>(x.template load<N>(span, index * choice.stride)));
}

DEVICE i64 source_offset(i64 number, const Resampling& axis) {
  const auto pixel = static_cast<f32>(offset_of(number, axis.pixel));
  return least(static_cast<i64>(pixel * static_cast<f32>(axis.step)), axis.last) * axis.stride;
}

template <int N, class From, class To>
KERNEL resize_nearest(Runs runs, Resampling rows, Resampling columns, Strided<From> x,
                      Strided<To> y) {
  const Span span = span_of<N>(thread_number(), runs);
  const i64 source = source_offset(span.first, rows) + source_offset(span.first, columns);
  y.store(span, converted<To>(x.template load<N>(span, source)));
}

/// Calls `visit` with each of a window's positions along one axis that lies in the input.
template <class Visit>
DEVICE void for_each_position(i64 window, const PoolAxis& axis, const Visit& visit) {
  i64 position = window * axis.stride - axis.padding;
#pragma unroll 1
  for (i64 i = 0; i < axis.kernel && position < axis.length; ++i, position += axis.dilation) {
    if (position >= 0) visit(position);
  }
}

/// Writes each maximum, or its place among the pixels: that of the first, or of the last NaN.
template <bool kPlaces, int N, class X, class Y>
KERNEL max_pool(Runs runs, PoolAxis depth, PoolAxis height, PoolAxis width, Strided<X> x,
                Strided<Y> y) {
  const Span span = span_of<N>(thread_number(), runs);
  if (span.count == 0) return;
  const X* const planes = &x[span.first];
  const i64 layer = offset_of(span.first, depth.window);
  const i64 row = offset_of(span.first, height.window);
  const i64 column = offset_of(span.first, width.window);
  Wide<X> best[N] = {};
  Pack<Y, N> results{};
  bool is_first = true;
  for_each_position(layer, depth, [&](i64 d) {
    for_each_position(row, height, [&](i64 h) {
      for_each_position(column, width, [&](i64 w) {
        const i64 offset =
            d * depth.pixel_stride + h * height.pixel_stride + w * width.pixel_stride;
        const auto pack = Pack<X, N>::load(planes + offset, x.indexer.step, span.count);
#pragma unroll
        for (int i = 0; i < N; ++i) {
          const Wide<X> value = widen(pack[i]);
          if (!is_first && !(value > best[i]) && value == value) continue;
          best[i] = value;
          if constexpr (kPlaces) {
            results.set(i, (d * height.length + h) * width.length + w);
          } else {
            results.set(i, pack[i]);
          }
        }
        is_first = false;
      });
    });
  });
  y.store(span, results);
}

}  // namespace sfumato::cuda::device
