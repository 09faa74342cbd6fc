"""Training on PyTorch, as diffusers' scripts do it: autocast, with the frozen weights narrow."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import peft
import torch

from . import networks
from .job import Job, Measurement, answer
from .pytorch_peer import set_up
from .workload import LORA_RANK, warm_seconds

type Loss = Callable[[], torch.Tensor]


def _adapted_layers(unet: Any) -> list[str]:
    """Every layer of its transformers, as Sfumato and kohya's trainer have it."""
    return [
        name
        for name, layer in unet.named_modules()
        if ".attentions." in name and isinstance(layer, torch.nn.Linear | torch.nn.Conv2d)
    ]


def add_lora(unet: Any) -> None:
    layers = _adapted_layers(unet)
    unet.add_adapter(peft.LoraConfig(r=LORA_RANK, lora_alpha=LORA_RANK, target_modules=layers))


def _add_lokr(unet: Any) -> None:
    config = peft.LoKrConfig(r=LORA_RANK, alpha=LORA_RANK, target_modules=_adapted_layers(unet))
    peft.inject_adapter_in_model(config, unet)


def _add_word(text: Any) -> torch.nn.Parameter:
    """One new vector, which is less work than the whole table that diffusers' script updates."""
    table = text.clip.get_input_embeddings()
    word = torch.nn.Parameter(table.weight[:1].float().clone())

    def put_second(_layer: object, _ids: object, vectors: torch.Tensor) -> torch.Tensor:
        words = word.to(vectors.dtype).expand(len(vectors), 1, -1)
        return torch.cat([vectors[:, :1], words, vectors[:, 2:]], 1)

    table.register_forward_hook(put_second)
    return word


def objective(job: Job, load: networks.Loader, *, compiled: bool = False) -> tuple[Loss, list[Any]]:
    """The loss, and the weights that are trained."""
    name = "classifier" if job.task == "fit" else "unet"
    trains_all = job.task == "fit" or job.method == "full"
    if trains_all:
        load = replace(load, dtype=torch.float32)
    network = networks.build(job, name, load).requires_grad_(trains_all)
    if not trains_all and job.method != "embedding":
        (add_lora if job.method == "lora" else _add_lokr)(network.unet)
    network.train().to(memory_format=torch.channels_last)
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    for weight in weights:
        weight.data = weight.data.float()
    arguments = load.inputs(job, name)
    if job.method == "embedding":
        text, ids = networks.build(job, "text", load), load.inputs(job, "text")
        weights.append(_add_word(text))
    if compiled:
        network = torch.compile(network, dynamic=False)

    def loss() -> torch.Tensor:
        if job.method == "embedding":
            arguments[2] = text(*ids)
        result = network(*arguments).float()
        if job.task == "fit":
            return torch.nn.functional.cross_entropy(result, result.new_zeros(job.batch).long())
        return torch.nn.functional.mse_loss(result, torch.randn_like(result))

    return loss, weights


def measure(job: Job, variant: str) -> Measurement:
    load, how = set_up(job, variant)
    loss, weights = objective(job, load, compiled=variant == "compiled")
    optimizer = torch.optim.AdamW(weights, lr=1e-6, fused=True)

    def step() -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=load.dtype == torch.bfloat16):
            value = loss()
        value.backward()
        if job.task == "train":
            torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        optimizer.zero_grad()

    trained = sum(weight.numel() for weight in weights) if job.task == "train" else 0
    return Measurement(warm_seconds(step, job.steps), how, trained=trained)


if __name__ == "__main__":
    answer(measure)
