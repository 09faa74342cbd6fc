#include "sfumato/train/job_options.h"

#include "sfumato/core/error.h"

namespace sfumato {

DType mixed_type(Precision precision) {
  if (precision == Precision::F16) return DType::F16;
  return precision == Precision::BF16 ? DType::BF16 : DType::F32;
}

RateSchedule rate_for_run(RateSchedule rate, std::optional<int64_t> decay_steps, int64_t steps) {
  const bool decays = rate.decay != Decay::Constant;
  if (decays) rate.decay_end = decay_steps.value_or(steps);
  rate.check();
  require(!decays || steps <= rate.decay_end,
          "the rate would be 0 for the last {} steps: pass --steps {} or a larger --decay-steps",
          steps - rate.decay_end, rate.decay_end);
  return rate;
}

}  // namespace sfumato
