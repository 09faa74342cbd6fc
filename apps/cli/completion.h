#pragma once

#include <optional>
#include <string_view>

namespace sfumato::cli {

/// A shell's request: the words typed so far, and then `--complete=` with the one under the cursor.
/// Whoever would have parsed that word answers, and runs nothing. With no offer, the shell lists
/// files.
struct Completion {
  static std::optional<Completion> requested(int argc, char** argv);

  /// Prints `word`, a tab and `help`, if the user's word could become it.
  void offer(std::string_view word, std::string_view help = "") const;

  std::string_view previous;
  std::string_view start;
};

/// `sfumato completion SHELL` prints the script that makes such requests.
void completion(int argc, char** argv);

}  // namespace sfumato::cli
