"""mindocr's ABINet, which takes all cores."""

import tempfile
from pathlib import Path

import numpy as np

from tests.python.mindocr_peer import run_mindocr

from .job import Job, Measurement, answer

_PICTURE = 3, 32, 128


def write_checkpoint(file: Path) -> None:
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        run_mindocr(Path(folder), np.zeros((1, *_PICTURE), np.float32))[0].rename(file)


def measure(job: Job, _variant: str) -> Measurement:
    pictures = np.random.default_rng(0).random((job.batch, *_PICTURE), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        *_, seconds = run_mindocr(Path(folder), pictures, runs=job.steps - 1)
    return Measurement(seconds, "f32")


if __name__ == "__main__":
    answer(measure)
