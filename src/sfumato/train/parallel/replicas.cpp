#include "sfumato/train/parallel/replicas.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "sfumato/core/backend.h"
#include "sfumato/formats/sha256.h"
#include "sfumato/ops/ops.h"
#include "sfumato/ops/shared_batch.h"
#include "sfumato/train/tensor_groups.h"

namespace sfumato {
namespace {

TensorTypes own_types(TensorTypes types, const ProcessGroup& group) {
  const TensorTypes whole = types;
  std::optional<int64_t> samples;
  for (TensorType& type : types) {
    if (type.rank() == 0) continue;
    if (!samples) samples = type.shape[0];
    require(
        type.shape[0] == samples,
        "a batch of {} cannot be shared among processes: each of its tensors must be one number, "
        "or count the samples along its first axis",
        whole);
    type.shape[0] = group.rows_of(*samples).count;
  }
  require(samples.has_value(), "a batch of {} has no samples to share among processes", whole);
  return types;
}

/// Copies, in host code, so that the rest of the batch is freed.
Tensors own_rows(Tensors batch, const ProcessGroup& group) {
  const TensorTypes types = own_types(types_of(batch), group);
  for (size_t i = 0; i < batch.size(); ++i) {
    if (types[i].rank() == 0) continue;
    Storage rows = batch[i].storage();
    rows.layout.offset += group.rows_of(batch[i].size(0)).first * rows.layout.strides[0];
    const auto buffer = Buffer::allocate(types[i].bytes());
    Tensor(types[i], std::move(rows)).read(buffer->data(), types[i].dtype);
    batch[i] = Tensor(types[i], {buffer, {row_major(types[i].shape)}});
  }
  return batch;
}

void sum_bucket(std::span<Tensor> tensors) {
  Tensors flat;
  for (const Tensor& tensor : tensors) flat.push_back(reshape(tensor, {tensor.element_count()}));
  const Tensor sums = sum_over_ranks(flat.size() == 1 ? flat[0] : concat(flat, 0));
  int64_t start = 0;
  for (Tensor& tensor : tensors) {
    const int64_t stop = start + tensor.element_count();
    tensor = reshape(slice(sums, 0, std::exchange(start, stop), stop), tensor.shape());
  }
}

}  // namespace

TrainingTask with_own_rows(TrainingTask task, const ProcessGroup& group) {
  if (group.size() == 1 || std::exchange(task.gives_own_rows, true)) return task;
  for (TensorTypes& types : task.batch_types) types = own_types(types, group);
  task.batch = [whole = std::move(task.batch), &group](int64_t micro_step) {
    return own_rows(whole(micro_step), group);
  };
  return task;
}

void sum_in_buckets(Tensors& tensors, ProcessGroup& group) {
  if (group.size() == 1) return;
  const SharedBatch shared(group, full({}, 0));
  for (const auto& [begin, end] : tensor_groups(types_of(tensors))) {
    sum_bucket(std::span(tensors).subspan(begin, end - begin));
  }
}

BucketMemory bucket_memory(const TensorTypes& types, const ProcessGroup& group) {
  if (group.size() == 1) return {};
  int64_t total = 0;
  int64_t largest = 0;
  for (const TensorType& type : types) {
    total += type.bytes();
    largest = std::max(largest, type.bytes());
  }
  // The channel keeps a piece. MPI's copy of it passes, as do a bucket and its sums.
  const int64_t bucket = std::min(total, kGroupBytes);
  return {.kept = bucket, .passing = bucket + std::max(2 * bucket, largest)};
}

std::string short_digest(const Tensors& tensors) {
  std::string summary;
  for (const Tensor& tensor : tensors) {
    std::string bytes(tensor.type().bytes(), '\0');
    tensor.read(bytes.data(), tensor.dtype());
    summary += fmt::format("{} {}\n", tensor.type(), sha256_of_bytes(bytes));
  }
  return sha256_of_bytes(summary).substr(0, 12);
}

void outlasting_launcher(const std::function<void()>& write) {
  std::array<int, 2> pipe{};
  if (BackendScope::current().device() || pipe2(pipe.data(), O_CLOEXEC) != 0) return write();
  const pid_t child = fork();
  if (child == 0) {
    setsid();  // Launchers signal a rank's whole process group.
    try {
      write();
    } catch (const std::exception& error) {
      std::ignore = ::write(pipe[1], error.what(), std::strlen(error.what()));
      _exit(1);
    }
    _exit(0);
  }
  close(pipe[1]);
  std::array<char, 1024> message{};
  int status = 0;
  if (child > 0) {
    std::ignore = TEMP_FAILURE_RETRY(read(pipe[0], message.data(), message.size() - 1));
    std::ignore = TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  }
  close(pipe[0]);
  if (child < 0) return write();
  // A program that ignores SIGCHLD gets no status.
  require(message[0] == '\0', "{}", message.data());
  require(status == 0, "the writer was killed");
}

}  // namespace sfumato
