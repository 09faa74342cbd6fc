#pragma once

#include <cstdint>
#include <functional>

namespace sfumato::cpu {

/// A share of oneTBB's pool, which oneDNN uses too. Its size is fixed when a kernel is prepared,
/// since the kernel's workspace depends on it. Bodies must not throw.
///
/// The caller works too, and waits only for threads that took a task. OpenMP's barrier waits for
/// all, which on a busy machine made two threads 17 times slower than one.
class Threads {
 public:
  Threads();

  int count() const { return count_; }

  /// Calls `body(task, thread)` for each task, in any order. Results must not depend on `thread`,
  /// which only picks scratch memory, and is less than the number of tasks too.
  void each(int64_t tasks, const std::function<void(int64_t, int)>& body) const;

  /// Calls `body(begin, end, thread)` on pieces of [0, items), each item `item_size` elements
  /// large.
  void ranges(int64_t items, int64_t item_size,
              const std::function<void(int64_t, int64_t, int)>& body) const;

  /// How many pieces that makes.
  int64_t pieces(int64_t items, int64_t item_size) const;

  /// Into how many parts, at most `limit`, to cut each of `tasks` so that all threads end together.
  int64_t parts_to_balance(int64_t tasks, int64_t limit) const;

 private:
  struct Team;

  void share_out(int64_t tasks, const std::function<void(int64_t, int)>& body) const;

  int count_;
  Team* team_;
};

/// Part `index` of [0, total) cut into `parts` that differ by at most one.
struct Share {
  Share(int64_t total, int64_t parts, int64_t index)
      : begin(total * index / parts), end(total * (index + 1) / parts) {}
  int64_t size() const { return end - begin; }

  int64_t begin;
  int64_t end;
};

}  // namespace sfumato::cpu
