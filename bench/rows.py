"""The rows of the table."""

from dataclasses import dataclass, replace

from .job import Job


@dataclass(frozen=True)
class Row:
    title: str
    job: Job
    beside: str = ""  # a row whose job Sfumato does too in each round, to compare it with itself


_STEP = Job("step")
_TRAINING = Job("train", steps=3)
_GIBIBYTE = 1 << 30

ROWS = {
    "step": Row("SD 1.5 step, 512x512", replace(_STEP, with_error=True)),
    "int8": Row(
        "SD 1.5 step, `--precision int8`",
        Job("step", precision="int8", with_error=True),
        beside="step",
    ),
    "odd": Row("SD 1.5 step, 520x776", Job("step", width=520, height=776), beside="step"),
    "batch": Row("SD 1.5 step, batch 4", Job("step", batch=4, steps=3), beside="step"),
    "sd2": Row("SD 2.1 step, 768x768", Job("step", "sd2", steps=3)),
    "sdxl": Row("SDXL step, 1024x1024", Job("step", "sdxl", steps=2)),
    "decode": Row("VAE decode, 512x512", Job("decode")),
    "inpaint": Row("SD 1.5 inpainting step", Job("step", "sd1-inpaint", add_on="mask")),
    "control": Row("SD 1.5 step with a ControlNet", Job("step", add_on="control")),
    "lora": Row("SD 1.5 step with a LoRA", Job("step", add_on="lora")),
    "memory": Row(
        "SD 1.5 step, `--max-memory 2.5G`",
        Job("step", max_memory=int(2.5 * _GIBIBYTE)),
        beside="step",
    ),
    "thread": Row("SD 1.5 step, one thread", Job("step", threads=1, steps=3), beside="step"),
    "start": Row("SD 1.5, from launch through the first step", Job("start", steps=1)),
    "image": Row("SD 1.5 image, 20 steps, the whole command", Job("image", steps=20)),
    "python": Row("SD 1.5 image, 4 steps, from Python", Job("python")),
    "http": Row("SD 1.5 image, 4 steps, over HTTP", Job("http")),
    "train": Row("SD 1.5 training step, LoRA", _TRAINING),
    "train-lokr": Row("SD 1.5 training step, LoKr", replace(_TRAINING, method="lokr")),
    "train-full": Row("SD 1.5 training step, full", replace(_TRAINING, method="full")),
    "train-embedding": Row(
        "SD 1.5 training step, embedding", replace(_TRAINING, method="embedding")
    ),
    "abinet": Row("ABINet, 16 words", Job("read", "abinet", batch=16)),
    **{
        model + suffix: Row(f"{title} {activity}, batch 8", replace(job, model=model))
        for model, title in [
            ("resnet", "ResNet-50"),
            ("mobilenet", "MobileNetV2"),
            ("bert", "BERT-base"),
        ]
        for suffix, activity, job in [
            ("", "inference", Job("classify", batch=8, steps=11)),
            ("-train", "training step", Job("fit", batch=8, steps=6)),
        ]
    },
}

GROUPS = {"generate": ["step", "decode"], "all": list(ROWS)}
