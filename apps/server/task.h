#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <string>
#include <string_view>

#include "route.h"

namespace sfumato::server {

/// A piece of work that has its turn on the engine. Any thread may ask about it or cancel it.
class Task {
 public:
  enum class State : uint8_t { Queued, Running, Done, Failed, Cancelled };

  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  State state() const;
  bool has_ended() const { return state() >= State::Done; }

  /// Why it failed; empty if it has not.
  std::string error() const;

  /// Throws an HttpError if it has failed.
  void rethrow() const;

  /// A task that waits ends at once. In one that runs, `check_interrupt` throws.
  void cancel();
  bool is_cancelled() const { return cancelled_; }

  /// Whether it ended within that time.
  bool wait_for(std::chrono::milliseconds time) const;

  // For the engine.

  /// False if it has ended.
  [[nodiscard]] bool start();

  /// How work ends that throws this, or nothing.
  static State outcome_of(const std::exception_ptr& thrown);

  /// The first call counts.
  void end(const std::exception_ptr& thrown = nullptr);

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable ended_;
  State state_ = State::Queued;
  Status status_ = Status::Ok;
  std::string error_;
  std::atomic<bool> cancelled_ = false;
};

/// "queued", "running", "done", "failed" or "cancelled".
std::string_view name_of(Task::State state);

}  // namespace sfumato::server
