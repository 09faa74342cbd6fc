#include "sfumato/train/planned_step.h"

#include <algorithm>
#include <numeric>

#include "sfumato/core/interrupt.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/ops/elementwise.h"
#include "sfumato/train/parallel/replicas.h"

namespace sfumato {
namespace {

Tensors values_of(const NamedVariables& state) {
  Tensors values;
  for (const auto& [name, variable] : state) values.push_back(variable.value());
  return values;
}

void assign_all(const NamedVariables& state, const Tensors& values) {
  auto value = values.begin();
  for (const auto& [name, variable] : state) variable.assign(*value++);
}

/// When it goes, the variables get back the values that they had when it came.
class Rollback {
 public:
  explicit Rollback(const NamedVariables& state) : state_(state), values_(values_of(state)) {}
  Rollback(const Rollback&) = delete;
  Rollback& operator=(const Rollback&) = delete;
  ~Rollback() { assign_all(state_, values_); }

 private:
  const NamedVariables& state_;
  Tensors values_;
};

}  // namespace

PlannedStep::PlannedStep(const TrainingTask& task, const TrainingOptions& options, int recompute)
    : task_(task),
      options_(options),
      update_(task.weights, task.state, options, arena_),
      gradients_(task, options, arena_),
      batches_(task.batch, options.steps * options.accumulation) {
  const Rollback rollback(task.state);  // Eager mode is planned by running it.
  gradients_.fit(options.recompute.value_or(recompute), [&]() -> int64_t {
    if (options.recompute || !options.memory_budget) return 0;
    return predict_memory().peak() - *options.memory_budget;
  });
  memory_ = predict_memory();
}

void PlannedStep::settle_on(int recompute) {
  const Rollback rollback(task_.state);
  gradients_.fit(recompute, [] { return int64_t{0}; });
  memory_ = predict_memory();
}

void PlannedStep::align_with_ranks() {
  ProcessGroup& group = ProcessGroup::world();
  if (group.size() == 1) return;
  settle_on(static_cast<int>(std::ranges::max(group.poll(recomputed()))));
  group.require_same({{"the number of recomputed blocks", fmt::to_string(recomputed())},
                      {"the digest of what the model exchanges",
                       sha256_of_bytes(gradients_.exchanges()).substr(0, 12)}});
}

double PlannedStep::terms() const {
  return static_cast<double>(options_.accumulation * ProcessGroup::world().size());
}

TrainingMemory PlannedStep::predict_memory() const {
  const PlanMemory gradients = gradients_.memory();
  const PlanMemory& update = update_.memory();
  int64_t batch = 0;
  for (const TensorTypes& types : task_.batch_types) batch = std::max(batch, bytes_of(types));
  TensorTypes weights;
  for (const Trainable& each : task_.weights) weights.push_back(each.weight.type());
  const BucketMemory buckets = bucket_memory(weights, ProcessGroup::world());
  const int64_t passing = std::max(update.outputs, buckets.passing);
  // An eager gradient has given its memory back by the time of the update; an arena stays.
  const int64_t scratch = options_.eager ? std::max(gradients.arena, update.arena + passing)
                                         : std::max(gradients.arena, update.arena) + passing;
  return {.frozen = gradients.weights,
          .loading = gradients.loading,
          .trainable = update_.weight_bytes() + bytes_of(task_.state),
          .optimizer = bytes_of(update_.optimizer().state()),
          .average = update_.average_bytes(),
          .gradients = gradients.outputs * (options_.accumulation > 1 ? 2 : 1),
          .hoisted = gradients.hoisted,
          .working = scratch + 2 * batch + buckets.kept};
}

PlannedStep::Result PlannedStep::gradients(int64_t step, double loss_scale) {
  if (options_.eager) arena_->release();
  gradients_.load();
  const Rollback rollback(task_.state);
  Result total;
  for (int64_t part = 0; part < options_.accumulation; ++part) {
    check_interrupt();
    auto [loss, gradients] =
        gradients_(batches_.get(step * options_.accumulation + part), loss_scale);
    total.loss += loss / terms();
    for (size_t i = 0; i < total.gradients.size(); ++i) {
      gradients[i] = std::exchange(total.gradients[i], {}) + gradients[i];
    }
    total.gradients = std::move(gradients);
  }
  // An eager gradient may have any layout, and the update's plans would each copy all of them.
  for (Tensor& gradient : total.gradients) gradient = as_row_major(gradient);
  ProcessGroup& group = ProcessGroup::world();
  sum_in_buckets(total.gradients, group);
  const std::vector<double> losses = group.poll(total.loss);
  total.loss = std::accumulate(losses.begin(), losses.end(), 0.0);
  total.state = values_of(task_.state);
  return total;
}

void PlannedStep::commit(const Tensors& state) const { assign_all(task_.state, state); }

void PlannedStep::unload() {
  gradients_.unload();
  arena_->release();
}

}  // namespace sfumato
