#pragma once

#include "sfumato/backend/cuda/routine.h"

namespace sfumato::cuda {

/// Whether the GPU can compute this node by itself.
bool has_routine(const Node& node);

/// Products of F32 tensors round their operands to `products`. It is a pure function, so all that
/// the back end decides can be checked without a GPU.
Routine routine_for(const Target& target, DType products, const Node& node,
                    std::span<const Strides> input_strides);

}  // namespace sfumato::cuda
