#include "sfumato/train/data/findings.h"

#include <algorithm>

#include "sfumato/backend/cpu/threads.h"
#include "sfumato/core/interrupt.h"

namespace sfumato {
namespace {

std::string as_list(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += "\n  " + line;
  return text;
}

}  // namespace

void Findings::attempt_each(int64_t count, const std::function<void(int64_t)>& work,
                            const ItemProgress& progress) {
  constexpr int64_t kItemsPerThread = 4;  // Between two chances to stop.
  const cpu::Threads threads;
  for (int64_t done = 0; done < count;) {
    check_interrupt();
    std::vector<std::string> faults(std::min(kItemsPerThread * threads.count(), count - done));
    threads.each(std::ssize(faults), [&](int64_t i, int) {
      try {
        work(done + i);
      } catch (const std::exception& error) {
        faults[i] = error.what();
      }
    });
    done += std::ssize(faults);
    std::erase(faults, "");
    problems.insert(problems.end(), faults.begin(), faults.end());
    if (progress) progress(done, count);
  }
}

void Findings::refuse_problems(std::string_view data, size_t most) const {
  std::vector listed(problems.begin(), problems.begin() + std::min(most, problems.size()));
  if (problems.size() > most) listed.push_back(fmt::format("and {} more", problems.size() - most));
  require(problems.empty(), "the data in {} has {} problem{}:{}{}", data, problems.size(),
          problems.size() == 1 ? "" : "s", as_list(listed), notes_for_refusal());
}

std::string Findings::notes_for_refusal() const {
  return notes.empty() ? "" : "\nNotes:" + as_list(notes);
}

void Findings::note(std::string_view what, const std::vector<std::string>& names) {
  if (!names.empty()) notes.push_back(fmt::format("{}: {}", what, first_few(names)));
}

std::string first_few(const std::vector<std::string>& items) {
  constexpr size_t kShown = 5;
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i == kShown) return fmt::format("{} and {} more", text, items.size() - kShown);
    text += (i == 0 ? "" : ", ") + items[i];
  }
  return text;
}

}  // namespace sfumato
