"""Teaches a ResNet or a MobileNetV2 a folder of pictures, or a BERT a table of texts."""

import argparse
import csv
import hashlib
import random
from pathlib import Path

import sfumato as sf
from sfumato.nn import functional as F

BATCH_SIZE = 16
MAX_TOKENS = 128
PICTURES = {".png", ".jpg", ".jpeg", ".webp"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a folder or a hub id")
parser.add_argument("data", type=Path, help="a folder for each class, or a CSV file of text,label")
parser.add_argument("output", type=Path)
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--lr", type=float, help="1e-4 for pictures and 2e-5 for texts")
arguments = parser.parse_args()
data, output = arguments.data, arguments.output
if (output / "config.json").exists() and not (output / "state.safetensors").exists():
    parser.error(f"{output} holds another model: choose a new folder")

if data.is_dir():
    files = sorted(file for file in data.glob("*/[!.]*") if file.suffix.lower() in PICTURES)
    examples = [(str(file), file.parent.name) for file in files]
else:
    with data.open(encoding="utf-8-sig", newline="") as table:
        rows = [row for row in csv.reader(table) if row]
    if rows[:1] != [["text", "label"]] or any(len(row) != 2 for row in rows):
        parser.error(f"{data} must start with text,label and have two fields on every line")
    examples = [(text, label) for text, label in rows[1:]]
labels = sorted({label for _, label in examples})

sf.manual_seed(0)
model: sf.models.ImageClassifier | sf.models.TextClassifier
if data.is_dir():
    model = sf.models.ImageClassifier(arguments.model, labels=labels)
else:
    model = sf.models.TextClassifier(arguments.model, labels=labels)
    length = min(model.prepare([text for text, _ in examples])[0].shape[1], MAX_TOKENS)


def batch(number: int) -> list[sf.Tensor]:
    subjects, names = zip(*random.Random(number).choices(examples, k=BATCH_SIZE), strict=True)
    targets = sf.tensor([labels.index(name) for name in names])
    if isinstance(model, sf.models.ImageClassifier):
        return [model.prepare(subjects), targets]
    return [*model.prepare(subjects, length), targets]


rate = arguments.lr or (1e-4 if data.is_dir() else 2e-5)
trainer = sf.Trainer(
    model.train(),
    lambda model, batch: F.cross_entropy(model(*batch[:-1]), batch[-1]),
    batch,
    sf.optim.AdamW(model.parameters()),
    folder=output,
    steps=arguments.steps,
    schedule=sf.optim.Schedule(rate, warmup_steps=10),
    fingerprint={
        "the model": arguments.model,
        "the data": hashlib.sha256(repr(examples).encode()).hexdigest()[:12],
    },
)
trainer.run(
    on_step=lambda now: print(f"step {now.step}  loss {now.loss:.4f}"),
    on_save=lambda step: model.save(output, trainer.state_dict()),
)
