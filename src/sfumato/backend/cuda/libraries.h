#pragma once

#include "sfumato/backend/cuda/gpu.h"
#include "sfumato/backend/cuda/routine.h"

// Makes cuBLASLt's and cuDNN's descriptors from a routine's calls, and picks their kernels.

namespace sfumato::cuda {

/// Queues one call. It needs a Turn.
using ReadyCall = std::function<void(const Arguments&)>;

/// A library has no kernel for a call, or none within its workspace.
class NoEngine : public Error {
 public:
  using Error::Error;
};

/// Both need a Turn, and may run the call on `arguments` to time it.
ReadyCall make_ready(Gpu& gpu, const Gemm& gemm, const Arguments& arguments);
ReadyCall make_ready(Gpu& gpu, const DnnGraph& graph, const Arguments& arguments);

/// Asks cuDNN, with no GPU, how many of its engines would be tried for `graph` on a device with
/// these properties, in its JSON. Throws NoEngine with its reason if none would.
size_t count_engines(const Api& functions, const DnnGraph& graph, const std::string& properties);

inline std::byte* locate(const Address& address, const Arguments& arguments) {
  switch (address.base) {
    case Address::Base::Input:
      return const_cast<std::byte*>(arguments.inputs[address.index]) + address.offset;
    case Address::Base::Output:
      return arguments.outputs[address.index] + address.offset;
    default:
      return arguments.workspace + address.offset;
  }
}

}  // namespace sfumato::cuda
