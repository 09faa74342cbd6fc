#pragma once

#include <span>

#include "sfumato/core/stopwatch.h"

namespace sfumato {

/// How well some work keeps threads busy.
struct Spread {
  double work = 0;  ///< The seconds of all threads together.
  double span = 0;  ///< The seconds that it would take if each thread had a core to itself.
};

/// Measures what this thread does while it lives, and the tasks that it shares out. Those are timed
/// one by one, so a machine with two cores can tell how the work would fall on 64.
class SpreadMeter {
 public:
  SpreadMeter();
  SpreadMeter(const SpreadMeter&) = delete;
  SpreadMeter& operator=(const SpreadMeter&) = delete;
  ~SpreadMeter();

  /// This thread's innermost; null if it has none.
  static SpreadMeter* current();

  /// For the last `seconds`, this thread waited for tasks that were meant for `threads` threads.
  void add(std::span<const double> task_seconds, int threads, double seconds);

  /// All other time counts as one thread's.
  Spread spread() const;

 private:
  SpreadMeter* outer_;
  Stopwatch life_;
  double waited_ = 0;
  Spread shared_;
};

}  // namespace sfumato
