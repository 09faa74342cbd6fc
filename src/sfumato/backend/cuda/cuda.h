#pragma once

#include "sfumato/core/backend.h"

namespace sfumato {

/// The back end of NVIDIA GPU `ordinal`. Auto is F16. Throws an Error that says what is missing if
/// that GPU cannot be used.
const Backend& cuda_backend(int ordinal, Precision precision = Precision::F32);

}  // namespace sfumato
