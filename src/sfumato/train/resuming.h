#pragma once

#include "sfumato/core/precision.h"
#include "sfumato/train/saved_state.h"
#include "sfumato/train/task.h"

namespace sfumato {

/// The state that a run starts from: the one in its folder, or else a new one at step 0. Throws if
/// the folder holds another run, or more steps than are asked for.
SavedState starting_state(const TrainingTask& task, const TrainingOptions& options);

/// What decides the rounding of a run that starts now.
Fingerprint plan_fingerprint(const TrainingOptions& options, int recomputed);

/// What all processes of one run must agree on.
Fingerprint rank_fingerprint(const TrainingTask& task, const TrainingOptions& options,
                             int64_t saved_step);

/// That of the run in `folder`, if there is one: its options' if it is mixed, else its back end's.
std::optional<Precision> saved_precision(const std::filesystem::path& folder);

/// Throws if `folder` holds a run whose fingerprint gives one of these names another value. A
/// Trainer checks all of it; this lets a caller refuse before costly preparations.
void check_resumable(const std::filesystem::path& folder, const Fingerprint& part);

}  // namespace sfumato
