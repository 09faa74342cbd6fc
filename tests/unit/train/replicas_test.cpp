#include "sfumato/train/parallel/replicas.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "sfumato/core/error.h"
#include "sfumato/ops/creation.h"

namespace sfumato {
namespace {

TEST(OutlastingWriter, ReadsVariablesThatAnotherThreadWasReading) {
  const Variable variable(full({}, 1));
  const std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) variable.value();
  });
  const auto write = [&] {
    alarm(30);  // Ends a writer that is stuck.
    variable.value();
  };
  for (int i = 0; i < 20; ++i) ASSERT_NO_THROW(outlasting_launcher(write));
}

TEST(OutlastingWriter, FailsAlsoInAProgramThatIgnoresItsChildren) {
  const auto before = std::signal(SIGCHLD, SIG_IGN);
  EXPECT_THROW(outlasting_launcher([] { fail("the disk is full"); }), Error);
  std::signal(SIGCHLD, before);
}

}  // namespace
}  // namespace sfumato
