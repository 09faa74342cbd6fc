#include "sfumato/formats/image.h"

#include <random>

#include "sfumato/formats/image_reading.h"
#include "support/scratch.h"

// tests/python/test_image_files.py reads the files back with Pillow.

namespace sfumato {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

TEST(Image, LibpngReadsBackEveryPixelWhateverTheBands) {
  std::mt19937 random(0);
  for (const auto& [width, height] : {std::pair{1, 1}, {1, 70'000}, {70'000, 3}, {517, 389}}) {
    for (const uint32_t levels : {1, 3, 256}) {
      Image image(width, height, std::vector<uint8_t>(width * height * kColours));
      for (uint8_t& value : image.pixels) value = 255 - random() % levels;
      const std::string file = encode_image(image, ImageFormat::Png);
      EXPECT_TRUE(decode_image(file, "the file").pixels == image.pixels) << width << " " << levels;
    }
  }
}

TEST(Image, TheExtensionChoosesTheFormat) {
  EXPECT_EQ(image_format_of("a.jpg/b.PNG"), ImageFormat::Png);
  EXPECT_EQ(image_format_of("b.jpeg"), ImageFormat::Jpeg);
  EXPECT_EQ(image_format_of("b.webp"), ImageFormat::Webp);
  EXPECT_REFUSAL(image_format_of("b.gif"), "must end in .png");
}

TEST(Image, PngTextIsLatin1WhereItCanBe) {
  const Image pixel{1, 1, {1, 2, 3}};
  EXPECT_THAT(encode_image(pixel, ImageFormat::Png, "café"), HasSubstr("tEXtparameters\0caf\xE9"s));
  EXPECT_THAT(encode_image(pixel, ImageFormat::Png, "猫"),
              HasSubstr("iTXtparameters\0\0\0\0\0猫"s));
}

TEST(Image, RefusesWhatAFormatCannotHold) {
  const std::string long_text(40'000, 'a');
  check_encodable(ImageFormat::Png, 16'384, 8, long_text);
  EXPECT_REFUSAL(check_encodable(ImageFormat::Webp, 16'384, 8, ""), "1 to 16383 pixels");
  EXPECT_REFUSAL(check_encodable(ImageFormat::Jpeg, 8, 8, long_text), "use .png");
  EXPECT_REFUSAL(check_encodable(ImageFormat::Png, 8, 8, "caf\xE9"), "UTF-8");
  EXPECT_REFUSAL(encode_image(Image(2, 2, {1, 2, 3}), ImageFormat::Png), "not an RGB image of 2x2");
}

}  // namespace
}  // namespace sfumato
