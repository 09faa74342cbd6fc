#include "ranks.h"

#include "sfumato/train/parallel/process_group.h"

namespace sfumato::cli {

void on_every_rank(bool quiet, const std::function<void(Console&)>& command) {
  ProcessGroup& group = ProcessGroup::world();
  Console console(quiet || !group.leads());
  try {
    group.together([&] { command(console); });
  } catch (const std::exception&) {
    if (group.leads()) throw;
  }
}

}  // namespace sfumato::cli
