#include "task.h"

#include "sfumato/core/interrupt.h"

namespace sfumato::server {

Task::State Task::state() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

std::string Task::error() const {
  const std::scoped_lock lock(mutex_);
  return error_;
}

// A new exception for each caller, since they are on other threads than the one that threw.
void Task::rethrow() const {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::Failed) throw HttpError(status_, error_);
}

void Task::cancel() {
  const std::scoped_lock lock(mutex_);
  cancelled_ = true;
  if (state_ != State::Queued) return;
  state_ = State::Cancelled;
  ended_.notify_all();
}

bool Task::wait_for(std::chrono::milliseconds time) const {
  std::unique_lock lock(mutex_);
  return ended_.wait_for(lock, time, [&] { return state_ >= State::Done; });
}

bool Task::start() {
  const std::scoped_lock lock(mutex_);
  if (state_ == State::Queued) state_ = State::Running;
  return state_ == State::Running;
}

Task::State Task::outcome_of(const std::exception_ptr& thrown) try {
  if (thrown) std::rethrow_exception(thrown);
  return State::Done;
} catch (const Interrupted&) {
  return State::Cancelled;
} catch (const std::exception&) {
  return State::Failed;
}

void Task::end(const std::exception_ptr& thrown) {
  const std::scoped_lock lock(mutex_);
  if (state_ >= State::Done) return;
  state_ = outcome_of(thrown);
  try {
    if (state_ == State::Failed) std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    status_ = status_of(error);
    error_ = error.what();
  }
  ended_.notify_all();
}

std::string_view name_of(Task::State state) {
  constexpr std::string_view kNames[] = {"queued", "running", "done", "failed", "cancelled"};
  return kNames[static_cast<size_t>(state)];
}

}  // namespace sfumato::server
