#pragma once

#include <memory>

#include "sfumato/backend/cpu/gemm.h"

namespace sfumato::cpu {

/// The rows of one product that a thread works on.
struct GemmBlock {
  const GemmProblem& problem;
  const Arguments& arguments;
  int64_t batch;
  Share rows;
  int thread;
};

/// How a Gemm holds and multiplies its operands: as floats, or as integers.
class GemmOperands {
 public:
  /// It takes its scratch from `workspace`, for blocks of at most `rows`.
  static std::unique_ptr<GemmOperands> of(const GemmProblem& problem, int64_t rows,
                                          Workspace& workspace, const Threads& threads);

  virtual ~GemmOperands() = default;

  virtual void pack_a(const GemmBlock& block) const = 0;

  /// The memory of the panel of b from `column` on.
  virtual void list_panel(const GemmBlock& block, int64_t column, Upcoming& upcoming) const = 0;

  /// The packed rows times that panel.
  virtual void multiply(const GemmBlock& block, int64_t column, Strips sums,
                        Upcoming& upcoming) const = 0;
};

}  // namespace sfumato::cpu
