#pragma once

#include <exception>
#include <memory>
#include <vector>

#include "sfumato/train/parallel/transport.h"

namespace sfumato {

/// Collectives that no rank can be left waiting in.
///
/// A rank that cannot go on posts a notice to the others, with the number of collectives that it
/// has finished. Whoever waits in a later one gives up, and posts a notice too. Once all have, they
/// start afresh.
class Channel {
 public:
  /// Loads the MPI module, and waits for the `ranks` that the launcher has promised.
  explicit Channel(int ranks);

  int rank() const { return transport_->rank(); }
  int size() const { return transport_->size(); }

  // These throw when another rank has left, or this one is interrupted.
  void sum(const float* values, float* sums, int64_t count);
  void broadcast(std::span<std::byte> bytes);

  /// Each rank's bytes, of which all have equally many, end to end. If it is `binding`, no
  /// interrupt ends it, so it returns on every rank or on none.
  std::string gather(std::string_view mine, bool binding);

  /// Tells the others why this rank stops, and waits until all have stopped. Then throws `cause`,
  /// or if that is only that another rank left, the reason why it did.
  [[noreturn]] void leave(const std::exception_ptr& cause);

  /// For a process that exits. It waits for the others, since a launcher kills them once one ends.
  void close();

 private:
  enum class Reason : uint8_t { Failed, Interrupted, Exited, Followed };

  struct Notice {
    int64_t finished;
    Reason reason;
    std::string message;
  };

  std::span<std::byte> stage(size_t bytes);
  void finish(bool binding);
  void read_notices();
  std::vector<Notice> meet(Reason reason, std::string_view message);

  std::unique_ptr<Transport> transport_;
  int process_;
  /// MPI works on the last. A collective that was given up may still write to its own.
  std::vector<std::vector<std::byte>> stages_{1};
  int64_t finished_ = 0;
  std::vector<Notice> notices_;
  std::string closed_by_;  ///< Says which rank has exited, if one has.
};

/// Loads the MPI module, and starts nothing. An Error says what is missing.
OpenTransport* load_mpi();

/// For a rank that is stopping. A signal that came to all ranks must not stop it a second time.
void drop_pending_interrupt();

/// "rank 3 on node17"
std::string rank_and_host(int rank);

}  // namespace sfumato
