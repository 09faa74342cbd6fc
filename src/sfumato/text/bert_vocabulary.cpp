#include <algorithm>
#include <unordered_map>

#include "sfumato/core/error.h"
#include "sfumato/core/strings.h"
#include "sfumato/formats/files.h"
#include "sfumato/text/unicode.h"
#include "sfumato/text/vocabulary.h"

namespace sfumato {
namespace {

constexpr size_t kMaxWordCharacters = 100;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// A punctuation mark, or else all up to the next one or the next space.
size_t word_length(std::string_view text) {
  size_t length = 0;
  while (length < text.size() && text[length] != ' ') {
    const Character next = first_character(text.substr(length));
    if (is_punctuation(next.code)) return length == 0 ? next.bytes : length;
    length += next.bytes;
  }
  return length;
}

size_t character_count(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

/// WordPiece: a word is the longest token that starts it, then the longest "##" token that goes
/// on from there, and so on.
class BertVocabulary : public Vocabulary {
 public:
  explicit BertVocabulary(const Config& settings) {
    normalization_.lower_case = settings.get("do_lower_case", true);
    normalization_.strip_accents = settings.get("strip_accents", normalization_.lower_case);
    normalization_.separate_ideographs = settings.get("tokenize_chinese_chars", true);
  }

  void add(std::string_view token, int32_t id) {
    ids_.insert_or_assign(std::string(token), id);
    size_ = std::max(size_, int64_t{id} + 1);
  }

  int64_t size() const override { return size_; }

  std::optional<int32_t> find(const std::string& token) const override {
    const auto found = ids_.find(token);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  std::string normalize(std::string_view text) const override {
    return normalize_for_bert(text, normalization_);
  }

  void encode(std::string_view text, int32_t unknown, std::vector<int32_t>& ids) const override {
    while (!text.empty()) {
      const std::string_view word = text.substr(0, word_length(text));
      const size_t before = ids.size();
      if (character_count(word) > kMaxWordCharacters || !encode_word(word, ids)) {
        ids.resize(before);
        ids.push_back(unknown);
      }
      text.remove_prefix(std::max<size_t>(word.size(), 1));
    }
  }

 private:
  /// Returns false at a part that has no token.
  bool encode_word(std::string_view word, std::vector<int32_t>& ids) const {
    for (std::string prefix; !word.empty(); prefix = "##") {
      std::string_view piece = word;
      std::optional<int32_t> id;
      while (!piece.empty() && !(id = find(prefix + std::string(piece)))) {
        piece.remove_suffix(last_character(piece).bytes);
      }
      if (!id) return false;
      ids.push_back(*id);
      word.remove_prefix(piece.size());
    }
    return true;
  }

  BertNormalization normalization_;
  std::unordered_map<std::string, int32_t> ids_;
  int64_t size_ = 0;
};

}  // namespace

std::unique_ptr<Vocabulary> read_bert_vocabulary(const std::filesystem::path& folder,
                                                 const Config& whole, const Config& settings) {
  settings.expect_defaults({{"do_basic_tokenize", true}});
  auto vocabulary = std::make_unique<BertVocabulary>(settings);
  if (whole.has("model")) {
    const Config model = whole.object("model");
    model.expect_defaults({{"type", "WordPiece"},
                           {"continuing_subword_prefix", "##"},
                           {"max_input_chars_per_word", int64_t{kMaxWordCharacters}}});
    const Config ids = model.object("vocab");
    for (const std::string& token : ids.keys()) vocabulary->add(token, read_id(ids, token));
    require(vocabulary->size() > 0, "{} holds no vocabulary", model.source());
    return vocabulary;
  }
  const std::filesystem::path file = folder / "vocab.txt";
  const std::string text = read_file(file, int64_t{64} << 20);
  check_not_a_stand_in(text, file.string());
  std::vector<std::string_view> lines = split(text, '\n');
  if (lines.back().empty()) lines.pop_back();
  if (lines.front().starts_with(kByteOrderMark)) lines.front().remove_prefix(kByteOrderMark.size());
  for (int32_t id = 0; const std::string_view line : lines) vocabulary->add(trim(line), id++);
  return vocabulary;
}

}  // namespace sfumato
