"""Sfumato's side of each task: the program as users run it, and what its report says."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from . import process
from .job import GUIDANCE, PROGRAMS, PROMPT, Job, Measurement
from .workload import LORA_RANK, error_of, inputs

_WAYS_TO_FIT = {"split_guidance": "split guidance", "tiled": "tiled", "recomputed": "recomputing"}


def _command(job: Job, words: list[object], options: dict[str, object]) -> list[object]:
    common = {
        "--model": job.folder,
        "--size": f"{job.width}x{job.height}",
        "--batch": job.batch,
        "--steps": job.steps,
        "--seed": 0,
        "--device": "cpu",
        "--threads": job.threads,
        "--precision": job.precision,
    }
    flat = [word for option in (common | options).items() for word in option]
    return [PROGRAMS / "sfumato", *words, *flat, "--json", "--quiet"]


def training_command(job: Job, output: Path) -> list[object]:
    options: dict[str, object] = {
        "--method": job.method,
        "--instance-prompt": PROMPT,
        "--validate-every": 0,
        "--sample-every": 0,
        "-o": output,
    }
    if job.method in ("lora", "lokr"):
        options["--rank"] = LORA_RANK
    if job.method == "embedding":
        options |= {"--token": "<new>", "--instance-prompt": "a <new>"}
    return _command(job, ["train", job.picture_file("image").parent], options)


def _generation_command(job: Job, output: Path) -> list[object]:
    options: dict[str, object] = {"--sampler": "euler", "--cfg": GUIDANCE, "-o": output}
    if job.task == "decode":
        options |= {"--steps": 1, "--cfg": 1, "--batch": job.steps}
    if job.max_memory:
        options["--max-memory"] = job.max_memory
    if job.add_on == "mask":
        options |= {"--image": job.picture_file("image"), "--mask": job.picture_file("mask")}
    if job.add_on == "control":
        options["--control"] = f"{job.controlnet}:{job.picture_file('image')}"
    if job.add_on == "lora":
        options["--lora"] = job.lora_file
    return _command(job, ["generate", PROMPT], options)


def _error(job: Job, scratch: Path) -> float:
    """The program draws its own noise, so the tests' probe runs the UNet on the peers' input."""
    unet = Path(job.folder, "unet")
    (scratch / "config.json").symlink_to(unet / "config.json")
    (scratch / "diffusion_pytorch_model.safetensors").symlink_to(min(unet.glob("*.safetensors")))
    names = ["sample", "timestep", "context", "pooled", "time_ids", "weights"]
    given = dict(zip(names, inputs(job, "unet"), strict=False))
    save_file(dict.fromkeys(names, np.zeros(1, np.float32)) | given, scratch / "in")
    subprocess.run(
        [PROGRAMS / "network_probe", scratch / "in", scratch / "out", "unet", scratch],
        env=os.environ | {"PRECISION": job.precision, "OMP_NUM_THREADS": str(job.threads)},
        check=True,
    )
    return error_of(job, load_file(scratch / "out")["prediction"])


def _run_program(job: Job, max_bytes: int) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        command = training_command if job.task == "train" else _generation_command
        finished = process.run(command(job, Path(scratch, "result")), max_bytes)
        error = _error(job, Path(scratch)) if job.with_error else None
    report = json.loads(finished.output)
    times = report["seconds"]["decode" if job.task == "decode" else "steps"]
    seconds = min(times[1:] or times)
    if job.is_whole_process:
        seconds = finished.seconds - (report["seconds"]["decode"][0] if job.task == "start" else 0)
    how = ", ".join(words for key, words in _WAYS_TO_FIT.items() if report.get(key))
    return Measurement(seconds, how, finished.peak_bytes, error, report.get("parameters", 0))


def measure(job: Job, _variant: str, max_bytes: int) -> Measurement:
    if job.task in ("python", "http"):
        return process.ask(sys.executable, "front_ends", job, "", max_bytes)
    timing = [job.threads, max(job.steps - 1, 1)]
    if job.task == "read":
        checkpoint = job.stored("mindocr.ckpt")
        words = [PROGRAMS / "time_abinet", checkpoint, job.batch, *timing, job.precision]
    elif job.task in ("classify", "fit"):
        mode = "train" if job.task == "fit" else "infer"
        config = Path(job.folder, "config.json")
        words = [PROGRAMS / "time_classifier", config, mode, job.batch, job.width, *timing]
    else:
        return _run_program(job, max_bytes)
    finished = process.run(words, max_bytes)
    return Measurement(
        float(finished.output), "" if job.task == "read" else "f32", finished.peak_bytes
    )
