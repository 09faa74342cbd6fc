"""Converts a job's networks for OpenVINO: python -m bench.openvino_conversion JOB"""

import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

from .job import Job
from .openvino_peer import converted_folder, is_odd
from .pipeline import networks_of


def _convert(job: Job, network: str, folder: Path) -> None:
    import openvino  # These take seconds, and most runs have nothing to convert.
    import torch

    from . import networks

    if job.task != "classify":  # Shapes stay open, so a small example serves, and is quicker.
        side = 136 if is_odd(job) else 128
        job = replace(job, width=side, height=side, batch=1)
    load = networks.Loader()
    example = tuple(x.contiguous() for x in load.inputs(job, network))
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        model = openvino.convert_model(networks.build(job, network, load), example_input=example)
    openvino.save_model(model, folder / "model.xml", compress_to_fp16=True)


def main(job: Job) -> None:
    for network in networks_of(job):
        if (target := converted_folder(job, network)).exists():
            continue
        print(f"Converting the {network} for OpenVINO. This happens once.", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=job.store) as scratch:
            _convert(job, network, unfinished := Path(scratch) / target.name)
            unfinished.rename(target)


if __name__ == "__main__":
    main(Job.from_json(sys.argv[1]))
