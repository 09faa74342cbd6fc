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


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./run bench ocr", description=__doc__)
    parser.add_argument("--batch", type=int, default=16, help="default: 16")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--mode", choices=["graph", "eager"], default="graph", help="MindSpore's")
    parser.add_argument("--profile", action="store_true", help="list Sfumato's kernels instead")
    arguments = parser.parse_args(words)
    batch, threads = arguments.batch, os.process_cpu_count()
    if min(batch, arguments.rounds) < 1:
        parser.error("--batch and --rounds must be positive")
    runs = 0 if arguments.profile else arguments.rounds

    pictures = np.random.default_rng(0).random((batch if runs else 1, 3, 32, 128), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        checkpoint, _, peer = run_mindocr(Path(folder), pictures, runs=runs, mode=arguments.mode)
        command = [str(word) for word in (_PROGRAM, checkpoint, batch, threads, runs)]
        output = subprocess.check_output(command, text=True)
    if arguments.profile:
        print(output)
        return
    ours = float(output)
    print(f"{cpu_name()}; threads: {threads}; best of {runs}; MindSpore in {arguments.mode} mode\n")
    print("| Pictures | Sfumato (s) | mindocr (s) | mindocr / Sfumato |\n" + "|---" * 4 + "|")
    print(f"| {batch} | {ours:.3f} | {peer:.3f} | {peer / ours:.2f}x |")
