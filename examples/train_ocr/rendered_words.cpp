#include "rendered_words.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>

#include "sfumato/core/error.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/core/strings.h"
#include "sfumato/formats/assets.h"
#include "sfumato/formats/files.h"
#include "sfumato/formats/image.h"
#include "sfumato/formats/vips_chain.h"

namespace example {
namespace {

using namespace sfumato;

/// These come with conda-forge's libvips. At 72 dots an inch, the size is in pixels.
constexpr std::array kFonts = {"DejaVu Sans 18", "Ubuntu 20", "Ubuntu Bold 19", "Ubuntu Italic 20",
                               "Source Code Pro Medium 18"};
constexpr int kMostMargin = 3;

std::string in_some_case(std::string word, std::mt19937& random) {
  const size_t capitals = std::array<size_t, 3>{0, 1, word.size()}[random() % 3];
  for (size_t i = 0; i < capitals; ++i) word[i] += 'A' - 'a';
  return word;
}

Image render(const std::string& word, std::mt19937& random) {
  VipsChain chain("libvips cannot draw " + word);
  VipsImage* letters = nullptr;
  const std::string text = in_some_case(word, random);
  chain.check(
      vips_text(&letters, text.c_str(), "font", kFonts[random() % kFonts.size()], nullptr) == 0);
  chain.keep(letters);
  std::array<int, 4> margins{};
  for (int& margin : margins) margin = 1 + random() % kMostMargin;
  const auto [left, top, right, bottom] = margins;
  chain.then(vips_embed, left, top, left + letters->Xsize + right, top + letters->Ysize + bottom);

  std::array<int, 3> ink{}, paper{};
  for (int& level : ink) level = random() % 96;
  for (int& level : paper) level = 255 - random() % 96;
  Image picture = {chain.latest()->Xsize, chain.latest()->Ysize};
  for (const uint8_t cover : chain.values<uint8_t>()) {
    for (int i = 0; i < 3; ++i)
      picture.pixels.push_back(paper[i] + (ink[i] - paper[i]) * cover / 255);
  }
  return picture;
}

}  // namespace

std::vector<std::string> english_words(size_t max_length) {
  constexpr std::string_view kWordEnd = "</w>";
  const std::string merges = read_file(asset_folder("vocabularies") / "clip/merges.txt");
  std::set<std::string> found;
  for (const std::string_view merge : split(merges, '\n')) {
    if (!merge.ends_with(kWordEnd)) continue;
    std::string word(merge.substr(0, merge.size() - kWordEnd.size()));
    std::erase(word, ' ');
    const bool is_plain = std::ranges::all_of(word, [](char c) { return c >= 'a' && c <= 'z'; });
    if (is_plain && word.size() >= 3 && word.size() <= max_length) found.insert(word);
  }
  std::vector<std::string> words(found.begin(), found.end());
  std::ranges::shuffle(words, std::mt19937(0));
  return words;
}

void render_words(std::span<const std::string> words, const std::filesystem::path& folder) {
  if (std::filesystem::exists(folder / "gt.txt")) return;
  make_folders(folder);
  std::mt19937 random(words.size());
  std::string labels;
  for (const std::string& word : words) {
    check_interrupt();
    // Only the label file, which comes last, is worth a wait for the disk.
    File(folder / (word + ".png"), O_WRONLY | O_CREAT | O_TRUNC)
        .write(encode_image(render(word, random), ImageFormat::Png));
    labels += fmt::format("{0}.png\t{0}\n", word);
  }
  write_file_atomically(folder / "gt.txt", labels);
}

}  // namespace example
