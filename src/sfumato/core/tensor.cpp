#include "sfumato/core/tensor.h"

#include <algorithm>

#include "sfumato/core/device.h"
#include "sfumato/core/error.h"
#include "sfumato/core/op.h"

namespace sfumato {
namespace {

std::shared_ptr<Node> make_leaf(TensorType type) {
  element_count(type.shape);
  auto node = std::make_shared<Node>();
  node->types = {std::move(type)};
  return node;
}

}  // namespace

Tensor::Tensor(TensorType type, Storage storage) {
  const Layout& layout = storage.layout;
  require(layout.strides.size() == type.shape.size() && layout.offset >= 0 &&
              std::ranges::all_of(layout.strides, [](int64_t stride) { return stride >= 0; }) &&
              layout.offset + extent(type.shape, layout.strides) <=
                  storage.buffer->size() / size_of(type.dtype),
          "a tensor of {} does not fit its buffer of {} bytes", type, storage.buffer->size());
  const auto node = make_leaf(std::move(type));
  node->results = {std::move(storage)};
  node_ = node;
}

Tensor Tensor::from(const void* values, DType given, TensorType type) {
  Storage storage{Buffer::allocate(type.bytes()), {row_major(type.shape)}};
  convert(values, given, storage.buffer->data(), type.dtype, sfumato::element_count(type.shape));
  return {std::move(type), std::move(storage)};
}

Tensor Tensor::deferred(TensorType type, Buffer::Fill fill) {
  Storage storage{Buffer::defer(type.bytes(), std::move(fill)), {row_major(type.shape)}};
  return {std::move(type), std::move(storage)};
}

Tensor Tensor::joined(Tensors parts, TensorType type) {
  int64_t count = 0;
  for (const Tensor& part : parts) count += part.element_count();
  check_count(count, type.shape);
  const DType dtype = type.dtype;
  return deferred(std::move(type), [parts = std::move(parts), dtype](std::byte* target) {
    for (const Tensor& part : parts) {
      part.read(target, dtype);
      part.release_pages();
      target += part.element_count() * size_of(dtype);
    }
  });
}

Tensor Tensor::placeholder(TensorType type) { return {make_leaf(std::move(type)), 0}; }

void Tensor::check_count(size_t count, const Shape& shape) {
  require(static_cast<int64_t>(count) == sfumato::element_count(shape),
          "{} values do not fill the shape {}", count, to_string(shape));
}

const TensorType& Tensor::type() const {
  if (!node_) fail("an empty tensor handle was used as a tensor");
  return node_->types[index_];
}

bool Tensor::has_values() const { return node_ && !node_->results.empty(); }

const Storage& Tensor::storage() const {
  if (!has_values()) {
    fail("this tensor of {} has no values: a function that is being compiled sees only types",
         type());
  }
  return node_->results[index_];
}

const std::byte* Tensor::data() const {
  return storage().buffer->data() + storage().layout.offset * size_of(dtype());
}

void Tensor::read(void* target, DType target_type) const {
  const Strides& strides = storage().layout.strides;
  if (Device* device = storage().buffer->device()) {  // Unlike `data`, this keeps no copy.
    const auto copy = Buffer::allocate(spanned_bytes(*this));
    device->download({copy->data(), device_address(*this), copy->size()});
    Tensor(type(), {copy, {strides}}).read(target, target_type);
    return;
  }
  const Shape& lengths = shape();
  int outer_axes = rank();
  int64_t run = 1;
  while (outer_axes > 0 && (lengths[outer_axes - 1] == 1 || strides[outer_axes - 1] == run)) {
    run *= lengths[--outer_axes];
  }
  const int64_t count = element_count();
  const std::byte* source = data();
  for (int64_t done = 0; done < count; done += run) {
    int64_t offset = 0;
    for (int64_t axis = outer_axes - 1, rest = done / run; axis >= 0; --axis) {
      offset += rest % lengths[axis] * strides[axis];
      rest /= lengths[axis];
    }
    convert(source + offset * size_of(dtype()), dtype(),
            static_cast<std::byte*>(target) + done * size_of(target_type), target_type, run);
  }
}

double Tensor::item() const {
  require(element_count() == 1, "item: the tensor is {}, not one element", type());
  return to_vector<double>().front();
}

TensorTypes types_of(const Tensors& tensors) {
  TensorTypes types;
  types.reserve(tensors.size());
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return types;
}

}  // namespace sfumato
