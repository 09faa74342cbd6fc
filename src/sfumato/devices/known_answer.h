#pragma once

#include "sfumato/core/backend.h"

namespace sfumato {

/// Compiles a small block of a UNet and its gradient for `backend`, in f16 and in bf16, and throws
/// an Error with the cause unless each result is near the CPU's.
void check_known_answers(const Backend& backend);

}  // namespace sfumato
