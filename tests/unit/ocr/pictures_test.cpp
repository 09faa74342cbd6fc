#include "sfumato/ocr/pictures.h"

#include <gmock/gmock.h>

#include "sfumato/ocr/augmentation.h"
#include "sfumato/text/alphabet.h"

namespace sfumato::ocr {
namespace {

using testing::ElementsAre;

template <class Colour>
Image painted(int64_t width, int64_t height, const Colour& colour) {
  Image picture = {width, height};
  for (int64_t i = 0; i < width * height; ++i) {
    for (const int level : colour(i % width, i / width)) picture.pixels.push_back(level);
  }
  return picture;
}

TEST(Stretch, PutsTheCentreWhereTheDiagonalsCross) {
  const Image ramp = painted(100, 100, [](int x, int y) { return std::array{2 * x, 2 * y, 0}; });
  // This trapezium's diagonals cross at (0.5, 1/3), which is pixel (49.5, 32.83).
  const Image seen = stretch(ramp, {51, 51}, {{{0.25, 0}, {0.75, 0}, {1, 1}, {0, 1}}});
  EXPECT_THAT(std::span(seen.pixels).subspan((25 * 51 + 25) * 3, 3), ElementsAre(99, 66, 0));
}

TEST(Stretch, SkipsNoPixelOfALargePicture) {
  const auto stripes = [](int x, int) { return std::array{x % 10 == 0 ? 250 : 0, 0, 0}; };
  EXPECT_NEAR(stretch(painted(800, 20, stripes), {8, 2}).pixels[4 * 3], 25, 2);
}

TEST(Augment, ChangesMostPicturesAndKeepsBothEndsOfTheWordInView) {
  const auto marked = [](int x, int y) {
    const bool is_mark = y > 2 && y < 29 && ((x > 1 && x < 14) || (x > 113 && x < 126));
    return is_mark ? std::array{x < 64 ? 255 : 0, 0, x < 64 ? 0 : 255} : std::array{0, 0, 0};
  };
  const Image picture = painted(128, 32, marked);
  int changed = 0;
  for (int sample = 0; sample < 200; ++sample) {
    const Image result = augment(picture, {128, 32}, 1, 5, sample);
    changed += result.pixels != picture.pixels ? 1 : 0;
    int red = 0, blue = 0;
    for (size_t at = 0; at < result.pixels.size(); at += 3) {
      const int redness = result.pixels[at] - result.pixels[at + 2];
      red += redness > 40 && at / 3 % 128 < 64 ? 1 : 0;
      blue += redness < -40 && at / 3 % 128 >= 64 ? 1 : 0;
    }
    EXPECT_GT(std::min(red, blue), 40) << sample;
  }
  EXPECT_NEAR(changed, 200 * (1 - 0.5 * 0.75 * 0.75), 20);
  EXPECT_EQ(augment(picture, {128, 32}, 0, 5, 0).pixels, picture.pixels);
}

TEST(Alphabet, SpellsInTheCaseAndTheFormThatItHas) {
  const Alphabet alphabet("aAéB");
  EXPECT_THAT(alphabet.spell("Aa b-E\u0301!").classes, ElementsAre(2, 1, 4, 3));
  EXPECT_FALSE(alphabet.spell("a-a").lost_letters);
  EXPECT_TRUE(alphabet.spell("a7").lost_letters);
  EXPECT_EQ(alphabet.text(std::array<int64_t, 4>{3, 4, Alphabet::kEnd, 1}), "éB");
}

}  // namespace
}  // namespace sfumato::ocr
