#pragma once

#include "sfumato/backend/cuda/routine.h"

// Matmul, convolution and attention, as calls of cuBLASLt and cuDNN. `operands` is the type to
// which their operands are rounded; sums are in F32. Inputs and results may be stored in any
// floating type but F64.

namespace sfumato::cuda {

struct ProductRequest {
  const Target& target;
  const Node& node;
  std::span<const Strides> input_strides;
  DType operands;
};

/// Whether `product_routine` takes this node.
bool is_product(const Node& node);

/// That of a product whose result is in 16 bits by its type rule, and else `preferred`.
DType operand_type(const Node& node, DType preferred);

/// Whether a product rounds this input to its operands' type, as it does not a bias or a mask.
bool is_operand(const Node& node, size_t input);

Routine product_routine(const ProductRequest& request);

Routine matmul_routine(const ProductRequest& request);
Routine attention_routine(const ProductRequest& request);

/// No call of cuDNN gets an image or a batch of more than `most_elements`.
Routine convolution_routine(const ProductRequest& request,
                            int64_t most_elements = kMostLibraryElements);

/// What NVIDIA advises for cuBLASLt on this architecture.
constexpr int64_t gemm_workspace_bytes(const Target& target) {
  return int64_t{target.architecture >= 90 ? 32 : 4} << 20;
}

}  // namespace sfumato::cuda
