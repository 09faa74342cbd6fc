// tests/python compares resizing, feathering and Canny with other libraries.

#include "sfumato/formats/image_operations.h"

#include <gmock/gmock.h>

#include "support/tensors.h"

namespace sfumato::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(ImageOperations, PadsInEachWayAndCropsBack) {
  const Mask row = {3, 1, {1, 2, 3}};
  const Margins margins = {.left = 2, .right = 1};
  EXPECT_THAT(pad(row, margins, Fill::Edge).pixels, ElementsAre(1, 1, 1, 2, 3, 3));
  EXPECT_THAT(pad(row, margins, Fill::Mirror).pixels, ElementsAre(2, 1, 1, 2, 3, 3));
  EXPECT_THAT(pad(row, margins, Fill::Black).pixels, ElementsAre(0, 0, 1, 2, 3, 0));
  EXPECT_THAT(pad(row, margins, Fill::White).pixels, ElementsAre(255, 255, 1, 2, 3, 255));
  const Image image = {1, 2, {1, 2, 3, 4, 5, 6}};
  EXPECT_EQ(crop(pad(image, {7, 9, 1, 4}, Fill::Mirror), {7, 9, 1, 2}).pixels, image.pixels);
}

TEST(ImageOperations, RefusesWhatDoesNotFit) {
  const Mask mask = {2, 1, {0, 0}};
  EXPECT_THAT(error_of([&] { crop(mask, {1, 0, 2, 1}); }), HasSubstr("does not lie within"));
  EXPECT_THAT(error_of([&] { pad(mask, {.top = -1}, Fill::Edge); }), HasSubstr("-1 pixels"));
  EXPECT_THAT(error_of([&] { resize(mask, {1 << 20, 1 << 20}); }), HasSubstr("megapixels"));
  EXPECT_THAT(error_of([&] { feather(mask, -1); }), HasSubstr("from 0 to 256"));
}

TEST(ImageOperations, ResizingGivesTheSizeAskedForAndKeepsAFlatPictureFlat) {
  Random random(1);
  const auto side = [&] { return std::uniform_int_distribution<int64_t>(1, 150)(random); };
  for (int i = 0; i < 60; ++i) {
    const ImageSize from = {side(), side()};
    const ImageSize to = {side(), side()};
    SCOPED_TRACE(format_as(from) + " to " + format_as(to));
    const auto count = static_cast<size_t>(from.width * from.height);
    const Mask mask = resize(Mask{from.width, from.height, std::vector<uint8_t>(count, 255)}, to);
    EXPECT_EQ(size_of(mask), to);
    EXPECT_THAT(mask.pixels, Each(255));
    const DepthMap depth = {from.width, from.height, std::vector(count, 0.125F)};
    EXPECT_THAT(resize(depth, to).pixels, Each(testing::FloatNear(0.125F, 1e-6F)));
  }
}

TEST(ImageOperations, BoundsWhatAMaskTouches) {
  EXPECT_EQ(bounding_box({4, 3, {0, 0, 0, 0, 0, 0, 1, 0, 0, 9, 0, 0}}), (Box{1, 1, 2, 2}));
  EXPECT_EQ(bounding_box({2, 1, {0, 0}}), std::nullopt);
  EXPECT_EQ(bounding_box({3, 1, {127, 128, 0}}, 128), (Box{1, 0, 1, 1}));
}

TEST(ImageOperations, BlendingIsExactAtBothEndsOfTheMask) {
  for (int level = 0; level < 256; ++level) {
    const auto old = static_cast<uint8_t>(level);
    const auto fresh = static_cast<uint8_t>(255 - level);
    const Image result = blend({4, 2, std::vector(24, old)}, {3, 1, std::vector(9, fresh)},
                               {3, 1, {0, 51, 255}}, 1, 1);
    std::vector expected(24, old);
    std::fill_n(&expected[18], 3, (4 * old + fresh + 2) / 5);
    std::fill_n(&expected[21], 3, fresh);
    EXPECT_EQ(result.pixels, expected);
  }
}

}  // namespace
}  // namespace sfumato::test
