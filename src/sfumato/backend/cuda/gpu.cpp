#include "sfumato/backend/cuda/gpu.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include "sfumato/backend/cuda/kernels/kernels.h"
#include "sfumato/core/system_memory.h"

namespace sfumato::cuda {
namespace {

constexpr int kOldestArchitecture = 80;

// What the driver holds outside our pool. These are estimates that no GPU has confirmed: the
// context, which exists by the time that a job is planned, and the code and graphs that are loaded
// later.
constexpr int64_t kContextBytes = int64_t{512} << 20;
constexpr int64_t kCodeBytes = int64_t{384} << 20;

constexpr int kTimedRuns = 3;

/// With this many or fewer, a copy apiece is quicker than sending their table.
constexpr size_t kFewCopies = 4;

constexpr int32_t kNoFault = 0;

bool is_switched_off(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "0";
}

}  // namespace

int Gpu::count() {
  int count = 0;
  api().check_driver(api().cuDeviceGetCount(&count));
  return count;
}

Gpu& Gpu::open(int ordinal) {
  static std::mutex mutex;
  static auto& opened = *new std::map<int, Gpu*>;  // Tensors may outlive any static.
  const std::scoped_lock lock(mutex);
  Gpu*& gpu = opened[ordinal];
  if (gpu == nullptr) gpu = new Gpu(ordinal);
  return *gpu;
}

Gpu::Turn::Turn(Gpu& gpu) : lock_(gpu.mutex_) { gpu.check(gpu.api_.cuCtxSetCurrent(gpu.context_)); }

Gpu::Gpu(int ordinal) : ordinal_(ordinal) {
  require(ordinal >= 0 && ordinal < count(), "there is no GPU {}, for the driver lists {}", ordinal,
          count());
  int device = 0;
  check(api_.cuDeviceGet(&device, ordinal));
  std::array<char, 256> name{};
  check(api_.cuDeviceGetName(name.data(), name.size(), device));
  model_ = name.data();
  const auto attribute = [&](int which) {
    int value = 0;
    check(api_.cuDeviceGetAttribute(&value, which, device));
    return value;
  };
  target_ = {.architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
             .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
  require(target_.architecture >= kOldestArchitecture,
          "the {} is sm_{}, and Sfumato needs sm_{} (Ampere) or later", model_,
          target_.architecture, kOldestArchitecture);

  check(api_.cuDevicePrimaryCtxRetain(&context_, device));
  const Turn turn(*this);
  check(api_.cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING));
  for (Handle& event : events_) check(api_.cuEventCreate(&event, 0));
  // By default the pool gives freed memory back at every synchronisation, only to map it again.
  uint64_t keep_all = UINT64_MAX;
  check(api_.cuDeviceGetDefaultMemPool(&pool_, device));
  check(api_.cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all));
  check(api_.cuMemAllocAsync(&fault_, sizeof(kNoFault), stream_));
  check(api_.cuMemcpyHtoDAsync_v2(fault_, &kNoFault, sizeof(kNoFault), stream_));
}

std::string Gpu::identity() const {
  return fmt::format("{} with cuBLASLt {}, cuDNN {}, {}", model_, api_.cublasLtGetVersion(),
                     api_.cudnnGetVersion(), api_.versions);
}

bool Gpu::tunes() { return !is_switched_off("SFUMATO_CUDA_TUNE"); }

Handle Gpu::cublas() {
  if (cublas_ == nullptr) api_.check_cublas(api_.cublasLtCreate(&cublas_));
  return cublas_;
}

Handle Gpu::cudnn() {
  if (cudnn_ == nullptr) {
    api_.check_cudnn(api_.cudnnCreate(&cudnn_));
    api_.check_cudnn(api_.cudnnSetStream(cudnn_, stream_));
  }
  return cudnn_;
}

void Gpu::announce(const Source& source) {
  const std::scoped_lock lock(mutex_);
  if (!launchers_.contains(source)) announced_.insert(source);
}

void Gpu::launch(const Launch& launch, const Arguments& arguments) {
  auto found = launchers_.find(launch.source);
  if (found == launchers_.end()) {
    announced_.insert(launch.source);
    const std::vector<Source> sources(announced_.begin(), announced_.end());
    announced_.clear();
    std::vector<Launcher> loaded = api_.load_kernels(sources, target_.architecture);
    for (size_t i = 0; i < sources.size(); ++i) launchers_[sources[i]] = std::move(loaded[i]);
    found = launchers_.find(launch.source);
  }
  found->second(launch, arguments, fault_, stream_);
}

void Gpu::refuse_recording() {
  if (!is_recording_) return;
  needs_host_ = true;
  fail("this step needs the host");
}

float Gpu::milliseconds(const std::function<void()>& work) {
  work();  // Loads the kernel, and fills the cache as the step before it would.
  check(api_.cuEventRecord(events_[0], stream_));
  for (int run = 0; run < kTimedRuns; ++run) work();
  check(api_.cuEventRecord(events_[1], stream_));
  check(api_.cuStreamSynchronize(stream_));
  float elapsed = 0;
  check(api_.cuEventElapsedTime_v2(&elapsed, events_[0], events_[1]));
  return elapsed;
}

size_t Gpu::fastest(const std::string& key, size_t count, const std::function<void(size_t)>& run) {
  if (count == 1 || !tunes()) return 0;
  const std::string entry = fmt::format("choice of {} on {}: {}", count, identity(), key);
  size_t best = count;
  if (const auto kept = cache_.find(entry)) {
    std::from_chars(kept->data(), kept->data() + kept->size(), best);
    if (best < count) return best;
  }
  best = 0;
  float least = INFINITY;
  for (size_t way = 0; way < count; ++way) {
    float time = INFINITY;
    try {
      time = milliseconds([&] { run(way); });
    } catch (const Error&) {
      continue;  // If all fail, the caller meets the first one's error again.
    }
    if (time < least) std::tie(least, best) = std::pair(time, way);
  }
  if (std::isfinite(least)) cache_.store(entry, std::to_string(best));
  return best;
}

