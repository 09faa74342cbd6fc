#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

namespace sfumato {

class Device;

/// A block of memory that tensors share: allocated, mapped from a file, deferred, or on a device.
class Buffer {
 public:
  static constexpr int64_t kAlignment = 64;

  /// Writes all the bytes of a deferred buffer, the same ones each time.
  using Fill = std::function<void(std::byte* target)>;

  /// Uninitialised memory, of `device` or else of the host. Throws an Error with the size if there
  /// is none.
  static std::shared_ptr<Buffer> allocate(int64_t bytes, Device* device = nullptr);

  /// The whole file. Its pages cost no memory until they are read.
  static std::shared_ptr<Buffer> map(const std::filesystem::path& file);

  /// Bytes that cost no memory until `data` is called, which has `fill` make them.
  static std::shared_ptr<Buffer> defer(int64_t bytes, Fill fill);

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  /// For the host. From a device that is a copy, which is fetched as a deferred buffer is made.
  std::byte* data() const { return deferred_ ? filled() : data_; }

  /// For the kernels of its device; with no device, the same as `data`.
  std::byte* address() const { return device_ != nullptr ? data_ : data(); }

  Device* device() const { return device_; }
  int64_t size() const { return size_; }
  bool is_file() const { return kind_ == Kind::File; }

  /// Whether it takes memory only from when it is read until `release_pages`.
  bool loads_on_demand() const { return is_file() || kind_ == Kind::Deferred; }

  /// Gives back the memory of a buffer that loads on demand; others keep theirs. A deferred one
  /// must not be in use, and its next reader must call `data` anew.
  void release_pages() const;

 private:
  enum class Kind : uint8_t { Heap, Pages, File, Deferred, OnDevice };
  struct Deferred;

  Buffer(void* data, int64_t size, Kind kind);
  std::byte* filled() const;

  std::byte* data_;
  int64_t size_;
  Kind kind_;
  Device* device_ = nullptr;
  std::unique_ptr<Deferred> deferred_;
};

/// While it lives, it watches how much memory allocated buffers hold, on all threads.
class AllocationMeter {
 public:
  AllocationMeter();
  AllocationMeter(const AllocationMeter&) = delete;
  AllocationMeter& operator=(const AllocationMeter&) = delete;
  ~AllocationMeter();

  /// The most that they have held, beyond what they held when it was made.
  int64_t peak() const;

 private:
  int64_t start_;
  int64_t outer_peak_;
};

}  // namespace sfumato
