#include "sfumato/core/variable.h"

#include <pthread.h>

#include <mutex>

#include "sfumato/core/error.h"
#include "sfumato/core/modes.h"

namespace sfumato {
namespace {

// One serves all variables, since it is held only to copy a handle.
std::mutex mutex;

// A forked child would wait for ever if a thread that it lacks held the lock.
[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

}  // namespace

Variable::Variable(Tensor value, bool frozen)
    : state_(std::make_shared<State>(value.type(), frozen)) {
  state_->value = std::move(value);
}

Tensor Variable::value() const {
  if (!state_) return {};
  Trace* trace = Trace::current();
  if (trace != nullptr && !is_frozen()) return trace->bind(*this).value;
  const std::scoped_lock lock(mutex);
  return state_->value;
}

void Variable::assign(Tensor value) const {
  require(!is_frozen(), "a frozen variable of {} cannot be assigned", type());
  require(value.type() == type(), "a variable of {} cannot be assigned {}", type(), value.type());
  Trace* trace = Trace::current();
  Tensor& held = trace != nullptr ? trace->bind(*this).value : state_->value;
  const std::scoped_lock lock(mutex);
  std::swap(held, value);
}

}  // namespace sfumato
