"""Pictures of words, and the commands that read them, for the tests of `sfumato ocr`."""

import json
import subprocess

import lmdb
from PIL import Image, ImageDraw, ImageFont
from program import BINARIES, PROGRAM
from safetensors.numpy import load_file, save_file

TINY = {
    "max_length": 5,
    "size": "32x8",
    "stem_width": 8,
    "stage_widths": [32],
    "stage_depths": [1],
    "stage_strides": [2],
    "key_width": 8,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "vision_layers": 1,
    "language_layers": 1,
    "rounds": 2,
}


def sfumato(*arguments):
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def report(*arguments):
    result = sfumato(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments, status=1):
    result = sfumato(*arguments)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    return result.stderr


def probe(model, folder, precision="f32", **inputs):
    save_file(inputs, folder / "in.safetensors")
    files = [model, folder / "in.safetensors", folder / "out.safetensors"]
    subprocess.run([BINARIES / "abinet_probe", *files, precision], check=True)
    return load_file(files[2])


def draw(word, size=(48, 16)):
    picture = Image.new("RGB", size, (250, 240, 200))
    font = ImageFont.load_default(size[1] * 0.8)
    ImageDraw.Draw(picture).text((1, 0), word, (20, 30, 90), font)
    return picture


def write_folder(folder, words, size=(48, 16)):
    """0.png, 1.png and so on, with a gt.txt."""
    folder.mkdir(parents=True)
    for number, word in enumerate(words):
        draw(word, size).save(folder / f"{number}.png")
    (folder / "gt.txt").write_text("".join(f"{i}.png\t{word}\n" for i, word in enumerate(words)))
    return folder


def write_lmdb(folder, samples, changes=None):
    """From pairs of a file's bytes and a word. A change to None removes its key."""
    values = {"num-samples": str(len(samples)).encode()}
    for number, (picture, word) in enumerate(samples, 1):
        values |= {f"image-{number:09}": picture, f"label-{number:09}": word.encode()}
    folder.mkdir(parents=True)
    with (
        lmdb.open(str(folder), map_size=1 << 40, sync=False) as store,
        store.begin(write=True) as table,
    ):
        for key, value in (values | (changes or {})).items():
            if value is not None:
                table.put(key.encode(), value)
    return folder
