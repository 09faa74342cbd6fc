#include "completion.h"

#include "parser.h"

namespace sfumato::cli {
namespace {

constexpr std::string_view kRequest = "--complete=";

constexpr std::string_view kBash = R"sh(_sfumato() {
  local program=${1/#\~\//$HOME/}
  mapfile -t COMPREPLY < <(
    "$program" "${COMP_WORDS[@]:1:COMP_CWORD-1}" "--complete=$2" 2>/dev/null | cut -f1)
}
complete -o default -F _sfumato sfumato
)sh";

constexpr std::string_view kZsh = R"sh(#compdef sfumato
_sfumato() {
  local -a offers
  offers=(${(f)"$(${~words[1]} "${(@)words[2,CURRENT-1]}" "--complete=$PREFIX" 2>/dev/null)"})
  offers=("${(@)offers/$'\t'/:}")
  _describe sfumato offers || _files
}
if [[ $funcstack[1] == _sfumato ]]; then _sfumato; else compdef _sfumato sfumato; fi
)sh";

constexpr std::string_view kFish = R"sh(function __sfumato_offers
    set -l words (commandline --tokenize --cut-at-cursor --current-process)
    set -l word (commandline --current-token)
    set -l offers ($words "--complete=$word" 2>/dev/null)
    set -q offers[1]; and printf '%s\n' $offers; or __fish_complete_path "$word" ''
end
complete --command sfumato --no-files --arguments '(__sfumato_offers)'
)sh";

std::string_view script_for(std::string_view shell) {
  require(shell == "bash" || shell == "zsh" || shell == "fish",
          "the shell is bash, zsh or fish, not {:?}", shell);
  return shell == "bash" ? kBash : shell == "zsh" ? kZsh : kFish;
}

}  // namespace

std::optional<Completion> Completion::requested(int argc, char** argv) {
  const std::string_view last = argv[argc - 1];
  if (argc < 2 || !last.starts_with(kRequest)) return std::nullopt;
  return Completion{argv[argc - 2], last.substr(kRequest.size())};
}

void Completion::offer(std::string_view word, std::string_view help) const {
  if (word.starts_with(start)) fmt::println("{}\t{}", word, help);
}

void completion(int argc, char** argv) {
  std::string_view script;
  Parser parser("completion", "Prints the script that lets a shell complete commands and options.");
  parser.parsed({"shell", "bash|zsh|fish", "Whose script", Parser::Count::Required}, script,
                script_for);
  if (parser.parse(argc, argv, [] {})) fmt::print("{}", script);
}

}  // namespace sfumato::cli
