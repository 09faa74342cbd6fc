#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "sfumato/compiler/arena.h"
#include "sfumato/core/tensor.h"

namespace sfumato {

struct Schedule;

/// What running a plan costs, in bytes, beyond its inputs.
struct PlanMemory {
  int64_t weights = 0;  ///< Packed weights, and mapped ones that are read in place. Shared.
  int64_t loading = 0;  ///< More while weights are packed, before the arena is used.
  int64_t hoisted = 0;  ///< Results that are kept from call to call.
  int64_t arena = 0;    ///< Intermediate results and workspaces.
  int64_t outputs = 0;  ///< Allocated by each call.

  int64_t running() const { return hoisted + arena + outputs; }

  /// The most that it holds when nothing else is loaded.
  int64_t peak() const { return weights + std::max(loading, running()); }
};

/// One kernel of a plan.
struct StepReport {
  std::string kernel;
  std::string module;
  std::string signature;  ///< The types of its inputs and results.
  std::string fallback;   ///< Why it is a slow kernel; empty if it is not.
  bool hoisted = false;
  double seconds = 0;  ///< In its latest run.
};

/// `x`, or a row-major copy of it that stays where the current back end computes.
Tensor as_row_major(const Tensor& x);

/// A function for fixed input types, as kernels over memory that is laid out in advance.
class Plan {
 public:
  Plan(Schedule schedule, std::shared_ptr<Arena> arena);
  ~Plan();

  PlanMemory memory() const;
  std::vector<StepReport> steps() const;

  /// How many checkpoints it computes again. Bits repeat only if this does.
  int recomputed() const;

  /// Whether its latest run was replayed from a recording on the device.
  bool was_replayed() const;

  /// Packs the weights. The first run does so if nobody has.
  void load();

  /// Frees the packed weights (unless another plan has them loaded) and the hoisted results.
  void unload();

  Tensors run(const Tensors& inputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sfumato
