#include "sfumato/core/device.h"

#include "sfumato/core/backend.h"
#include "sfumato/core/system_memory.h"

namespace sfumato {
namespace {

int64_t byte_offset(const Tensor& x) { return x.storage().layout.offset * size_of(x.dtype()); }

}  // namespace

int64_t spanned_bytes(const Tensor& x) {
  return extent(x.shape(), x.storage().layout.strides) * size_of(x.dtype());
}

const std::byte* device_address(const Tensor& x) {
  return x.storage().buffer->address() + byte_offset(x);
}

bool is_on(const Device& device, const Tensor& x) {
  return x.storage().buffer->device() == &device && byte_offset(x) % Device::kViewAlignment == 0;
}

void copy_to(Device& device, std::byte* target, const Tensor& x) {
  const int64_t bytes = spanned_bytes(x);
  if (bytes == 0) return;
  if (x.storage().buffer->device() == &device) {
    device.copy({target, device_address(x), bytes});
  } else {
    device.upload({target, x.data(), bytes});
  }
}

Tensor on_device(Device& device, const Tensor& x) {
  if (is_on(device, x)) return x;
  const auto buffer = Buffer::allocate(spanned_bytes(x), &device);
  copy_to(device, buffer->address(), x);
  return {x.type(), {buffer, {x.storage().layout.strides}}};
}

int64_t used_compute_memory() {
  Device* device = BackendScope::current().device();
  return device != nullptr ? device->used_memory() : resident_memory();
}

int64_t available_compute_memory() {
  Device* device = BackendScope::current().device();
  return device != nullptr ? device->available_memory() : available_memory();
}

int64_t peak_compute_memory() {
  Device* device = BackendScope::current().device();
  return device != nullptr ? device->peak_memory() : peak_resident_memory();
}

}  // namespace sfumato
