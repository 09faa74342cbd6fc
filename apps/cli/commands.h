#pragma once

#include <cstdio>
#include <span>
#include <string_view>

namespace sfumato::cli {

struct Command {
  std::string_view name;
  std::string_view arguments;  ///< As the help shows them.
  std::string_view summary;
  void (*run)(int argc, char** argv);  ///< Its own name is the first argument.
};

/// Prints what `program --help` says.
void print_commands(std::FILE* stream, std::string_view program, std::span<const Command> commands);

/// Runs the command that `argv[1]` names, or answers a request for help or for completion.
void run_command(std::string_view program, std::span<const Command> commands, int argc,
                 char** argv);

}  // namespace sfumato::cli
