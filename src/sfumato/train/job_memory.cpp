#include "sfumato/train/job_memory.h"

#include <algorithm>

#include "sfumato/core/backend.h"
#include "sfumato/core/device.h"
#include "sfumato/core/error.h"
#include "sfumato/core/shape.h"
#include "sfumato/core/system_memory.h"

namespace sfumato {
namespace {

constexpr int64_t kMebibyte = int64_t{1} << 20;

/// Measured: the stacks, code and small allocations that running touches, and no plan counts.
constexpr int64_t kRunningBytes = 6 * kMebibyte;

/// Measured: the plans of a full-size model take up to a fiftieth of what it needs to train. Room
/// for them spares a second search.
constexpr int64_t kBudgetPerPlanByte = 32;

/// How much the idle process may differ from one planning to the next.
int64_t margin_of(int64_t idle) { return kMebibyte + idle / 64; }

const auto& largest(const JobMemory::Phases& phases) {
  return *std::ranges::max_element(phases, {}, [](const auto& phase) { return phase.second; });
}

}  // namespace

JobMemory JobMemory::fit(const std::function<Phases(int64_t room)>& plan, int64_t counted,
                         std::optional<int64_t> max_memory) {
  // What was counted may still be on the host, and so is not yet part of what a device holds.
  if (BackendScope::current().device() != nullptr) counted = 0;
  const auto idle = [&] { return used_compute_memory() - counted + kRunningBytes; };
  const int64_t budget =
      max_memory ? *max_memory : used_compute_memory() + available_compute_memory();
  // What is free now may not stay so, and a run lasts hours.
  const int64_t aim = max_memory ? budget : budget - budget / 10;

  Phases phases;
  for (int64_t room = aim - idle() - aim / kBudgetPerPlanByte;;
       room = aim - idle() - margin_of(idle())) {
    phases = plan(std::max<int64_t>(room, 0));
    const int64_t most = largest(phases).second;
    if (most > room || idle() + most <= aim) break;
  }
  const int64_t process = idle();
  for (auto& [name, bytes] : phases) bytes += process;
  phases["planning"] = peak_compute_memory();
  return {phases, largest(phases).second, budget, max_memory.has_value()};
}

void JobMemory::check(const std::function<std::string(const std::string&)>& economy) const {
  if (peak_bytes <= budget_bytes) return;
  const std::string& phase = largest(peaks).first;
  const int64_t needed = round_up(peak_bytes + 2 * margin_of(peaks.at("planning")), kMebibyte);
  fail(
      "this run needs {} ({} bytes) for its {}, but {} {}: {}, or pass {}", format_bytes(needed),
      needed, phase, is_user_limit ? "--max-memory allows" : "the free memory is",
      format_bytes(budget_bytes),
      is_user_limit ? fmt::format("raise it to --max-memory {}M", needed / kMebibyte) : "free some",
      economy(phase));
}

}  // namespace sfumato
