#include "ranks.h"

#include "sfumato/train/parallel/process_group.h"

namespace sfumato::cli {

void on_every_rank(const CommonOptions& options, const std::function<void(Console&)>& command) {
  ProcessGroup& group = ProcessGroup::world();
  Console console(options.quiet || !group.leads());
  try {
    group.together([&] {
      run_profiled(group.leads() ? options.profile : ProfileOptions(), [&] { command(console); });
    });
  } catch (const std::exception&) {
    if (group.leads()) throw;
  }
}

}  // namespace sfumato::cli
