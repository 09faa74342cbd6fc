#pragma once

#include <string>
#include <string_view>

namespace sfumato {

/// The classes that tokenizers split text by.
enum class CharacterClass : char { Letter, Number, Space, Other };

/// The first character of UTF-8 text that is valid and not empty, and its length in bytes.
struct Character {
  char32_t code;
  size_t bytes;
};
Character first_character(std::string_view text);
Character last_character(std::string_view text);

CharacterClass class_of(char32_t code);

/// What `\w` matches in a regular expression.
bool is_word_character(char32_t code);

/// Whether a word character ends `before` or starts `after`.
bool touches_word(std::string_view before, std::string_view after);

/// As BERT has it: Unicode's punctuation, and ASCII's symbols too.
bool is_punctuation(char32_t code);

/// Throws, with the place, unless `text` is valid UTF-8. `what` starts the message.
void check_utf8(std::string_view text, std::string_view what);

/// NFC, then each run of white space as one space, then each character in lower case.
std::string normalize_for_clip(std::string_view text);

struct BertNormalization {
  bool lower_case = true;
  bool strip_accents = true;
  bool separate_ideographs = true;  ///< With a space on either side of each.
};

/// Without control characters, and with each white space as a space.
std::string normalize_for_bert(std::string_view text, BertNormalization options);

}  // namespace sfumato
