#include "sfumato/compiler/compile.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <climits>

#include "sfumato/autodiff/checkpoint.h"
#include "sfumato/compiler/passes.h"
#include "sfumato/compiler/schedule.h"
#include "sfumato/core/device.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/modes.h"
#include "sfumato/core/recent_cache.h"
#include "sfumato/ops/autocast.h"
#include "sfumato/ops/training_mode.h"

namespace sfumato {
namespace {

constexpr size_t kCachedPlans = 64;

/// A plan, whose last inputs and outputs are the variables that the function reads and assigns.
struct Specialization {
  std::shared_ptr<Plan> plan;
  Variables read;
  Variables assigned;
};

Tensors optimize(Tensors graph, const CompileOptions& options, const Backend& backend) {
  const Tape paused(false);
  const Autocast exact(DType::F32);  // The graph already holds its roundings.
  if (options.simplify) graph = simplify(graph);
  if (options.fuse) graph = fuse_norms(fuse_prologues(graph, backend), backend);
  graph = decompose(graph, backend);
  if (options.simplify) graph = simplify(graph);
  if (options.fuse) graph = fuse_elementwise(fuse_epilogues(graph, backend), backend);
  return backend.refine(graph);
}

/// A variable moves to the device when a plan first reads it there.
Tensor value_for_plan(const Variable& variable) {
  Tensor value = variable.value();
  Device* device = BackendScope::current().device();
  if (device == nullptr || is_on(*device, value)) return value;
  value = on_device(*device, value);
  variable.assign(value);
  return value;
}

/// Plans one function for one list of input types, with any choice of what to compute again.
class Specializer {
 public:
  Specializer(const Function& function, const TensorTypes& types, const CompileOptions& options,
              const Backend& backend)
      : function_(function), options_(options), backend_(backend) {
    for (const int index : options.steady_inputs) {
      require(index >= 0 && index < std::ssize(types),
              "compile: input {} is declared steady, and there are {} inputs", index, types.size());
    }
    for (const TensorType& type : types) placeholders_.push_back(Tensor::placeholder(type));
  }

  Specialization run() {
    if (options_.recompute) return recomputing(*options_.recompute);
    Specialization all = plan(RecomputeScope({}, true));
    if (checkpoints_.empty() || !options_.memory_budget || excess(all) > 0) return all;
    return least_that_fits(std::move(all));
  }

 private:
  int64_t excess(const Specialization& tried) const {
    return tried.plan->memory().running() - options_.memory_budget.value_or(0);
  }

  /// A large plan takes seconds, so this interpolates, and stops within a twentieth of the least.
  Specialization least_that_fits(Specialization best) {
    Specialization none = recomputing(0);
    int64_t over = excess(none);
    if (over <= 0) return none;
    none = {};
    const int slack = std::max(1, best.plan->recomputed() / 20);
    for (int too_few = 0; best.plan->recomputed() - too_few > slack;) {
      check_interrupt();
      const int gap = best.plan->recomputed() - too_few;
      const int64_t guess = ceil_div(gap * over, over - excess(best));
      const int margin = std::min(slack, gap / 2);
      const int count =
          too_few + static_cast<int>(std::clamp<int64_t>(guess, margin, gap - margin));
      Specialization tried = recomputing(count);
      if (excess(tried) <= 0) {
        best = std::move(tried);
      } else {
        too_few = count;
        over = excess(tried);
      }
    }
    return best;
  }

  Specialization recomputing(int count) {
    if (count > 0 && checkpoints_.empty()) {
      const Trace trace;
      const RecomputeScope scope({});
      call(scope);
    }
    return plan(RecomputeScope(RecomputeScope::cheapest(checkpoints_, count)), count);
  }

  Tensors call(const RecomputeScope& scope) {
    const Tape paused(false);
    Tensors outputs = function_(placeholders_);
    for (const Tensor& output : outputs) {
      require(static_cast<bool>(output), "compile: the function returned an empty tensor handle");
    }
    checkpoints_ = scope.checkpoints();
    return outputs;
  }

  Specialization plan(const RecomputeScope& scope, int recomputed = INT_MAX) {
    const Trace trace;
    Tensors inputs = placeholders_;
    Tensors outputs = call(scope);
    Specialization result;
    for (const auto& [variable, placeholder, value] : trace.bindings()) {
      inputs.push_back(placeholder);
      result.read.push_back(variable);
      if (value.is(placeholder)) continue;
      outputs.push_back(value);
      result.assigned.push_back(variable);
    }
    Schedule schedule = lower(inputs, optimize(std::move(outputs), options_, backend_),
                              options_.steady_inputs, backend_);
    plan_memory(schedule);
    schedule.recomputed = std::min(recomputed, static_cast<int>(checkpoints_.size()));
    result.plan = std::make_shared<Plan>(std::move(schedule), options_.arena);
    return result;
  }

  const Function& function_;
  const CompileOptions& options_;
  const Backend& backend_;
  Tensors placeholders_;
  std::vector<RecomputeScope::Checkpoint> checkpoints_;  ///< As the latest trace found them.
};

}  // namespace

struct Compiled::State {
  Function function;
  CompileOptions options;
  RecentCache<std::shared_ptr<const Specialization>> cache{kCachedPlans};

  std::shared_ptr<const Specialization> find(const TensorTypes& types) {
    require(!TrainingMode::is_on(),
            "compile: a plan would repeat the first call's mode and dropout, so open TrainingMode "
            "inside the compiled function, with keys that are among its inputs");
    const Backend& backend = BackendScope::current();
    return cache.get(fmt::format("{} {} {}", backend.name(), Autocast::current(), types), [&] {
      return std::make_shared<const Specialization>(
          Specializer(function, types, options, backend).run());
    });
  }
};

Compiled::Compiled(Function function, CompileOptions options)
    : state_(std::make_shared<State>(std::move(function), std::move(options))) {
  if (!state_->options.arena) state_->options.arena = std::make_shared<Arena>();
}

Tensors Compiled::operator()(const Tensors& inputs) const {
  if (Trace::current() != nullptr || Tape::is_recording()) return state_->function(inputs);
  const auto specialization = state_->find(types_of(inputs));
  const auto& [plan, read, assigned] = *specialization;
  Tensors arguments = inputs;
  for (const Variable& variable : read) arguments.push_back(value_for_plan(variable));
  Tensors results = plan->run(arguments);
  const size_t returned = results.size() - assigned.size();
  arguments.clear();
  for (size_t i = 0; i < assigned.size(); ++i) {
    auto replaced = assigned[i].value().storage().buffer;
    assigned[i].assign(results[returned + i]);
    state_->options.arena->offer(std::move(replaced));
  }
  results.resize(returned);
  return results;
}

std::shared_ptr<Plan> Compiled::plan(const TensorTypes& inputs) const {
  return state_->find(inputs)->plan;
}

void Compiled::clear() const { state_->cache.clear(); }

}  // namespace sfumato
