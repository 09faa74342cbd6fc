#include "sfumato/backend/cpu/precision.h"

#include "sfumato/backend/cpu/cpu.h"

namespace sfumato {

Precision cpu_precision(Precision) { return Precision::F32; }

const Backend& cpu_backend(Precision) { return cpu_backend(); }

}  // namespace sfumato
