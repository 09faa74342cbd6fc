#include "signals.h"

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "sfumato/core/interrupt.h"

namespace sfumato::cli {
namespace {

std::atomic<int> caught_signal = 0;
std::atomic<bool> exit_deferred = false;

void on_stop(int signal) {
  if (caught_signal.exchange(signal) != 0 && !exit_deferred) std::_Exit(stopped_status());
  request_interrupt();
}

}  // namespace

void catch_stop_signals() {
  std::signal(SIGINT, on_stop);
  std::signal(SIGTERM, on_stop);
  if (std::signal(SIGHUP, on_stop) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // As under nohup.
  // A write past `ulimit -f` then fails like one to a full disk, with a message.
  std::signal(SIGXFSZ, SIG_IGN);
  // A job outlives the reader of its log.
  std::signal(SIGPIPE, SIG_IGN);
}

void end_as_unread() {
  std::signal(SIGPIPE, SIG_DFL);
  std::raise(SIGPIPE);
}

int stopped_status() { return 128 + caught_signal; }

DeferExit::DeferExit() { exit_deferred = true; }
DeferExit::~DeferExit() { exit_deferred = false; }

}  // namespace sfumato::cli
