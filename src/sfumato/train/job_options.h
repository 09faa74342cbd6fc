#pragma once

#include <cstdint>
#include <optional>

#include "sfumato/core/dtype.h"
#include "sfumato/core/precision.h"
#include "sfumato/optim/schedule.h"

// From what every training job is asked for to the trainer's options.

namespace sfumato {

/// TrainingOptions::precision: the type of a 16-bit float precision, and F32 for any other.
DType mixed_type(Precision precision);

/// `rate` with its decay, if it has one, ending at `decay_steps` or else with the run's `steps`.
/// Throws if that makes no schedule, or leaves steps with a rate of 0.
RateSchedule rate_for_run(RateSchedule rate, std::optional<int64_t> decay_steps, int64_t steps);

}  // namespace sfumato
