#pragma once

#include "sfumato/compiler/compile.h"

namespace sfumato {

/// The shortest of some runs, after one that is not timed.
double best_seconds(const Compiled& function, const Tensors& batch, int runs);

/// Runs `function` a few times, and prints each kernel's best time, which is the one that other
/// programs disturbed least.
void print_kernel_times(const Compiled& function, const Tensors& inputs);

}  // namespace sfumato
