#pragma once

#include <functional>

#include "common.h"

namespace sfumato::cli {

/// Runs a command that trains, in each process that a launcher has started. Only rank 0 shows
/// messages and is profiled, and only it throws, whichever rank fails: so the user reads of a
/// failure once.
void on_every_rank(const CommonOptions& options, const std::function<void(Console&)>& command);

}  // namespace sfumato::cli
