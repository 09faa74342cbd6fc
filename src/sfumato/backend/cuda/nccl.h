#pragma once

#include "sfumato/backend/cuda/gpu.h"
#include "sfumato/core/backend.h"

namespace sfumato::cuda {

/// The kernel of `op::all_reduce`, which sums among the ranks' GPUs on their streams. Nothing for
/// another op, or for an input that is not row-major. Throws if NCCL is not installed.
std::optional<Kernel> nccl_kernel(Gpu& gpu, const Node& node,
                                  std::span<const Strides> input_strides);

}  // namespace sfumato::cuda
