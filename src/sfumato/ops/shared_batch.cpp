#include "sfumato/ops/shared_batch.h"

#include <utility>

#include "sfumato/ops/composites.h"
#include "sfumato/ops/ops.h"

namespace sfumato {
namespace {

thread_local const SharedBatch* current_batch = nullptr;

}  // namespace

const Op op::all_reduce{
    .name = "all_reduce",
    .infer = [](const TensorTypes& inputs, const Attributes&) -> TensorTypes {
      require(inputs[0].dtype == DType::F32, "the input must be f32");
      return {inputs[0]};
    },
    // Every rank's loss depends on this rank's x, and the trainer adds those losses up.
    .gradient = [](const Backward& backward) -> Tensors {
      return {
          apply(op::all_reduce, {backward.cotangents[0], backward.inputs[1]}, backward.attributes),
          {}};
    },
};

std::string op::AllReduce::describe() const { return fmt::format("group={}", fmt::ptr(group)); }

SharedBatch::SharedBatch(Collectives& group, Tensor anchor)
    : group_(group), anchor_(std::move(anchor)), outer_(std::exchange(current_batch, this)) {}

SharedBatch::~SharedBatch() { current_batch = outer_; }

int SharedBatch::ranks() { return current_batch != nullptr ? current_batch->group_.size() : 1; }
int SharedBatch::rank() { return current_batch != nullptr ? current_batch->group_.rank() : 0; }

Tensor sum_over_ranks(const Tensor& x) {
  checked("sum_over_ranks", {x},
          [&] { require(is_floating(x.dtype()), "the input must be floating"); });
  if (SharedBatch::ranks() == 1) return x;
  return cast(apply(op::all_reduce, {cast(x, DType::F32), current_batch->anchor_},
                    op::AllReduce{&current_batch->group_}),
              x.dtype());
}

Tensor mean_over_ranks(const Tensor& x) {
  const int ranks = SharedBatch::ranks();
  return sum_over_ranks(ranks == 1 ? x : x / ranks);
}

ChannelStatistics pooled(const ChannelStatistics& own) {
  const int ranks = SharedBatch::ranks();
  if (ranks == 1) return own;
  // Each rank fills its own row, so one sum shows all rows to all. Summing squares instead would
  // lose the variance of a channel whose mean is large.
  std::vector<float> is_mine(ranks);
  is_mine[SharedBatch::rank()] = 1;
  const Tensor rows =
      Tensor::from(is_mine, {ranks, 1}) * unsqueeze(stack({own.mean, own.variance}), 1);
  const Tensors all = split(sum_over_ranks(rows), 0, 2);
  const Tensor whole_mean = mean(all[0], {0, 1});
  return {whole_mean, mean(all[1] + square(all[0] - whole_mean), {0, 1})};
}

}  // namespace sfumato
