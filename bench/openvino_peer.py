"""OpenVINO, in the precision that it picks for this CPU, with static shapes."""

from importlib.metadata import version
from pathlib import Path

import openvino

from . import pipeline
from .job import Job, Measurement, answer
from .workload import inputs

_PIXELS_PER_DEEPEST_LATENT = 64


def is_odd(job: Job) -> bool:
    """Whether diffusers' UNet gives sizes to its upsamplers, which makes another graph."""
    return any(side % _PIXELS_PER_DEEPEST_LATENT for side in (job.width, job.height))


def converted_folder(job: Job, network: str) -> Path:
    if network == "unet":
        network += ("-odd" if is_odd(job) else "") + ("-control" if job.controlnet else "")
    return job.stored(f"openvino-{version('openvino')}-{network}")


def measure(job: Job, variant: str) -> Measurement:
    core = openvino.Core()
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "ENABLE_HYPER_THREADING": variant != "no-smt",
    }

    def open_network(name: str) -> pipeline.Network:
        folder = converted_folder(job, name)

        def read_static() -> openvino.Model:
            model = core.read_model(folder / "model.xml")
            model.reshape(dict(enumerate(list(array.shape) for array in inputs(job, name))))
            return model

        if variant == "cached":
            # Given a path, it finds the compiled model in its cache and reads nothing else.
            model = folder / f"{job.width}x{job.height}x{job.batch}/model.xml"
            settings["CACHE_DIR"] = str(model.parent)
            if not model.exists():
                openvino.save_model(read_static(), model, compress_to_fp16=True)
        else:
            model = read_static()
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        return lambda *arrays: request.infer(arrays, share_inputs=True, share_outputs=True)[0]

    precision = core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    return pipeline.measure(job, open_network, f"{precision} {variant}".strip())


if __name__ == "__main__":
    answer(measure)
