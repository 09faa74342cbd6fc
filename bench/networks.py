"""The networks in PyTorch, as functions from tensors to a tensor: to run, convert and count."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers

from .job import Job
from .workload import Array, inputs


@dataclass(frozen=True)
class Loader:
    dtype: torch.dtype = torch.float32
    hollow: bool = False  # Shapes with no values, to count operations.

    def __call__(self, kind: Any, folder: Path) -> Any:
        is_diffusers = hasattr(kind, "load_config")
        if self.hollow:
            with torch.device("meta"):
                if is_diffusers:
                    return kind.from_config(kind.load_config(folder))
                return kind(kind.config_class.from_pretrained(folder))
        variant = "fp16" if any(folder.glob("*.fp16.safetensors")) else None
        dtype = {"torch_dtype" if is_diffusers else "dtype": self.dtype}
        return kind.from_pretrained(folder, variant=variant, **dtype)

    def inputs(self, job: Job, network: str) -> list[torch.Tensor]:
        return [self.tensor(array) for array in inputs(job, network)]

    def tensor(self, array: Array) -> torch.Tensor:
        x = torch.from_numpy(array).to("meta" if self.hollow else "cpu")
        if x.ndim > 1 and x.is_floating_point():  # A timestep needs its bits.
            x = x.to(self.dtype)
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


class Denoiser(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, job: Job, load: Loader) -> None:
        super().__init__()
        self.unet = load(diffusers.UNet2DConditionModel, Path(job.folder, "unet"))
        self.controlnet = job.controlnet and load(diffusers.ControlNetModel, Path(job.controlnet))

    def forward(self, *arguments: torch.Tensor) -> torch.Tensor:
        common, rest = arguments[:3], arguments[3:]
        options: dict[str, Any] = {"return_dict": False}
        if self.unet.config.addition_embed_type:
            options["added_cond_kwargs"] = {"text_embeds": rest[0], "time_ids": rest[1]}
        if self.controlnet:
            down, middle = self.controlnet(*common, rest[-1], **options)
            options["down_block_additional_residuals"] = down
            options["mid_block_additional_residual"] = middle
        return self.unet(*common, **options)[0]


class Text(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, job: Job, load: Loader) -> None:
        super().__init__()
        self.clip = load(transformers.CLIPTextModel, Path(job.folder, "text_encoder"))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.clip(ids, return_dict=False)[0]


class Classifier(torch.nn.Module):  # type: ignore[misc]
    """With new weights."""

    def __init__(self, job: Job, load: Loader) -> None:
        super().__init__()
        config = transformers.AutoConfig.from_pretrained(job.folder)
        self.model = getattr(transformers, config.architectures[0])(config).to(load.dtype)

    def forward(self, *arguments: torch.Tensor) -> torch.Tensor:
        return self.model(*arguments, return_dict=False)[0]


def _decoder(job: Job, load: Loader) -> torch.nn.Module:
    vae = load(diffusers.AutoencoderKL, Path(job.folder, "vae"))
    return torch.nn.Sequential(vae.post_quant_conv, vae.decoder)


def build(job: Job, network: str, load: Loader) -> torch.nn.Module:
    """Frozen, and in its mode for inference."""
    makers = {"unet": Denoiser, "text": Text, "decoder": _decoder, "classifier": Classifier}
    return makers[network](job, load).eval().requires_grad_(False)
