#pragma once

#include <filesystem>
#include <optional>

#include "sfumato/optim/state.h"
#include "sfumato/train/divergence.h"
#include "sfumato/train/fingerprint.h"
#include "sfumato/train/loss_scale.h"
#include "sfumato/train/progress.h"

namespace sfumato {

/// All of a run that is not a tensor. docs/training-loop.md describes the file.
struct SavedState {
  static constexpr int64_t kFormatVersion = 1;

  int64_t step = 0;
  Fingerprint task;     ///< The caller's.
  Fingerprint options;  ///< The trainer's.
  Fingerprint plan;     ///< What changes only the rounding.
  int recomputed = 0;
  LossScale loss_scale;
  DivergenceGuard::Baseline baseline;
  Measurements record;  ///< The step's line of the log, which is written after its hooks.

  /// Reads only the header. Nothing if there is no such file.
  static std::optional<SavedState> read(const std::filesystem::path& file);

  /// Atomically.
  void write(const std::filesystem::path& file, const NamedVariables& variables) const;
};

/// Gives each variable its saved value. If any is missing or damaged, none is changed.
void restore_variables(const std::filesystem::path& file, const NamedVariables& variables);

}  // namespace sfumato
