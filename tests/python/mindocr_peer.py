"""Has mindocr itself build, save and run its ABINet, for the slow tests and the benchmark.

mindocr has an environment of its own, so each call runs a script there. The first call installs it.
"""

import subprocess
from pathlib import Path

import numpy as np

_RUN = Path(__file__).parents[2] / "run"
_SCRIPT = Path(__file__).with_name("mindocr_script.py")


def run_mindocr(
    folder: Path,
    pictures: np.ndarray,
    *,
    start: Path | None = None,
    runs: int = 0,
) -> tuple[Path, np.ndarray, float]:
    """Reads `pictures` [N, 3, 32, 128], from 0 to 1, with the weights of `start` or seeded ones.

    Gives the checkpoint that mindocr wrote, its logits, and its best seconds of `runs` more runs.
    """
    np.save(folder / "pictures.npy", pictures)
    command = [str(word) for word in (_RUN, "mindocr", "-I", _SCRIPT, folder, start or "", runs)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    with np.load(folder / "results.npz") as results:
        return folder / "mindocr.ckpt", results["logits"], float(results["seconds"])
