"""For a script that mpirun or srun starts in several processes. `Trainer` needs none of it.

With no launcher there is one process, of rank 0.
"""

from . import _core
from ._core import (
    get_rank as get_rank,
    get_world_size as get_world_size,
    mean_over_ranks as mean_over_ranks,
)


def rows_of(batch_size: int) -> range:
    """This process's samples of a batch, for a `Trainer` with `gives_own_rows`."""
    first, count = _core.rows_of(batch_size)
    return range(first, first + count)
