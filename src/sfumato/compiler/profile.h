#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string_view>
#include <thread>

#include "sfumato/compiler/plan.h"
#include "sfumato/core/spread.h"

namespace sfumato {

/// What one run of a kernel does.
struct StepCost {
  double operations = 0;  ///< Two for each of its `multiply_adds`.
  int64_t bytes = 0;      ///< Of its inputs as the graph types them, its results and its workspace.
};

/// While it lives, the plans of all threads report each kernel that they run. There is one at a
/// time, and it must outlive those runs. On a device, each kernel is then waited for, and nothing
/// is replayed.
class Profile {
 public:
  /// The trace holds this many runs, the first ones. The summary counts all.
  static constexpr int64_t kTracedRuns = 200'000;

  Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile() { current_ = nullptr; }

  /// Null if none lives.
  static Profile* current() { return current_; }

  /// Calls `run`, which does `step` and waits for its end.
  void measure(const StepReport& step, const StepCost& cost, const std::function<void()>& run);

  /// Tables of time, speed and memory: by op, by module, and by the slowest shapes.
  std::string summary() const;

  /// JSON in Chrome's trace event format, which Perfetto opens, a piece at a time.
  void write_trace(const std::function<void(std::string_view)>& write) const;

  int64_t kernels_run() const;

  /// What tells steps apart.
  struct Site {
    std::string kernel;
    std::string module;
    std::string signature;

    auto operator<=>(const Site&) const = default;
  };

  struct Total {
    double seconds = 0;
    int64_t calls = 0;
    double operations = 0;
    double bytes = 0;
    int64_t most_bytes = 0;  ///< Of one call.
    Spread spread;

    void add(const Total& other);
  };

 private:
  /// Times are in seconds, from the start of the profile.
  struct Run {
    const Site* site;
    StepCost cost;
    double start;
    double seconds;
    int thread;
  };

  struct MemorySample {
    double time;
    int64_t bytes;
  };

  static inline std::atomic<Profile*> current_ = nullptr;

  Stopwatch clock_;
  mutable std::mutex mutex_;
  Total all_;
  std::map<Site, Total> totals_;
  std::map<std::thread::id, int> threads_;
  std::vector<Run> runs_;
  std::vector<MemorySample> memory_;
};

}  // namespace sfumato
