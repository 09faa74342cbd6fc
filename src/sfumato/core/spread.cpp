#include "sfumato/core/spread.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace sfumato {
namespace {

thread_local SpreadMeter* innermost = nullptr;

}  // namespace

SpreadMeter::SpreadMeter() : outer_(std::exchange(innermost, this)) {}

SpreadMeter::~SpreadMeter() { innermost = outer_; }

SpreadMeter* SpreadMeter::current() { return innermost; }

void SpreadMeter::add(std::span<const double> task_seconds, int threads, double seconds) {
  const Stopwatch counting;
  std::vector<double> ends(threads);
  for (const double task : task_seconds) {
    *std::ranges::min_element(ends) += task;  // The first thread that is free takes it.
    shared_.work += task;
  }
  shared_.span += std::ranges::max(ends);
  waited_ += seconds + counting.seconds();
}

Spread SpreadMeter::spread() const {
  const double alone = life_.seconds() - waited_;
  return {alone + shared_.work, alone + shared_.span};
}

}  // namespace sfumato
