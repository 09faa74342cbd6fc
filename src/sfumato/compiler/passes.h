#pragma once

#include "sfumato/core/backend.h"

// Each pass maps a graph to one with the same results; `print_graph` shows either. They run under
// a Trace, and whatever replaces a node must have its types.

namespace sfumato {

/// Removes ops that change nothing, and merges those that repeat another.
Tensors simplify(const Tensors& outputs);

/// Replaces the ops that `backend` has no kernel for by their decompositions.
Tensors decompose(const Tensors& outputs, const Backend& backend);

/// Lets convolutions read through the resize, or the norm and SiLU, in front of them.
Tensors fuse_prologues(const Tensors& outputs, const Backend& backend);

/// Joins a batch norm that no convolution can absorb with the residual and the rectifier after it,
/// and does likewise for its gradient.
Tensors fuse_norms(const Tensors& outputs, const Backend& backend);

/// Lets products and convolutions apply the gain, bias, activation, gate and residual after them.
Tensors fuse_epilogues(const Tensors& outputs, const Backend& backend);

/// Joins chains of elementwise ops into programs, whose intermediate values stay in the cache.
Tensors fuse_elementwise(const Tensors& outputs, const Backend& backend);

}  // namespace sfumato
