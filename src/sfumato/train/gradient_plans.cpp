#include "sfumato/train/gradient_plans.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "sfumato/autodiff/checkpoint.h"
#include "sfumato/autodiff/grad.h"
#include "sfumato/core/graph.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/modes.h"
#include "sfumato/core/rehearsal.h"
#include "sfumato/ops/autocast.h"
#include "sfumato/ops/ops.h"
#include "sfumato/ops/shared_batch.h"
#include "sfumato/train/parallel/process_group.h"

namespace sfumato {
namespace {

/// What the loss changes behind the trainer's back would be missing from a resumed run.
void require_declared(const Trace& trace, const NamedVariables& state) {
  for (const Trace::Binding& binding : trace.bindings()) {
    const auto is_it = [&](const auto& entry) { return entry.second.is(binding.variable); };
    require(binding.value.is(binding.placeholder) || std::ranges::any_of(state, is_it),
            "the loss assigns a variable of {}, which would not be saved: list it in the task's "
            "state",
            binding.variable.type());
  }
}

/// A GPU has 16-bit products of its own. The CPU imitates them with roundings in the graph.
const Backend& backend_for(DType precision) {
  const Backend& backend = BackendScope::current();
  if (backend.device() == nullptr || precision == DType::F32) return backend;
  return backend.with_precision(precision == DType::F16 ? Precision::F16 : Precision::BF16);
}

Function gradient_function(const TrainingTask& task, DType precision) {
  Variables weights;
  for (const Trainable& each : task.weights) weights.push_back(each.weight);
  return [&task, precision, weights](const Tensors& inputs) {
    const Tensor& scale = inputs.back();
    const auto scaled_loss = [&] {
      const Autocast autocast(precision);
      const SharedBatch shared(ProcessGroup::world(), scale);
      return task.loss({inputs.begin(), inputs.end() - 1}) * scale;
    };
    auto [loss, results] = value_and_grad(scaled_loss, weights);
    if (const Trace* trace = Trace::current()) require_declared(*trace, task.state);
    results.push_back(loss);
    return results;
  };
}

/// Of the files that `function` reads its constants from, the part that it reads.
int64_t mapped_bytes(const Function& function, const TensorTypes& types) {
  const Trace trace;
  Tensors inputs;
  for (const TensorType& type : types) inputs.push_back(Tensor::placeholder(type));
  std::map<std::pair<const Buffer*, int64_t>, int64_t> constants;
  for (const auto& node : pending_nodes(function(inputs))) {
    for (const Tensor& input : node->inputs) {
      if (!input.has_values() || !input.storage().buffer->loads_on_demand()) continue;
      const auto& [buffer, layout] = input.storage();
      constants[{buffer.get(), layout.offset * size_of(input.dtype())}] = input.type().bytes();
    }
  }
  int64_t bytes = 0;
  for (const auto& [place, size] : constants) bytes += size;
  return bytes;
}

/// A function that runs eagerly, with its checkpoints chosen and its memory known as a plan's are.
class Rehearsed {
 public:
  Rehearsed(Function function, TensorTypes types, const CompileOptions& options)
      : function_(std::move(function)), types_(std::move(types)) {
    memory_.weights = mapped_bytes(function_, types_);
    rehearse_with(0);
    const int all = static_cast<int>(checkpoints_.size());
    const auto is_too_few = [&](int count) {
      rehearse_with(count);
      return memory_.running() > options.memory_budget;
    };
    const auto counts = std::views::iota(0, all);
    const int count = options.recompute.has_value()
                          ? std::min(*options.recompute, all)
                          : *std::ranges::partition_point(counts, is_too_few);
    if (count != recomputed()) rehearse_with(count);
  }

  const PlanMemory& memory() const { return memory_; }
  int recomputed() const { return static_cast<int>(std::ranges::count(chosen_, true)); }

  Tensors operator()(const Tensors& inputs) const {
    const RecomputeScope scope(chosen_);
    return function_(inputs);
  }

 private:
  void rehearse_with(int count) {
    Tensors inputs;
    for (const TensorType& type : types_) {
      inputs.emplace_back(type, Storage{Buffer::allocate(type.bytes()), {row_major(type.shape)}});
    }
    chosen_ = RecomputeScope::cheapest(checkpoints_, count);
    const RecomputeScope scope(chosen_);
    const int64_t peak = rehearse([&] { memory_.outputs = bytes_of(types_of(function_(inputs))); });
    memory_.arena = std::max<int64_t>(peak - memory_.outputs, 0);
    if (checkpoints_.empty()) checkpoints_ = scope.checkpoints();
  }

