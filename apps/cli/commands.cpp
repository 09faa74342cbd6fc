#include "commands.h"

#include <fmt/ranges.h>

#include <ranges>

#include "completion.h"
#include "parser.h"

namespace sfumato::cli {

void print_commands(std::FILE* stream, std::string_view program,
                    std::span<const Command> commands) {
  fmt::println(stream, "Usage: {} COMMAND [OPTIONS]\n\nCommands:", program);
  for (const Command& command : commands) {
    fmt::println(stream, "  {:18}{}", fmt::format("{} {}", command.name, command.arguments),
                 command.summary);
  }
  fmt::println(
      stream,
      "\n{} COMMAND --help lists a command's options; sfumato --version prints the version.",
      program);
}

void run_command(std::string_view program, std::span<const Command> commands, int argc,
                 char** argv) {
  if (argc < 2) {
    throw UsageError(
        fmt::format("{0} is followed by one of {1} (see {0} --help)", program,
                    fmt::join(commands | std::views::transform(&Command::name), ", ")));
  }
  const std::string_view name = argv[1];
  for (const Command& command : commands) {
    if (command.name == name) return command.run(argc - 1, argv + 1);
  }
  if (const auto completion = Completion::requested(argc, argv); completion && argc == 2) {
    for (const Command& command : commands) completion->offer(command.name, command.summary);
  } else if (name == "--help" || name == "-h") {
    print_commands(stdout, program, commands);
  } else {
    throw UsageError(fmt::format("there is no command {:?} (see {} --help)", name, program));
  }
}

}  // namespace sfumato::cli
