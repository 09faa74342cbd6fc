#pragma once

#include "sfumato/train/parallel/process_group.h"
#include "sfumato/train/task.h"

// What it takes for each rank to train a copy of the model on its own part of every batch.

namespace sfumato {

/// `task` with batches of this rank's rows only.
TrainingTask with_own_rows(TrainingTask task, const ProcessGroup& group);

/// Replaces each F32 tensor by its sum over the ranks. Small ones travel together, in buckets.
void sum_in_buckets(Tensors& tensors, ProcessGroup& group);

/// The memory that this takes beyond the tensors, for those of these types.
struct BucketMemory {
  int64_t kept = 0;
  int64_t passing = 0;  ///< Only while it runs.
};
BucketMemory bucket_memory(const TensorTypes& types, const ProcessGroup& group);

/// A short digest of the tensors' types and values.
std::string short_digest(const Tensors& tensors);

/// Runs `write` in a child process that a launcher does not know of, and waits for it. mpirun sends
/// SIGKILL a quarter of a second after SIGTERM, which is too soon for a large file. The child has
/// one thread, so `write` runs no ops. It could not reach a GPU, so with one there is no child.
void outlasting_launcher(const std::function<void()>& write);

}  // namespace sfumato
