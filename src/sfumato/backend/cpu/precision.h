#pragma once

#include "sfumato/core/backend.h"
#include "sfumato/core/precision.h"

namespace sfumato {

/// What this CPU computes in when it is asked for `precision`: F32, Int16 or Int8. Int16 stands in
/// for both 16-bit floats, since it is faster and keeps more bits.
Precision cpu_precision(Precision precision);

/// The CPU's back end whose products are in `cpu_precision(precision)`.
const Backend& cpu_backend(Precision precision);

}  // namespace sfumato
