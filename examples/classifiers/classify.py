"""Prints the likeliest labels: ./run python classify.py pictures|texts MODEL SUBJECT..."""

import argparse

import sfumato as sf

SHOWN = 5

parser = argparse.ArgumentParser(description="Says what class each picture or text is in.")
parser.add_argument("kind", choices=["pictures", "texts"])
parser.add_argument("model", help="a folder or a hub id")
parser.add_argument("subjects", nargs="+", help="picture files, or texts")
arguments = parser.parse_args()

model: sf.models.ImageClassifier | sf.models.TextClassifier
if arguments.kind == "pictures":
    model = sf.models.ImageClassifier(arguments.model)
    inputs = [model.prepare(arguments.subjects)]
else:
    model = sf.models.TextClassifier(arguments.model)
    inputs = list(model.prepare(arguments.subjects))

logits = sf.compile(model.freeze())(*inputs)
for subject, row in zip(arguments.subjects, logits.softmax(1).tolist(), strict=True):
    print(subject)
    for probability, label in sorted(zip(row, model.labels, strict=True), reverse=True)[:SHOWN]:
        print(f"  {100 * probability:5.1f}%  {label}")
