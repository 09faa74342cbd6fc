"""Teaches a ResNet or a MobileNetV2 a folder of pictures, or a BERT a table of texts."""

import argparse
import csv
import hashlib
import random
from collections import defaultdict
from pathlib import Path

import sfumato as sf
from sfumato.nn import functional as F

BATCH_SIZE = 16
MAX_TOKENS = 128
HEAD_RATE_FACTOR = 10  # The head starts from nothing, so it learns faster than the body.
NOT_PICTURES = {"Thumbs.db", "desktop.ini"}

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
if not data.exists():
    parser.error(f"there is no {data}")

examples: defaultdict[str, list[str]] = defaultdict(list)
digest = hashlib.sha256()
if data.is_dir():
    for file in sorted(data.glob("[!.]*/[!.]*")):
        if file.name not in NOT_PICTURES and not file.with_name("state.safetensors").exists():
            examples[file.parent.name].append(str(file))
            digest.update(file.parent.name.encode() + file.read_bytes())
else:
    with data.open(encoding="utf-8-sig", newline="") as table:
        rows = [row for row in csv.reader(table) if row]
    if rows[:1] != [["text", "label"]] or any(len(row) != 2 for row in rows):
        parser.error(f"{data} must start with text,label and have two fields on every line")
    for text, label in rows[1:]:
        examples[label].append(text)
    digest.update(repr(rows).encode())
labels = sorted(examples)
everything = [subject for label in labels for subject in examples[label]]

sf.manual_seed(0)
model: sf.models.ImageClassifier | sf.models.TextClassifier
if data.is_dir():
    model = sf.models.ImageClassifier(arguments.model, labels=labels)
    for subject in everything:  # A damaged picture would otherwise end the run half way.
        model.prepare([subject])
else:
    model = sf.models.TextClassifier(arguments.model, labels=labels)
    length = min(model.prepare(everything)[0].shape[1], MAX_TOKENS)


def batch(number: int) -> list[sf.Tensor]:
    """Each label is drawn equally often."""
    dice = random.Random(number)
    targets = dice.choices(range(len(labels)), k=BATCH_SIZE)
    subjects = [dice.choice(examples[labels[target]]) for target in targets]
    if isinstance(model, sf.models.ImageClassifier):
        return [model.prepare(subjects), sf.tensor(targets)]
    return [*model.prepare(subjects, length), sf.tensor(targets)]


rate = arguments.lr or (1e-4 if data.is_dir() else 2e-5)
body = [each for name, each in model.named_parameters() if not name.startswith("classifier.")]
head = [each for name, each in model.named_parameters() if name.startswith("classifier.")]
groups: list[dict[str, object]] = [
    {"params": body},
    {"params": head, "lr": HEAD_RATE_FACTOR * rate},
]
trainer = sf.Trainer(
    model.train(),
    lambda model, batch: F.cross_entropy(model(*batch[:-1]), batch[-1]),
    batch,
    sf.optim.AdamW(groups, rate),
    folder=output,
    steps=arguments.steps,
    schedule=sf.optim.Schedule(rate, warmup_steps=10),
    fingerprint={"the model": arguments.model, "the data": digest.hexdigest()[:12]},
)
trainer.run(
    on_step=lambda now: print(f"step {now.step}  loss {now.loss:.4f}"),
    on_save=lambda step: model.save(output, trainer.state_dict()),
)
