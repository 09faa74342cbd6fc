"""A peer's inference, given its networks. It is in NumPy, so that OpenVINO imports no PyTorch."""

import tempfile
from collections.abc import Callable

import numpy as np
from PIL import Image

from .job import GUIDANCE, Job, Measurement
from .workload import Array, error_of, inputs, warm_seconds

type Network = Callable[..., Array]

_TIMESTEPS = 1000
_LATENT_SCALE = 0.18215


def networks_of(job: Job) -> list[str]:
    return {
        "step": ["unet"],
        "decode": ["decoder"],
        "classify": ["classifier"],
        "start": ["text", "unet"],
    }.get(job.task, ["text", "unet", "decoder"])


def _sample(job: Job, text: Network, unet: Network) -> Array:
    """Euler's method, on Stable Diffusion's noise schedule."""
    kept = np.cumprod(1 - np.linspace(0.00085**0.5, 0.012**0.5, _TIMESTEPS, dtype=np.float32) ** 2)
    timesteps = np.linspace(_TIMESTEPS - 1, 0, job.steps).round().astype(int)
    sigmas = np.sqrt((1 - kept) / kept)[timesteps]
    context = text(*inputs(job, "text"))
    latent: Array = inputs(job, "decoder")[0] * sigmas[0]
    for timestep, sigma, following in zip(timesteps, sigmas, [*sigmas[1:], 0], strict=True):
        scaled = np.concatenate([latent / np.sqrt(sigma**2 + 1)] * 2)
        plain, prompted = np.split(unet(scaled, np.array([timestep], np.float32), context), 2)
        latent = latent + (following - sigma) * (plain + GUIDANCE * (prompted - plain))
    return latent


def _draw(job: Job, text: Network, unet: Network, decoder: Network | None = None) -> None:
    latent = _sample(job, text, unet)
    if decoder is None:
        return
    pixels = (decoder(latent / _LATENT_SCALE)[0].clip(-1, 1) + 1) * 127.5
    if job.task != "python":
        with tempfile.TemporaryFile() as file:
            picture = Image.fromarray(pixels.transpose(1, 2, 0).astype(np.uint8))
            picture.save(file, "PNG", compress_level=1)


def measure(job: Job, open_network: Callable[[str], Network], how: str) -> Measurement:
    names = networks_of(job)
    networks = [open_network(name) for name in names]
    if len(networks) > 1:
        calls = 1 if job.is_whole_process else 2
        return Measurement(warm_seconds(lambda: _draw(job, *networks), calls), how)
    arrays = inputs(job, names[0])
    results = []
    seconds = warm_seconds(lambda: results.append(networks[0](*arrays)), job.steps)
    return Measurement(seconds, how, error=error_of(job, results[-1]) if job.with_error else None)
