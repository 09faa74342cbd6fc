#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

// Text files that people write, in an editor or a spreadsheet.

namespace sfumato {

/// From UTF-8 or marked UTF-16, with no byte-order marks and with "\n" for each kind of line end.
/// What is plainly no text, such as a workbook, is refused by `name`. Bytes of a legacy code page,
/// which cannot be told from another, are left for the caller to refuse by their line.
std::string plain_text(std::string bytes, std::string_view name);

/// `plain_text` of a file that has at most `max_bytes`.
std::string read_text_file(const std::filesystem::path& file, int64_t max_bytes = int64_t{1} << 30);

/// What to add to a complaint about a line that has a word processor's quotes, and else nothing.
std::string_view curly_quote_advice(std::string_view line);

}  // namespace sfumato
