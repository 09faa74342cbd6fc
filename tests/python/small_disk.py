"""A real file system of a few megabytes, in a mount namespace that ends with the test."""

import contextlib
import subprocess
from pathlib import Path

import pytest


class SmallDisk:
    """Commands that `run` starts find it at `folder`. The test itself finds it at `view`."""

    def __init__(self, folder, holder):
        self.folder = folder
        self.view = Path(f"/proc/{holder}/root{folder}")
        self._enter = ["nsenter", f"--target={holder}", "-U", "-m", "--preserve-credentials"]

    def run(self, *command):
        words = [*self._enter, *map(str, command)]
        return subprocess.run(words, capture_output=True, text=True, check=False)

    def remount(self, options):
        """Such as "size=1m" or "ro"."""

        result = self.run("mount", "--options-mode=ignore", "-o", f"remount,{options}", self.folder)
        assert result.returncode == 0, result.stderr

    def files(self):
        return sorted(str(f.relative_to(self.view)) for f in self.view.rglob("*") if f.is_file())


@contextlib.contextmanager
def small_disk(folder):
    folder.mkdir()
    script = 'mount -t tmpfs -o size=64m tmpfs "$1" && echo mounted && cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system allows no private mount")
        yield SmallDisk(folder, holder.pid)
