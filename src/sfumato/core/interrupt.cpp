#include "sfumato/core/interrupt.h"

#include <atomic>
#include <utility>

namespace sfumato {
namespace {

std::atomic<bool> requested{false};
thread_local const InterruptPoll* current_poll = nullptr;
thread_local bool requested_under_poll = false;

}  // namespace

void request_interrupt() noexcept {
  if (current_poll != nullptr) {
    requested_under_poll = true;
  } else {
    requested = true;
  }
}

void check_interrupt() {
  if (requested.exchange(false)) throw Interrupted();
  if (current_poll == nullptr) return;
  if (std::exchange(requested_under_poll, false) || current_poll->should_stop_())
    throw Interrupted();
}

InterruptPoll::InterruptPoll(std::function<bool()> should_stop)
    : should_stop_(std::move(should_stop)), outer_(std::exchange(current_poll, this)) {}

InterruptPoll::~InterruptPoll() {
  current_poll = outer_;
  if (outer_ == nullptr) requested_under_poll = false;
}

}  // namespace sfumato
