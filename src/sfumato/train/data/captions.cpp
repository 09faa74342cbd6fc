#include "sfumato/train/data/captions.h"

#include <algorithm>
#include <cstdint>

#include "sfumato/core/strings.h"
#include "sfumato/formats/config.h"
#include "sfumato/formats/csv.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/text_file.h"
#include "sfumato/text/unicode.h"
#include "sfumato/train/data/inventory.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxCaptionFileBytes = int64_t{1} << 20;
constexpr int64_t kMaxTableBytes = int64_t{1} << 30;

/// Errors speak of `name`, as the data set's other findings do.
std::string read_text(const fs::path& root, const fs::path& name, int64_t max_bytes) {
  return plain_text(read_file(root / name, max_bytes), name.native());
}

/// With single spaces, so that a caption is the same however it was saved.
std::string tidy(std::string_view caption) {
  std::string text;
  for (const char c : trim(caption)) {
    if (!trim({&c, 1}).empty()) {
      text += c;
    } else if (text.back() != ' ') {
      text += ' ';
    }
  }
  return text;
}

/// What a table's column, or a key of one of its lines, holds.
enum class Column : uint8_t { Image, Caption, Tags, Other };

Column column_named(std::string_view name) {
  std::string key = ascii_lower(name);
  std::erase_if(key, [](char c) { return c == '_' || c == '-' || c == ' '; });
  for (const char* image : {"filename", "imagepath", "dir", "image", "file", "path", "filepath"}) {
    if (key == image) return Column::Image;
  }
  if (key == "text" || key == "caption" || key == "prompt") return Column::Caption;
  return key == "tags" ? Column::Tags : Column::Other;
}

using Cells = std::vector<std::pair<Column, std::string>>;

/// Several cells may be of one kind, if those that are not empty agree.
std::optional<std::string> cell(const Cells& cells, Column wanted, std::string_view place) {
  std::optional<std::string> found;
  for (const auto& [column, text] : cells) {
    if (column != wanted || (found && text.empty())) continue;
    require(!found || found->empty() || found == text,
            "{} gives both {:?} and {:?}: keep one of the two columns", place, found.value_or(""),
            text);
    found = text;
  }
  return found;
}

TableRow make_row(const Cells& cells, const std::string& place) {
  const std::string image = cell(cells, Column::Image, place).value_or("");
  require(!image.empty(), "{} names no image, under file_name, image_path or dir", place);
  std::optional<std::string> caption = cell(cells, Column::Caption, place);
  if (const auto tags = cell(cells, Column::Tags, place); tags && !tags->empty()) {
    caption = caption && !caption->empty() ? fmt::format("{}, {}", *caption, *tags) : *tags;
  }
  if (!caption) return {place, image};
  require(!trim(*caption).empty(), "{} has an empty caption for {}", place, image);
  return {place, image, tidy(*caption)};
}

std::string place_of(std::string_view table, int64_t line) {
  return fmt::format("{}, line {}", table, line);
}

/// Config's own error would count lines from this one.
Config parse_line(std::string_view line, const std::string& place) try {
  return Config::parse(line, place);
} catch (const Error&) {
  fail(R"({} is not valid JSON of the form {{"file_name": "a.png", "text": "a cat"}}{})", place,
       curly_quote_advice(line));
}

Cells json_cells(std::string_view line, const std::string& place) {
  check_utf8(line, place);
  const Config object = parse_line(line, place);
  Cells cells;
  for (const std::string& key : object.keys()) {
    const Column column = column_named(key);
    if (column == Column::Other || !object.has(key)) continue;
    if (column == Column::Tags && object.is_list(key)) {
      std::string tags;
      for (const auto& tag : object.get<std::vector<std::string>>(key)) {
        tags += (tags.empty() ? "" : ", ") + tag;
      }
      cells.emplace_back(column, tags);
    } else {
      cells.emplace_back(column, trim(object.get<std::string>(key)));
    }
  }
  return cells;
}

