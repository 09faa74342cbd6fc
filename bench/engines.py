"""The engines: the ways in which each can do a job, and what it needs beforehand."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import process, sfumato_runs
from .job import PROGRAMS, ROOT, Job, Measurement
from .process import NoResultError
from .workload import Workload

_PUBLISHED_WIDTH = 320  # of a UNet's first level
_SDCPP_SIDES = 64

# They fill a cache on their first run.
CACHING_VARIANTS = ("compiled", "cached")


@dataclass(frozen=True)
class Engine:
    title: str
    variants: Callable[[Job], list[str]]  # Raises NoResultError if it cannot do the job.
    measure: Callable[[Job, str, int], Measurement]  # by the variant and the most bytes
    prepare: Callable[[Job], object] = lambda _: None
    tuned_on: tuple[str, ...] = ()  # If any, other rows take the variant that won the first.


def _run(*words: object) -> str:
    command = list(map(str, words))
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def _peer(module: str) -> Callable[[Job, str, int], Measurement]:
    return lambda *arguments: process.ask(sys.executable, module, *arguments)


def _refuse_if(condition: bool, reason: str) -> None:
    if condition:
        raise NoResultError(reason)


def _prepare_sfumato(job: Job) -> None:
    if job.task == "python":
        _run(ROOT / "run", "python", "-c", "")


def _openvino_variants(job: Job) -> list[str]:
    _refuse_if(job.task in ("train", "fit"), "cannot train")
    _refuse_if(job.task == "read", "has no such model")
    variants = ["plain", "cached"] if job.is_whole_process or job.max_memory else ["plain"]
    smt = Path("/sys/devices/system/cpu/smt/active")
    has_siblings = smt.exists() and smt.read_text().strip() == "1"
    return [*variants, "no-smt"] if has_siblings else variants


def _pytorch_variants(job: Job) -> list[str]:
    _refuse_if(job.task == "read", "has no such model")
    return ["eager", "eager-pooled", "compiled"]


def _measure_pytorch(job: Job, variant: str, max_bytes: int) -> Measurement:
    module = "peft_peer" if job.task in ("train", "fit") else "pytorch_peer"
    return _peer(module)(job, variant, max_bytes)


def _sdcpp_variants(job: Job) -> list[str]:
    _refuse_if(job.task in ("classify", "fit", "read"), "has no such model")
    _refuse_if(job.task == "train", "cannot train")
    widths = Workload(Path(job.folder)).setting("unet", "block_out_channels")
    _refuse_if(widths[0] != _PUBLISHED_WIDTH, "has no such model")
    _refuse_if(bool(job.width % _SDCPP_SIDES or job.height % _SDCPP_SIDES), "cannot draw this size")
    variants = ["f16-flash", "f16-flash-direct", "f16"]
    # The type of its weights is that of its products, but a VAE's convolutions stay in f16.
    return variants if job.task == "decode" else [*variants, "bf16-flash", "f32-flash"]


@cache
def sdcpp_python() -> str:
    """The first call installs it."""
    return _run(ROOT / "run", "sdcpp", "-c", "import sys; print(sys.executable)").strip()


def _prepare_sdcpp(job: Job) -> None:
    sdcpp_python()
    if not job.single_file.exists():
        _run(PROGRAMS / "sfumato", "convert", job.folder, job.single_file)


ENGINES = {
    "sfumato": Engine("Sfumato", lambda _: [""], sfumato_runs.measure, _prepare_sfumato),
    "openvino": Engine(
        "OpenVINO",
        _openvino_variants,
        _peer("openvino_peer"),
        lambda job: _run(sys.executable, "-m", "bench.openvino_conversion", job.to_json()),
    ),
    "pytorch": Engine("PyTorch", _pytorch_variants, _measure_pytorch),
    "sdcpp": Engine(
        "stable-diffusion.cpp",
        _sdcpp_variants,
        lambda *arguments: process.ask(sdcpp_python(), "sdcpp_peer", *arguments),
        _prepare_sdcpp,
        tuned_on=("step", "decode"),
    ),
    "mindocr": Engine(
        "mindocr", lambda job: [""] if job.task == "read" else [], _peer("mindocr_peer")
    ),
}
