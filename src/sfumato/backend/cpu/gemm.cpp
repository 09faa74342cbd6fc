#include "sfumato/backend/cpu/gemm.h"

#include <algorithm>

#include "sfumato/backend/cpu/gemm_operands.h"
#include "sfumato/backend/cpu/simd/rows.h"

namespace sfumato::cpu {
namespace {

// A block of a should stay in L2, yet be tall enough to pay for fetching and widening b.
constexpr int64_t kBlockElements = 96 * 1024;
constexpr int64_t kLeastBlockRows = 132;
constexpr int64_t kMostBlockRows = 264;

}  // namespace

/// A block of rows, times some of the panels.
class Gemm::Task {
 public:
  Task(const Gemm& gemm, const Arguments& arguments, int64_t batch, Share rows, int thread)
      : gemm_(gemm),
        problem_(gemm.problem_),
        rows_(rows),
        block_{problem_, arguments, batch, rows, thread},
        sums_{gemm.sums_.in(arguments, thread), strip_stride(rows.size())},
        upcoming_(gemm.upcoming_.in(arguments, thread)) {
    const int64_t start = (batch * problem_.rows + rows.begin) * gemm.width_;
    target_ = arguments.output() + start;
    if (problem_.epilogue.residual)
      residual_ = arguments.input(arguments.inputs.size() - 1) + start;
    if (problem_.epilogue.bias) bias_ = arguments.input(problem_.bias_input);
    if (problem_.gain_input != 0) gain_ = arguments.input(problem_.gain_input);
    gemm.operands_->pack_a(block_);
  }

  void run(Share panels) {
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t column = panel * gemm_.panel_width_;
      list_upcoming(column, panel + 1 < panels.end);
      gemm_.operands_->multiply(block_, column, sums_, upcoming_);
      finish_panel(column);
    }
  }

 private:
  void list_upcoming(int64_t column, bool has_next) {
    if (has_next) gemm_.operands_->list_panel(block_, column + gemm_.panel_width_, upcoming_);
    for (int64_t row = 0; row < rows_.size(); ++row) {
      upcoming_.add(target_ + row * gemm_.width_ + column, 1);
      if (residual_ != nullptr) upcoming_.add(residual_ + row * gemm_.width_ + column, 1);
    }
  }

  /// Replaces one strip of the sums by activation(sums + bias).
  void activate(int64_t strip, int64_t column) const {
    float* sums = sums_.at(0, strip * kStrip);
    if (bias_ != nullptr) {
      simd::finish({.sums = {sums, 0},
                    .rows = rows_.size(),
                    .columns = std::min(kStrip, problem_.columns - column),
                    .target = sums,
                    .target_stride = kStrip,
                    .bias = bias_ + column});
    }
    if (problem_.epilogue.gated && strip == 0) return;
    simd::map(problem_.epilogue.activation, {sums}, rows_.size() * kStrip, sums);
  }

  void finish_panel(int64_t column) const {
    const auto [has_bias, activation, is_gated, has_residual] = problem_.epilogue;
    if (is_gated && activation == Fn::Gelu && has_bias && !has_residual) {
      simd::finish_geglu({sums_, rows_.size(), bias_ + column, bias_ + column + gemm_.width_,
                          target_ + column, gemm_.width_});
      return;
    }
    const bool activates = activation != Fn::Copy;
    for (int64_t strip = 0; activates && strip < problem_.strips_from(column); ++strip) {
      activate(strip, column + strip * problem_.second_strip());
    }
    const int64_t run = problem_.rows_per_bias > 0 ? problem_.rows_per_bias : problem_.rows;
    for (int64_t row = 0, count = 0; row < rows_.size(); row += count) {
      count = std::min(rows_.size() - row, run - (rows_.begin + row) % run);
      const int64_t offset = row * gemm_.width_ + column;
      const int64_t bias_offset = (rows_.begin + row) / run * gemm_.width_ + column;
      simd::finish({.sums = sums_.from(row, 0),
                    .rows = count,
                    .columns = std::min(gemm_.panel_width_, gemm_.width_ - column),
                    .target = target_ + offset,
                    .target_stride = gemm_.width_,
                    .gate = is_gated ? sums_.at(row, kStrip) : nullptr,
                    .gain = gain_ != nullptr ? gain_ + column : nullptr,
                    .bias = bias_ != nullptr && !activates ? bias_ + bias_offset : nullptr,
                    .residual = residual_ != nullptr ? residual_ + offset : nullptr,
                    .rectifier = problem_.rectifier});
    }
  }

  const Gemm& gemm_;
  const GemmProblem& problem_;
  Share rows_;
  GemmBlock block_;
  Strips sums_;
  Upcoming upcoming_;
  float* target_;
  const float* residual_ = nullptr;
  const float* gain_ = nullptr;
  const float* bias_ = nullptr;
};

Gemm::Gemm(GemmProblem problem)
    : problem_(std::move(problem)),
      width_(problem_.epilogue.gated ? problem_.columns / 2 : problem_.columns),
      panel_width_(problem_.epilogue.gated ? kStrip : kPanel),
      panels_(ceil_div(width_, panel_width_)) {
  const int64_t depth = problem_.depth;
  grid_ =
      Grid::of({.rows = problem_.rows,
                .panels = panels_,
                .depth = depth,
                .most_rows = std::clamp(kBlockElements / depth, kLeastBlockRows, kMostBlockRows),
                .count = std::ssize(problem_.b_of_batch)},
               threads_);
  const int64_t rows = ceil_div(problem_.rows, grid_.blocks);
  operands_ = GemmOperands::of(problem_, rows, workspace, threads_);
  sums_ = workspace.per_thread(strips_size(rows, kPanel), threads_);
  upcoming_ = workspace.per_thread<const void*>(Upcoming::kCapacity, threads_);
  workspace.limit_to(std::ssize(problem_.b_of_batch) * grid_.blocks * grid_.parts);
}

void Gemm::run(const Arguments& arguments) const {
  const int64_t blocks = std::ssize(problem_.b_of_batch) * grid_.blocks;
  threads_.each(blocks * grid_.parts, [&](int64_t task, int thread) {
    const int64_t block = task % blocks;
    Task(*this, arguments, block / grid_.blocks,
         {problem_.rows, grid_.blocks, block % grid_.blocks}, thread)
        .run({panels_, grid_.parts, task / blocks});
  });
}

}  // namespace sfumato::cpu
