#include "sfumato/core/buffer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <system_error>

#include "sfumato/core/device.h"
#include "sfumato/core/error.h"
#include "sfumato/core/shape.h"
#include "sfumato/core/system_memory.h"

namespace sfumato {
namespace {

// From this size up a buffer gets pages of its own, which go back to the system when it is freed.
// On the heap it would leave a hole, and an eager step's holes are more than any plan can predict.
constexpr int64_t kOwnPagesBytes = int64_t{256} << 10;

// From this size up those pages are huge ones, which spare the TLB and most page faults.
constexpr int64_t kHugePageBytes = int64_t{2} << 20;

std::atomic<int64_t> allocated_bytes{0};
std::atomic<int64_t> peak_bytes{0};

void raise_peak(int64_t bytes) {
  int64_t peak = peak_bytes;
  while (peak < bytes && !peak_bytes.compare_exchange_weak(peak, bytes)) {
  }
}

/// glibc's `aligned_alloc` has no cache for each thread, and takes a quarter of a small op's time.
/// So this takes a longer block, and notes the distance to its start in the byte before the data.
void* obtain_on_heap(int64_t bytes) {
  auto* block = static_cast<std::byte*>(std::malloc(bytes + Buffer::kAlignment));
  if (block == nullptr) return nullptr;
  const auto skip = Buffer::kAlignment - reinterpret_cast<uintptr_t>(block) % Buffer::kAlignment;
  block[skip - 1] = static_cast<std::byte>(skip);
  return block + skip;
}

std::byte* obtain(int64_t bytes) {
  void* data = bytes >= kOwnPagesBytes ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                                       : obtain_on_heap(bytes);
  if (data == nullptr || data == MAP_FAILED) {
    throw OutOfMemory(fmt::format("out of memory: could not allocate {} bytes", bytes));
  }
  if (bytes >= kHugePageBytes) madvise(data, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(data);
}

/// The opposite of `obtain`.
struct GiveBack {
  void operator()(std::byte* data) const {
    if (bytes >= kOwnPagesBytes) {
      munmap(data, bytes);
    } else {
      std::free(data - static_cast<int>(data[-1]));
    }
  }

  int64_t bytes;
};
using Memory = std::unique_ptr<std::byte, GiveBack>;

/// While one lives, this thread is making a deferred buffer.
struct Filling {
  static inline thread_local int depth = 0;

  Filling() { ++depth; }
  Filling(const Filling&) = delete;
  Filling& operator=(const Filling&) = delete;
  ~Filling() { --depth; }
};

}  // namespace

struct Buffer::Deferred {
  Fill fill;
  std::mutex mutex;
  Memory memory;  ///< Like a file's pages, it is no business of an AllocationMeter.

  // A kernel gathers its inputs' addresses one by one, and making the second may read and release
  // the first. So a fill can release only what nothing but fills has read.
  bool read_outside_fills = false;
};

AllocationMeter::AllocationMeter()
    : start_(allocated_bytes), outer_peak_(peak_bytes.exchange(start_)) {}
AllocationMeter::~AllocationMeter() { raise_peak(outer_peak_); }
int64_t AllocationMeter::peak() const { return peak_bytes - start_; }

std::shared_ptr<Buffer> Buffer::allocate(int64_t bytes, Device* device) {
  std::byte* data = device != nullptr ? device->allocate(bytes) : obtain(bytes);
  raise_peak(allocated_bytes += bytes);
  if (device == nullptr) {
    const Kind kind = bytes >= kOwnPagesBytes ? Kind::Pages : Kind::Heap;
    return std::shared_ptr<Buffer>(new Buffer(data, bytes, kind));
  }
  std::shared_ptr<Buffer> buffer(new Buffer(data, bytes, Kind::OnDevice));
  buffer->device_ = device;
  buffer->deferred_ = std::make_unique<Deferred>([self = buffer.get()](std::byte* target) {
    self->device_->download({target, self->data_, self->size_});
  });
  return buffer;
}

std::shared_ptr<Buffer> Buffer::map(const std::filesystem::path& file) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  void* data = MAP_FAILED;
  struct stat status{};
  if (descriptor >= 0 && fstat(descriptor, &status) == 0) {
    data = status.st_size == 0
               ? nullptr
               : mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  }
  const int cause = S_ISDIR(status.st_mode) ? EISDIR : errno;
  if (descriptor >= 0) close(descriptor);
  if (data == MAP_FAILED) {
    fail("cannot read {}: {}", file.string(), std::generic_category().message(cause));
  }
  return std::shared_ptr<Buffer>(new Buffer(data, status.st_size, Kind::File));
}

std::shared_ptr<Buffer> Buffer::defer(int64_t bytes, Fill fill) {
  std::shared_ptr<Buffer> buffer(new Buffer(nullptr, bytes, Kind::Deferred));
  buffer->deferred_ = std::make_unique<Deferred>(std::move(fill));
  return buffer;
}

Buffer::Buffer(void* data, int64_t size, Kind kind)
    : data_(static_cast<std::byte*>(data)), size_(size), kind_(kind) {}

Buffer::~Buffer() {
  if (!loads_on_demand()) {
    allocated_bytes -= size_;
    device_ != nullptr ? device_->free(data_) : GiveBack{size_}(data_);
  }
  if (is_file() && data_ != nullptr) munmap(data_, size_);
}

std::byte* Buffer::filled() const {
  const std::scoped_lock lock(deferred_->mutex);
  if (!deferred_->memory) {
    Memory memory(obtain(size_), {size_});
    const Filling filling;
    deferred_->fill(memory.get());
    deferred_->memory = std::move(memory);
  }
  if (Filling::depth == 0) deferred_->read_outside_fills = true;
  return deferred_->memory.get();
}

void Buffer::release_pages() const {
  if (is_file()) madvise(data_, size_, MADV_DONTNEED);
  if (!deferred_) return;
  const std::scoped_lock lock(deferred_->mutex);
  if (Filling::depth > 0 && deferred_->read_outside_fills) return;
  deferred_->memory.reset();
  deferred_->read_outside_fills = false;
}

}  // namespace sfumato
