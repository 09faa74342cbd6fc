#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "sfumato/backend/cuda/constants.h"
#include "sfumato/backend/cuda/kernels/launch.h"

// The functions of NVIDIA's libraries that the back end calls. Handles and device addresses are
// plain pointers here, and enumerations int; a test compares each signature with the toolkit's.

namespace sfumato::cuda {

using Handle = void*;

/// cublasLtMatmulHeuristicResult_t
struct GemmAlgorithm {
  std::array<uint64_t, 8> algorithm;
  size_t workspace_bytes;
  int state;
  float waves;
  std::array<int, 4> reserved;
};

// clang-format off
#define SFUMATO_DRIVER_FUNCTIONS(X) \
  X(cuInit, int(unsigned)) \
  X(cuGetErrorString, int(int, const char**)) \
  X(cuDriverGetVersion, int(int*)) \
  X(cuDeviceGetCount, int(int*)) \
  X(cuDeviceGet, int(int*, int)) \
  X(cuDeviceGetName, int(char*, int, int)) \
  X(cuDeviceGetAttribute, int(int*, int, int)) \
  X(cuDeviceGetDefaultMemPool, int(Handle*, int)) \
  X(cuDevicePrimaryCtxRetain, int(Handle*, int)) \
  X(cuCtxSetCurrent, int(Handle)) \
  X(cuMemGetInfo_v2, int(size_t*, size_t*)) \
  X(cuMemPoolSetAttribute, int(Handle, int, void*)) \
  X(cuMemPoolGetAttribute, int(Handle, int, void*)) \
  X(cuMemPoolTrimTo, int(Handle, size_t)) \
  X(cuMemAllocAsync, int(std::byte**, size_t, Handle)) \
  X(cuMemFreeAsync, int(std::byte*, Handle)) \
  X(cuMemcpyHtoDAsync_v2, int(std::byte*, const void*, size_t, Handle)) \
  X(cuMemcpyDtoHAsync_v2, int(void*, const std::byte*, size_t, Handle)) \
  X(cuMemcpyDtoDAsync_v2, int(std::byte*, const std::byte*, size_t, Handle)) \
  X(cuStreamCreate, int(Handle*, unsigned)) \
  X(cuStreamSynchronize, int(Handle)) \
  X(cuStreamBeginCapture_v2, int(Handle, int)) \
  X(cuStreamEndCapture, int(Handle, Handle*)) \
  X(cuGraphInstantiateWithFlags, int(Handle*, Handle, uint64_t)) \
  X(cuGraphLaunch, int(Handle, Handle)) \
  X(cuGraphDestroy, int(Handle)) \
  X(cuGraphExecDestroy, int(Handle)) \
  X(cuEventCreate, int(Handle*, unsigned)) \
  X(cuEventRecord, int(Handle, Handle)) \
  X(cuEventElapsedTime_v2, int(float*, Handle, Handle)) \
  X(cuModuleLoadData, int(Handle*, const void*)) \
  X(cuModuleGetFunction, int(Handle*, Handle, const char*)) \
  X(cuLaunchKernel, int(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
                        unsigned, Handle, void**, void**))

#define SFUMATO_CUBLAS_FUNCTIONS(X) \
  X(cublasLtGetVersion, size_t()) \
  X(cublasLtGetStatusString, const char*(int)) \
  X(cublasLtCreate, int(Handle*)) \
  X(cublasLtMatmulDescCreate, int(Handle*, int, int)) \
  X(cublasLtMatmulDescSetAttribute, int(Handle, int, const void*, size_t)) \
  X(cublasLtMatmulDescDestroy, int(Handle)) \
  X(cublasLtMatrixLayoutCreate, int(Handle*, int, uint64_t, uint64_t, int64_t)) \
  X(cublasLtMatrixLayoutSetAttribute, int(Handle, int, const void*, size_t)) \
  X(cublasLtMatrixLayoutDestroy, int(Handle)) \
  X(cublasLtMatmulPreferenceCreate, int(Handle*)) \
  X(cublasLtMatmulPreferenceSetAttribute, int(Handle, int, const void*, size_t)) \
  X(cublasLtMatmulPreferenceDestroy, int(Handle)) \
  X(cublasLtMatmulAlgoGetHeuristic, int(Handle, Handle, Handle, Handle, Handle, Handle, Handle, \
                                        int, GemmAlgorithm*, int*)) \
  X(cublasLtMatmul, int(Handle, Handle, const void*, const void*, Handle, const void*, Handle, \
                        const void*, const void*, Handle, void*, Handle, const void*, void*, \
                        size_t, Handle))

#define SFUMATO_CUDNN_FUNCTIONS(X) \
  X(cudnnGetVersion, size_t()) \
  X(cudnnGetErrorString, const char*(int)) \
  X(cudnnGetLastErrorString, void(char*, size_t)) \
  X(cudnnCreate, int(Handle*)) \
  X(cudnnSetStream, int(Handle, Handle)) \
  X(cudnnBackendCreateDescriptor, int(int, Handle*)) \
  X(cudnnBackendDestroyDescriptor, int(Handle)) \
  X(cudnnBackendSetAttribute, int(Handle, int, int, int64_t, const void*)) \
  X(cudnnBackendGetAttribute, int(Handle, int, int, int64_t, int64_t*, void*)) \
  X(cudnnBackendFinalize, int(Handle)) \
  X(cudnnBackendExecute, int(Handle, Handle, Handle))
// clang-format on

/// Queues one launch of a kernel that is loaded.
using Launcher =
    std::function<void(const Launch&, const Arguments&, std::byte* fault, Handle stream)>;

struct Api {
#define SFUMATO_DECLARE(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
  SFUMATO_DRIVER_FUNCTIONS(SFUMATO_DECLARE)
  SFUMATO_CUBLAS_FUNCTIONS(SFUMATO_DECLARE)
  SFUMATO_CUDNN_FUNCTIONS(SFUMATO_DECLARE)
#undef SFUMATO_DECLARE

  /// Compiles our kernels, and loads them into the current context.
  std::function<std::vector<Launcher>(std::span<const Source>, int architecture)> load_kernels;

  /// Of the driver, NVRTC and our kernels, for the keys of a cache.
  std::string versions;

  /// Each throws an Error unless `status` is that library's success.
  void check_driver(int status) const;
  void check_cublas(int status) const;
  void check_cudnn(int status) const;
};

/// The driver is installed, so the user has a GPU and may wonder why it is not used.
class UnusableGpu : public Error {
 public:
  using Error::Error;
};

/// Loads the driver and the libraries on first use. The Error says what is missing or too old, and
/// how to install it.
const Api& api();

/// Fills in cuDNN's functions alone, which can plan with no driver.
void load_cudnn(Api& functions);

/// For tests: `api` gives these from now on, or the real ones again if null.
void substitute_api(const Api* functions);

}  // namespace sfumato::cuda
