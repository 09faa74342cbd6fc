#pragma once

#include "sfumato/core/op.h"

namespace sfumato {

/// The multiply-adds of a product, convolution or attention, or of its gradient, by the direct
/// method, whatever a kernel saves. 0 for any other node.
double multiply_adds(const Node& node);

}  // namespace sfumato
