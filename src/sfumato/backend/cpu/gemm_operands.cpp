#include "sfumato/backend/cpu/gemm_operands.h"

#include <algorithm>

#include "sfumato/backend/cpu/integer_weights.h"
#include "sfumato/backend/cpu/simd/rows.h"

namespace sfumato::cpu {
namespace {

class FloatOperands final : public GemmOperands {
 public:
  FloatOperands(const GemmProblem& problem, int64_t rows, Workspace& workspace,
                const Threads& threads)
      : element_size_(size_of(problem.b_type)),
        b_stride_(strip_stride(problem.b_is_transposed ? problem.columns : problem.depth)),
        a_block_(workspace.per_thread(problem.packs_transposed ? strips_size(problem.depth, rows)
                                                               : strips_size(rows, problem.depth),
                                      threads)),
        b_tile_(workspace.per_thread(strips_size(kTileDepth, kPanel), threads)) {}

  void pack_a(const GemmBlock& block) const override {
    block.problem.pack_rows(block.arguments.input(0), block.batch, block.rows, a_of(block));
  }

  void list_panel(const GemmBlock& block, int64_t column, Upcoming& upcoming) const override {
    const GemmProblem& problem = block.problem;
    if (problem.b_is_transposed) {
      for (int64_t row = 0; row < problem.depth; row += kStrip) {
        upcoming.add(b_at(block, row, column), kPanel * kStrip * element_size_);
      }
      return;
    }
    for (int64_t strip = 0; strip < problem.strips_from(column); ++strip) {
      upcoming.add(b_at(block, 0, column + strip * problem.second_strip()),
                   problem.depth * kStrip * element_size_);
    }
  }

  void multiply(const GemmBlock& block, int64_t column, Strips sums,
                Upcoming& upcoming) const override {
    const GemmProblem& problem = block.problem;
    const Strips a = a_of(block);
    for (int64_t done = 0; done < problem.depth; done += kTileDepth) {
      const int64_t depth = std::min(kTileDepth, problem.depth - done);
      simd::multiply({.a = problem.packs_transposed ? a.from(done, 0) : a.from(0, done),
                      .b = widened_b(block, done, depth, column),
                      .c = sums,
                      .rows = block.rows.size(),
                      .columns = problem.strips_from(column) * kStrip,
                      .depth = depth,
                      .a_is_transposed = problem.packs_transposed,
                      .accumulate = done > 0,
                      .upcoming = upcoming.take(ceil_div(problem.depth - done, kTileDepth))});
    }
  }

 private:
  // A panel of b this deep stays near the core while the rows of a pass it.
  static constexpr int64_t kTileDepth = 320;

  Strips a_of(const GemmBlock& block) const {
    return {a_block_.in(block.arguments, block.thread),
            strip_stride(block.problem.packs_transposed ? block.problem.depth : block.rows.size())};
  }

  const std::byte* b_at(const GemmBlock& block, int64_t row, int64_t column) const {
    const GemmProblem& problem = block.problem;
    if (problem.b_is_transposed) std::swap(row, column);
    const int64_t matrix =
        problem.b_of_batch[block.batch] * strips_size(problem.depth, problem.columns);
    return block.arguments.inputs[1] +
           (matrix + column / kStrip * b_stride_ + row * kStrip) * element_size_;
  }

  ConstStrips widened_b(const GemmBlock& block, int64_t row, int64_t depth, int64_t column) const {
    const GemmProblem& problem = block.problem;
    const Strips tile{b_tile_.in(block.arguments, block.thread), strip_stride(kTileDepth)};
    if (problem.b_is_transposed) {
      simd::transpose({b_at(block, row, column), problem.b_type, b_stride_},
                      std::min(kPanel, problem.columns - column), depth, tile);
      return tile;
    }
    if (problem.b_type == DType::F32) {
      return {reinterpret_cast<const float*>(b_at(block, row, column)),
              problem.second_strip() / kStrip * b_stride_};
    }
    for (int64_t strip = 0; strip < problem.strips_from(column); ++strip) {
      simd::widen(b_at(block, row, column + strip * problem.second_strip()), problem.b_type, 1,
                  depth * kStrip, tile.at(0, strip * kStrip));
    }
    return tile;
  }

