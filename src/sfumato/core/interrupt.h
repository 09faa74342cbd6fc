#pragma once

#include <functional>
#include <stdexcept>

namespace sfumato {

class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("interrupted") {}
};

/// Asks running work to stop at its next safe point. A signal handler may call this.
void request_interrupt() noexcept;

/// A safe point: throws Interrupted, once, if a stop was asked for. Plans call it between kernels.
void check_interrupt();

/// While it lives, each safe point on this thread also calls `should_stop`, and a stop that this
/// thread asks for is its own. It is for a host that handles signals itself, as Python does.
class InterruptPoll {
 public:
  explicit InterruptPoll(std::function<bool()> should_stop);
  InterruptPoll(const InterruptPoll&) = delete;
  InterruptPoll& operator=(const InterruptPoll&) = delete;
  ~InterruptPoll();

 private:
  friend void check_interrupt();

  std::function<bool()> should_stop_;
  const InterruptPoll* outer_;
};

}  // namespace sfumato
