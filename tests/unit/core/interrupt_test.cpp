#include "sfumato/core/interrupt.h"

#include <gtest/gtest.h>

#include <thread>

namespace sfumato {
namespace {

bool never() { return false; }

// Training asks again for an interrupt that it has put off, and in a server that is one job's.
TEST(Interrupt, AStopThatIsAskedForUnderAPollStaysOnItsThread) {
  const InterruptPoll poll(never);
  request_interrupt();
  std::jthread([] { EXPECT_NO_THROW(check_interrupt()); }).join();
  EXPECT_THROW(check_interrupt(), Interrupted);
  EXPECT_NO_THROW(check_interrupt());
}

TEST(Interrupt, AStopThatIsAskedForUnderAPollEndsWithIt) {
  {
    const InterruptPoll poll(never);
    request_interrupt();
  }
  const InterruptPoll next(never);
  EXPECT_NO_THROW(check_interrupt());
}

}  // namespace
}  // namespace sfumato
