#pragma once

#include "sfumato/backend/cuda/kernels/launch.h"

// Runs the source of our CUDA kernels on the host, with a fiber for each thread of a block. That
// shows their arithmetic, indexing and use of barriers, and nothing of a real GPU.

namespace sfumato::test {

/// Says that a kernel will be run. Starting the host's compiler takes most of a second, so the
/// first run of a new kernel builds all that were announced.
void announce_kernel(const cuda::Source& source);

/// Runs one launch to its end, on host addresses. A test of a huge grid may leave out the blocks
/// along x before `first_block`.
void run_on_host(const cuda::Launch& launch, const Arguments& arguments, std::byte* fault,
                 uint32_t first_block = 0);

/// The same from what cuLaunchKernel is given.
void run_on_host(const cuda::Source& source, std::array<uint32_t, 3> grid,
                 std::array<uint32_t, 3> block, void** parameters, uint32_t first_block = 0);

}  // namespace sfumato::test
