#include "sfumato/backend/cpu/threads.h"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <numeric>
#include <vector>

#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/cgroups.h"
#include "sfumato/core/error.h"
#include "sfumato/core/spread.h"

namespace sfumato {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostRuns = 16;

// Fewer elements than this are not worth a task of their own.
constexpr int64_t kTaskElements = 16384;

std::atomic<int> chosen_count{0};
std::atomic<int> default_limit{kMostThreads};

/// Schedulers and launchers share out a machine by OMP_NUM_THREADS.
int threads_by_environment() {
  const char* setting = std::getenv("OMP_NUM_THREADS");
  return std::clamp(setting ? std::atoi(setting) : 0, 0, kMostThreads);
}

int usable_cores() {
  const int cores = tbb::info::default_concurrency();
  return static_cast<int>(std::min<int64_t>(cores, cores_by_quota().value_or(cores)));
}

}  // namespace

void set_thread_count(int count) {
  require(count >= 1 && count <= kMostThreads, "the number of threads must be 1 to {}, not {}",
          kMostThreads, count);
  chosen_count = count;
}

int thread_count() {
  static const int asked = threads_by_environment();
  static const int cores = usable_cores();
  if (chosen_count > 0) return chosen_count;
  return asked > 0 ? asked : std::min(cores, default_limit.load());
}

void limit_default_threads(int most) { default_limit = most; }

namespace cpu {

struct Threads::Team {
  static Team* of(int count) {
    static std::mutex mutex;
    static auto& teams = *new std::map<int, Team>;  // Kernels in other statics outlive main.
    const std::scoped_lock lock(mutex);
    return &teams.try_emplace(count, count).first->second;
  }

  explicit Team(int count) : arena(std::min(count, tbb::info::default_concurrency())) {}

  tbb::task_arena arena;
};

Threads::Threads() : count_(thread_count()), team_(Team::of(count_)) {}

void Threads::each(int64_t tasks, const std::function<void(int64_t, int)>& body) const {
  if (tasks <= 1 || count_ == 1) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  SpreadMeter* meter = SpreadMeter::current();
  if (meter == nullptr) return share_out(tasks, body);
  const Stopwatch waiting;
  std::vector<double> seconds(tasks);
  share_out(tasks, [&](int64_t task, int thread) {
    const SpreadMeter own;  // Tasks that it shares out in turn are part of its time.
    const Stopwatch working;
    body(task, thread);
    seconds[task] = working.seconds();
  });
  meter->add(seconds, count_, waiting.seconds());
}

void Threads::share_out(int64_t tasks, const std::function<void(int64_t, int)>& body) const {
  // Each thread starts on a run of tasks of its own, and then helps with the others'. So it mostly
  // reads what it wrote in the kernel before, and what it has fetched ahead.
  struct alignas(64) Run {
    std::atomic<int64_t> next;
    int64_t end;
  };
  const auto threads = static_cast<int>(std::min<int64_t>(tasks, count_));
  const int run_count = std::min(threads, kMostRuns);
  std::array<Run, kMostRuns> runs;
  for (int i = 0; i < run_count; ++i) {
    const Share share(tasks, run_count, i);
    runs[i].next.store(share.begin, std::memory_order_relaxed);
    runs[i].end = share.end;
  }
  const auto work = [&](int thread) {
    for (int i = 0; i < run_count; ++i) {
      Run& run = runs[(thread + i) % run_count];
      while (run.next < run.end) {
        if (const int64_t task = run.next++; task < run.end) body(task, thread);
      }
    }
  };
  team_->arena.execute([&] { tbb::parallel_for(0, threads, work, tbb::simple_partitioner()); });
}

void Threads::ranges(int64_t items, int64_t item_size,
                     const std::function<void(int64_t, int64_t, int)>& body) const {
  const int64_t parts = pieces(items, item_size);
  each(parts, [&](int64_t part, int thread) {
    const Share share(items, parts, part);
    body(share.begin, share.end, thread);
  });
}

int64_t Threads::pieces(int64_t items, int64_t item_size) const {
  return std::min({items, ceil_div(items * item_size, kTaskElements), int64_t{8} * count_});
}

int64_t Threads::parts_to_balance(int64_t tasks, int64_t limit) const {
  if (tasks >= int64_t{12} * count_) return 1;
  return std::min(limit, count_ / std::gcd(tasks, int64_t{count_}));
}

}  // namespace cpu
}  // namespace sfumato
