#include "sfumato/backend/cpu/conversions.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "sfumato/backend/cpu/simd/rows.h"
#include "sfumato/backend/cpu/strips.h"
#include "sfumato/backend/cpu/threads.h"
#include "sfumato/backend/cpu/walk.h"

namespace sfumato::cpu {
namespace {

/// The length and stride of each of `axes`: the same for all views that read the same elements.
std::string describe(const Shape& shape, const Strides& strides, const Axes& axes) {
  std::string text;
  for (const int axis : axes) {
    if (shape[axis] != 1) text += fmt::format(" {}:{}", shape[axis], strides[axis]);
  }
  return text;
}

Conversion dense_copy(const TensorType& type, const Strides& strides, const Axes& order) {
  const int64_t count = element_count(type.shape);
  const Walk walk(type.dtype, type.shape, strides, order);
  return {fmt::format("{}{} as f32", type.dtype, describe(type.shape, strides, order)),
          count * size_of(DType::F32),
          [=, threads = Threads()](const std::byte* source, std::byte* target) {
            threads.ranges(count, 1, [&](int64_t begin, int64_t end, int) {
              walk.read(source, begin, end - begin, reinterpret_cast<float*>(target) + begin);
            });
          }};
}

class StripPacker : MatrixLayout {
 public:
  StripPacker(const Shape& shape, const Strides& strides, const MatrixView& view)
      : MatrixLayout(shape, strides, view), matrices_(offsets_along(shape, strides, view.batch)) {}

  int64_t elements() const { return std::ssize(matrices_) * strips_size(rows(), columns); }

  template <class T>
  void pack(const T* source, T* target) const {
    // Where a row has no gaps, several strips at a time read longer runs of it.
    const int64_t width = column_stride == 1 ? 8 * kStrip : kStrip;
    const int64_t across = ceil_div(columns, width);
    threads_.ranges(std::ssize(matrices_) * across, rows() * std::min(width, columns),
                    [&](int64_t begin, int64_t end, int) {
                      for (int64_t task = begin; task < end; ++task) {
                        const int64_t matrix = task / across;
                        const int64_t column = task % across * width;
                        const StripsOf<T> whole{target + matrix * strips_size(rows(), columns),
                                                strip_stride(rows())};
                        pack_columns(source + matrices_[matrix] + column * column_stride,
                                     std::min(width, columns - column), whole.from(0, column));
                      }
                    });
  }

 private:
  template <class T>
  void pack_columns(const T* source, int64_t count, StripsOf<T> target) const {
    if (sizeof(T) == sizeof(float) && has_dense_columns()) {
      simd::transpose_filters({source, DType::F32, column_stride, count, run_length, row_stride},
                              reinterpret_cast<float*>(target.data));
      return;
    }
    for (int64_t row = 0; row < run_length; ++row) {
      for (size_t run = 0; run < row_runs.size(); ++run) {
        const T* from = source + row_runs[run] + row * row_stride;
        for (int64_t column = 0; column < count; column += kStrip) {
          __builtin_prefetch(from + column + 8 * row_stride, 0, 2);
          pack_line(from + column * column_stride, count - column,
                    target.at(run * run_length + row, column));
        }
      }
    }
  }

  template <class T>
  void pack_line(const T* from, int64_t width, T* target) const {
    const int64_t step = column_stride;
    if (width < kStrip) {
      std::memset(target, 0, kStrip * sizeof(T));
      for (int64_t i = 0; i < width; ++i) target[i] = from[i * step];
    } else if (step == 1) {
      std::memcpy(target, from, kStrip * sizeof(T));
    } else {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kStrip; ++i) target[i] = from[i * step];
    }
  }

  Threads threads_;
  std::vector<int64_t> matrices_;
};

}  // namespace

std::vector<int64_t> offsets_along(const Shape& shape, const Strides& strides, const Axes& axes) {
  std::vector<int64_t> result{0};
  for (const int axis : axes) {
    std::vector<int64_t> finer;
    finer.reserve(result.size() * shape[axis]);
    for (const int64_t outer : result) {
      for (int64_t i = 0; i < shape[axis]; ++i) {
        finer.push_back(outer + i * strides[axis]);
      }
    }
    result = std::move(finer);
  }
  return result;
}

MatrixLayout::MatrixLayout(const Shape& shape, const Strides& strides, const MatrixView& view)
    : row_runs(offsets_along(shape, strides, {view.rows.begin(), view.rows.end() - 1})),
      run_length(shape[view.rows.back()]),
      row_stride(strides[view.rows.back()]),
      columns(shape[view.columns]),
      column_stride(strides[view.columns]) {}

bool MatrixLayout::has_dense_columns() const {
  return column_stride != 1 && row_stride == std::ssize(row_runs) &&
         std::ranges::equal(row_runs, std::views::iota(int64_t{0}, row_stride));
}

Axes channels_last(int rank) {
  Axes order = all_axes(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

std::optional<Conversion> to_dense(const TensorType& type, const Strides& strides,
                                   const Axes& order) {
  if (type.dtype == DType::F32 &&
      same_strides(type.shape, strides, dense_strides(type.shape, order))) {
    return std::nullopt;
  }
  return dense_copy(type, strides, order);
}

std::optional<Conversion> to_contiguous(const TensorType& type, const Strides& strides,
                                        const Axes& order) {
  if (same_strides(type.shape, strides, dense_strides(type.shape, order))) return std::nullopt;
  const Walk walk(type.dtype, type.shape, strides, order);
  return Conversion{
      fmt::format("{}{} without gaps", type.dtype, describe(type.shape, strides, order)),
      type.bytes(),
      [walk, count = element_count(type.shape), size = size_of(type.dtype), threads = Threads()](
          const std::byte* source, std::byte* target) {
        threads.ranges(count, 1, [&](int64_t begin, int64_t end, int) {
          walk.copy(source, begin, end - begin, target + begin * size);
        });
      }};
}

Conversion to_vector(const TensorType& type, const Strides& strides) {
  return dense_copy(type, strides, all_axes(type.rank()));
}

std::vector<std::optional<Conversion>> norm_inputs(const Node& node,
                                                   std::span<const Strides> strides) {
  std::vector<std::optional<Conversion>> conversions;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const TensorType& type = node.inputs[i].type();
    conversions.push_back(type.rank() == 1
                              ? to_vector(type, strides[i])
                              : to_dense(type, strides[i], channels_last(type.rank())));
  }
  return conversions;
}

Conversion to_strips(const TensorType& type, const Strides& strides, const MatrixView& view) {
  const StripPacker packer(type.shape, strides, view);
  const int64_t element_size = size_of(type.dtype);
  return {
      fmt::format("{}{} by{} by{} as strips", type.dtype, describe(type.shape, strides, view.batch),
                  describe(type.shape, strides, view.rows),
                  describe(type.shape, strides, {view.columns})),
      packer.elements() * element_size, [=](const std::byte* source, std::byte* target) {
        const auto pack_as = [&]<class T>(T) {
          packer.pack(reinterpret_cast<const T*>(source), reinterpret_cast<T*>(target));
        };
        element_size == 2 ? pack_as(uint16_t{}) : pack_as(uint32_t{});
      }};
}

}  // namespace sfumato::cpu
