#pragma once

#include <string>

#include "sfumato/core/backend.h"

namespace sfumato {

/// Tuned F32 kernels for the instruction set that this CPU has. Weights may be F16 or BF16.
const Backend& cpu_backend();

/// The threads that kernels prepared from now on use. By default, one per core that we may run on.
void set_thread_count(int count);
int thread_count();

/// For a process that shares its cores. A count that the user gave still holds.
void limit_default_threads(int most);

/// The instruction set that was chosen, such as "AVX2".
std::string instruction_set();

}  // namespace sfumato
