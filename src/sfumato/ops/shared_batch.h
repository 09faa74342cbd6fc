#pragma once

#include "sfumato/core/collectives.h"
#include "sfumato/ops/batch_norm.h"

// The few things in a loss that need the whole batch, when several processes each have equally
// many of its samples.

namespace sfumato {

/// While it lives, the batch on this thread is shared among the ranks of `group`. The trainer opens
/// it around the loss.
class SharedBatch {
 public:
  /// `anchor` is any input of the step. Each exchange depends on it, so no plan can hoist one and
  /// then skip it while another rank waits.
  SharedBatch(Collectives& group, Tensor anchor);
  SharedBatch(const SharedBatch&) = delete;
  SharedBatch& operator=(const SharedBatch&) = delete;
  ~SharedBatch();

  /// 1 and 0 when none lives.
  static int ranks();
  static int rank();

 private:
  friend Tensor sum_over_ranks(const Tensor& x);

  Collectives& group_;
  Tensor anchor_;
  const SharedBatch* outer_;
};

/// Of each rank's floating x, computed in F32, with its gradient. With one rank, x itself.
Tensor sum_over_ranks(const Tensor& x);
Tensor mean_over_ranks(const Tensor& x);

/// The whole batch's statistics, from those of this rank's samples.
ChannelStatistics pooled(const ChannelStatistics& own);

namespace op {

/// Inputs: x in F32, and the anchor, which is not read. Its kernel waits for the other ranks.
extern const Op all_reduce;
struct AllReduce {
  Collectives* group;
  std::string describe() const;
};

}  // namespace op
}  // namespace sfumato
