"""Runs a command, measures it, and stops it before the machine runs out of memory."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path

from .job import ROOT, Job, Measurement

_WATCH_SECONDS = 0.2
_BYTES_PER_UNIT = 1024  # of ru_maxrss, and of /proc's "kB"


class NoResultError(Exception):
    """Its text is what the table shows in place of figures."""


class FailureError(NoResultError):
    def __init__(self, errors: str) -> None:
        super().__init__("failed")
        self.errors = errors


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_bytes: int  # Linux starts a child's peak at its parent's size, so import nothing large.


def _bytes_in(file: str, key: str) -> int:
    found = re.search(rf"^{key}:\s*(\d+)", Path(file).read_text(), re.MULTILINE)
    return int(found[1]) * _BYTES_PER_UNIT if found else 0


def free_memory() -> int:
    return _bytes_in("/proc/meminfo", "MemAvailable")


def run(words: list[object], max_bytes: int) -> Finished:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(list(map(str, words)), stdout=output, stderr=errors, cwd=ROOT)
        with ThreadPoolExecutor(1) as pool:
            # It is not reaped yet, so its id cannot pass to another process.
            ending = pool.submit(os.waitid, os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
            while not wait([ending], _WATCH_SECONDS).done:
                if _bytes_in(f"/proc/{child.pid}/status", "VmHWM") > max_bytes:
                    os.kill(child.pid, signal.SIGKILL)
        seconds = time.perf_counter() - start
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        peak = usage.ru_maxrss * _BYTES_PER_UNIT
        if peak > max_bytes:
            raise NoResultError(f"does not fit in {max_bytes / 1e9:.1f} GB")
        if child.returncode == -signal.SIGKILL:  # A cgroup's limit was lower.
            raise NoResultError(f"killed at {peak / 1e9:.1f} GB")
        output.seek(0)
        errors.seek(0)
        if child.returncode != 0:
            raise FailureError(errors.read())
        return Finished(output.read(), seconds, peak)


def ask(python: object, module: str, job: Job, variant: str, max_bytes: int) -> Measurement:
    """From a module whose main function is `job.answer`."""
    finished = run([python, "-m", f"bench.{module}", job.to_json(), variant], max_bytes)
    told = Measurement(**json.loads(finished.output.splitlines()[-1]))
    seconds = finished.seconds if job.is_whole_process else told.seconds
    return replace(told, seconds=seconds, peak_bytes=finished.peak_bytes)
