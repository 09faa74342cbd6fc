#include "sfumato/backend/cpu/grid.h"

#include <gmock/gmock.h>

#include <random>

#include "sfumato/backend/cpu/cpu.h"
#include "sfumato/core/shape.h"

namespace sfumato::test {
namespace {

cpu::Grid grid_for(int threads, const cpu::Grid::Products& products) {
  const int before = thread_count();
  set_thread_count(threads);
  const cpu::Grid grid = cpu::Grid::of(products, cpu::Threads());
  set_thread_count(before);
  return grid;
}

TEST(Grid, NoTaskIsEmptyOrTooTall) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  for (int i = 0; i < 2000; ++i) {
    const cpu::Grid::Products products{up_to(3000), up_to(50), up_to(5000), up_to(264), up_to(4)};
    const auto [blocks, parts] = grid_for(up_to(70), products);
    ASSERT_LE(blocks, products.rows);
    ASSERT_LE(parts, products.panels);
    ASSERT_LE(ceil_div(products.rows, blocks), products.most_rows);
  }
}

TEST(Grid, EachLevelOfAUnetHasWorkFor64Threads) {
  for (const auto [pixels, channels] :
       {std::pair(8192, 320), {2048, 640}, {512, 1280}, {128, 1280}}) {
    const auto [blocks, parts] = grid_for(64, {pixels, channels / 32, channels, 264});
    EXPECT_GE(blocks * parts, 56) << pixels;
  }
}

TEST(Grid, ASmallProductWakesNoThread) {
  const auto [blocks, parts] = grid_for(64, {32, 2, 32, 264});
  EXPECT_EQ(blocks * parts, 1);
}

}  // namespace
}  // namespace sfumato::test
