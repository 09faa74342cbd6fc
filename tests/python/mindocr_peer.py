"""Has mindocr itself build, save and run its ABINet, for the slow tests and the benchmark.

mindocr has an environment of its own, so each call runs this file as a script there. The first call
installs it.
"""

import subprocess
import sys
import timeit
from pathlib import Path

import numpy as np

_RUN = Path(__file__).parents[2] / "run"


def run_mindocr(
    folder: Path,
    pictures: np.ndarray,
    *,
    start: Path | None = None,
    runs: int = 0,
    mode: str = "eager",
) -> tuple[Path, np.ndarray, float]:
    """Reads `pictures` [N, 3, 32, 128], from 0 to 1, with the weights of `start` or seeded ones.

    Gives the checkpoint that mindocr wrote, its logits, and its best seconds of `runs` more runs.
    """
    np.save(folder / "pictures.npy", pictures)
    command = [_RUN, "mindocr", "-I", __file__, folder, start or "", str(runs), mode]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    with np.load(folder / "results.npz") as results:
        return folder / "mindocr.ckpt", results["logits"], float(results["seconds"])


def _seeded(name, shape, random):
    """Unlike mindocr's own new weights, these stay within fp16, and make every tensor matter."""
    if name.endswith((".gamma", ".moving_variance")):
        return random.uniform(0.7, 1.3, shape) * (0.3 if name.endswith("bn2.gamma") else 1)
    if len(shape) == 1:
        return random.normal(0, 0.1, shape)
    inputs = shape[0] if ".output." in name else np.prod(shape[1:])
    gain = 3 if "attention.project." in name or "language.proj." in name else 1
    if len(shape) == 4:
        gain = 1.3  # About what keeps the picture's share of the signal through the rectifiers.
    return random.standard_normal(shape, np.float32) * gain / np.sqrt(inputs)


def _main(folder, start, runs, mode):
    import mindspore as ms
    from mindocr.models import build_model
    from mindocr.models.utils.abinet_layers import PositionalEncoding

    def add_positions(self, x):
        return self.dropout(x + self.pe[: x.shape[0]])

    PositionalEncoding.construct = add_positions  # As released, it unpacks three axes into two.
    ms.set_context(mode=ms.GRAPH_MODE if mode == "graph" else ms.PYNATIVE_MODE)
    pictures = np.load(f"{folder}/pictures.npy")
    backbone = {"name": "abinet_backbone", "pretrained": False, "batchsize": len(pictures)}
    head = {"name": "ABINetHead", "batchsize": len(pictures)}
    model = build_model({"backbone": backbone, "head": head})
    model.set_train(False)
    if start:
        missing, _ = ms.load_param_into_net(model, ms.load_checkpoint(start), strict_load=True)
        assert not missing, missing
    else:
        random = np.random.default_rng(0)
        for name, weight in model.parameters_and_names():
            if not name.endswith(".pe"):
                weight.set_data(ms.Tensor(_seeded(name, weight.shape, random), weight.dtype))
    ms.save_checkpoint(model, f"{folder}/mindocr.ckpt")

    mean, deviation = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))
    inputs = ms.Tensor((pictures - mean) / deviation, ms.float32)
    logits = model(inputs).asnumpy()
    seconds = timeit.repeat(lambda: model(inputs).asnumpy(), number=1, repeat=int(runs))
    np.savez(f"{folder}/results.npz", logits=logits, seconds=min(seconds, default=0))


if __name__ == "__main__":
    _main(*sys.argv[1:])
