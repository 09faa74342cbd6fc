"""Times the full-size ABINet beside mindocr, on a checkpoint that mindocr writes."""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.python.mindocr_peer import run_mindocr

from .report import cpu_name

_PROGRAM = Path(__file__).parents[1] / "build/bin/time_abinet"


def _sfumato(*words: object) -> str:
    return subprocess.check_output([str(_PROGRAM), *map(str, words)], text=True)


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./run bench ocr", description=__doc__)
    parser.add_argument("--batch", type=int, default=16, help="default: 16")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--profile", action="store_true", help="list Sfumato's kernels instead")
    arguments = parser.parse_args(words)
    batch, rounds, threads = arguments.batch, arguments.rounds, os.process_cpu_count() or 1
    if min(batch, rounds) < 1:
        parser.error("--batch and --rounds must be positive")

    pictures = np.random.default_rng(0).random((batch, 3, 32, 128), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.profile:
            checkpoint, _, _ = run_mindocr(Path(folder), pictures[:1])
            print(_sfumato(checkpoint, batch, threads, 0, "auto"))
            return
        checkpoint, _, peer = run_mindocr(Path(folder), pictures, runs=rounds)
        print(f"{cpu_name()}; threads: {threads}; batch: {batch}; best of {rounds}\n")
        print("| Precision | Sfumato (s) | mindocr (s) | mindocr / Sfumato |\n" + "|---" * 4 + "|")
        for precision in ("auto", "f32"):
            ours = float(_sfumato(checkpoint, batch, threads, rounds, precision))
            print(f"| {precision} | {ours:.3f} | {peer:.3f} | {peer / ours:.2f}x |")
