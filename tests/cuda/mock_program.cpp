// Linked into the command-line program, this gives it mock GPUs. MOCK_GPU_MEMORY is their size,
// MOCK_GPU_REPORT a file for what they saw, and MOCK_GPU_WRONG makes them compute wrongly.

#include <cstdlib>
#include <fstream>

#include "cuda/mock_gpu.h"
#include "sfumato/core/system_memory.h"

namespace sfumato::test {
namespace {

struct Installation {
  Installation() {
    cuda::substitute_api(&MockGpu::api());
    if (const char* size = std::getenv("MOCK_GPU_MEMORY")) gpu.memory_bytes = parse_bytes(size);
    if (std::getenv("MOCK_GPU_WRONG") != nullptr) gpu.fault = MockGpu::Fault::DropsBias;
  }
  Installation(const Installation&) = delete;
  Installation& operator=(const Installation&) = delete;

  ~Installation() {
    if (const char* file = std::getenv("MOCK_GPU_REPORT")) {
      std::ofstream(file) << R"({"peak_bytes": )" << gpu.peak_bytes << R"(, "replays": )"
                          << gpu.replays << R"(, "waits": )" << gpu.waits << "}";
    }
  }

  MockGpu& gpu = MockGpu::instance();
};

const Installation kInstallation;  // NOLINT(cert-err58-cpp): a failure should end the test.

}  // namespace
}  // namespace sfumato::test
