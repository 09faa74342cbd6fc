"""What every engine is asked to do, and how a peer's process is told it and answers."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Self

ROOT = Path(__file__).parents[1]
PROGRAMS = ROOT / "build/bin"

PROMPT = "a fox"
GUIDANCE = 7.5

type Task = Literal[
    "step",  # one guided call of the UNet
    "decode",  # one call of the VAE's decoder
    "image",  # a new process, until it has written a PNG and ended
    "start",  # a new process, until the end of its first step
    "python",  # an image from a model that is open
    "http",  # the same, from a server
    "train",  # one step of fine-tuning
    "classify",  # a batch through a classifier
    "fit",  # one step of a classifier's training
    "read",  # a batch through ABINet
]


@dataclass(frozen=True)
class Job:
    task: Task
    model: str = "sd1"
    width: int = 0  # 0 is the model's own
    height: int = 0
    batch: int = 1
    steps: int = 4  # Where steps are timed, the first is left out and the best of the rest counts.
    add_on: Literal["", "mask", "control", "lora"] = ""
    method: Literal["lora", "lokr", "full", "embedding"] = "lora"
    precision: str = "auto"  # Sfumato's. The peers keep their fastest floating-point one.
    max_memory: int = 0  # in bytes; 0 is what is free
    threads: int = 0  # 0 is the command line's
    with_error: bool = False  # whether the step's result is compared with PyTorch's in fp32

    # Preparation fills these in.
    folder: str = ""
    controlnet: str = ""
    store: str = ""  # for what is made from the folder: conversions, compiled code
    operations: float = 0  # in products, by the direct method; 0 if they were not counted

    @property
    def is_whole_process(self) -> bool:
        return self.task in ("image", "start")

    def stored(self, name: str) -> Path:
        return Path(self.store) / name

    @property
    def single_file(self) -> Path:
        return self.stored("model.safetensors")

    @property
    def lora_file(self) -> Path:
        return self.stored("lora/lora.safetensors")

    @property
    def reference_file(self) -> Path:
        return self.stored(f"reference-{self.width}x{self.height}x{self.batch}.npy")

    def picture_file(self, name: Literal["image", "mask"]) -> Path:
        return self.stored(f"{name}-{self.width}x{self.height}/{name}.png")

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


@dataclass(frozen=True)
class Measurement:
    seconds: float
    how: str = ""  # the precision and the variant
    peak_bytes: int = 0
    error: float | None = None  # relative, in the L2 norm
    trained: int = 0  # The count of weights, which must be the same for all engines.


def tell(measurement: Measurement) -> None:
    """On a line of its own, the last, since libraries print too."""
    print(f"\n{json.dumps(asdict(measurement))}", flush=True)


def answer(measure: Callable[[Job, str], Measurement]) -> None:
    """The main function of a module that is run as: python -m MODULE JOB VARIANT"""
    tell(measure(Job.from_json(sys.argv[1]), sys.argv[2]))
