#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sfumato {

/// The characters that a recogniser tells apart, as classes from 1. Class 0 ends a word.
class Alphabet {
 public:
  static constexpr int64_t kEnd = 0;

  /// Whether it is UTF-8 and not empty, with no control character and none twice.
  static bool is_valid(std::string_view characters);

  explicit Alphabet(std::string_view characters);

  int64_t classes() const { return std::ssize(characters_) + 1; }

  struct Spelling {
    std::vector<int64_t> classes;  ///< Without the end.
    bool lost_letters = false;     ///< Whether more than spaces and punctuation was dropped.
  };

  /// Of UTF-8 text, in its composed form. A character that is missing takes its other case, or else
  /// is dropped.
  Spelling spell(std::string_view text) const;

  /// Up to the first end.
  std::string text(std::span<const int64_t> classes) const;

 private:
  std::vector<std::string> characters_;
  std::map<char32_t, int64_t> class_of_;
};

}  // namespace sfumato
