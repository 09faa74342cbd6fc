#include <sys/mman.h>

#include <cstring>
#include <map>

#include "cuda/mock_gpu.h"
#include "cuda_kernels/host_gpu.h"

namespace sfumato::test {
namespace {

using cuda::Handle;
using Graph = std::vector<std::function<void()>>;

constexpr int kIllegalInCapture = 900;
constexpr int64_t kPage = 4096;

// Device addresses lie in one range that is never accessible, and their bytes in the next.
constexpr int64_t kRange = int64_t{1} << 42;

constexpr int64_t kPoisonedBytes = int64_t{4} << 20;

struct Driver {
  static Driver& instance() {
    static auto* const driver = new Driver;
    return *driver;
  }

  static std::byte* reserve(void* at, int64_t bytes) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at != nullptr ? MAP_FIXED : 0);
    return static_cast<std::byte*>(mmap(at, bytes, PROT_NONE, flags, -1, 0));
  }

  /// No address is used twice, and a page that nobody may touch follows each block.
  int allocate(std::byte** address, int64_t bytes) {
    MockGpu& gpu = MockGpu::instance();
    if (capturing) return kIllegalInCapture;
    if (gpu.used_bytes + bytes > gpu.memory_bytes) return cuda::CUDA_ERROR_OUT_OF_MEMORY;
    const int64_t pages = round_up(bytes, kPage);
    mprotect(next + kRange, pages, PROT_READ | PROT_WRITE);
    std::memset(next + kRange, 0xff, std::min(pages, kPoisonedBytes));  // NaN in every type.
    *address = next + pages - round_up(bytes, 256);
    next += pages + kPage;
    blocks[*address] = bytes;
    gpu.peak_bytes = std::max(gpu.peak_bytes, gpu.used_bytes += bytes);
    return 0;
  }

  int free(std::byte* address) {
    const int64_t bytes = blocks.extract(address).mapped();
    reserve(address + kRange - (address - base) % kPage, round_up(bytes, kPage));
    MockGpu::instance().used_bytes -= bytes;
    return capturing ? kIllegalInCapture : 0;
  }

  /// With the host's memory at one end, which a graph could not rely on.
  int transfer(void* target, const void* source, size_t bytes) const {
    if (capturing) return kIllegalInCapture;
    std::memcpy(target, source, bytes);
    return 0;
  }

  std::byte* const base = reserve(nullptr, 2 * kRange);
  std::byte* next = base;
  std::map<std::byte*, int64_t> blocks;
  std::optional<Graph> capturing;
};

Driver& driver() { return Driver::instance(); }

template <class T>
int give(T* place, std::type_identity_t<T> value) {
  *place = value;
  return 0;
}

constexpr auto kSucceed = [](auto...) { return 0; };
constexpr auto kMakeHandle = [](Handle* handle, auto...) { return give(handle, &driver()); };

void launch_on_host(const cuda::Launch& launch, const Arguments& arguments, std::byte* fault,
                    Handle) {
  const auto moved = [](const std::byte* address) {
    return const_cast<std::byte*>(address) + kRange;  // Those that it does not use may be anything.
  };
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
  for (const std::byte* input : arguments.inputs) inputs.push_back(MockGpu::behind(input));
  for (const std::byte* output : arguments.outputs) outputs.push_back(MockGpu::behind(output));
  MockGpu::queue([=, workspace = moved(arguments.workspace)] {
    run_on_host(launch, {inputs, outputs, workspace}, moved(fault));
  });
}

void imitate_devices(cuda::Api& api) {
  api.cuGetErrorString = [](int, const char** text) { return give(text, "a mock's refusal"); };
  api.cuDeviceGetCount = [](int* count) { return give(count, MockGpu::kCount); };
  api.cuDeviceGet = [](int* device, int ordinal) { return give(device, ordinal); };
  api.cuDeviceGetName = [](char* name, int size, int) {
    std::snprintf(name, size, "Mock GPU");
    return 0;
  };
  api.cuDeviceGetAttribute = [](int* value, int attribute, int device) {
    const int architecture = MockGpu::kArchitectures[device % 3];
    if (attribute == cuda::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) return give(value, 2);
    const bool is_major = attribute == cuda::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    return give(value, is_major ? architecture / 10 : architecture % 10);
  };
  api.cuDeviceGetDefaultMemPool = kMakeHandle;
  api.cuDevicePrimaryCtxRetain = kMakeHandle;
  api.cuCtxSetCurrent = kSucceed;
}

