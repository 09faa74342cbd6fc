#pragma once

#include "sfumato/core/tensor.h"

namespace sfumato {

/// For the end of a function that is being traced: unless `condition`, a single truth value, holds,
/// every variable keeps the value that it had. So a plan can be skipped with no word from the host.
void assign_only_if(const Tensor& condition);

}  // namespace sfumato
