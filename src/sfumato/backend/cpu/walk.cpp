#include "sfumato/backend/cpu/walk.h"

#include <cstring>
#include <ranges>
#include <utility>

#include "sfumato/backend/cpu/simd/rows.h"
#include "sfumato/core/error.h"

namespace sfumato::cpu {
namespace {

/// Neighbouring runs of one length, which the sequence takes one after another.
struct Runs {
  int64_t length;
  int64_t stride;
  int64_t count;
  int64_t run_stride;
};

template <class T>
void copy_runs(const std::byte* source, Runs runs, std::byte* target) {
  // Where runs are neighbours in the source, this many at a time use whole lines of it.
  constexpr int64_t kAbreast = 16;
  const auto [length, stride, count, run_stride] = runs;
  const auto* from = reinterpret_cast<const T*>(source);
  auto* to = reinterpret_cast<T*>(target);
  int64_t run = 0;
  for (; run_stride == 1 && run + kAbreast <= count; run += kAbreast) {
    for (int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 16
      for (int64_t j = run; j < run + kAbreast; ++j) to[j * length + i] = from[i * stride + j];
    }
  }
  for (; run < count; ++run) {
    if (stride == 1) {
      std::memcpy(to + run * length, from + run * run_stride, length * sizeof(T));
      continue;
    }
    for (int64_t i = 0; i < length; ++i) to[run * length + i] = from[run * run_stride + i * stride];
  }
}

}  // namespace

Walk::Walk(DType dtype, const Shape& shape, const Strides& strides, const Axes& order)
    : dtype_(dtype), element_size_(size_of(dtype)) {
  for (const int axis : std::views::reverse(order)) {
    if (shape[axis] == 1) continue;
    if (axes_ > 0 && strides[axis] == strides_[axes_ - 1] * lengths_[axes_ - 1]) {
      lengths_[axes_ - 1] *= shape[axis];
    } else {
      require(axes_ < kMostAxes, "a tensor may have at most {} strided axes", kMostAxes);
      lengths_[axes_] = shape[axis];
      strides_[axes_++] = strides[axis];
    }
  }
  if (axes_ == 0) lengths_[axes_++] = 1;
}

template <class Visit>
void Walk::for_all_runs(int64_t start, int64_t count, const Visit& visit) const {
  if (count == 0) return;
  if (axes_ == 1) return visit(start * strides_[0], Runs{count, strides_[0], 1, 0}, 0);
  std::array<int64_t, kMostAxes> position;
  int64_t offset = 0;
  for (int axis = 0; axis < axes_; ++axis) {
    position[axis] = start % lengths_[axis];
    start /= lengths_[axis];
    offset += position[axis] * strides_[axis];
  }
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(lengths_[0] - position[0], count - done);
    const int64_t runs =
        length < lengths_[0] ? 1 : std::min(lengths_[1] - position[1], (count - done) / length);
    visit(offset, Runs{length, strides_[0], runs, strides_[1]}, done);
    done += runs * length;
    position[1] += runs - 1;
    offset += (runs - 1) * strides_[1];
    offset -= std::exchange(position[0], 0) * strides_[0];
    for (int axis = 1; axis < axes_; ++axis) {
      offset += strides_[axis];
      if (++position[axis] < lengths_[axis]) break;
      offset -= std::exchange(position[axis], 0) * strides_[axis];
    }
  }
}

void Walk::copy(const std::byte* source, int64_t start, int64_t count, std::byte* target) const {
  const auto copy = element_size_ == 1   ? copy_runs<uint8_t>
                    : element_size_ == 2 ? copy_runs<uint16_t>
                    : element_size_ == 4 ? copy_runs<uint32_t>
                                         : copy_runs<uint64_t>;
  for_all_runs(start, count, [&](int64_t offset, Runs runs, int64_t done) {
    copy(source + offset * element_size_, runs, target + done * element_size_);
  });
}

void Walk::read(const std::byte* source, int64_t start, int64_t count, float* target) const {
  if (dtype_ == DType::F32 && strides_[0] > 1 && strides_[1] == 1) {
    return copy(source, start, count, reinterpret_cast<std::byte*>(target));
  }
  // A row that repeats, such as a bias over pixels, is read once and then doubled.
  const int64_t row = lengths_[0];
  const bool repeats = axes_ > 1 && strides_[1] == 0 && count > row &&
                       start / (row * lengths_[1]) == (start + count - 1) / (row * lengths_[1]);
  int64_t filled = repeats ? row : count;
  for_all_runs(start, filled, [&](int64_t offset, Runs runs, int64_t done) {
    for (int64_t run = 0; run < runs.count; ++run) {
      simd::widen(source + (offset + run * runs.run_stride) * element_size_, dtype_, runs.stride,
                  runs.length, target + done + run * runs.length);
    }
  });
  for (; filled < count; filled *= 2) {
    std::copy_n(target, std::min(filled, count - filled), target + filled);
  }
}

}  // namespace sfumato::cpu
