#include "console.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <string>
#include <system_error>

#include "sfumato/core/error.h"
#include "signals.h"

namespace sfumato::cli {
namespace {

constexpr int kBarWidth = 10;
constexpr double kSecondsBetweenLines = 5;
constexpr const char* kEraseLine = "\r\033[K";

std::string format_duration(double seconds) {
  const auto whole = std::llround(std::ceil(seconds));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

/// Unlike fmt's printing, it never throws: a full log or a closed terminal must not end a job.
void tell(const std::string& text) { std::fputs(text.c_str(), stderr); }

int terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void fill_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // open() takes the lowest number that is free.
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

Console::Console(bool quiet) : quiet_(quiet), is_terminal_(isatty(STDERR_FILENO) != 0) {}

void Console::result(std::string_view line) {
  erase_bar();
  const std::string text = fmt::format("{}\n", line);
  if (std::fwrite(text.data(), text.size(), 1, stdout) == 1 && std::fflush(stdout) == 0) return;
  const int cause = errno;
  if (cause == EPIPE) end_as_unread();
  fail("cannot write to standard output: {}", std::generic_category().message(cause));
}

void Console::message(std::string_view line) {
  erase_bar();
  if (!quiet_) tell(fmt::format("{}\n", line));
}

void Console::progress(double fraction, std::string_view activity) {
  if (quiet_) return;
  // Time before the first advance, such as loading, says nothing of the rate.
  if (!origin_ || fraction <= origin_->fraction) origin_ = Origin{fraction, {}};
  if (!is_terminal_ && since_shown_.seconds() < kSecondsBetweenLines) return;
  since_shown_ = {};

  std::string status = fmt::format("{:3.0f}%", 100 * fraction);
  if (fraction > origin_->fraction) {
    const double rate = (fraction - origin_->fraction) / origin_->since.seconds();
    status += fmt::format(", {} left", format_duration((1 - fraction) / rate));
  }
  status += fmt::format(": {}", activity);
  if (!is_terminal_) return tell(status + '\n');

  // A line that wrapped could not be erased.
  const std::string done(std::lround(fraction * kBarWidth), '#');
  const std::string line = fmt::format("[{:-<{}}] {}", done, kBarWidth, status);
  tell(fmt::format("{}{:.{}}", kEraseLine, line, terminal_width() - 1));
  bar_shown_ = true;
}

void Console::progress(int64_t done, int64_t total, std::string_view activity) {
  progress(total > 0 ? static_cast<double>(done) / static_cast<double>(total) : 0, activity);
}

void Console::end_progress() {
  erase_bar();
  origin_.reset();
}

void Console::erase_bar() {
  if (bar_shown_) tell(kEraseLine);
  bar_shown_ = false;
}

std::string printable(const std::string& text) {
  const bool is_plain = std::ranges::none_of(text, [](unsigned char c) { return c < ' '; });
  return is_plain ? text : fmt::format("{:?}", text);
}

std::string progress_line(const StepProgress& now) {
  return fmt::format("step {}/{}, loss {:.4f}, lr {:.3g}, {:.3g} s/step", now.step, now.steps,
                     now.smoothed_loss, now.rate, now.seconds_per_step);
}

}  // namespace sfumato::cli
