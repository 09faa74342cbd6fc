#include "sfumato/formats/text_file.h"

#include "sfumato/core/error.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/text_encoding.h"

namespace sfumato {

std::string plain_text(std::string bytes, std::string_view name) {
  require(!bytes.starts_with("PK\3\4") && !bytes.starts_with("\xD0\xCF\x11\xE0") &&
              !bytes.starts_with(R"({\rtf)"),
          "{} is a workbook or a formatted document: save it as plain text or CSV, in UTF-8", name);
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    bytes = from_utf16(bytes, std::endian::little);
  }
  require(bytes.find('\0') == std::string::npos, "{} is not UTF-8 text: save it as UTF-8", name);

  // Files that were joined have a mark in the middle too.
  constexpr std::string_view kMark = "\uFEFF";
  size_t kept = 0;
  for (std::string_view rest = bytes; !rest.empty();) {
    if (rest.starts_with(kMark)) {
      rest.remove_prefix(kMark.size());
      continue;
    }
    const char byte = rest.front();
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : 1);
    bytes[kept++] = byte == '\r' ? '\n' : byte;
  }
  bytes.resize(kept);
  return bytes;
}

std::string read_text_file(const std::filesystem::path& file, int64_t max_bytes) {
  return plain_text(read_file(file, max_bytes), file.native());
}

std::string_view curly_quote_advice(std::string_view line) {
  for (const std::string_view quote : {"“", "”", "„", "‘"}) {
    if (line.find(quote) != std::string_view::npos) return " (curly quotes do not count: type \")";
  }
  return "";
}

}  // namespace sfumato
