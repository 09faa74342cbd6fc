#pragma once

#include "parser.h"
#include "sfumato/optim/schedule.h"

namespace sfumato::cli {

/// For the request of any training job.
void add_schedule_options(Parser& parser, auto& request) {
  parser.parsed({"--schedule", "NAME", "constant, cosine or polynomial (default: constant)"},
                request.decay, decay_named);
  parser.number<int64_t>("--warmup", request.warmup_steps, "Steps over which the rate climbs");
  parser.number<int64_t>("--decay-steps", request.decay_steps,
                         "The step at which a falling rate is 0 (default: --steps)");
  parser.number<int64_t>("--accumulate", request.accumulation, "Batches in a step (default: 1)");
}

}  // namespace sfumato::cli
