#!/usr/bin/env python
"""Checks that each of the given files in src/sfumato includes only from the layers above it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Folders on one line are peers, and may not include each other.
LAYERS = [
    ["core"],
    ["ops"],
    ["autodiff"],
    ["compiler"],
    ["backend"],
    ["devices"],
    ["formats"],
    ["nn", "optim"],
    ["text"],
    ["models"],
    ["train"],
    ["diffusion", "ocr"],
]
# A back end sees ops one at a time, and knows nothing of gradients or passes.
NARROWER = {"backend": {"core", "ops"}}


def allowed_in(folder: str) -> set[str] | None:
    above: set[str] = set()
    for layer in LAYERS:
        if folder in layer:
            return NARROWER.get(folder, above) | {folder}
        above.update(layer)
    return None


def faults(file: Path) -> Iterator[str]:
    if file.parts[:2] != ("src", "sfumato"):
        return
    folder = file.parts[2]
    allowed = allowed_in(folder)
    if allowed is None:
        yield f"{file}: {folder} has no place among the layers of {Path(__file__).name}"
        return
    for number, line in enumerate(file.read_text("utf-8").splitlines(), 1):
        include = re.match(r'\s*#\s*include\s*["<](?:sfumato|\.\.)/(\w+)/', line)
        if include and include[1] not in allowed:
            yield f"{file}:{number}: {folder}/ may not include {include[1]}/"


if __name__ == "__main__":
    sys.exit("\n".join(fault for name in sys.argv[1:] for fault in faults(Path(name))) or 0)
