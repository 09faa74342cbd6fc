#include "sfumato/text/alphabet.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include <set>

#include "sfumato/core/error.h"
#include "sfumato/formats/text_encoding.h"
#include "sfumato/text/unicode.h"

namespace sfumato {
namespace {

/// macOS stores an accent apart from its letter.
std::u32string composed(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::UnicodeString units = icu::Normalizer2::getNFCInstance(status)->normalize(
      icu::UnicodeString::fromUTF8(text), status);
  require(U_SUCCESS(status) != 0, "cannot normalise text: {}", u_errorName(status));
  std::u32string codes;
  for (int32_t at = 0; at < units.length(); at = units.moveIndex32(at, 1)) {
    codes += static_cast<char32_t>(units.char32At(at));
  }
  return codes;
}

}  // namespace

bool Alphabet::is_valid(std::string_view characters) {
  if (characters.empty() || !is_utf8(characters)) return false;
  const std::u32string codes = composed(characters);
  const std::set<char32_t> different(codes.begin(), codes.end());
  return different.size() == codes.size() && *different.begin() >= U' ';
}

Alphabet::Alphabet(std::string_view characters) {
  require(is_valid(characters), "an alphabet needs characters that all differ, not {:?}",
          characters);
  for (const char32_t code : composed(characters)) {
    icu::UnicodeString(static_cast<UChar32>(code)).toUTF8String(characters_.emplace_back());
    class_of_[code] = std::ssize(characters_);
  }
}

Alphabet::Spelling Alphabet::spell(std::string_view text) const {
  Spelling spelling;
  for (const char32_t code : composed(text)) {
    auto found = class_of_.find(code);
    if (found == class_of_.end()) found = class_of_.find(u_tolower(code));
    if (found == class_of_.end()) found = class_of_.find(u_toupper(code));
    if (found != class_of_.end()) {
      spelling.classes.push_back(found->second);
    } else if (const CharacterClass kind = class_of(code);
               kind == CharacterClass::Letter || kind == CharacterClass::Number) {
      spelling.lost_letters = true;
    }
  }
  return spelling;
}

std::string Alphabet::text(std::span<const int64_t> classes) const {
  std::string text;
  for (const int64_t each : classes) {
    if (each == kEnd) break;
    text += characters_.at(each - 1);
  }
  return text;
}

}  // namespace sfumato
