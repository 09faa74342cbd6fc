"""The inputs that the peers are given, and how they are timed."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .job import Job

type Array = NDArray[Any]

LORA_RANK = 16
PIXELS_PER_LATENT = 8

_TOKENS = 77
_TIME_IDS = 6


@dataclass(frozen=True)
class Workload:
    """The settings of a diffusers folder."""

    folder: Path

    def setting(self, part: str, key: str) -> Any:
        return json.loads((self.folder / part / "config.json").read_text()).get(key)

    @property
    def side(self) -> int:
        return int(self.setting("unet", "sample_size")) * PIXELS_PER_LATENT

    def image(self) -> Image.Image:
        return Image.radial_gradient("L").resize((self.side, self.side))


def inputs(job: Job, network: str) -> list[Array]:
    """For one of networks.py's, in the order of its arguments."""
    random = np.random.default_rng(0)
    setting = Workload(Path(job.folder)).setting

    def normal(*shape: int) -> Array:
        return random.standard_normal(shape, np.float32)

    if network == "classifier":
        if setting("", "model_type") != "bert":
            return [normal(job.batch, 3, job.height, job.width)]
        ids = random.integers(1, 1000, (job.batch, job.width))
        return [ids, np.ones_like(ids)]
    batch = job.batch if job.task == "train" else 2 * job.batch  # Guidance takes two.
    sides = job.height // PIXELS_PER_LATENT, job.width // PIXELS_PER_LATENT
    if network == "text":
        return [random.integers(1, 1000, (batch, _TOKENS))]
    if network == "decoder":
        return [normal(1, setting("vae", "latent_channels"), *sides)]
    arrays = [
        normal(batch, setting("unet", "in_channels"), *sides),
        np.array([501], np.float32),
        normal(batch, _TOKENS, setting("unet", "cross_attention_dim")),
    ]
    if setting("unet", "addition_embed_type"):
        pooled = setting("text_encoder_2", "projection_dim")
        arrays += [normal(batch, pooled), normal(batch, _TIME_IDS)]
    if job.add_on == "control":
        arrays.append(normal(batch, 3, job.height, job.width))
    return arrays


def error_of(job: Job, prediction: Array) -> float:
    reference = np.load(job.reference_file).astype(np.float64)
    return float(np.linalg.norm(prediction - reference) / np.linalg.norm(reference))


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def warm_seconds(action: Callable[[], object], calls: int) -> float:
    """The best of some calls, leaving out the first if there are others."""
    times = [seconds(action) for _ in range(calls)]
    return min(times[1:] or times)
