#pragma once

#include "sfumato/backend/cpu/grid.h"
#include "sfumato/backend/cpu/integer_weights.h"
#include "sfumato/backend/cpu/strips.h"
#include "sfumato/backend/cpu/threads.h"
#include "sfumato/backend/cpu/upcoming.h"
#include "sfumato/backend/cpu/workspace.h"
#include "sfumato/ops/fused.h"

namespace sfumato::cpu {

/// Row-major products with an epilogue. Input 0 is a, in any form that `pack_rows` can read, and
/// input 1 is b as `to_strips` packs it, or for integers `integer_weights`. The bias and the
/// residual are dense.
struct GemmProblem {
  IntegerWeights integer_weights() const {
    return IntegerWeights({depth, columns, precision, b_is_transposed});
  }

  /// A panel's second strip is the next one, or in a gated product the gate of the first.
  int64_t second_strip() const { return epilogue.gated ? columns / 2 : kStrip; }
  int64_t strips_from(int64_t column) const { return column + second_strip() < columns ? 2 : 1; }

  int64_t rows;
  int64_t columns;  ///< Of b; a gated result has half as many.
  int64_t depth;
  DType b_type;
  bool b_is_transposed = false;           ///< Whether it is packed as [columns, depth].
  std::vector<int64_t> b_of_batch = {0};  ///< For each product, the matrix of b that it uses.

  /// Copies rows of one product's a into strips, as [rows, depth] or transposed.
  std::function<void(const float* a, int64_t batch, Share rows, Strips target)> pack_rows;
  bool packs_transposed = false;

  op::FusedMatmul epilogue;
  size_t bias_input = 2;
  int64_t rows_per_bias = 0;  ///< If not 0, the bias has a row for each run of this many.

  // A convolution's epilogue, which is not combined with the activation above.
  size_t gain_input = 0;    ///< If not 0, a row that multiplies the sums.
  Fn rectifier = Fn::Copy;  ///< After the residual.

  /// From IntegerWeights::precision_for. Integers take one b, and an a that is not transposed.
  Precision precision = Precision::F32;
};

class GemmOperands;

/// Cuts a problem into blocks that suit the caches and the threads.
class Gemm {
 public:
  explicit Gemm(GemmProblem problem);

  void run(const Arguments& arguments) const;

  Workspace workspace;

 private:
  class Task;

  GemmProblem problem_;
  Threads threads_;
  int64_t width_;        ///< The result's columns.
  int64_t panel_width_;  ///< Those that one panel of b gives.
  int64_t panels_;
  Grid grid_;
  std::shared_ptr<const GemmOperands> operands_;
  Workspace::PerThread<float> sums_;
  Workspace::PerThread<const void*> upcoming_;
};

}  // namespace sfumato::cpu
