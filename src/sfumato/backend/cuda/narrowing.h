#pragma once

#include "sfumato/core/tensor.h"

namespace sfumato::cuda {

/// The graph with F32 results stored as `narrow`, which halves their traffic, in two cases: all
/// their users are products that would round them so anyway; or a product makes them, and adds no
/// residual. Kernels read types from nodes, so the new nodes need not obey their ops' type rules.
Tensors narrow_storage(const Tensors& outputs, DType narrow);

}  // namespace sfumato::cuda
