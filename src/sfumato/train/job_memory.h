#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

namespace sfumato {

/// The memory of a job whose phases take turns, each with only its own weights loaded.
struct JobMemory {
  /// What each phase holds beyond the idle process, by a name such as "steps".
  using Phases = std::map<std::string, int64_t>;

  /// Calls `plan` with the room that a phase may take, and again if the plans themselves used up
  /// some of it. What does not fit should be planned as small as it can be. `counted` bytes are in
  /// the process now, and in the phases too. Without `max_memory`, the budget is what is free.
  static JobMemory fit(const std::function<Phases(int64_t room)>& plan, int64_t counted,
                       std::optional<int64_t> max_memory);

  /// Throws, with the bytes needed, if the peak is over the budget. `economy` says how to make a
  /// phase smaller, as in "a smaller --size".
  void check(const std::function<std::string(const std::string& phase)>& economy) const;

  Phases peaks;  ///< Of the whole process, in each phase.
  int64_t peak_bytes = 0;
  int64_t budget_bytes = 0;
  bool is_user_limit = false;
};

}  // namespace sfumato
