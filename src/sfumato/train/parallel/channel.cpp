#include "sfumato/train/parallel/channel.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <filesystem>
#include <sstream>
#include <thread>

#include "sfumato/core/error.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/stopwatch.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

/// More is sent in pieces. MPI takes about as much again for each.
constexpr size_t kPieceBytes = size_t{4} << 20;

/// No Error, which a plan would report as its kernel's.
class RankLeft : public std::runtime_error {
 public:
  RankLeft() : std::runtime_error("another process of the job has stopped") {}
};

/// The program, or the Python module, that this code is linked into.
fs::path own_binary() {
  Dl_info symbol{};
  link_map* binary = nullptr;
  dladdr1(&kPieceBytes, &symbol, reinterpret_cast<void**>(&binary), RTLD_DL_LINKMAP);
  return *binary->l_name != '\0' ? fs::path(binary->l_name) : fs::read_symlink("/proc/self/exe");
}

Transport* open_transport(int ranks) {
  try {
    return load_mpi()();
  } catch (const Error& error) {
    fail("this is one of {} processes, but {}", ranks, error.what());
  }
}

/// Polls, which is what moves MPI's data. A long wait, as for rank 0's hooks, leaves the core free.
template <class Condition>
void wait_until(const Condition& is_met) {
  constexpr double kEagerSeconds = 2e-3;
  constexpr double kLongestNap = 2e-3;
  for (const Stopwatch waited; !is_met();) {
    if (waited.seconds() < kEagerSeconds) {
      std::this_thread::yield();
    } else {
      const double nap = std::min(waited.seconds() / 200, kLongestNap);
      std::this_thread::sleep_for(std::chrono::duration<double>(nap));
    }
  }
}

}  // namespace

void drop_pending_interrupt() {
  try {
    check_interrupt();
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the caller is stopping already.
  }
}

OpenTransport* load_mpi() {
  const fs::path file = own_binary().parent_path() / "sfumato-mpi.so";
  require(fs::exists(file),
          "{} is missing: build Sfumato where Open MPI is installed, or set SFUMATO_ALONE=1 to let "
          "each process work by itself",
          file.string());
  // Open MPI's plug-ins look for its symbols in the global scope.
  void* module = dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (module == nullptr) {
    fail("Open MPI cannot be loaded ({}): install it, or add its folder to LD_LIBRARY_PATH",
         dlerror());
  }
  void* entry = dlsym(module, "sfumato_open_transport");
  require(entry != nullptr, "{} is not Sfumato's MPI module: build or install Sfumato again",
          file.string());
  return reinterpret_cast<OpenTransport*>(entry);
}

std::string rank_and_host(int rank) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  return fmt::format("rank {} on {}", rank, host.data());
}

Channel::Channel(int ranks) : transport_(open_transport(ranks)), process_(getpid()) {
  require(size() == ranks,
          "the launcher has started {} processes, but Open MPI sees {}: use Open MPI's mpirun or "
          "srun --mpi=pmix, or set SFUMATO_ALONE=1 to let each process work by itself",
          ranks, size());
}

std::span<std::byte> Channel::stage(size_t bytes) {
  require(closed_by_.empty(), "{}", closed_by_);
  if (stages_.back().size() < bytes) stages_.back().resize(bytes);
  return {stages_.back().data(), bytes};
}

void Channel::sum(const float* values, float* sums, int64_t count) {
  constexpr int64_t kPiece = kPieceBytes / sizeof(float);
  for (int64_t done = 0; done < count; done += kPiece) {
    const auto length = static_cast<size_t>(std::min(kPiece, count - done));
    const std::span piece(reinterpret_cast<float*>(stage(length * sizeof(float)).data()), length);
    std::copy_n(values + done, length, piece.begin());
    transport_->start_sum(piece);
    finish(/*binding=*/false);
    std::ranges::copy(piece, sums + done);
  }
}

void Channel::broadcast(std::span<std::byte> bytes) {
  for (size_t done = 0; done < bytes.size(); done += kPieceBytes) {
    const std::span piece = stage(std::min(kPieceBytes, bytes.size() - done));
    std::memcpy(piece.data(), &bytes[done], piece.size());
    transport_->start_broadcast(piece);
    finish(/*binding=*/false);
    std::memcpy(&bytes[done], piece.data(), piece.size());
  }
}

std::string Channel::gather(std::string_view mine, bool binding) {
  const std::span slots = stage(mine.size() * size());
  std::memcpy(slots.data() + mine.size() * rank(), mine.data(), mine.size());
  transport_->start_gather(slots);
  finish(binding);
  return {reinterpret_cast<const char*>(slots.data()), slots.size()};
}

void Channel::finish(bool binding) {
  try {
    wait_until([&] {
      if (transport_->is_done()) return true;
      read_notices();
      for (const Notice& notice : notices_) {
        if (notice.finished <= finished_) throw RankLeft();
      }
      if (!binding) check_interrupt();
      return false;
    });
  } catch (...) {
    stages_.emplace_back();
    throw;
  }
  ++finished_;
}

void Channel::read_notices() {
  while (const auto letter = transport_->receive()) {
    std::istringstream fields(*letter);
    Notice& notice = notices_.emplace_back();
    int reason = 0;
    std::getline((fields >> notice.finished >> reason).ignore(), notice.message, '\0');
    notice.reason = static_cast<Reason>(reason);
  }
}

/// The notices of all other ranks, the most telling first.
std::vector<Channel::Notice> Channel::meet(Reason reason, std::string_view message) {
  transport_->post(fmt::format("{} {} {}", finished_, static_cast<int>(reason), message));
  wait_until([&] {
    read_notices();
    return std::ssize(notices_) == size() - 1;
  });
  transport_->renew();
  finished_ = 0;
  std::vector<Notice> notices = std::exchange(notices_, {});
  std::ranges::sort(notices, {},
                    [](const Notice& one) { return std::tie(one.reason, one.message); });
  const auto exited = std::ranges::find(notices, Reason::Exited, &Notice::reason);
  if (exited != notices.end()) closed_by_ = exited->message;
  return notices;
}

void Channel::leave(const std::exception_ptr& cause) {
  if (!closed_by_.empty()) std::rethrow_exception(cause);
  Reason reason = Reason::Failed;
  std::string message = rank_and_host(rank()) + " failed";
  try {
    std::rethrow_exception(cause);
  } catch (const RankLeft&) {
    reason = Reason::Followed;
  } catch (const Interrupted&) {
    reason = Reason::Interrupted;
  } catch (const std::exception& error) {
    message += fmt::format(": {}", error.what());
  }
  const Notice first = meet(reason, message).front();
  drop_pending_interrupt();
  if (reason != Reason::Followed) std::rethrow_exception(cause);
  if (first.reason == Reason::Interrupted) throw Interrupted();
  throw Error(first.message);
}

void Channel::close() {
  if (transport_->is_borrowed() || getpid() != process_) {
    std::ignore = transport_.release();  // MPI is the host program's to end, or the parent's.
    return;
  }
  if (closed_by_.empty()) meet(Reason::Exited, rank_and_host(rank()) + " has exited");
  transport_.reset();
}

}  // namespace sfumato
