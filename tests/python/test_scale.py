"""At ten times the usual size, memory and work grow no faster than the job."""

import json
import shutil

import program
import pytest
import training
from peak_memory import run_measured
from PIL import Image
from seeded import SD1, tiny
from serving import png

pytestmark = pytest.mark.slow

MEBIBYTE = 1 << 20
QUICK = {"size": "16x16", "steps": 1, "threads": 1, "json": True}


@pytest.fixture
def model(folder_of):
    return folder_of(tiny(SD1))


def measured(command):
    output, peak = run_measured(command)
    return json.loads(output), peak


def test_1000_images_take_the_memory_of_100(model, tmp_path):
    (_, few), (report, many) = (
        measured(program.generate_command(model, "fox", count=count, output=tmp_path, **QUICK))
        for count in (100, 1000)
    )
    assert len(set(report["images"])) == 1000
    assert many < few + 4 * MEBIBYTE


def test_a_prompt_file_holds_one_lines_adapter_at_a_time(model, tmp_path):
    photos = training.write_images(tmp_path / "photos", [(16, 16)], ["a cat"])
    training.report(photos, model, tmp_path / "cat", size=16, steps=1)
    peaks = []
    for count in (10, 100):
        lines = tmp_path / "sweep.txt"
        lines.write_text("".join(f"cat <lora:cat:{i / count}>\n" for i in range(1, count + 1)))
        options = QUICK | {"lora_dir": tmp_path / "cat", "dry_run": True}
        peaks.append(measured(program.generate_command(model, f"--prompts={lines}", **options))[1])
    assert peaks[1] < peaks[0] + 4 * MEBIBYTE


def write_set(folder, count):
    """Folders of ten, each with its table. Pictures and captions come round again after 100."""
    pictures = [png(Image.new("RGB", (16, 16), (i, 0, 0))) for i in range(100)]
    for first in range(0, count, 10):
        part = folder / f"part {first}"
        part.mkdir(parents=True)
        numbers = range(first % 100, first % 100 + 10)
        for i in numbers:
            (part / f"{i}.png").write_bytes(pictures[i])
        (part / "metadata.csv").write_text("".join(f"{i}.png,thing {i}\n" for i in numbers))
    return folder


def test_50000_training_images_take_under_2_kilobytes_each(model, tmp_path):
    peaks = []
    for count in (5000, 50_000):
        data, output = write_set(tmp_path / "data", count), tmp_path / f"run-{count}"
        report, peak = measured(training.command(data, model, output, **QUICK))
        assert report["images"] == count
        assert peak < 1.1 * report["peak_bytes"]
        assert len(list((output / "cache").glob("*.safetensors"))) == 100 + 101  # With "".
        peaks.append(peak)
        shutil.rmtree(data)
    assert peaks[1] - peaks[0] < 45_000 * 2000


def test_memory_is_linear_in_the_pixels_up_to_2048x2048(folder_of, tmp_path):
    """Attention is at the lowest level only, since its time is quadratic by nature."""
    blocks = {"down_block_types": ["DownBlock2D"] * 4, "up_block_types": ["UpBlock2D"] * 4}
    model = folder_of(tiny(SD1).changed(unet=blocks))
    peaks = []
    for side in (16, 512, 2048):
        options = QUICK | {"size": f"{side}x{side}", "output": tmp_path / "fox.png", "cfg": 1}
        report, peak = measured(program.generate_command(model, "fox", **options))
        assert peak < 1.1 * report["peak_bytes"]
        peaks.append(peak)
    with Image.open(tmp_path / "fox.png") as image:
        assert image.size == (2048, 2048)
    assert peaks[2] - peaks[0] < 1.25 * 16 * (peaks[1] - peaks[0])