  int64_t element_size_;
  int64_t b_stride_;
  Workspace::PerThread<float> a_block_;
  Workspace::PerThread<float> b_tile_;
};

/// The block of a is a matrix for each run of the depth.
class IntegerOperands final : public GemmOperands {
 public:
  IntegerOperands(const GemmProblem& problem, int64_t rows, Workspace& workspace,
                  const Threads& threads)
      : weights_(problem.integer_weights()),
        run_(IntegerWeights::run_of(problem.depth)),
        run_size_(simd::IntegerRows::size(rows, weights_.words(run_))),
        staging_(workspace.per_thread(strips_size(kStagedRows, problem.depth), threads)),
        a_block_(
            workspace.per_thread<simd::Word>(ceil_div(problem.depth, run_) * run_size_, threads)),
        b_tile_(workspace.per_thread<simd::Word>(
            problem.b_is_transposed ? strips_size(weights_.words(run_), kPanel) : 0, threads)) {}

  void pack_a(const GemmBlock& block) const override {
    const auto& [problem, arguments, batch, rows, thread] = block;
    const Strips staging{staging_.in(arguments, thread), strip_stride(kStagedRows)};
    for (Share part = rows; part.begin < rows.end; part.begin = part.end) {
      part.end = std::min(part.begin + kStagedRows, rows.end);
      problem.pack_rows(arguments.input(0), batch, part, staging);
      for (int64_t first = 0; first < problem.depth; first += run_) {
        simd::round_rows(weights_.rounding(arguments.inputs[1], staging.from(0, first), part.size(),
                                           first, std::min(run_, problem.depth - first),
                                           a_of(block, first).from(part.begin - rows.begin)));
      }
    }
  }

  void list_panel(const GemmBlock& block, int64_t column, Upcoming& upcoming) const override {
    const GemmProblem& problem = block.problem;
    const int64_t parts = problem.epilogue.gated ? 2 : 1;
    for (int64_t part = 0; part < parts; ++part) {
      weights_.list(block.arguments.inputs[1], 0, 0, problem.depth,
                    column + part * problem.second_strip(), kPanel / parts, upcoming);
    }
  }

  void multiply(const GemmBlock& block, int64_t column, Strips sums,
                Upcoming& upcoming) const override {
    const GemmProblem& problem = block.problem;
    const std::byte* packed = block.arguments.inputs[1];
    const simd::Words tile{b_tile_.in(block.arguments, block.thread),
                           strip_stride(weights_.words(run_))};
    for (int64_t first = 0; first < problem.depth; first += run_) {
      const int64_t depth = std::min(run_, problem.depth - first);
      const simd::ConstWords b = weights_.panel(packed, 0, first, depth, column, tile);
      simd::multiply_integers(
          {.a = a_of(block, first),
           .b = {b.data, problem.second_strip() / kStrip * b.stride},
           .column_scales = {weights_.column_scales(packed) + column, problem.second_strip()},
           .c = sums,
           .rows = block.rows.size(),
           .columns = kPanel,
           .words = weights_.words(depth),
           .accumulate = first > 0,
           .precision = problem.precision,
           .upcoming = upcoming.take(ceil_div(problem.depth - first, run_))});
    }
  }

 private:
  // Rows are packed as floats this many at a time, and rounded while they are near the core.
  static constexpr int64_t kStagedRows = 16;

  simd::IntegerRows a_of(const GemmBlock& block, int64_t first) const {
    return simd::IntegerRows::in(
        a_block_.in(block.arguments, block.thread) + first / run_ * run_size_, block.rows.size());
  }

  IntegerWeights weights_;
  int64_t run_;
  int64_t run_size_;
  Workspace::PerThread<float> staging_;
  Workspace::PerThread<simd::Word> a_block_;
  Workspace::PerThread<simd::Word> b_tile_;
};

}  // namespace

std::unique_ptr<GemmOperands> GemmOperands::of(const GemmProblem& problem, int64_t rows,
                                               Workspace& workspace, const Threads& threads) {
  if (problem.precision == Precision::F32)
    return std::make_unique<FloatOperands>(problem, rows, workspace, threads);
  return std::make_unique<IntegerOperands>(problem, rows, workspace, threads);
}

}  // namespace sfumato::cpu
