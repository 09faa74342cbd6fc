#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace sfumato {

/// All that is needed of MPI. It is implemented in a module of its own, src/mpi, so that nothing
/// else links with an MPI library. No call waits for another rank, except where it says so.
class Transport {
 public:
  /// Waits for all ranks.
  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Whether the host program, such as Python with mpi4py, started MPI and so will end it.
  virtual bool is_borrowed() const = 0;

  // One collective runs at a time, in place, on memory that must stay until it is done.
  virtual void start_sum(std::span<float> values) = 0;
  /// `slots` has an equal part for each rank, and this rank's is filled.
  virtual void start_gather(std::span<std::byte> slots) = 0;
  /// From rank 0.
  virtual void start_broadcast(std::span<std::byte> bytes) = 0;
  virtual bool is_done() = 0;

  /// To each other rank, outside the order of the collectives. Once between two `renew`s.
  virtual void post(std::string letter) = 0;
  virtual std::optional<std::string> receive() = 0;

  /// Waits for all ranks, and forgets a collective that is not done.
  virtual void renew() = 0;
};

/// The module's one export, under the name "sfumato_open_transport". It waits for all ranks.
using OpenTransport = Transport*();

}  // namespace sfumato
