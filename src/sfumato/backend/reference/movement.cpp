#include <algorithm>
#include <cstring>

#include "sfumato/backend/reference/elements.h"
#include "sfumato/backend/reference/kernels.h"
#include "sfumato/core/error.h"
#include "sfumato/ops/indexing.h"
#include "sfumato/ops/shared_batch.h"

namespace sfumato::reference {
namespace {

/// Copies the elements that `walk` finds in its first layout to their places in its second.
void copy(const Walk<2>& walk, int64_t width, const std::byte* source, std::byte* target,
          Walk<2>::Offsets start = {}) {
  walk([&](auto at) { std::memcpy(target + at[1] * width, source + at[0] * width, width); }, start);
}

/// The index input of `take` and `index_add`.
struct Indices {
  int64_t count;
  int64_t stride;
  int64_t limit;
  std::string place;

  Indices(const Node& node, InputStrides strides, int64_t axis_length)
      : count(node.inputs[1].size(0)),
        stride(strides[1][0]),
        limit(axis_length),
        place(locate(node.op->name, node.path)) {}

  int64_t at(const Arguments& arguments, int64_t i) const {
    const int64_t index = arguments.input<int64_t>(1)[i * stride];
    require(index >= 0 && index < limit, "{}: index {} is out of range for an axis of length {}",
            place, index, limit);
    return index;
  }
};

/// One entry along `axis`, in the first input and in the result.
Walk<2> entry_walk(const Node& node, InputStrides strides, int axis) {
  Shape shape = node.types[0].shape;
  shape[axis] = 1;
  return {shape, {strides[0], row_major(node.types[0].shape)}};
}

template <class Number>
Kernel index_add_in(const Node& node, InputStrides strides) {
  const auto [axis, length] = node.attributes.as<op::IndexAdd>();
  const Indices indices(node, strides, length);
  const Walk<2> entry = entry_walk(node, strides, axis);
  const DType dtype = node.types[0].dtype;
  const int64_t count = element_count(node.types[0].shape);
  const auto run = [=](const Arguments& arguments) {
    auto* sums = reinterpret_cast<Number*>(arguments.workspace);
    std::fill_n(sums, count, Number{0});
    for (int64_t i = 0; i < indices.count; ++i) {
      entry([&](auto at) { sums[at[1]] += load<Number>(arguments.inputs[0], dtype, at[0]); },
            {i * entry.strides[0][axis], indices.at(arguments, i) * entry.strides[1][axis]});
    }
    convert(sums, dtype_of<Number>(), arguments.outputs[0], dtype, count);
  };
  return {.workspace_bytes = count * int64_t{sizeof(Number)}, .run = run};
}

}  // namespace

Kernel reshape(const Node& node, InputStrides strides) {
  const Shape& shape = node.inputs[0].shape();
  const Walk<2> walk{shape, {strides[0], row_major(shape)}};
  const int64_t width = size_of(node.types[0].dtype);
  return {.run = [=](const Arguments& arguments) {
    copy(walk, width, arguments.inputs[0], arguments.outputs[0]);
  }};
}

Kernel all_reduce(const Node& node, InputStrides strides) {
  Collectives* group = node.attributes.as<op::AllReduce>().group;
  const int64_t count = node.inputs[0].element_count();
  return {.run = [=, copy_in = reshape(node, strides).run](const Arguments& arguments) {
    copy_in(arguments);
    group->sum(arguments.output(), arguments.output(), count);
  }};
}

Kernel concat(const Node& node, InputStrides strides) {
  const int axis = node.attributes.as<op::Along>().axis;
  const Strides result = row_major(node.types[0].shape);
  const int64_t width = size_of(node.types[0].dtype);
  std::vector<Walk<2>> parts;
  parts.reserve(node.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    parts.push_back({node.inputs[i].shape(), {strides[i], result}});
  }
  return {.run = [=](const Arguments& arguments) {
    int64_t start = 0;
    for (size_t i = 0; i < parts.size(); ++i) {
      copy(parts[i], width, arguments.inputs[i], arguments.outputs[0], {0, start * result[axis]});
      start += parts[i].shape[axis];
    }
  }};
}

Kernel take(const Node& node, InputStrides strides) {
  const int axis = node.attributes.as<op::Along>().axis;
  const Indices indices(node, strides, node.inputs[0].size(axis));
  const Walk<2> entry = entry_walk(node, strides, axis);
  const int64_t width = size_of(node.types[0].dtype);
  return {.run = [=](const Arguments& arguments) {
    for (int64_t i = 0; i < indices.count; ++i) {
      copy(entry, width, arguments.inputs[0], arguments.outputs[0],
           {indices.at(arguments, i) * entry.strides[0][axis], i * entry.strides[1][axis]});
    }
  }};
}

Kernel index_add(const Node& node, InputStrides strides) {
  return is_floating(node.types[0].dtype) ? index_add_in<double>(node, strides)
                                          : index_add_in<int64_t>(node, strides);
}

}  // namespace sfumato::reference
