#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "sfumato/compiler/compile.h"

namespace sfumato {

/// Where jobs get their plans, which share one arena. A warm store keeps the plans from job to job,
/// and with them the weights that they have loaded.
///
/// A plan holds the adapters that it was traced with, so a store serves one set of them. The models
/// must outlive it.
class PlanStore {
 public:
  struct Planned {
    Compiled function;
    std::shared_ptr<Plan> plan;
  };

  /// Frees something that is not in the store. False if there is nothing left to free.
  using Evict = std::function<bool()>;

  /// One that keeps nothing, for a single job.
  PlanStore() = default;

  static PlanStore warm(Evict evict);

  bool is_warm() const { return static_cast<bool>(evict_); }

  /// `key` must tell `function` from all others that take `inputs`.
  Planned plan(std::string key, const Function& function, const TensorTypes& inputs,
               std::vector<int> steady_inputs = {});

  /// Loads a plan until `make_room`, or until it has long gone unused.
  void keep_loaded(Plan& plan);
  bool is_loaded(const Plan& plan) const;

  /// Frees what is outside the store, a piece at each call, and last what is loaded in it. False if
  /// there was nothing.
  bool make_room();

  /// What the plans that were kept loaded have needed of the arena, since it was last released.
  int64_t arena_bytes() const { return arena_bytes_; }
  void release_arena();

 private:
  struct Entry {
    std::string key;
    Planned planned;
    bool is_loaded = false;
  };

  Evict evict_;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
  int64_t arena_bytes_ = 0;
  std::list<Entry> entries_;  ///< The latest first.
};

}  // namespace sfumato
