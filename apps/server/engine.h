#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "painter.h"

namespace sfumato::server {

/// The queue, and the one thread that computes. Only that thread touches a model's weights, so none
/// is released while it is read. Its kernels use every core.
class Engine {
 public:
  struct Options {
    size_t queue;  ///< The most tasks that may wait.
    size_t batch;  ///< The most orders that are sampled at once.
  };

  Engine(Options options, Painter& painter);
  ~Engine() { stop(); }

  /// Both throw a 429 if the queue is full, and a 503 after `stop`.
  std::shared_ptr<Generation> submit(Order order);
  std::shared_ptr<Task> take_turn(std::function<void()> work);

  /// Cancels every task, and waits for the one that runs.
  void stop();
  bool is_stopping() const;

  size_t capacity() const { return options_.queue; }

  /// The tasks that have not ended, in the order of their turns.
  std::vector<std::shared_ptr<Task>> tasks() const;

 private:
  /// A ticket to draw, or other work.
  struct Turn {
    std::shared_ptr<Task> task;
    std::optional<Ticket> ticket;
    std::function<void()> work;
  };

  void enqueue(Turn turn);

  /// The next turn, and those that may share its batch. Empty after `stop`.
  std::list<Turn> next_turns();

  void serve_turns();
  void run_alone(Turn& turn);

  Options options_;
  Painter& painter_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Turn> waiting_;
  std::vector<std::shared_ptr<Task>> running_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace sfumato::server
