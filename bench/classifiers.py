"""Times ResNet-50, MobileNetV2 and BERT-base beside transformers on PyTorch."""

import argparse
import os
import subprocess
import tempfile
import time
import timeit
from typing import Any

import torch
import transformers

from .job import PROGRAMS
from .report import cpu_name

_PROGRAM = PROGRAMS / "time_classifier"

# The class, the settings that are not its defaults, and a picture's side or a text's tokens.
_MODELS: dict[str, tuple[str, dict[str, float], int]] = {
    "resnet": ("ResNetForImageClassification", {"num_labels": 1000}, 224),
    "mobilenet": (
        "MobileNetV2ForImageClassification",
        {"num_labels": 1001, "classifier_dropout_prob": 0.2, "tf_padding": False},
        224,
    ),
    "bert": ("BertForSequenceClassification", {}, 128),
}


def described(name: str) -> tuple[Any, int]:
    """Its config, and its usual size."""
    class_name, settings, size = _MODELS[name]
    kind = getattr(transformers, class_name)
    return kind.config_class(architectures=[class_name], **settings), size


def _pytorch_seconds(model: Any, job: str, batch: int, size: int, runs: int) -> float:
    if model.main_input_name == "pixel_values":
        model.to(memory_format=torch.channels_last)
        inputs = [torch.randn(batch, 3, size, size).contiguous(memory_format=torch.channels_last)]
    else:
        ids = torch.arange(batch * size).reshape(batch, size) + 1
        inputs = [ids, ids != 0]
    labels = torch.zeros(batch, dtype=torch.int64)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-6, fused=True)

    def infer() -> None:
        with torch.inference_mode():
            model(*inputs)

    def train() -> None:
        optimizer.zero_grad()
        model(*inputs, labels=labels).loss.backward()
        optimizer.step()

    model.train(job == "train")
    return min(timeit.repeat(train if job == "train" else infer, number=1, repeat=runs + 1)[1:])


def _sfumato(config: Any, job: str, *numbers: int) -> str:
    time.sleep(0.5)  # Lets PyTorch's threads stop spinning.
    with tempfile.TemporaryDirectory() as folder:
        config.save_pretrained(folder)
        command = [str(_PROGRAM), f"{folder}/config.json", job, *map(str, numbers)]
        return subprocess.check_output(command, text=True)


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./run bench classifiers", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=_MODELS, default=list(_MODELS))
    parser.add_argument("--batch", type=int, default=8, help="default: 8")
    parser.add_argument("--size", type=int, help="default: 224 pixels a side, or 128 tokens")
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--threads", type=int, default=os.process_cpu_count())
    parser.add_argument("--profile", action="store_true", help="list Sfumato's kernels instead")
    arguments = parser.parse_args(words)
    batch, rounds, threads = arguments.batch, arguments.rounds, arguments.threads
    if min(batch, rounds, threads) < 1 or (arguments.size is not None and arguments.size < 1):
        parser.error("--batch, --size, --rounds and --threads must be positive")
    torch.set_num_threads(threads)

    if not arguments.profile:
        print(f"{cpu_name()}; threads: {threads}; batch: {batch}; best of {rounds}")
        print(f"torch {torch.__version__}, transformers {transformers.__version__}\n")
        print(
            "| Model | Job | Sfumato (s) | PyTorch (s) | PyTorch / Sfumato |\n" + "|---" * 5 + "|"
        )
    for name in arguments.models:
        config, usual_size = described(name)
        size = arguments.size or usual_size
        kind = getattr(transformers, config.architectures[0])
        for job in ("infer", "train"):
            if arguments.profile:
                print(f"{name}, {job}\n{_sfumato(config, job, batch, size, threads, 0)}")
                continue
            ours = float(_sfumato(config, job, batch, size, threads, rounds))
            peer = _pytorch_seconds(kind(config), job, batch, size, rounds)
            print(f"| {name} | {job} | {ours:.4f} | {peer:.4f} | {peer / ours:.2f}x |", flush=True)
