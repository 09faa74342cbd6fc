#include "sfumato/train/planned_step.h"

#include <algorithm>
#include <numeric>

#include "sfumato/core/interrupt.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/ops/ops.h"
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

PlannedStep::Pending PlannedStep::accumulate(int64_t step, double loss_scale) {
  if (options_.eager) arena_->release();
  gradients_.load();
  const Rollback rollback(task_.state);
  Pending total{.loss_scale = loss_scale};
  for (int64_t part = 0; part < options_.accumulation; ++part) {
    check_interrupt();
    auto [loss, gradients] =
        gradients_(batches_.get(step * options_.accumulation + part), loss_scale);
    total.losses.push_back(reshape(loss, {1}));
    for (size_t i = 0; i < total.gradients.size(); ++i) {
      gradients[i] = std::exchange(total.gradients[i], {}) + gradients[i];
    }
    total.gradients = std::move(gradients);
  }
  total.state = values_of(task_.state);
  return total;
}

PlannedStep::Pending PlannedStep::start(int64_t step, double loss_scale) {
  Pending pending = accumulate(step, loss_scale);
  // An eager gradient may have any layout, and the update's plans would each copy all of them.
  for (Tensor& gradient : pending.gradients) gradient = as_row_major(gradient);
  ProcessGroup& group = ProcessGroup::world();
  sum_in_buckets(pending.gradients, group);
  // Each rank adds zero to rank 0's norm, or NaN if one of its losses is not finite.
  Tensors norm = {sum(cast(concat(pending.losses, 0) * 0, DType::F32))};
  if (group.leads()) norm[0] = norm[0] + update_.norm(pending.gradients);
  sum_in_buckets(norm, group);
  pending.norm = norm[0];
  group.poll(0);  // An interrupt may have ended that sum on some ranks only.
  return pending;
}

PlannedStep::Outcome PlannedStep::finish(Pending& pending, double rate) {
  const double divisor = pending.loss_scale * terms();
  update_.apply(std::move(pending.gradients), divisor, pending.norm, rate);
  // Each read waits for a device, so all the numbers come back in one tensor.
  Tensors parts = {reshape(pending.norm, {1}), reshape(update_.weight_norm(), {1}),
                   reshape(update_.optimizer().rate_multiplier(), {1})};
  parts.insert(parts.end(), pending.losses.begin(), pending.losses.end());
  const std::vector<double> numbers = concat(parts, 0).to_vector<double>();
  return {.loss = mean_loss(std::span(numbers).last(pending.losses.size()), pending.loss_scale),
          .gradient_norm = numbers[0] / divisor,
          .weight_size = ProcessGroup::world().leaders(update_.weight_size(numbers[1])),
          .rate = rate * numbers[2]};
}

double PlannedStep::loss_of(int64_t step, double loss_scale) {
  return mean_loss(concat(accumulate(step, loss_scale).losses, 0).to_vector<double>(), loss_scale);
}

double PlannedStep::mean_loss(std::span<const double> losses, double loss_scale) const {
  double own = 0;
  for (const double loss : losses) own += loss / loss_scale / terms();
  const std::vector<double> all = ProcessGroup::world().poll(own);
  return std::accumulate(all.begin(), all.end(), 0.0);
}

void PlannedStep::commit(const Tensors& state) const { assign_all(task_.state, state); }

void PlannedStep::unload() {
  gradients_.unload();
  arena_->release();
}

}  // namespace sfumato
