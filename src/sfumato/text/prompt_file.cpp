#include "sfumato/text/prompt_file.h"

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"
#include "sfumato/formats/csv.h"
#include "sfumato/formats/text_encoding.h"
#include "sfumato/formats/text_file.h"
#include "sfumato/text/unicode.h"

namespace sfumato {
namespace {

constexpr int64_t kMaxFileBytes = int64_t{16} << 20;
constexpr size_t kMaxPrompts = 10'000;

/// Chinese files have wide spaces.
std::string_view without_margins(std::string_view line) {
  const auto is_blank = [](Character character) {
    return class_of(character.code) == CharacterClass::Space;
  };
  while (!line.empty() && is_blank(first_character(line)))
    line.remove_prefix(first_character(line).bytes);
  while (!line.empty() && is_blank(last_character(line)))
    line.remove_suffix(last_character(line).bytes);
  return line;
}

/// A spreadsheet saves a cell that holds a separator or a quote in quotes, and pads each row to
/// the widest. Quotes that it would not have added are the writer's own.
std::string as_typed(std::string_view line) {
  if (line.find_first_not_of(",;\t ") == std::string_view::npos) return "";
  if (!line.starts_with('"')) return std::string(line);
  for (const char separator : {',', ';', '\t'}) {
    const std::vector<CsvRow> rows = parse_csv(line, separator);
    if (rows.size() != 1 || !rows[0].well_quoted || rows[0].fields.size() != 1) continue;
    if (rows[0].fields[0].find_first_of(",;\"") != std::string::npos) return rows[0].fields[0];
  }
  return std::string(line);
}

}  // namespace

std::vector<PromptLine> read_prompt_file(const std::filesystem::path& file) {
  const std::string text = read_text_file(file, kMaxFileBytes);
  std::vector<PromptLine> lines;
  for (int64_t number = 0; const std::string_view line : split(text, '\n')) {
    ++number;
    const auto place = [&] { return fmt::format("{}, line {}", file.string(), number); };
    if (!is_utf8(line)) fail("{} is not UTF-8 text: save the file as UTF-8", place());
    const std::string cell = as_typed(line);
    const std::string_view prompt = without_margins(cell);
    if (prompt.empty()) continue;
    require(!prompt.starts_with("--"),
            "{} holds options, but a line is a prompt alone: give the options on the command line",
            place());
    require(lines.size() < kMaxPrompts, "{} has more than {} prompts: split it", file.string(),
            kMaxPrompts);
    lines.push_back({place(), std::string(prompt)});
  }
  require(!lines.empty(), "{} holds no prompt: write one on each line", file.string());
  return lines;
}

}  // namespace sfumato
