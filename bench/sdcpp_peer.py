"""stable-diffusion.cpp. This runs in an environment of its own, which has no NumPy."""

import ctypes
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import stable_diffusion_cpp as library

from .job import GUIDANCE, PROMPT, Job, Measurement, answer, tell

_log: list[str] = []


@library.sd_log_callback  # type: ignore[untyped-decorator]
def _keep(_level: int, text: bytes, _data: object) -> None:
    _log.append(text.decode(errors="replace"))


def _open(job: Job, variant: str) -> Callable[..., Any]:
    """A function that draws."""
    control = job.controlnet and str(next(Path(job.controlnet).glob("*.safetensors")))
    model = library.StableDiffusion(
        str(job.single_file),
        control_net_path=control,
        lora_model_dir=str(job.lora_file.parent) if job.add_on == "lora" else "",
        vae_decode_only=job.add_on != "mask",
        n_threads=job.threads,
        wtype=variant.split("-")[0],
        flash_attn="flash" in variant,
        diffusion_flash_attn="flash" in variant,
        diffusion_conv_direct="direct" in variant,
        vae_conv_direct="direct" in variant,
    )
    library.sd_set_log_callback(_keep, ctypes.c_void_p(0))
    picture, mask = str(job.picture_file("image")), str(job.picture_file("mask"))
    add_ons: dict[str, dict[str, object]] = {
        "mask": {"init_image": picture, "mask_image": mask, "strength": 1.0},
        "control": {"control_image": picture},
        "lora": {"prompt": f"{PROMPT}<lora:{job.lora_file.stem}:1>"},
    }
    options = {
        "prompt": PROMPT,
        "width": job.width,
        "height": job.height,
        "cfg_scale": GUIDANCE,
        "sample_method": "euler",
        "sample_steps": job.steps,
    } | add_ons.get(job.add_on, {})
    return lambda **changes: model.generate_image(**(options | changes))[0]


def _leave(measurement: Measurement) -> NoReturn:
    """It has no way to stop before its decode, which takes as long as several steps."""
    tell(measurement)
    os._exit(0)


def measure(job: Job, variant: str) -> Measurement:
    draw = _open(job, variant)
    if job.task == "decode":  # It keeps nothing from one decode to the next, so the first serves.
        draw(sample_steps=1, cfg_scale=1)
        (seconds,) = re.findall(r"latent 1 decoded, taking ([\d.]+)s", "".join(_log))
        return Measurement(float(seconds), variant)
    ends: list[float] = []

    def on_step(step: int, _steps: int, _seconds: float) -> None:
        if step > 0 and any("generating image" in line for line in _log):  # Loading reports too.
            ends.append(time.perf_counter())
        if job.task == "start" and ends:
            _leave(Measurement(0, variant))
        if job.task == "step" and len(ends) == 2:  # It draws a batch one image at a time.
            _leave(Measurement((ends[1] - ends[0]) * job.batch, variant))

    start = time.perf_counter()
    image = draw(progress_callback=on_step)
    if job.task in ("step", "start"):
        sys.exit("it ended before the step that was to be timed")
    if job.task != "python":
        with tempfile.TemporaryFile() as file:
            image.save(file, "PNG", compress_level=1)
    return Measurement(time.perf_counter() - start, variant)


if __name__ == "__main__":
    answer(measure)
