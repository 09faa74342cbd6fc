#include "sfumato/core/launch.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <string>

namespace sfumato {
namespace {

struct Variables {
  const char* ranks;
  const char* local_ranks;
  const char* local_rank;
};

// mpirun comes first, since it may run inside a Slurm job. Slurm's are those of a step: a batch
// script has SLURM_NTASKS too, and is one process. MPICH's launcher is known only to be refused.
constexpr Variables kLaunchers[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"PMI_SIZE", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE", "SLURM_LOCALID"}};

/// A variable's number, or the largest in one of Slurm's lists, such as "2(x3),4". 0 if unset.
int number_in(const char* variable) {
  const char* text = std::getenv(variable);
  std::istringstream list(text != nullptr ? text : "");
  int largest = 0;
  for (std::string item; std::getline(list, item, ',');) {
    largest = std::max(largest, std::atoi(item.c_str()));
  }
  return largest;
}

}  // namespace

Launch Launch::current() {
  if (number_in("SFUMATO_ALONE") != 0) return {};
  for (const auto& [ranks, local_ranks, local_rank] : kLaunchers) {
    if (number_in(ranks) == 0 || number_in(local_ranks) == 0) continue;
    return {number_in(ranks), number_in(local_ranks), number_in(local_rank)};
  }
  return {};
}

}  // namespace sfumato
