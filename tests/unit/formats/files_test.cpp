#include "sfumato/formats/files.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "sfumato/formats/sha256.h"
#include "support/scratch.h"

namespace sfumato {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using Files = test::Scratch;

TEST_F(Files, WhatIsWrittenIsReadBack) {
  const std::string bytes = std::string(200'000, '\0') + "end";
  EXPECT_EQ(read_file(write(fs::path("new/folder") / std::string(255, 'n'), bytes)), bytes);
  EXPECT_EQ(contents().size(), 3);
}

TEST_F(Files, ReadingNamesTheCause) {
  EXPECT_REFUSAL(read_file(folder / "absent"), "absent: No such file");
  EXPECT_REFUSAL(read_file(folder), "Is a directory");
  EXPECT_REFUSAL(read_file(write("long", "12345"), 4), "larger than the 4 bytes");
  EXPECT_REFUSAL(read_file("/dev/zero", 1 << 20), "larger than");
}

TEST_F(Files, AFailedWriteKeepsTheOldFileAndLeavesNoOther) {
  const fs::path file = write("file", "old");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{1 << 20, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_REFUSAL(write("file", std::string(2 << 20, 'x')), "file: File too large");
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(read_file(file), "old");
  EXPECT_THAT(contents(), ElementsAre("file"));
}

TEST_F(Files, ReplacingKeepsLinksAndPermissions) {
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(write("file", "old"), kPrivate);
  fs::create_symlink("file", folder / "link");
  write("link", "new");
  EXPECT_EQ(read_file(folder / "file"), "new");
  EXPECT_EQ(fs::status(folder / "file").permissions(), kPrivate);
}

TEST_F(Files, OneOfManyRacingWritersGetsANewName) {
  std::atomic<int> winners = 0;
  std::atomic<int> winner = 0;
  std::vector<std::jthread> writers(8);
  for (int i = 0; i < 8; ++i) {
    writers[i] = std::jthread([&, i] {
      if (!write_new_file(folder / "file", std::to_string(i))) return;
      ++winners;
      winner = i;
    });
  }
  writers.clear();
  EXPECT_EQ(winners, 1);
  EXPECT_EQ(read_file(folder / "file"), std::to_string(winner));
  EXPECT_THAT(contents(), ElementsAre("file"));
}

TEST_F(Files, ChecksLeaveNothingBehind) {
  check_writable_file(folder / "a/b/c.png");
  check_writable_file(write("old.png", "old"));
  check_writable_folder(folder / "d/e/");
  EXPECT_THAT(contents(), ElementsAre("old.png"));
  EXPECT_EQ(read_file(folder / "old.png"), "old");
}

TEST_F(Files, ChecksRefuseWhatEvenRootCannotWrite) {
  EXPECT_REFUSAL(check_writable_file("/dev/null/x.png"), "x.png: Not a directory");
  EXPECT_REFUSAL(check_writable_file("/proc/x.png"), "cannot write /proc/x.png");
  EXPECT_REFUSAL(check_writable_folder("/proc/x/y"), "cannot write /proc/x/y");
  EXPECT_REFUSAL(check_writable_file(folder), "Is a directory");
  EXPECT_REFUSAL(check_writable_folder(write("file", "x")), "Not a directory");
  EXPECT_REFUSAL(check_writable_file(folder / "new" / std::string(256, 'n')), "too long");
  EXPECT_REFUSAL(check_writable_file(""), "no name");
}

TEST_F(Files, ANewFileNeedsAFreeName) {
  check_new_file(folder / "new.onnx");
  EXPECT_REFUSAL(check_new_file(write("old.onnx", "old")), "old.onnx exists already");
  EXPECT_REFUSAL(check_new_file(folder / "old.onnx/new.onnx"), "Not a directory");
}

TEST_F(Files, ALockKeepsOthersOutUntilItsFileIsClosed) {
  const File second(folder / "lock", O_RDWR | O_CREAT);
  {
    const File first(folder / "lock", O_RDWR);
    EXPECT_TRUE(first.try_lock());
    EXPECT_FALSE(second.try_lock());
  }
  EXPECT_TRUE(second.try_lock());
}

TEST_F(Files, Sha256MatchesTheStandardsExamples) {
  EXPECT_EQ(sha256_of(write("abc", "abc")),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(sha256_of(write("million", std::string(1'000'000, 'a'))),
            "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

}  // namespace
}  // namespace sfumato