std::byte* Gpu::allocate(int64_t bytes) {
  const Turn turn(*this);
  std::byte* address = nullptr;
  const auto ask = [&] {
    return api_.cuMemAllocAsync(&address, std::max<int64_t>(bytes, 1), stream_);
  };
  int status = ask();
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {  // What the pool keeps may be in the wrong pieces.
    check(api_.cuStreamSynchronize(stream_));
    check(api_.cuMemPoolTrimTo(pool_, 0));
    status = ask();
  }
  check(status);
  return address;
}

void Gpu::free(std::byte* address) noexcept {
  // These fail only once the context is lost or the process is ending, and then all is freed.
  const std::scoped_lock lock(mutex_);
  api_.cuCtxSetCurrent(context_);
  api_.cuMemFreeAsync(address, stream_);
}

void Gpu::upload(const Copy& copy) {
  const Turn turn(*this);
  refuse_recording();
  // From pageable memory, as a mapped file is, the driver has staged the bytes when it returns.
  check(api_.cuMemcpyHtoDAsync_v2(copy.target, copy.source, copy.bytes, stream_));
}

void Gpu::download(const Copy& copy) {
  const Turn turn(*this);
  refuse_recording();
  if (copy.bytes > 0) {
    check(api_.cuMemcpyDtoHAsync_v2(copy.target, copy.source, copy.bytes, stream_));
  }
  synchronize();
}

void Gpu::copy(const Copy& copy) {
  const Turn turn(*this);
  if (copy.bytes > 0) {
    check(api_.cuMemcpyDtoDAsync_v2(copy.target, copy.source, copy.bytes, stream_));
  }
}

void Gpu::copy_all(std::span<const Copy> copies) {
  const Turn turn(*this);
  if (copies.size() <= kFewCopies) {
    for (const Copy& each : copies) copy(each);
    return;
  }
  std::byte* const base = copies[0].target;
  const auto offset = [&](const std::byte* address) {
    return reinterpret_cast<intptr_t>(address) - reinterpret_cast<intptr_t>(base);
  };
  std::vector<int64_t> rows;
  int64_t most = 1;
  for (const auto& [target, source, bytes] : copies) {
    rows.insert(rows.end(), {offset(target), offset(source), bytes});
    most = std::max(most, bytes);
  }
  const Tensor table = on_device(*this, Tensor::from(rows, {std::ssize(rows)}));
  launch(copy_many(target_, std::ssize(copies), most),
         {std::array{device_address(table)}, std::array{base}});
}

std::shared_ptr<void> Gpu::capture(const std::function<void()>& work) {
  check(api_.cuStreamBeginCapture_v2(stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  is_recording_ = true;
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  is_recording_ = false;
  Handle graph = nullptr;
  const int status = api_.cuStreamEndCapture(stream_, &graph);
  const std::unique_ptr<void, int (*)(Handle)> owner(graph, api_.cuGraphDestroy);
  if (thrown) std::rethrow_exception(thrown);
  check(status);
  Handle executable = nullptr;
  check(api_.cuGraphInstantiateWithFlags(&executable, graph, 0));
  return {executable, api_.cuGraphExecDestroy};
}

std::function<void()> Gpu::record(const std::function<void()>& work) {
  if (is_switched_off("SFUMATO_CUDA_GRAPHS")) return {};
  const Turn turn(*this);
  needs_host_ = false;
  try {
    return [this, executable = capture(work)] {
      const Turn replaying(*this);
      check(api_.cuGraphLaunch(executable.get(), stream_));
    };
  } catch (const Error& error) {
    if (!needs_host_) {
      fmt::println(stderr, "sfumato: a step will be slower, with no CUDA graph, since {}",
                   error.what());
    }
    return {};  // The work is then done directly, which raises any fault of its own again.
  }
}

void Gpu::synchronize() {
  const Turn turn(*this);
  refuse_recording();
  int32_t fault = kNoFault;
  check(api_.cuMemcpyDtoHAsync_v2(&fault, fault_, sizeof(fault), stream_));
  check(api_.cuStreamSynchronize(stream_));
  if (fault == kNoFault) return;
  check(api_.cuMemcpyHtoDAsync_v2(fault_, &kNoFault, sizeof(kNoFault), stream_));
  fail("in earlier work on the GPU, {}", fault_message(fault));
}

int64_t Gpu::pool_bytes(int attribute) const {
  uint64_t bytes = 0;
  check(api_.cuMemPoolGetAttribute(pool_, attribute, &bytes));
  return static_cast<int64_t>(bytes);
}

int64_t Gpu::used_memory() {
  const Turn turn(*this);
  return kContextBytes + kCodeBytes + pool_bytes(CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
}

int64_t Gpu::peak_memory() {
  const Turn turn(*this);
  return kContextBytes + kCodeBytes + pool_bytes(CU_MEMPOOL_ATTR_USED_MEM_HIGH);
}

int64_t Gpu::available_memory() {
  const Turn turn(*this);
  size_t unclaimed = 0;
  size_t total = 0;
  check(api_.cuMemGetInfo_v2(&unclaimed, &total));
  const int64_t idle = pool_bytes(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) -
                       pool_bytes(CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
  return std::max<int64_t>(static_cast<int64_t>(unclaimed) + idle - kCodeBytes, 0);
}

}  // namespace sfumato::cuda
