#pragma once

#include "sfumato/backend/cuda/api.h"
#include "sfumato/core/tensor.h"

// NVIDIA's driver, cuBLASLt and cuDNN, imitated on the host from their documentation, under the
// back end's own code. Device addresses cannot be touched by the host, nor freed memory by anyone,
// and a graph replays the addresses that it was captured with. It shows nothing of a real GPU.

namespace sfumato::test {

/// Past any real one, since a GPU is opened once for each number.
constexpr int kMockOrdinal = 21;

struct MockGpu {
  /// GPU n has the architecture kArchitectures[n % 3].
  static constexpr std::array kArchitectures{90, 89, 80};
  static constexpr int kCount = 24;

  enum class Fault : uint8_t {
    None,
    DropsBias,       ///< cuBLASLt does, given a residual, 16-bit operands and an F32 result.
    ProposesNoBias,  ///< cuBLASLt's heuristic has no algorithm that adds one.
    LaunchesNoBias,  ///< It has one, which is then refused.
    SkipsReplay,
    RefusesConvolution,
    WritesNoPlans,  ///< As JSON.
    ReadsNoPlans,
  };

  static MockGpu& instance();
  static const cuda::Api& api();

  /// Where the imitations find the bytes of a device address.
  static std::byte* behind(const void* address);

  /// Does `work` now, or adds it to the graph that is being captured.
  static void queue(std::function<void()> work);

  int64_t memory_bytes = int64_t{80} << 30;
  bool refuses_attention = false;
  Fault fault = Fault::None;

  int64_t used_bytes = 0;
  int64_t peak_bytes = 0;
  int64_t replays = 0;
  int64_t searches = 0;  ///< By cuDNN's heuristics.
  int64_t waits = 0;     ///< Of the host, for the stream.
};

void imitate_cublas(cuda::Api& api);
void imitate_cudnn(cuda::Api& api);

}  // namespace sfumato::test
