#pragma once

#include "sfumato/core/backend.h"

// The reference's kernels, one for each op of the same name.

namespace sfumato::reference {

using InputStrides = std::span<const Strides>;

// movement.cpp
Kernel reshape(const Node& node, InputStrides strides);
Kernel all_reduce(const Node& node, InputStrides strides);
Kernel concat(const Node& node, InputStrides strides);
Kernel take(const Node& node, InputStrides strides);
Kernel index_add(const Node& node, InputStrides strides);

// arithmetic.cpp
Kernel scalar(const Node& node, InputStrides strides);
Kernel elementwise(const Node& node, InputStrides strides);
Kernel sum(const Node& node, InputStrides strides);
Kernel max(const Node& node, InputStrides strides);

// lanes.cpp
Kernel gather(const Node& node, InputStrides strides);
Kernel scatter(const Node& node, InputStrides strides);
Kernel cumsum(const Node& node, InputStrides strides);
Kernel argsort(const Node& node, InputStrides strides);
Kernel max_pool_indices(const Node& node, InputStrides strides);

// random.cpp
Kernel random_uniform(const Node& node, InputStrides strides);

// products.cpp
Kernel matmul(const Node& node, InputStrides strides);
Kernel conv(const Node& node, InputStrides strides);
Kernel conv_input_gradient(const Node& node, InputStrides strides);
Kernel conv_weight_gradient(const Node& node, InputStrides strides);

// normalization.cpp
Kernel attention(const Node& node, InputStrides strides);
Kernel group_norm(const Node& node, InputStrides strides);

}  // namespace sfumato::reference
