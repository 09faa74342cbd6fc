#include "profiling.h"

#include "sfumato/compiler/profile.h"
#include "sfumato/core/interrupt.h"
#include "sfumato/formats/files.h"

namespace sfumato::cli {
namespace {

void report(const Profile& profile, const ProfileOptions& options) {
  if (profile.kernels_run() == 0) {
    fmt::println(stderr, "No plan ran, so there is nothing to profile.");
    return;
  }
  if (options.tables) fmt::print(stderr, "\n{}", profile.summary());
  if (!options.trace) return;
  write_file_atomically(*options.trace, [&](const File& file) {
    profile.write_trace([&](std::string_view piece) { file.write(piece); });
  });
  if (profile.kernels_run() > Profile::kTracedRuns) {
    fmt::println(stderr, "The trace holds only the first {} kernels.", Profile::kTracedRuns);
  }
}

}  // namespace

void add_profile_options(Parser& parser, ProfileOptions& options) {
  parser.flag("--profile", options.tables, "Print time, GFLOP/s and memory by op and by module");
  parser.text({"--trace", "FILE", "Write each kernel's run to a JSON file that Perfetto opens"},
              options.trace);
}

void run_profiled(const ProfileOptions& options, const std::function<void()>& work) {
  if (!options.tables && !options.trace) return work();
  if (options.trace) check_writable_file(*options.trace);
  Profile profile;
  try {
    work();
  } catch (const Interrupted&) {
    report(profile, options);
    throw;
  }
  report(profile, options);
}

}  // namespace sfumato::cli
