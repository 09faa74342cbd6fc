// The module that a job of several processes loads. MPI's errors end the job, with its message.

#include "sfumato/train/parallel/transport.h"

#include <mpi.h>

#include <vector>

namespace sfumato {
namespace {

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    MPI_Initialized(&was_running_);
    int level = 0;
    if (was_running_ == 0) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_dup(MPI_COMM_WORLD, &ranks_);
    MPI_Comm_rank(ranks_, &rank_);
    MPI_Comm_size(ranks_, &size_);
  }

  ~MpiTransport() override {
    if (was_running_ == 0) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool is_borrowed() const override { return was_running_ != 0; }

  void start_sum(std::span<float> values) override {
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_FLOAT, MPI_SUM,
                   ranks_, &running_);
  }

  void start_gather(std::span<std::byte> slots) override {
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, slots.data(), static_cast<int>(slots.size()) / size_,
                   MPI_BYTE, ranks_, &running_);
  }

  void start_broadcast(std::span<std::byte> bytes) override {
    MPI_Ibcast(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, 0, ranks_, &running_);
  }

  bool is_done() override {
    int done = 0;
    MPI_Test(&running_, &done, MPI_STATUS_IGNORE);
    return done != 0;
  }

  void post(std::string letter) override {
    letter_ = std::move(letter);
    for (int other = 0; other < size_; ++other) {
      if (other == rank_) continue;
      MPI_Isend(letter_.data(), static_cast<int>(letter_.size()), MPI_CHAR, other, 0, ranks_,
                &sending_.emplace_back());
    }
  }

  std::optional<std::string> receive() override {
    int has_come = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, ranks_, &has_come, &status);
    if (has_come == 0) return {};
    int length = 0;
    MPI_Get_count(&status, MPI_CHAR, &length);
    std::string letter(length, '\0');
    MPI_Recv(letter.data(), length, MPI_CHAR, status.MPI_SOURCE, 0, ranks_, MPI_STATUS_IGNORE);
    return letter;
  }

  void renew() override {
    MPI_Waitall(static_cast<int>(sending_.size()), sending_.data(), MPI_STATUSES_IGNORE);
    sending_.clear();
    // MPI can cancel no collective, so the old communicator is left to the one that is stuck in it.
    running_ = MPI_REQUEST_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &ranks_);
  }

 private:
  int was_running_ = 0;
  MPI_Comm ranks_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  MPI_Request running_ = MPI_REQUEST_NULL;
  std::string letter_;
  std::vector<MPI_Request> sending_;
};

}  // namespace
}  // namespace sfumato

extern "C" [[gnu::visibility("default")]] sfumato::Transport* sfumato_open_transport() {
  return new sfumato::MpiTransport;
}
