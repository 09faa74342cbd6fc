#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "sfumato/core/error.h"

namespace sfumato {

/// Called as items are done, by one thread at a time.
using ItemProgress = std::function<void(int64_t done, int64_t total)>;

/// What reading a data set has to tell the user, gathered so that it is all told at once.
struct Findings {
  /// Runs `work`, and keeps an Error as a problem.
  template <class Work>
  void attempt(const Work& work) {
    try {
      work();
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }

  /// The same for each of `count` items, on all threads. Stops at check_interrupt().
  void attempt_each(int64_t count, const std::function<void(int64_t item)>& work,
                    const ItemProgress& progress = {});

  /// Throws one Error that lists the problems of `data`, or the first `most`, if there are any.
  void refuse_problems(std::string_view data, size_t most = SIZE_MAX) const;

  /// The notes go with a refusal, since what was left out is often its cause.
  std::string notes_for_refusal() const;

  /// Notes "`what`: a.png, b.png and 7 more", unless there are no names.
  void note(std::string_view what, const std::vector<std::string>& names);

  std::vector<std::string> problems;
  std::vector<std::string> notes;
};

/// The first few, and how many more there are.
std::string first_few(const std::vector<std::string>& items);

}  // namespace sfumato
