"""Runs the programs under test as a user would."""

import json
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[2]
BINARIES = ROOT / "build/bin"
PROGRAM = BINARIES / "sfumato"


def generate_command(folder, prompt, **options):
    """`max_memory="1G"` becomes `--max-memory 1G`; True is a bare flag and None is left out.

    A list repeats its option.
    """
    command = [str(PROGRAM), "generate", prompt, "--model", str(folder)]
    for name, values in options.items():
        for value in values if isinstance(values, list) else [values]:
            if value is not None:
                command.append("-o" if name == "output" else "--" + name.replace("_", "-"))
                command += [] if value is True else [str(value)]
    return command


def run_generate(folder, prompt, **options):
    command = generate_command(folder, prompt, **options)
    return subprocess.run(command, capture_output=True, text=True, check=False)


def report(folder, prompt, **options):
    """What a successful `generate --json` prints."""
    result = run_generate(folder, prompt, json=True, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def generate(folder, prompt, output, **options):
    """The images that the program writes to the directory `output`, in the order of their seeds.

    They are in f32 unless another precision is given, as the references' are.
    """
    output.mkdir(exist_ok=True)
    result = run_generate(folder, prompt, output=output, **({"precision": "f32"} | options))
    assert result.returncode == 0, result.stderr
    return read_images(result.stdout.splitlines())


def read_images(paths):
    return [np.asarray(Image.open(path)) for path in paths]
