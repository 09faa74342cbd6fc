#include "kernel_times.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "sfumato/compiler/profile.h"
#include "sfumato/core/stopwatch.h"

namespace sfumato {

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
  constexpr int kRuns = 3;
  function(inputs);
  Profile profile;
  for (int run = 0; run < kRuns; ++run) function(inputs);
  fmt::print("{}", profile.summary());
}

}  // namespace sfumato
