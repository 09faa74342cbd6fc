"""Diffusers and transformers on PyTorch: channels-last, and in bf16 where the CPU has it."""

import ctypes
import os
from pathlib import Path

import torch

from . import networks, pipeline
from .job import Job, Measurement, answer
from .workload import Array

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # of <malloc.h>


def _pool_memory() -> None:
    """As jemalloc or tcmalloc would. Else glibc maps each large tensor anew, page by page."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)


def set_up(job: Job, variant: str) -> tuple[networks.Loader, str]:
    """Also gives the words for the table."""
    torch.set_num_threads(job.threads)
    if variant != "eager":
        _pool_memory()
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(job.stored("inductor"))
    if {"avx512_bf16", "amx_bf16", "bf16"} & set(Path("/proc/cpuinfo").read_text().split()):
        return networks.Loader(torch.bfloat16), f"bf16 {variant}"
    return networks.Loader(torch.float32), f"f32 {variant}"


def measure(job: Job, variant: str) -> Measurement:
    load, how = set_up(job, variant)
    if variant == "compiled":
        from torch._inductor import config  # Importing it would slow an eager start.

        config.freezing = True  # Packs the weights once.

    def open_network(name: str) -> pipeline.Network:
        network = networks.build(job, name, load).to(memory_format=torch.channels_last)
        if variant == "compiled" and name != "text":
            network = torch.compile(network, dynamic=False)

        def call(*arrays: Array) -> Array:
            with torch.no_grad() if variant == "compiled" else torch.inference_mode():
                result: Array = network(*map(load.tensor, arrays)).float().numpy()
            return result

        return call

    return pipeline.measure(job, open_network, how)


if __name__ == "__main__":
    answer(measure)
