"""Sfumato through its Python package and its server: the second image from a model."""

import itertools
from typing import Any

from . import serve
from .job import GUIDANCE, PROMPT, Job, Measurement, answer
from .workload import warm_seconds


def _from_python(job: Job) -> float:
    import sfumato  # Only this row builds the package.
    from sfumato.diffusion import Pipeline

    sfumato.set_num_threads(job.threads)
    pipeline, numbers = Pipeline(job.folder), itertools.count()

    def draw() -> None:
        size, prompt = (job.width, job.height), f"{PROMPT} {next(numbers)}"
        pipeline(prompt, size=size, steps=job.steps, cfg=GUIDANCE, sampler="euler")

    return warm_seconds(draw, 2)


def _over_http(job: Job) -> float:
    fields: dict[str, Any] = {"width": job.width, "height": job.height, "steps": job.steps}
    fields |= {"cfg_scale": GUIDANCE, "sampler_name": "Euler"}
    options = ["--model", job.folder, "--device", "cpu", "--threads", str(job.threads)]
    seeds = itertools.count()
    with serve.serving(*options) as address:
        return warm_seconds(lambda: serve.request(address, next(seeds), **fields), 2)


def measure(job: Job, _variant: str) -> Measurement:
    return Measurement(_from_python(job) if job.task == "python" else _over_http(job))


if __name__ == "__main__":
    answer(measure)
