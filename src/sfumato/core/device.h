#pragma once

#include <functional>
#include <span>
#include <string>

#include "sfumato/core/tensor.h"

namespace sfumato {

/// Memory that the host cannot address, and one queue of work on it. Work is done in the order in
/// which it was asked for, and only `download` and `synchronize` wait for it. Any thread may call.
class Device {
 public:
  /// Of every allocation, and of every block in an arena.
  static constexpr int64_t kAlignment = 256;

  /// Of every address that a kernel is given. A view that starts elsewhere is copied first.
  static constexpr int64_t kViewAlignment = 16;

  struct Copy {
    std::byte* target;
    const std::byte* source;
    int64_t bytes;
  };

  virtual ~Device() = default;

  /// Throws OutOfMemory if there is none.
  virtual std::byte* allocate(int64_t bytes) = 0;

  /// Work that is already queued may still use the memory.
  virtual void free(std::byte* address) noexcept = 0;

  /// The source may be reused when this returns.
  virtual void upload(const Copy& copy) = 0;
  virtual void download(const Copy& copy) = 0;

  /// Within the device.
  virtual void copy(const Copy& copy) = 0;

  /// Many at the cost of one, between addresses with kViewAlignment. It cannot be recorded.
  virtual void copy_all(std::span<const Copy> copies) = 0;

  /// Calls `work`, whose kernels have all run before, and keeps what it queues in place of doing
  /// it. Each call of the result queues all that again. The result is empty if it cannot be kept.
  virtual std::function<void()> record(const std::function<void()>& work) = 0;

  /// Throws if any of the work has failed.
  virtual void synchronize() = 0;

  /// In bytes: what this process holds or must leave to the driver, and what it can still take.
  virtual int64_t used_memory() = 0;
  virtual int64_t available_memory() = 0;

  /// The most that `used_memory` has been.
  virtual int64_t peak_memory() = 0;
};

/// From a tensor's first element to its last, gaps included.
int64_t spanned_bytes(const Tensor& x);

/// The address of the first element of a tensor that is on a device.
const std::byte* device_address(const Tensor& x);

/// Whether kernels of `device` can read `x` where it is.
bool is_on(const Device& device, const Tensor& x);

/// Copies the bytes that `x` spans to an address on `device`.
void copy_to(Device& device, std::byte* target, const Tensor& x);

/// `x`, or a copy with the same strides, for which `is_on` holds.
Tensor on_device(Device& device, const Tensor& x);

/// Memory of the device on which the current back end computes, or else of the host. The host's
/// are those of system_memory.h.
int64_t used_compute_memory();
int64_t available_compute_memory();
int64_t peak_compute_memory();

}  // namespace sfumato
