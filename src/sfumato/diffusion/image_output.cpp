#include "sfumato/diffusion/image_output.h"

#include <fmt/format.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <utility>

#include "sfumato/formats/files.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;

/// At four bytes each, these leave room for the seed in the 255 bytes of a file name.
constexpr int kMaxStemCharacters = 48;

bool is_word_character(UChar32 character) {
  return (U_GET_GC_MASK(character) & (U_GC_L_MASK | U_GC_M_MASK | U_GC_N_MASK)) != 0 &&
         u_hasBinaryProperty(character, UCHAR_DEFAULT_IGNORABLE_CODE_POINT) == 0;
}

}  // namespace

std::string file_stem_of(std::string_view prompt) {
  const auto text = icu::UnicodeString::fromUTF8(prompt);
  icu::UnicodeString stem;
  bool after_gap = false;
  for (int i = 0; i < text.length() && stem.countChar32() < kMaxStemCharacters;
       i = text.moveIndex32(i, 1)) {
    const UChar32 character = text.char32At(i);
    const bool was_gap = std::exchange(after_gap, !is_word_character(character));
    if (after_gap) continue;
    if (was_gap && stem.length() > 0) stem.append(u'-');
    stem.append(u_tolower(character));
  }
  std::string bytes;
  return stem.length() == 0 ? "image" : stem.toUTF8String(bytes);
}

ImageOutput::ImageOutput(fs::path path, std::string_view prompt, int64_t count)
    : path_(std::move(path)) {
  std::error_code unreadable;  // The checks below say why.
  if (!path_.has_extension() || fs::is_directory(path_, unreadable)) {
    stem_ = file_stem_of(prompt);
    check_writable_folder(path_);
  } else {
    format_ = image_format_of(path_);
    naming_ = count == 1 ? Naming::Given : Naming::Numbered;
    check_writable_file(count == 1 ? path_ : numbered(count));
  }
  // The encoder starts now, so that a job's memory plan sees the 13 MB that it takes, and so that
  // it cannot fail to start after sampling.
  encode_image({1, 1, {0, 0, 0}}, format_);
}

fs::path ImageOutput::numbered(int64_t number) const {
  return path_.parent_path() /
         fmt::format("{}-{}{}", path_.stem().string(), number, path_.extension().string());
}

fs::path ImageOutput::save(const Image& image, int64_t seed, std::string_view parameters) {
  const std::string bytes = encode_image(image, format_, parameters);
  if (naming_ == Naming::Given) {
    write_file_atomically(path_, bytes);
    return path_;
  }
  for (int64_t attempt = 1;; ++attempt) {
    const std::string copy = attempt == 1 ? "" : fmt::format("-{}", attempt);
    fs::path file = naming_ == Naming::Numbered
                        ? numbered(++last_number_)
                        : path_ / fmt::format("{}-{}{}.png", stem_, seed, copy);
    // Looking first spares writing the image once for each of an earlier run's.
    std::error_code ignored;
    if (!fs::exists(file, ignored) && write_new_file(file, bytes)) return file;
  }
}

}  // namespace sfumato