  Function function_;
  TensorTypes types_;
  std::vector<RecomputeScope::Checkpoint> checkpoints_;
  std::vector<bool> chosen_;
  PlanMemory memory_;
};

}  // namespace

/// The gradient for one form of batch. Each has a Compiled of its own, so no plan is ever evicted.
class GradientPlans::Bucket {
 public:
  Bucket(const GradientPlans& owner, const TensorTypes& types, CompileOptions options) {
    check_interrupt();
    const BackendScope backend(*owner.backend_);
    if (owner.eager_) {
      const Rehearsed rehearsed(owner.function_, types, options);
      run = rehearsed;
      memory = rehearsed.memory();
      recomputed = rehearsed.recomputed();
    } else {
      options.arena = owner.arena_;
      const Compiled compiled = compile(owner.function_, std::move(options));
      run = compiled;
      plan = compiled.plan(types);
      memory = plan->memory();
      recomputed = plan->recomputed();
    }
  }

  Function run;
  std::shared_ptr<Plan> plan;  ///< None in eager mode.
  PlanMemory memory;
  int recomputed;
};

int64_t bytes_of(const TensorTypes& types) {
  int64_t bytes = 0;
  for (const TensorType& type : types) bytes += type.bytes();
  return bytes;
}

GradientPlans::GradientPlans(const TrainingTask& task, const TrainingOptions& options,
                             std::shared_ptr<Arena> arena)
    : eager_(options.eager),
      backend_(&backend_for(options.precision)),
      arena_(std::move(arena)),
      function_(
          gradient_function(task, backend_->device() != nullptr ? DType::F32 : options.precision)) {
  for (TensorTypes types : task.batch_types) {
    types.push_back({DType::F32, {}});
    if (std::ranges::count(input_types_, types) == 0) input_types_.push_back(std::move(types));
  }
  std::ranges::stable_sort(input_types_, std::greater(),
                           [](const TensorTypes& types) { return bytes_of(types); });
}

GradientPlans::~GradientPlans() = default;

void GradientPlans::plan(size_t count, int recompute) {
  if (recompute != recomputed()) buckets_.clear();
  while (buckets_.size() < count) {
    buckets_.emplace_back(*this, input_types_[buckets_.size()],
                          CompileOptions{.recompute = recompute});
  }
}

void GradientPlans::fit(int least, const std::function<int64_t()>& excess) {
  bool is_leanest = false;
  // Plans take time, so the largest batch alone decides first, and the others seldom ask for more.
  for (const size_t count : {size_t{1}, input_types_.size()}) {
    plan(count, std::max(least, recomputed()));
    while (!is_leanest && excess() > 0) {
      const auto worst = std::ranges::max_element(
          buckets_, {}, [](const Bucket& bucket) { return bucket.memory.arena; });
      const int64_t budget = std::max<int64_t>(worst->memory.running() - excess(), 0);
      const bool is_first = worst == buckets_.begin();
      Bucket leaner(*this, input_types_[worst - buckets_.begin()], {.memory_budget = budget});
      is_leanest = leaner.recomputed <= recomputed();
      if (is_leanest) break;
      const int recompute = leaner.recomputed;
      buckets_.clear();
      if (is_first) buckets_.push_back(std::move(leaner));
      plan(count, recompute);
    }
  }
}

PlanMemory GradientPlans::memory() const {
  PlanMemory total;
  for (const Bucket& bucket : buckets_) {
    total.weights = std::max(total.weights, bucket.memory.weights);
    total.loading = std::max(total.loading, bucket.memory.loading);
    total.hoisted += bucket.memory.hoisted;
    total.arena = std::max(total.arena, bucket.memory.arena);
    total.outputs = std::max(total.outputs, bucket.memory.outputs);
  }
  return total;
}

int GradientPlans::recomputed() const {
  int most = 0;
  for (const Bucket& bucket : buckets_) most = std::max(most, bucket.recomputed);
  return most;
}

std::string GradientPlans::exchanges() const {
  std::string list;
  for (const Bucket& bucket : buckets_) {
    if (!bucket.plan) continue;
    for (const StepReport& step : bucket.plan->steps()) {
      if (step.signature.starts_with(op::all_reduce.name)) list += step.module + step.signature;
    }
  }
  return list;
}

void GradientPlans::load() {
  for (const Bucket& bucket : buckets_) {
    if (bucket.plan) bucket.plan->load();
  }
}

void GradientPlans::unload() {
  for (const Bucket& bucket : buckets_) {
    if (bucket.plan) bucket.plan->unload();
  }
}

GradientPlans::Result GradientPlans::operator()(Tensors batch, double loss_scale) const {
  const TensorTypes given = types_of(batch);
  batch.push_back(full({}, loss_scale));
  const auto types = std::ranges::find(input_types_, types_of(batch));
  require(types != input_types_.end(), "a batch of {} is none of the {} forms that were planned",
          given, input_types_.size());
  const auto form = types - input_types_.begin();
  // Another plan may exchange other things, or in another order.
  const std::vector<std::string> forms = ProcessGroup::world().gather(std::to_string(form));
  require(std::ranges::count(forms, forms[0]) == std::ssize(forms),
          "the processes were given batches of different forms: each batch must follow from its "
          "number alone");
  const BackendScope backend(*backend_);
  Tensors gradients = buckets_.at(form).run(batch);
  const Tensor loss = gradients.back();
  gradients.pop_back();
  return {loss, std::move(gradients)};
}

}  // namespace sfumato
