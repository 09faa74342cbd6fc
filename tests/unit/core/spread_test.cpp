#include "sfumato/core/spread.h"

#include <gmock/gmock.h>

#include <vector>

namespace sfumato::test {
namespace {

// Tasks are given in hours, so the test's own time does not show.
constexpr double kHour = 3600;

Spread spread_of(std::vector<double> hours, int threads) {
  for (double& task : hours) task *= kHour;
  SpreadMeter meter;
  meter.add(hours, threads, 0);
  const auto [work, span] = meter.spread();
  return {work / kHour, span / kHour};
}

TEST(Spread, EachTaskGoesToTheFirstThreadThatIsFree) {
  EXPECT_NEAR(spread_of({3, 1, 1, 2}, 2).work, 7, 0.1);
  EXPECT_NEAR(spread_of({3, 1, 1, 2}, 2).span, 4, 0.1);
  EXPECT_NEAR(spread_of({3, 1, 1, 2}, 1).span, 7, 0.1);
  EXPECT_NEAR(spread_of({3, 1, 1, 2}, 64).span, 3, 0.1);
}

TEST(Spread, WhatIsNotSharedOutIsOneThreads) {
  const auto [work, span] = SpreadMeter().spread();
  EXPECT_EQ(work, span);
  EXPECT_EQ(SpreadMeter::current(), nullptr);
}

}  // namespace
}  // namespace sfumato::test
