#pragma once

#include "sfumato/core/op.h"

namespace sfumato {

/// Computes a node whose inputs have values: as a view, by a cached kernel of the current back
/// end, or through the op's decomposition.
std::vector<Storage> evaluate(const Node& node);

/// The same, but always by a kernel, so that even a view is copied.
std::vector<Storage> evaluate_by_kernel(const Node& node);

}  // namespace sfumato
