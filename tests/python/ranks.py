"""Starts jobs of several processes on this machine, however few cores it has."""

import os
import subprocess

MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,sm", "--mca", "mpi_yield_when_idle", "1"),
]


def command(*ranks):
    """Each argument is the command of one rank. A single one runs with no launcher."""
    words = [str(word) for rank in ranks for word in (":", "-n", 1, *rank)]
    return [*MPIRUN, *words[1:]] if len(ranks) > 1 else words[3:]


def run(*ranks, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    return subprocess.run(
        command(*ranks),
        env=environment | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
        timeout=300,
    )


def succeed(*ranks, **variables):
    result = run(*ranks, **variables)
    assert result.returncode == 0, result.stderr
    return result
