#include "sfumato/backend/cuda/kernels/walk.h"

#include <algorithm>
#include <bit>
#include <ranges>

namespace sfumato::cuda {

device::Divisor divisor(int64_t value) {
  using Wide = __uint128_t;
  const auto by = static_cast<uint64_t>(std::max<int64_t>(value, 1));
  const int shift = std::bit_width(by - 1);
  return {static_cast<uint64_t>((((Wide{1} << shift) - by) << 64) / by + 1), shift};
}

device::Runs runs_of(int64_t count, int64_t length, int width) {
  const int64_t packs = ceil_div(length, width);
  return {length, packs, divisor(packs), count * packs};
}

Walk::Walk(Shape shape, Axes order) : shape_(std::move(shape)), order_(std::move(order)) {}

Walk Walk::like(const View& view) {
  const auto is_repeated = [&](int axis) {
    return view.shape[axis] <= 1 || view.strides[axis] == 0;
  };
  Axes stored = storage_order(view.strides);
  std::erase_if(stored, is_repeated);
  Axes order = all_axes(view.shape.size());
  auto next = stored.begin();
  for (int& axis : order) axis = is_repeated(axis) ? axis : *next++;
  return {view.shape, std::move(order)};
}

Walk Walk::without(const Axes& axes) const {
  Walk rest = *this;
  for (const int axis : axes) std::erase(rest.order_, axis);
  return rest;
}

Walk Walk::only(const Axes& axes) const { return without(without(axes).order_); }

int64_t Walk::count() const {
  int64_t count = 1;
  for (const int axis : order_) count *= shape_[axis];
  return count;
}

int Walk::innermost() const {
  for (const int axis : std::views::reverse(order_)) {
    if (shape_[axis] > 1) return axis;
  }
  return -1;
}

std::vector<Walk::Stretch> Walk::stretches(const Strides& strides) const {
  std::vector<Stretch> joined;
  for (const int axis : std::views::reverse(order_)) {
    if (shape_[axis] <= 1) continue;
    if (!joined.empty() && joined.back().length * joined.back().stride == strides[axis]) {
      joined.back().length *= shape_[axis];
    } else {
      joined.push_back({shape_[axis], strides[axis]});
    }
  }
  if (joined.empty()) joined.push_back({1, 0});
  return joined;
}

device::Indexer Walk::indexer(const Strides& strides) const {
  const std::vector<Stretch> joined = stretches(strides);
  device::Indexer indexer{.step = joined[0].stride, .count = std::ssize(joined) - 1};
  require(indexer.count <= device::Indexer::kMostCarries,
          "a tensor of {} is stored in {} separate axes, and CUDA kernels take {}: reshape it to "
          "fewer, or use the CPU",
          to_string(shape_), joined.size(), device::Indexer::kMostCarries + 1);
  for (int i = 0; i < indexer.count; ++i) {
    const auto [length, stride] = joined[i];
    indexer.carries[i] = {divisor(length), joined[i + 1].stride - length * stride};
  }
  return indexer;
}

device::Runs Walk::runs(int width, const std::vector<Strides>& layouts,
                        const std::vector<Strides>& fixed) const {
  // Each candidate is a product of the innermost axes, so the shortest divides the others.
  int64_t length = std::max<int64_t>(count(), 1);
  for (const Strides& strides : layouts) length = std::min(length, stretches(strides)[0].length);
  for (const Strides& strides : fixed) {
    const Stretch inner = stretches(strides)[0];
    length = std::min(length, inner.stride == 0 ? inner.length : 1);
  }
  return runs_of(count() / length, length, width);
}

Strides coordinate_along(int axis, size_t rank) {
  Strides strides(rank, 0);
  strides[axis] = 1;
  return strides;
}

View held(View view, const Axes& axes) {
  for (const int axis : axes) view.strides[axis] = 0;
  return view;
}

}  // namespace sfumato::cuda
