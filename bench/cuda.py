"""Times Sfumato beside PyTorch on a GPU, in 16 bits: ./run bench cuda [sd1|sdxl]... [--compile]

Each figure is printed as soon as it is known, so a run that is cut short still tells something.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from diffusers import UNet2DConditionModel

from tests.python import seeded

from .peft_peer import add_lora
from .workload import LORA_RANK, Workload, seconds

PROGRAM = Path(__file__).parents[1] / "build/bin/sfumato"
MODELS = {"sd1": seeded.SD1, "sdxl": seeded.SDXL}
STEPS = 30
WARM_STEPS = 5


def sfumato(*arguments: object, cache: Path) -> dict[str, Any]:
    command = [str(word) for word in (PROGRAM, *arguments, "--device", "cuda", "--json")]
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    result = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=environment)
    report: dict[str, Any] = json.loads(result.stdout)
    return report


def our_step(name: str, folder: Path, scratch: Path) -> float:
    options = ["--model", folder, "--steps", STEPS, "--sampler", "euler", "-o", scratch / "a.png"]
    report: dict[str, Any] = {}

    def generate() -> None:
        report.update(sfumato("generate", "a fox", "--quiet", *options, cache=scratch))

    for caches in ("cold", "warm"):
        print(f"{name}: first image with {caches} caches: {seconds(generate):.1f} s")
    peaks = (report[key] >> 20 for key in ("peak_bytes", "measured_peak_bytes"))
    print("{}: {} MiB predicted, {} MiB taken".format(name, *peaks))
    return float(statistics.median(report["seconds"]["steps"][WARM_STEPS:]))


def our_training_step(folder: Path, scratch: Path, *options: str) -> float:
    data, output = scratch / "data", Path(tempfile.mkdtemp(dir=scratch)) / "lora"
    data.mkdir(exist_ok=True)
    Workload(folder).image().save(data / "0.png")
    settings = ["--rank", LORA_RANK, "--steps", STEPS, "--sample-every", 0, "--quiet", *options]
    sfumato(
        *("train", data, "--model", folder, "--instance-prompt", "a fox", "-o", output, *settings),
        cache=scratch,
    )
    log = [json.loads(line) for line in (output / "log.jsonl").read_text().splitlines()]
    return float(statistics.median(step["seconds"] for step in log[WARM_STEPS:]))


def median_seconds(step: Callable[[], object]) -> float:
    def whole() -> None:
        step()
        torch.cuda.synchronize()

    return statistics.median([seconds(whole) for _ in range(STEPS)][WARM_STEPS:])


def peer(folder: Path, dtype: torch.dtype, batch: int) -> tuple[Any, dict[str, Any]]:
    """Diffusers' UNet, and the arguments of one call."""
    unet = UNet2DConditionModel.from_pretrained(folder / "unet", torch_dtype=dtype)
    unet.requires_grad_(False).to("cuda", memory_format=torch.channels_last)

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(batch, *shape, device="cuda", dtype=dtype)

    side = unet.config.sample_size
    arguments: dict[str, Any] = {
        "sample": normal(4, side, side).contiguous(memory_format=torch.channels_last),
        "timestep": torch.tensor([501], device="cuda"),
        "encoder_hidden_states": normal(77, unet.config.cross_attention_dim),
    }
    if unet.config.addition_embed_type:
        arguments["added_cond_kwargs"] = {"text_embeds": normal(1280), "time_ids": normal(6)}
    return unet, arguments


def peer_step(folder: Path, *, compiled: bool) -> float:
    unet, arguments = peer(folder, torch.float16, batch=2)
    call = torch.compile(unet, mode="reduce-overhead") if compiled else unet
    with torch.no_grad():
        return median_seconds(lambda: call(**arguments))


def peer_training_step(folder: Path) -> float:
    unet, arguments = peer(folder, torch.bfloat16, batch=1)
    add_lora(unet)
    weights = [weight for weight in unet.parameters() if weight.requires_grad]
    for weight in weights:
        weight.data = weight.data.float()
    optimizer = torch.optim.AdamW(weights, lr=1e-4, fused=True)

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            prediction = unet(**arguments).sample.float()
        torch.nn.functional.mse_loss(prediction, torch.randn_like(prediction)).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        optimizer.zero_grad()

    return median_seconds(step)


def compare(what: str, ours: float, theirs: float) -> None:
    torch.cuda.empty_cache()
    print(f"{what}: {1e3 * ours:.1f} ms against {1e3 * theirs:.1f} ms, {theirs / ours:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="sd1 or sdxl (default: both)")
    parser.add_argument(
        "--compile",
        action="store_true",
        help="time only the step, beside torch.compile, which takes minutes for each model",
    )
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model {unknown.pop()}")
    if not torch.cuda.is_available():
        raise SystemExit("The peer needs a PyTorch for CUDA: docs/gpu.md says how to run with one.")
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for name in options.models or MODELS:
        folder = seeded.build(MODELS[name].stored_as("float16"), seeded.cache_directory())
        with tempfile.TemporaryDirectory() as path:
            scratch = Path(path)
            ours = our_step(name, folder, scratch)
            mode = "compiled" if options.compile else "eager"
            compare(f"{name}: step, {mode}", ours, peer_step(folder, compiled=options.compile))
            if options.compile:
                continue
            theirs = peer_training_step(folder)
            compare(f"{name}: LoRA step, PEFT", our_training_step(folder, scratch), theirs)
            lean = our_training_step(folder, scratch, "--max-memory", "8G")
            compare(f"{name}: LoRA step in 8 GiB, PEFT", lean, theirs)


if __name__ == "__main__":
    main()
