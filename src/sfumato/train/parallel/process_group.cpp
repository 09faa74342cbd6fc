#include "sfumato/train/parallel/process_group.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/cgroups.h"
#include "sfumato/core/error.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/launch.h"
#include "sfumato/train/parallel/channel.h"

namespace sfumato {
namespace {

/// While it lives, the signals by which launchers stop a job interrupt this process, where they
/// would have killed it. SIGUSR1 is the one that mpirun passes on without a SIGKILL behind it.
class StopSignals {
 public:
  StopSignals() {
    for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) {
      struct sigaction current{};
      sigaction(signal, nullptr, &current);
      if (current.sa_handler != SIG_DFL) continue;
      std::signal(signal, [](int) { request_interrupt(); });
      taken_.push_back(signal);
    }
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    for (const int signal : taken_) std::signal(signal, SIG_DFL);
  }

 private:
  std::vector<int> taken_;
};

template <class T>
std::vector<T> gather_values(Channel& channel, const T& mine, bool binding) {
  const std::string bytes =
      channel.gather({reinterpret_cast<const char*>(&mine), sizeof(T)}, binding);
  std::vector<T> all(channel.size());
  std::memcpy(all.data(), bytes.data(), bytes.size());
  return all;
}

/// Where a rank may run.
struct Seat {
  bool shares_host(const Seat& other) const { return std::strcmp(host, other.host) == 0; }

  bool shares_cores(const Seat& other) const {
    cpu_set_t both;
    CPU_AND(&both, &cores, &other.cores);
    return shares_host(other) && CPU_COUNT(&both) > 0;
  }

  char host[256];
  cpu_set_t cores;
};

}  // namespace

ProcessGroup& ProcessGroup::world() {
  static ProcessGroup group;
  return group;
}

ProcessGroup::ProcessGroup() {
  const int ranks = Launch::current().ranks;
  if (ranks == 1) return;
  channel_ = std::make_unique<Channel>(ranks);
  rank_ = channel_->rank();
  size_ = ranks;
  share_cores();
}

ProcessGroup::~ProcessGroup() {
  if (channel_) channel_->close();
}

/// A launcher may have bound each rank to cores of its own, to a socket, or to nothing.
void ProcessGroup::share_cores() {
  Seat mine{};
  gethostname(mine.host, sizeof(mine.host) - 1);
  sched_getaffinity(0, sizeof(mine.cores), &mine.cores);
  int64_t on_host = 0;
  int64_t on_cores = 0;
  for (const Seat& seat : gather_values(*channel_, mine, /*binding=*/true)) {
    on_host += mine.shares_host(seat) ? 1 : 0;
    on_cores += mine.shares_cores(seat) ? 1 : 0;
  }
  int64_t threads = CPU_COUNT(&mine.cores) / std::max<int64_t>(on_cores, 1);
  if (const auto quota = cores_by_quota()) threads = std::min(threads, *quota / on_host);
  limit_default_threads(static_cast<int>(std::max<int64_t>(threads, 1)));
}

ProcessGroup::Rows ProcessGroup::rows_of(int64_t batch_size) const {
  require(batch_size % size_ == 0,
          "a batch of {} cannot be shared evenly among {} processes: use a batch of {}, or another "
          "number of processes",
          batch_size, size_, round_up(batch_size, size_));
  return {batch_size / size_ * rank_, batch_size / size_};
}

void ProcessGroup::together(const std::function<void()>& work) {
  if (!channel_) return work();
  const StopSignals signals;
  try {
    work();
    poll(0);
  } catch (const std::exception&) {
    channel_->leave(std::current_exception());
  }
}

void ProcessGroup::sum(const float* values, float* sums, int64_t count) {
  if (channel_) return channel_->sum(values, sums, count);
  std::memmove(sums, values, count * sizeof(float));
}

std::vector<std::string> ProcessGroup::gather(const std::string& mine) {
  if (!channel_) return {mine};
  const std::vector<size_t> lengths = gather_values(*channel_, mine.size(), /*binding=*/false);
  std::string padded = mine;
  padded.resize(std::ranges::max(lengths) + 1);
  const std::string slots = channel_->gather(padded, /*binding=*/false);
  std::vector<std::string> all;
  for (const size_t length : lengths)
    all.push_back(slots.substr(all.size() * padded.size(), length));
  return all;
}

void ProcessGroup::barrier() {
  if (channel_) channel_->gather(" ", /*binding=*/false);
}

std::vector<double> ProcessGroup::poll(double mine) {
  return channel_ ? gather_values(*channel_, mine, /*binding=*/true) : std::vector{mine};
}

Tensor ProcessGroup::broadcast(const Tensor& mine) {
  if (!channel_) return mine;
  const auto buffer = Buffer::allocate(mine.type().bytes());
  if (leads()) mine.read(buffer->data(), mine.dtype());
  channel_->broadcast({buffer->data(), static_cast<size_t>(mine.type().bytes())});
  return leads() ? mine : Tensor(mine.type(), {buffer, {row_major(mine.shape())}});
}

void ProcessGroup::require_same(const Fingerprint& mine) {
  if (!channel_) return;
  const std::vector<std::string> all = gather(encode_fingerprint(mine));
  const auto of = [&](int rank) { return decode_fingerprint(all[rank], "a rank's settings"); };
  for (int other = 1; other < size_; ++other) {
    if (all[other] == all[0]) continue;
    const auto phrase = [&](std::string_view name, std::string_view first,
                            std::string_view second) {
      return fmt::format("{} is {} on rank 0 and {} on rank {}", name, first, second, other);
    };
    const std::string changes = describe_changes(of(0), of(other), phrase);
    require(changes.empty(),
            "the processes disagree ({}): give all the same command, the same data and one shared "
            "folder",
            changes);
  }
}

void ProcessGroup::share_out(const std::function<void(Part)>& work) {
  if (channel_) {
    work({rank_, size_});
    barrier();
  }
  work({});
}

}  // namespace sfumato