void imitate_memory(cuda::Api& api) {
  api.cuMemGetInfo_v2 = [](size_t* free, size_t* total) {
    *total = MockGpu::instance().memory_bytes;
    return give(free, *total - MockGpu::instance().used_bytes);
  };
  api.cuMemPoolSetAttribute = kSucceed;
  api.cuMemPoolTrimTo = kSucceed;
  api.cuMemPoolGetAttribute = [](Handle, int attribute, void* value) {
    const MockGpu& gpu = MockGpu::instance();
    return give(static_cast<uint64_t*>(value),
                attribute == cuda::CU_MEMPOOL_ATTR_USED_MEM_HIGH ? gpu.peak_bytes : gpu.used_bytes);
  };
  api.cuMemAllocAsync = [](std::byte** address, size_t bytes, Handle) {
    return driver().allocate(address, static_cast<int64_t>(bytes));
  };
  api.cuMemFreeAsync = [](std::byte* address, Handle) { return driver().free(address); };
  api.cuMemcpyHtoDAsync_v2 = [](std::byte* target, const void* source, size_t bytes, Handle) {
    return driver().transfer(MockGpu::behind(target), source, bytes);
  };
  api.cuMemcpyDtoHAsync_v2 = [](void* target, const std::byte* source, size_t bytes, Handle) {
    return driver().transfer(target, MockGpu::behind(source), bytes);
  };
  api.cuMemcpyDtoDAsync_v2 = [](std::byte* target, const std::byte* source, size_t bytes, Handle) {
    MockGpu::queue([=] { std::memcpy(MockGpu::behind(target), MockGpu::behind(source), bytes); });
    return 0;
  };
}

void imitate_streams(cuda::Api& api) {
  api.cuStreamCreate = kMakeHandle;
  api.cuStreamSynchronize = [](Handle) {
    ++MockGpu::instance().waits;
    return driver().capturing ? kIllegalInCapture : 0;
  };
  api.cuStreamBeginCapture_v2 = [](Handle, int) {
    return std::exchange(driver().capturing, Graph()) ? kIllegalInCapture : 0;
  };
  api.cuStreamEndCapture = [](Handle, Handle* graph) {
    return give(graph, new Graph(std::exchange(driver().capturing, std::nullopt).value()));
  };
  api.cuGraphInstantiateWithFlags = [](Handle* executable, Handle graph, uint64_t) {
    return give(executable, new Graph(*static_cast<Graph*>(graph)));
  };
  api.cuGraphLaunch = [](Handle executable, Handle) {
    ++MockGpu::instance().replays;
    if (MockGpu::instance().fault == MockGpu::Fault::SkipsReplay) return 0;
    for (const auto& work : *static_cast<Graph*>(executable)) work();
    return 0;
  };
  api.cuGraphDestroy = api.cuGraphExecDestroy = [](Handle graph) {
    delete static_cast<Graph*>(graph);
    return 0;
  };
  api.cuEventCreate = kMakeHandle;
  api.cuEventRecord = kSucceed;
  api.cuEventElapsedTime_v2 = [](float* milliseconds, Handle, Handle) {
    return give(milliseconds, 1);
  };
  api.load_kernels = [](std::span<const cuda::Source> sources, int) {
    for (const cuda::Source& source : sources) announce_kernel(source);
    return std::vector<cuda::Launcher>(sources.size(), launch_on_host);
  };
}

}  // namespace

MockGpu& MockGpu::instance() {
  static MockGpu gpu;
  return gpu;
}

const cuda::Api& MockGpu::api() {
  static const cuda::Api* const functions = [] {
    auto* made = new cuda::Api;
    for (const auto imitate :
         {imitate_devices, imitate_memory, imitate_streams, imitate_cublas, imitate_cudnn}) {
      imitate(*made);
    }
    return made;
  }();
  return *functions;
}

std::byte* MockGpu::behind(const void* address) {
  auto* place = static_cast<std::byte*>(const_cast<void*>(address));
  require(place >= driver().base && place < driver().base + kRange,
          "the GPU was given an address of the host");
  return place + kRange;
}

void MockGpu::queue(std::function<void()> work) {
  driver().capturing ? driver().capturing->push_back(std::move(work)) : work();
}

}  // namespace sfumato::test