std::vector<TableRow> read_jsonl(std::string_view text, std::string_view name, Findings& findings) {
  require(!trim(text).starts_with('['), "{} is one JSON list, but it must have an object a line",
          name);
  std::vector<TableRow> rows;
  int64_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    const std::string place = place_of(name, ++number);
    if (trim(line).empty()) continue;
    findings.attempt([&] { rows.push_back(make_row(json_cells(line, place), place)); });
  }
  return rows;
}

std::vector<Column> columns_named_by(const CsvRow& row) {
  std::vector<Column> columns;
  for (const std::string& field : row.fields) columns.push_back(column_named(field));
  return columns;
}

bool is_header(const CsvRow& row) {
  const std::vector<Column> columns = columns_named_by(row);
  return std::ranges::count(columns, Column::Image) > 0 &&
         std::ranges::count(columns, Column::Caption) > 0;
}

struct CsvTable {
  std::vector<Column> columns;
  std::vector<CsvRow> rows;
};

/// The separator is the one that gives a header, or else an image's name and a caption. Rows above
/// that are titles.
CsvTable find_table(std::string_view text, std::string_view name) {
  const auto starts_table = [](const CsvRow& row) {
    return is_header(row) || (row.fields.size() > 1 && kind_of(row.fields[0]) == FileKind::Image);
  };
  std::vector<CsvRow> best;
  for (const char separator : {',', ';', '\t'}) {
    std::vector<CsvRow> rows = parse_csv(text, separator);
    rows.erase(rows.begin(), std::ranges::find_if(rows, starts_table));
    if (!rows.empty() && (best.empty() || rows[0].line < best[0].line)) best = std::move(rows);
  }
  if (best.empty()) {
    check_utf8(text, name);
    fail("{} has no header that names an image and a caption, such as dir,text", name);
  }
  if (!is_header(best[0])) return {{Column::Image, Column::Caption}, std::move(best)};
  CsvTable table = {columns_named_by(best[0]), std::move(best)};
  std::erase_if(table.rows, is_header);  // Files that were joined have several.
  return table;
}

Cells csv_cells(const CsvRow& row, const std::vector<Column>& columns, std::string_view place) {
  require(row.well_quoted, "{} has a quote that does not close at the end of its field", place);
  require(row.fields.size() <= columns.size(),
          "{} has {} fields, not {}: put a caption that holds the separator in quotes{}", place,
          row.fields.size(), columns.size(), curly_quote_advice(row.fields.back()));
  Cells cells;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i] == Column::Other) continue;
    cells.emplace_back(columns[i], i < row.fields.size() ? row.fields[i] : "");
    check_utf8(cells.back().second, place);
  }
  return cells;
}

std::vector<TableRow> read_csv(std::string_view text, std::string_view name, Findings& findings) {
  const CsvTable table = find_table(text, name);
  std::vector<TableRow> rows;
  for (const CsvRow& row : table.rows) {
    const std::string place = place_of(name, row.line);
    findings.attempt(
        [&] { rows.push_back(make_row(csv_cells(row, table.columns, place), place)); });
  }
  return rows;
}

}  // namespace

CaptionFile CaptionFile::read(const fs::path& root, const fs::path& name) {
  const std::string content = read_text(root, name, kMaxCaptionFileBytes);
  check_utf8(content, name.native());
  const std::string_view text = trim(content);
  require(!text.empty(), "{} is empty: write a caption in it, or remove it", name.string());
  const size_t line_end = text.find('\n');
  return {tidy(text.substr(0, line_end)), line_end != std::string_view::npos};
}

std::vector<TableRow> read_caption_table(const fs::path& root, const fs::path& name,
                                         Findings& findings) {
  const auto read = ascii_lower(name.extension().native()) == ".jsonl" ? read_jsonl : read_csv;
  std::vector<TableRow> rows;
  findings.attempt([&] {
    const std::string text = read_text(root, name, kMaxTableBytes);
    const size_t problems = findings.problems.size();
    rows = read(text, name.native(), findings);
    require(!rows.empty() || findings.problems.size() > problems, "{} lists no images",
            name.string());
  });
  return rows;
}

}  // namespace sfumato
