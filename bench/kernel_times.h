#pragma once

#include "sfumato/compiler/compile.h"

namespace sfumato {

/// The shortest of some runs, after one that is not timed.
double best_seconds(const Compiled& function, const Tensors& batch, int runs);

/// Prints the profile of a few runs, after one that is left out.
void print_kernel_times(const Compiled& function, const Tensors& inputs);

}  // namespace sfumato
