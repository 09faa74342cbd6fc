#include "sfumato/backend/cuda/routine.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "sfumato/backend/cuda/kernels/kernels.h"
#include "sfumato/core/device.h"

namespace sfumato::cuda {
namespace {

Preparation preparation(const Target& target, View from, DType dtype, Strides strides) {
  // A mere cast is the same for a weight and its transpose, so both passes share one copy.
  if (same_strides(from.shape, from.strides, strides)) {
    from.shape = {element_count(from.shape)};
    from.strides = strides = {1};
  }
  from.address = {Address::Base::Input};
  const TensorType type{dtype, from.shape};
  Recipe recipe{.target = target};
  copy(recipe, from, View::output(0, type, strides));
  return {
      fmt::format("{}{} by {} as {} by {}", from.dtype, from.shape, from.strides, dtype, strides),
      type.bytes(),
      {recipe.launches.begin(), recipe.launches.end()}};
}

/// How many indices along `axis` one call may take of all these views; at least one.
int64_t longest_part(int axis, std::initializer_list<const View*> views) {
  int64_t longest = (*views.begin())->shape[axis];
  for (const View* view : views) {
    const int64_t each = element_count(view->shape) / view->shape[axis];
    longest = std::min(longest, kMostLibraryElements / each);
  }
  return std::max<int64_t>(longest, 1);
}

Gemm part_of(Gemm gemm, int axis, int64_t start, int64_t stop) {
  gemm.a = gemm.a.slice(axis, start, stop);
  if (axis == 0) gemm.b = gemm.b.slice(axis, start, stop);
  gemm.out = gemm.out.slice(axis, start, stop);
  if (gemm.addend) gemm.addend = gemm.addend->slice(axis, start, stop);
  return gemm;
}

}  // namespace

int DnnGraph::add(Value value) {
  values.push_back(std::move(value));
  return static_cast<int>(values.size()) - 1;
}

View transposed(View view) {
  std::swap(view.shape.back(), view.shape.end()[-2]);
  std::swap(view.strides.back(), view.strides.end()[-2]);
  return view;
}

int64_t alignment_of(const Address& address) {
  return std::gcd(address.offset, Device::kViewAlignment);
}

RoutineBuilder::RoutineBuilder(const Target& target, const Node& node,
                               std::span<const Strides> input_strides)
    : node_(node), input_strides_(input_strides), recipe_{.target = target} {
  routine_.preparations.resize(node.inputs.size());
  routine_.output_strides.resize(node.types.size());
}

View RoutineBuilder::input(int index) const {
  return View::input(index, node_.inputs[index].type(), input_strides_[index]);
}

View RoutineBuilder::input(int index, DType dtype, const Strides& strides) {
  const View given = input(index);
  if (given.dtype != dtype || !same_strides(given.shape, given.strides, strides)) {
    routine_.preparations[index] = preparation(recipe_.target, given, dtype, strides);
  }
  return View::input(index, {dtype, given.shape}, strides);
}

View RoutineBuilder::input(int index, DType dtype, bool (*suits)(const View&),
                           const Strides& otherwise) {
  View given = input(index);
  if (given.dtype == dtype && suits(given)) return given;
  given.strides = dense_strides(given.shape, storage_order(given.strides));
  return input(index, dtype, suits(given) ? given.strides : otherwise);
}

View RoutineBuilder::output(int index, const Strides& strides) {
  routine_.output_strides[index] = strides;
  return View::output(index, node_.types[index], strides);
}

View RoutineBuilder::output(int index, DType dtype, const Strides& strides) {
  View last = output(index, strides);
  if (last.dtype == dtype) return last;
  return last_copies_.emplace_back(recipe_.scratch({dtype, last.shape}, strides), last).first;
}

void RoutineBuilder::add(const Gemm& gemm) {
  for (const int axis : {0, 1}) {
    const int64_t length = gemm.out.shape[axis];
    const int64_t part =
        axis == 0 ? std::min(longest_part(0, {&gemm.out, &gemm.a, &gemm.b}), kMostMatrices)
                  : longest_part(1, {&gemm.out, &gemm.a});
    if (part == length) continue;
    for (int64_t start = 0; start < length; start += part) {
      add(part_of(gemm, axis, start, std::min(start + part, length)));
    }
    return;
  }
  flush();
  routine_.calls.emplace_back(gemm);
}

void RoutineBuilder::add(DnnGraph graph) {
  flush();
  routine_.calls.emplace_back(std::move(graph));
}

Routine RoutineBuilder::finish(std::string name) && {
  for (const auto& [from, to] : last_copies_) copy(recipe_, from, to);
  flush();
  routine_.name = std::move(name);
  routine_.workspace_bytes = recipe_.workspace_bytes;
  return std::move(routine_);
}

void RoutineBuilder::flush() {
  for (Launch& launch : recipe_.launches) routine_.calls.emplace_back(std::move(launch));
  recipe_.launches.clear();
}

}  // namespace sfumato::cuda
