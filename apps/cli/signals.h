#pragma once

namespace sfumato::cli {

/// From now on, Ctrl-C and SIGTERM stop work at its next safe point. A second one exits at once,
/// for those who will not wait for a long kernel.
void catch_stop_signals();

/// The shell's exit status for the signal that was caught: 130 for Ctrl-C.
int stopped_status();

/// Ends the program in silence, as `head` expects of whatever it has stopped reading.
void end_as_unread();

/// While it lives, not even a second signal exits, so that a file is not left half written.
class DeferExit {
 public:
  DeferExit();
  DeferExit(const DeferExit&) = delete;
  DeferExit& operator=(const DeferExit&) = delete;
  ~DeferExit();
};

}  // namespace sfumato::cli
