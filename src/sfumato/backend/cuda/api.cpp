#include "sfumato/backend/cuda/api.h"

#include "sfumato/backend/cuda/kernels/compiler.h"
#include "sfumato/backend/cuda/library.h"
#include "sfumato/core/system_memory.h"

namespace sfumato::cuda {
namespace {

constexpr int kOldestDriver = 13000;

// Before it, attention's backward pass over 77 keys reads out of bounds when it is replayed.
constexpr size_t kOldestCudnn = 91501;

constexpr std::string_view kDriverAdvice = "install NVIDIA's driver, version 580 or later";
constexpr std::string_view kLibraryAdvice =
    "./run cuda installs NVRTC 13, cuBLAS 13 and cuDNN 9.15.1 or later; or name the folders that "
    "hold them in SFUMATO_CUDA_LIBRARIES";

const Api* substitute = nullptr;

#define SFUMATO_LOAD(name, ...) functions.name = library.get<__VA_ARGS__>(#name);

void load_driver(Api& functions, const Library& library) {
  int version = 0;
  library.get<int(int*)>("cuDriverGetVersion")(&version);
  require(version >= kOldestDriver, "the driver is for CUDA {}.{}", version / 1000,
          version % 1000 / 10);
  functions.versions = fmt::format("CUDA {}", version);
  SFUMATO_DRIVER_FUNCTIONS(SFUMATO_LOAD)
}

void load_cublas(Api& functions) {
  const Library library = Library::open("libcublasLt.so.13");
  SFUMATO_CUBLAS_FUNCTIONS(SFUMATO_LOAD)
}

Launcher launcher_of(const Binary& binary) {
  Handle module = nullptr;
  Handle function = nullptr;
  api().check_driver(api().cuModuleLoadData(&module, binary.cubin.data()));
  api().check_driver(api().cuModuleGetFunction(&function, module, binary.symbol.c_str()));
  return [function](const Launch& launch, const Arguments& arguments, std::byte* fault,
                    Handle stream) {
    Launch::Bound bound(launch, arguments, fault);
    const auto& [source, grid, block, parameters] = launch;
    api().check_driver(api().cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1],
                                            block[2], 0, stream, bound.pointers.data(), nullptr));
  };
}

std::vector<Launcher> load_kernels(std::span<const Source> sources, int architecture) {
  std::vector<Launcher> launchers;
  for (const Binary& binary : compile_kernels(sources, architecture, DiskCache::standard())) {
    launchers.push_back(launcher_of(binary));
  }
  return launchers;
}

Library open_driver() {
  try {
    return Library::open("libcuda.so.1");
  } catch (const Error& error) {
    fail("there is no NVIDIA driver ({}): {}", error.what(), kDriverAdvice);
  }
}

Api load() {
  Api functions{.load_kernels = load_kernels};
  const Library driver = open_driver();
  std::string_view advice = kDriverAdvice;
  try {
    load_driver(functions, driver);
    advice = "check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it";
    functions.check_driver(functions.cuInit(0));
    advice = kLibraryAdvice;
    functions.versions += ", " + toolchain();
    load_cublas(functions);
    load_cudnn(functions);
  } catch (const Error& error) {
    throw UnusableGpu(fmt::format("{}: {}", error.what(), advice));
  }
  return functions;
}

}  // namespace

void load_cudnn(Api& functions) {
  const Library library = Library::open("libcudnn.so.9");
  SFUMATO_CUDNN_FUNCTIONS(SFUMATO_LOAD)
  const size_t version = functions.cudnnGetVersion();
  require(version >= kOldestCudnn, "cuDNN {}.{}.{} is too old", version / 10000,
          version / 100 % 100, version % 100);
}

#undef SFUMATO_LOAD

void Api::check_driver(int status) const {
  if (status == 0) return;
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    throw OutOfMemory("the GPU is out of memory: pass a lower --max-memory");
  }
  const char* text = nullptr;
  cuGetErrorString(status, &text);
  fail("CUDA reports error {}, {}", status, text != nullptr ? text : "which it does not know");
}

void Api::check_cublas(int status) const {
  if (status != 0) fail("cuBLASLt reports that {}", cublasLtGetStatusString(status));
}

void Api::check_cudnn(int status) const {
  if (status == 0) return;
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  fail("cuDNN reports {} {:?}", cudnnGetErrorString(status), std::string_view(detail.data()));
}

const Api& api() {
  if (substitute != nullptr) return *substitute;
  // Never destroyed: tensors with static lifetimes give their memory back through it.
  static const Api* const loaded = new Api(load());
  return *loaded;
}

void substitute_api(const Api* functions) { substitute = functions; }

}  // namespace sfumato::cuda
