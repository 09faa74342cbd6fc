"""Times one round of LoRA training with PEFT: python -m bench.peft_peer FOLDER THREADS"""

import json
import sys
from pathlib import Path

import peft
import torch
from diffusers import DDPMScheduler, UNet2DConditionModel

from .pytorch_peer import channels_last
from .workload import LORA_RANK, Workload, warm_seconds


def add_lora(unet: UNet2DConditionModel) -> None:
    """On every layer of its transformers, as Sfumato and kohya's trainer have it."""
    layers = [
        name
        for name, layer in unet.named_modules()
        if ".attentions." in name and isinstance(layer, torch.nn.Linear | torch.nn.Conv2d)
    ]
    unet.add_adapter(peft.LoraConfig(r=LORA_RANK, lora_alpha=LORA_RANK, target_modules=layers))


def adapted_unet(folder: Path) -> torch.nn.Module:
    unet = UNet2DConditionModel.from_pretrained(folder / "unet").requires_grad_(False)
    add_lora(unet)
    return unet.to(memory_format=torch.channels_last).train()


def main(folder: Path, threads: int) -> None:
    torch.set_num_threads(threads)
    unet = adapted_unet(folder)
    scheduler = DDPMScheduler.from_pretrained(folder / "scheduler")
    weights = [weight for weight in unet.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=1e-4)
    latent, text = channels_last(Workload(folder).training_inputs())

    def step() -> None:
        noise = torch.randn_like(latent)
        timestep = torch.randint(len(scheduler), (1,))
        prediction = unet(scheduler.add_noise(latent, noise, timestep), timestep, text).sample
        torch.nn.functional.mse_loss(prediction, noise).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        optimizer.zero_grad()

    trained = sum(weight.numel() for weight in weights)
    print(json.dumps({"step": warm_seconds(step), "trained": trained}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
