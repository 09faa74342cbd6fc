#include <algorithm>

#include "sfumato/core/strings.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/text_file.h"
#include "sfumato/ocr/word_set.h"
#include "sfumato/text/unicode.h"
#include "sfumato/train/data/captions.h"
#include "sfumato/train/data/inventory.h"

namespace sfumato::ocr {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxPathBytes = 4096;

struct Entry {
  std::string path;
  std::string label;
};

/// ICDAR's files put a label in quotes, and write one inside it as \". Spreadsheets write "".
std::string unquoted(std::string_view text) {
  text = trim(text);
  if (text.size() < 2 || text.front() != '"' || text.back() != '"') return std::string(text);
  text = text.substr(1, text.size() - 2);
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view pair = text.substr(i, 2);
    if (pair == R"(\")" || pair == R"(\\)" || pair == R"("")") ++i;
    plain += text[i];
  }
  return plain;
}

/// At the tab, or else at the first space, comma or semicolon that follows a picture's extension.
size_t end_of_path(std::string_view line) {
  if (const size_t tab = line.find('\t'); tab != std::string_view::npos) return tab;
  const std::string_view start = line.substr(0, kMaxPathBytes);
  for (size_t at = 0; (at = start.find_first_of(" ,;", at)) != std::string_view::npos; ++at) {
    if (kind_of(unquoted(start.substr(0, at))) == FileKind::Image) return at;
  }
  return std::string_view::npos;
}

/// MJSynth gives a word's number, and has the word in the file's name: "115_Lube_45484.jpg 45484".
std::string with_word_from_name(const std::string& path, std::string label) {
  const auto is_number = [](std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
  };
  if (!path.starts_with("./") || !is_number(label)) return label;
  const std::string stem = fs::path(path).stem();
  const std::vector<std::string_view> parts = split(stem, '_');
  const bool is_mjsynth = parts.size() == 3 && is_number(parts[0]) && parts[2] == label;
  return is_mjsynth ? std::string(parts[1]) : label;
}

Entry parse_line(std::string_view line, const std::string& place) {
  check_utf8(line, place);
  const size_t end = end_of_path(line);
  require(end != std::string_view::npos, "{} is not a picture's path, a tab and its word", place);
  const std::string_view label = trim(line.substr(end + 1));
  require(label.find('\t') == std::string_view::npos,
          "{} has more than two columns: keep only the path and the word", place);
  const std::string path = unquoted(line.substr(0, end));
  return {path, with_word_from_name(path, unquoted(label))};
}

std::vector<Entry> read_lines(const fs::path& file, Findings& findings) {
  const std::string text = read_text_file(file);
  std::vector<Entry> entries;
  int64_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (trim(line).empty()) continue;
    const std::string place = fmt::format("{}, line {}", file.string(), number);
    findings.attempt([&] { entries.push_back(parse_line(line, place)); });
  }
  const auto names_picture = [](const Entry& entry) {
    return kind_of(entry.path) == FileKind::Image;
  };
  const bool has_header =
      entries.size() > 1 && !names_picture(entries[0]) && names_picture(entries[1]);
  if (has_header) entries.erase(entries.begin());
  return entries;
}

std::vector<Entry> read_table(const fs::path& file, Findings& findings) {
  std::vector<Entry> entries;
  for (TableRow& row : read_caption_table({}, file, findings)) {
    findings.attempt([&] {
      require(row.caption.has_value(), "{} has no word, under text", row.place);
      entries.push_back({row.image, std::move(*row.caption)});
    });
  }
  return entries;
}

/// The file's own folder, or the only one in it that has the first picture, as in mindocr's layout.
fs::path root_of(const fs::path& file, const fs::path& first_picture) {
  fs::path folder = file.parent_path();
  std::error_code ignored;
  if (fs::exists(folder / first_picture, ignored)) return folder;
  std::vector<std::string> holders;
  for (const fs::path& inner : fs::directory_iterator(folder.empty() ? "." : folder, ignored)) {
    if (fs::exists(inner / first_picture, ignored)) holders.push_back(inner);
  }
  std::ranges::sort(holders);
  require(holders.size() < 2, "{} names {}, which is in each of {}: move it into the right one",
          file.string(), first_picture.string(), first_few(holders));
  return holders.empty() ? folder : fs::path(holders[0]);
}

class LabelFile final : public WordSet {
 public:
  LabelFile(const fs::path& file, Findings& findings) {
    const std::string extension = ascii_lower(file.extension().native());
    const bool is_table = extension == ".csv" || extension == ".jsonl";
    entries_ = (is_table ? read_table : read_lines)(file, findings);
    for (Entry& entry : entries_) std::ranges::replace(entry.path, '\\', '/');
    if (!entries_.empty()) root_ = root_of(file, entries_[0].path);
  }

  int64_t size() const override { return std::ssize(entries_); }
  std::string name(int64_t sample) const override { return root_ / entries_[sample].path; }
  std::string label(int64_t sample) const override { return entries_[sample].label; }
  std::string picture(int64_t sample) const override { return read_file(name(sample)); }

 private:
  fs::path root_;
  std::vector<Entry> entries_;
};

}  // namespace

std::unique_ptr<WordSet> open_label_file(const fs::path& file, Findings& findings) {
  return std::make_unique<LabelFile>(file, findings);
}

}  // namespace sfumato::ocr
