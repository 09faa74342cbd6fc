#include "engine.h"

#include <utility>

#include "request_limits.h"
#include "sfumato/core/interrupt.h"

namespace sfumato::server {

Engine::Engine(Options options, Painter& painter)
    : options_(options), painter_(painter), thread_([this] { serve_turns(); }) {}

std::shared_ptr<Generation> Engine::submit(Order order) {
  auto generation = std::make_shared<Generation>();
  enqueue({generation, Ticket{std::move(order), generation}});
  return generation;
}

std::shared_ptr<Task> Engine::take_turn(std::function<void()> work) {
  auto task = std::make_shared<Task>();
  enqueue({.task = task, .work = std::move(work)});
  return task;
}

void Engine::enqueue(Turn turn) {
  const auto bytes_of = [](const Turn& each) {
    return each.ticket ? each.ticket->order.picture_bytes() : 0;
  };
  std::list<Turn> ended;  // Destroyed outside the lock, since work may own anything.
  const std::scoped_lock lock(mutex_);
  if (is_stopping_) throw HttpError(Status::Unavailable, "the server is stopping");
  int64_t bytes = bytes_of(turn);
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto other = next++;
    if (other->task->has_ended()) {
      ended.splice(ended.end(), waiting_, other);
    } else {
      bytes += bytes_of(*other);
    }
  }
  if (waiting_.size() >= options_.queue || bytes > kMaxWaitingBytes) {
    throw HttpError(Status::TooManyRequests,
                    fmt::format("the queue is full, with {} waiting: try again", waiting_.size()));
  }
  waiting_.push_back(std::move(turn));
  changed_.notify_one();
}

void Engine::stop() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
    for (const Turn& turn : waiting_) turn.task->cancel();
    for (const auto& task : running_) task->cancel();
    changed_.notify_one();
  }
  if (thread_.joinable()) thread_.join();
}

bool Engine::is_stopping() const {
  const std::scoped_lock lock(mutex_);
  return is_stopping_;
}

std::vector<std::shared_ptr<Task>> Engine::tasks() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Task>> tasks = running_;
  for (const Turn& turn : waiting_) tasks.push_back(turn.task);
  std::erase_if(tasks, [](const auto& task) { return task->has_ended(); });
  return tasks;
}

std::list<Engine::Turn> Engine::next_turns() {
  std::unique_lock lock(mutex_);
  running_.clear();
  changed_.wait(lock, [&] { return is_stopping_ || !waiting_.empty(); });
  if (is_stopping_) return {};
  std::list<Turn> turns;
  turns.splice(turns.end(), waiting_, waiting_.begin());
  const std::optional<Ticket>& first = turns.front().ticket;
  const bool takes_company = first && !first->generation->has_ended();
  for (auto next = waiting_.begin();
       takes_company && next != waiting_.end() && turns.size() < options_.batch;) {
    const auto other = next++;
    if (other->ticket && !other->task->has_ended() && first->order.is_like(other->ticket->order)) {
      turns.splice(turns.end(), waiting_, other);
    }
  }
  for (const Turn& turn : turns) running_.push_back(turn.task);
  return turns;
}

void Engine::serve_turns() {
  while (true) {
    std::list<Turn> turns = next_turns();
    if (turns.empty()) break;
    if (!turns.front().ticket) {
      run_alone(turns.front());
      continue;
    }
    std::vector<Ticket> tickets;
    for (Turn& turn : turns) tickets.push_back(std::move(turn.ticket).value());
    painter_.draw(tickets);
  }
  painter_.cool();
}

void Engine::run_alone(Turn& turn) {
  Task& task = *turn.task;
  if (!task.start()) return;
  try {
    painter_.cool();
    // Once only, as a signal is: training then runs more kernels, to save its last whole step.
    bool is_told = false;
    const InterruptPoll poll([&] { return task.is_cancelled() && !std::exchange(is_told, true); });
    turn.work();
    task.end();
  } catch (const std::exception&) {
    task.end(std::current_exception());
  }
}

}  // namespace sfumato::server
