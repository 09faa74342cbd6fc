#include "sfumato/backend/cuda/kernels/launch.h"

#include <cstring>

#include "sfumato/backend/cuda/kernels/device/parameters.h"

namespace sfumato::cuda {
namespace {

constexpr int64_t kScratchAlignment = 256;

const std::byte* base_of(const Address& address, const Arguments& arguments, std::byte* fault) {
  switch (address.base) {
    case Address::Base::Input:
      return arguments.inputs[address.index];
    case Address::Base::Output:
      return arguments.outputs[address.index];
    case Address::Base::Workspace:
      return arguments.workspace;
    case Address::Base::Fault:
      break;
  }
  return fault;
}

}  // namespace

std::string_view fault_message(int32_t code) {
  return code == device::kDivisionByZero ? "an integer is divided by zero"
                                         : "an index is out of range";
}

Launch::Bound::Bound(const Launch& launch, const Arguments& arguments, std::byte* fault) {
  std::byte* next = bytes.data();
  for (size_t i = 0; i < launch.parameters.size(); ++i) {
    const auto& [given, address] = launch.parameters[i];
    pointers[i] = std::memcpy(next, given.data(), given.size());
    if (address) {
      const auto value =
          reinterpret_cast<uint64_t>(base_of(*address, arguments, fault)) + address->offset;
      std::memcpy(next, &value, sizeof(value));
    }
    next += round_up(std::ssize(given), sizeof(uint64_t));
  }
}

View View::input(int index, const TensorType& type, Strides strides) {
  return {{Address::Base::Input, index}, type.dtype, type.shape, std::move(strides)};
}

View View::output(int index, const TensorType& type, Strides strides) {
  return {{Address::Base::Output, index}, type.dtype, type.shape, std::move(strides)};
}

View View::slice(int axis, int64_t start, int64_t stop) const {
  axis = normalize_axis(axis, static_cast<int>(shape.size()));
  View part = *this;
  part.address.offset += start * strides[axis] * size_of(dtype);
  part.shape[axis] = stop - start;
  return part;
}

View View::broadcast_to(const Shape& to) const {
  return {address, dtype, to, broadcast_strides(shape, strides, to)};
}

View Recipe::scratch(const TensorType& type, Strides strides) {
  if (strides.empty()) strides = row_major(type.shape);
  const int64_t start = round_up(workspace_bytes, kScratchAlignment);
  workspace_bytes = start + extent(type.shape, strides) * size_of(type.dtype);
  return {{Address::Base::Workspace, 0, start}, type.dtype, type.shape, std::move(strides)};
}

}  // namespace sfumato::cuda
