"""Writes the files that jobs need, and counts their operations. It reads jobs and prints them
filled in, one a line, in a process of its own since it imports PyTorch."""

import argparse
import hashlib
import math
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

from tests.python import seeded

from . import classifiers, mindocr_peer, networks
from .job import Job
from .pipeline import networks_of
from .sfumato_runs import training_command
from .workload import PIXELS_PER_LATENT, Workload

_RECIPES = {
    "sd1": seeded.SD1,
    "sd1-inpaint": seeded.SD1_INPAINT,
    "sd2": seeded.SD2_V,
    "sdxl": seeded.SDXL,
}
_TINY_SHRINKING = 4


def _store(name: str) -> Path:
    store = seeded.cache_directory().with_name("bench") / name
    store.mkdir(parents=True, exist_ok=True)
    return store


def _shrunk(side: int) -> int:
    return math.ceil(side / _TINY_SHRINKING / PIXELS_PER_LATENT) * PIXELS_PER_LATENT


def _fingerprint(folder: Path) -> str:
    files = sorted((file, file.stat().st_mtime_ns) for file in folder.glob("*/*"))
    return hashlib.sha256(repr(files).encode()).hexdigest()[:10]


def _operations(job: Job) -> float:
    """PyTorch's own count, so it is the same for all engines, whatever each saves."""
    if job.task == "fit":  # It overcounts a grouped convolution's gradient.
        return 3 * _operations(replace(job, task="classify"))
    load = networks.Loader(hollow=job.task != "classify")
    total = 0
    if job.task == "train":
        from .peft_peer import objective  # PEFT takes seconds to import.

        loss, _ = objective(job, load)
        with FlopCounterMode(display=False) as counter:
            loss().backward()
        return float(counter.get_total_flops())
    for name in set(networks_of(job)) - {"text"}:
        network, arguments = networks.build(job, name, load), load.inputs(job, name)
        with FlopCounterMode(display=False) as counter:
            network(*arguments)
        calls = job.steps if name == "unet" and job.task != "step" else 1
        total += calls * counter.get_total_flops()
    return total


def _write_pictures(job: Job) -> None:
    picture = Image.radial_gradient("L").resize((job.width, job.height))
    mask = picture.point(lambda gray: 255 * (gray < 128))
    for file, image in ((job.picture_file("image"), picture), (job.picture_file("mask"), mask)):
        file.parent.mkdir(exist_ok=True)
        image.convert("RGB").save(file)


def _write_reference(job: Job) -> None:
    load = networks.Loader()
    with torch.inference_mode(), tempfile.TemporaryDirectory(dir=job.store) as scratch:
        prediction = networks.build(job, "unet", load)(*load.inputs(job, "unet"))
        np.save(unfinished := Path(scratch, "reference.npy"), prediction.numpy())
        unfinished.rename(job.reference_file)


def _prepare_diffusion(job: Job, own_folder: Path | None, is_tiny: bool) -> Job:
    recipe = _RECIPES[job.model].stored_as("float16", "fp16")
    if is_tiny:
        recipe = seeded.tiny(recipe)
        job = replace(job, width=_shrunk(job.width), height=_shrunk(job.height))
    folder = own_folder or seeded.build(recipe, seeded.cache_directory())
    side = Workload(folder).side
    store = _store(f"{folder.name}-{_fingerprint(folder)}")
    job = replace(job, folder=str(folder), store=str(store))
    job = replace(job, width=job.width or side, height=job.height or side)
    if job.add_on == "control":
        controlnet = seeded.build(seeded.controlnet(recipe), seeded.cache_directory())
        job = replace(job, controlnet=str(controlnet))
    _write_pictures(job)
    if job.add_on == "lora" and not job.lora_file.exists():
        command = training_command(replace(job, steps=1), job.lora_file.parent)
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    if job.with_error and not job.reference_file.exists():
        _write_reference(job)
    return job


def _prepare_classifier(job: Job, is_tiny: bool) -> Job:
    config, size = classifiers.described(job.model)
    config.save_pretrained(store := str(_store(job.model)))
    size //= _TINY_SHRINKING if is_tiny else 1
    return replace(job, folder=store, store=store, width=size, height=size, precision="f32")


def _prepare_abinet(job: Job) -> Job:
    job = replace(job, store=str(_store(job.model)))
    if not job.stored("mindocr.ckpt").exists():
        mindocr_peer.write_checkpoint(job.stored("mindocr.ckpt"))
    return job


def prepare(job: Job, own_folder: Path | None, is_tiny: bool) -> Job:
    if job.task == "read":
        return _prepare_abinet(job)
    if job.task in ("classify", "fit"):
        job = _prepare_classifier(job, is_tiny)
    else:
        job = _prepare_diffusion(job, own_folder, is_tiny)
    return replace(job, operations=_operations(job))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", type=Path)
    parser.add_argument("--tiny", action="store_true")
    options = parser.parse_args()
    for line in sys.stdin:
        print(prepare(Job.from_json(line), options.model, options.tiny).to_json())
