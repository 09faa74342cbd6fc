#include "kernel_times.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>

#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/stopwatch.h"

namespace sfumato {
namespace {

constexpr int kRuns = 3;
constexpr size_t kLongestList = 40;

using Column = std::string (*)(const StepReport&);

void print_totals(const std::vector<StepReport>& steps, Column column) {
  std::map<std::string, std::pair<double, int>> totals;
  for (const StepReport& step : steps) {
    auto& [seconds, count] = totals[column(step)];
    seconds += step.seconds;
    ++count;
  }
  std::vector<std::pair<std::string, std::pair<double, int>>> rows(totals.begin(), totals.end());
  std::ranges::sort(rows, std::greater(), [](const auto& row) { return row.second; });
  rows.resize(std::min(rows.size(), kLongestList));
  for (const auto& [name, total] : rows) {
    fmt::println("{:8.1f} ms {:4} x  {}", total.first * 1e3, total.second, name);
  }
  fmt::println("");
}

}  // namespace

double best_seconds(const Compiled& function, const Tensors& batch, int runs) {
  function(batch);
  double best = std::numeric_limits<double>::infinity();
  for (int run = 0; run < runs; ++run) {
    const Stopwatch watch;
    function(batch);
    best = std::min(best, watch.seconds());
  }
  return best;
}

void print_kernel_times(const Compiled& function, const Tensors& inputs) {
  const auto plan = function.plan(types_of(inputs));
  function(inputs);
  std::vector<StepReport> best = plan->steps();
  for (int run = 0; run < kRuns; ++run) {
    function(inputs);
    const std::vector<StepReport> latest = plan->steps();
    for (size_t i = 0; i < best.size(); ++i) {
      best[i].seconds = std::min(best[i].seconds, latest[i].seconds);
    }
  }
  print_totals(best, [](const StepReport& step) { return step.kernel + " " + step.signature; });
  print_totals(best, [](const StepReport& step) { return step.kernel; });
  print_totals(best, [](const StepReport&) { return "in all, with " + instruction_set(); });
}

}  // namespace sfumato
