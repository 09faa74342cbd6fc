#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sfumato/core/stopwatch.h"
#include "sfumato/train/progress.h"

namespace sfumato::cli {

/// After `2>&-`, the next file to be opened would take that number, and the messages with it.
void fill_closed_streams();

/// Results on standard output; messages and progress on standard error, unless it is quiet.
class Console {
 public:
  explicit Console(bool quiet);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { erase_bar(); }

  void result(std::string_view line);
  void message(std::string_view line);

  /// A bar with the time left on a terminal; elsewhere, a plain line every few seconds.
  void progress(double fraction, std::string_view activity);
  void progress(int64_t done, int64_t total, std::string_view activity);

  /// The next `progress` is of other work.
  void end_progress();

 private:
  /// The progress that the rate is measured from.
  struct Origin {
    double fraction;
    Stopwatch since;
  };

  void erase_bar();

  bool quiet_;
  bool is_terminal_;
  bool bar_shown_ = false;
  std::optional<Origin> origin_;
  Stopwatch since_shown_;
};

/// A file's text must not steer the terminal: with control characters, it is quoted and escaped.
std::string printable(const std::string& text);

/// The activity to show for a step of training.
std::string progress_line(const StepProgress& now);

}  // namespace sfumato::cli
