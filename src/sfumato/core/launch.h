#pragma once

namespace sfumato {

/// What a launcher, such as mpirun or Slurm's srun, has told this process of its job.
struct Launch {
  /// From the environment. With no launcher, or with SFUMATO_ALONE=1, a job of one.
  static Launch current();

  int ranks = 1;
  int local_ranks = 1;  ///< On this host. Under Slurm, on the host that has the most.
  int local_rank = 0;
};

}  // namespace sfumato
