#include "config_file.h"

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"
#include "sfumato/formats/text_encoding.h"
#include "sfumato/formats/text_file.h"

namespace sfumato::cli {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{1} << 20;
constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";

/// Takes the string that starts `rest`, with its quotes. Only a prompt has a use for "\n" or "\t":
/// elsewhere they are a Windows path's "\new" or "\train".
void take_string(std::string_view& rest, bool is_prompt, const std::string& place) {
  const char quote = rest.front();
  const bool is_long = rest.starts_with(std::string(3, quote));
  const std::string end(is_long ? 3 : 1, quote);
  const std::string_view escapes = is_prompt ? R"("\nt)" : R"("\)";
  const std::string_view line = rest.substr(0, rest.find('\n'));
  for (rest.remove_prefix(end.size()); !rest.starts_with(end); rest.remove_prefix(1)) {
    require(!rest.empty() && (is_long || rest.front() != '\n'),
            "{} has a quote that does not close{}", place, curly_quote_advice(line));
    if (quote != '"' || rest.front() != '\\' || rest.size() == 1) continue;
    rest.remove_prefix(1);
    // Programs write \u732b for what is not ASCII; people write \users.
    const bool is_code =
        (rest.front() == 'u' || rest.front() == 'U') && rest.find_first_not_of(kHexDigits, 1) > 4;
    require(is_code || escapes.find(rest.front()) != kNowhere || (is_long && rest.front() == '\n'),
            "{} has a backslash in double quotes, where it starts an escape: write a path with /, "
            "and other text in single quotes",
            place);
  }
  rest.remove_prefix(end.size());
}

/// Takes a word, a string or a list of those, up to the end of its last line. Gives it without its
/// comments, which CLI11 would take for items of a list.
std::string take_value(std::string_view& rest, bool is_prompt, const std::string& place) {
  std::string value;
  const bool is_list = rest.starts_with('[');
  int items = 0;
  for (bool is_open = is_list; !rest.empty() && (is_open || rest.front() != '\n');) {
    const std::string_view start = rest;
    const char next = rest.front();
    if (next == '"' || next == '\'') {
      take_string(rest, is_prompt, place);
      ++items;
    } else if (next == '#') {
      rest.remove_prefix(std::min(rest.find('\n'), rest.size()));
      continue;
    } else if (std::string_view(" \t\n,[]").find(next) != kNowhere) {
      if (next == ']') is_open = false;
      rest.remove_prefix(1);
    } else {
      const std::string_view word = rest.substr(0, rest.find_first_of(" \t\n,#]"));
      require(curly_quote_advice(word).empty(), "{} has text that is not in quotes{}", place,
              curly_quote_advice(word));
      rest.remove_prefix(word.size());
      ++items;
    }
    value += start.substr(0, start.size() - rest.size());
  }
  require(is_list || items > 0, "{} has no value after its =", place);
  require(is_list || items == 1,
          R"({} has more than one value: put text in quotes, and a list in brackets: ["a", "b"])",
          place);
  return value;
}

}  // namespace

std::string read_config_file(const std::string& name) {
  const std::string text = read_text_file(name, kMaxFileBytes);
  std::string checked;
  int64_t number = 1;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view start = rest;
    const std::string_view line = rest.substr(0, rest.find('\n'));
    const std::string place = fmt::format("{}, line {},", name, number);
    const size_t equals = line.find_first_of("=#;");
    const std::string_view key = trim(line.substr(0, equals));
    require(!key.starts_with('['), "{} starts a section, but options have none: remove it", place);
    if (!key.empty() && equals != kNowhere && line[equals] == '=') {
      rest.remove_prefix(std::min(rest.find_first_not_of(" \t", equals + 1), rest.size()));
      const bool is_prompt = key.ends_with("prompt") || key == "negative";
      const std::string entry = fmt::format("{} = {}\n", key, take_value(rest, is_prompt, place));
      require(is_utf8(entry), "{} is not UTF-8 text: save the file as UTF-8", place);
      checked += entry;
    } else {
      // A name alone turns a flag on.
      require(key.find_first_of(" \t:{") == kNowhere, R"({} is not of the form name = "value")",
              place);
      checked += fmt::format("{}\n", key);
      rest.remove_prefix(line.size());
    }
    if (!rest.empty()) rest.remove_prefix(1);
    number += std::ranges::count(start.substr(0, start.size() - rest.size()), '\n');
  }
  return checked;
}

}  // namespace sfumato::cli
