#include "sfumato/diffusion/plan_store.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "sfumato/core/backend.h"

namespace sfumato {
namespace {

/// A job has about four.
constexpr size_t kMostPlans = 48;

}  // namespace

PlanStore PlanStore::warm(Evict evict) {
  PlanStore store;
  store.evict_ = std::move(evict);
  return store;
}

PlanStore::Planned PlanStore::plan(std::string key, const Function& function,
                                   const TensorTypes& inputs, std::vector<int> steady_inputs) {
  key += fmt::format(" {} {}", BackendScope::current().name(), inputs);
  if (const auto known = std::ranges::find(entries_, key, &Entry::key); known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
    return known->planned;
  }
  const Compiled compiled =
      compile(function, {.steady_inputs = std::move(steady_inputs), .arena = arena_});
  Planned planned = {compiled, compiled.plan(inputs)};
  if (is_warm()) entries_.push_front({std::move(key), planned});
  if (entries_.size() > kMostPlans) entries_.pop_back();
  return planned;
}

void PlanStore::keep_loaded(Plan& plan) {
  plan.load();
  arena_bytes_ = std::max(arena_bytes_, plan.memory().arena);
  for (Entry& entry : entries_) {
    if (entry.planned.plan.get() == &plan) entry.is_loaded = true;
  }
}

bool PlanStore::is_loaded(const Plan& plan) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return entry.is_loaded && entry.planned.plan.get() == &plan;
  });
}

void PlanStore::release_arena() {
  arena_->release();
  arena_bytes_ = 0;
}

bool PlanStore::make_room() {
  if (is_warm() && evict_()) return true;
  bool has_freed = arena_bytes_ > 0;
  release_arena();
  for (Entry& entry : entries_) {
    if (!std::exchange(entry.is_loaded, false)) continue;
    entry.planned.plan->unload();
    has_freed = true;
  }
  return has_freed;
}

}  // namespace sfumato
