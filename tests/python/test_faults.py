"""Each command that writes, when the disk, the cache, a pipe or another run lets it down.

None loses finished work or leaves a file that looks whole. test_hub.py has broken downloads.
"""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import program
import pytest
import training
import words
from PIL import Image
from serving import wait_for
from small_disk import small_disk
from words import sfumato

PICTURE = ["--model", "starter", "--size", "32x32", "--steps", 1, "--seed", 7, "--threads", 1]
TRAINERS = ["train", "ocr"]
WRITERS = ["generate", *TRAINERS, "file", "folder", "onnx"]


def write_inputs(folder):
    training.write_images(folder / "photos", [(32, 32)] * 2, ["a cat", "a dog"])
    words.write_folder(folder / "words", ["cat", "dog"])
    (folder / "tiny.json").write_text(json.dumps(words.TINY))
    return folder


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("inputs"))


def job(kind, inputs, out, steps=2, model="starter"):
    """The arguments of a short job that writes only below `out`."""
    run = ["-o", out / "run", "--steps", steps, "--threads", 1]
    lora = ["--model", model, "--size", 32, "--validate-every", 0, "--sample-every", 0]
    lora += ["--text-encoders=false"]  # So that captions are cached.
    reader = ["--architecture", inputs / "tiny.json", "--batch", 2]
    arguments = {
        "generate": ["generate", "a fox", "--model", model, *PICTURE[2:], "-o", out],
        "train": ["train", inputs / "photos", *lora, *run],
        "ocr": ["ocr", "train", inputs / "words", *reader, *run],
        "file": ["convert", model, out / "model.safetensors"],
        "folder": ["convert", model, out / "model"],
        "onnx": ["convert", model, out / "model.onnx", "--part", "text_encoder"],
    }
    return [str(word) for word in arguments[kind]]


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result


def complaint(result):
    assert result.returncode == 1, result.stderr
    return result.stderr.splitlines()[-1]


def weights(out):
    [file] = [f for f in (out / "run").glob("*.safetensors") if f.name != "state.safetensors"]
    return file.read_bytes()


@pytest.fixture(scope="module")
def runs(inputs, tmp_path_factory):
    """By trainer, a folder with a run of two steps, and the weights after four."""
    made = {}
    for kind in TRAINERS:
        half, whole = (tmp_path_factory.mktemp(kind) for _ in range(2))
        succeeded(sfumato(*job(kind, inputs, half)))
        succeeded(sfumato(*job(kind, inputs, whole, steps=4)))
        made[kind] = half, weights(whole)
    return made


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        yield disk


def fill(disk, leave=0):
    space = os.statvfs(disk.view)
    disk.remount(f"size={(space.f_blocks - space.f_bfree) * space.f_frsize + leave}")


@pytest.mark.parametrize("kind", WRITERS)
def test_a_read_only_or_full_disk_is_refused_before_the_work(kind, inputs, disk):
    (disk.view / "mine").write_text("mine")
    command = [program.PROGRAM, *job(kind, inputs, disk.folder)]
    fill(disk)
    full = disk.run(*command)
    disk.remount("ro")
    for result, cause in [(full, "No space left"), (disk.run(*command), "Read-only")]:
        assert result.stderr.splitlines() == [complaint(result)]
        assert cause in result.stderr
        assert str(disk.folder) in result.stderr
    assert disk.files() == ["mine"]


@pytest.mark.parametrize("kind", WRITERS[1:])
def test_too_little_room_leaves_no_part(kind, inputs, disk):
    disk.remount("size=16k")
    assert "is free" in complaint(disk.run(program.PROGRAM, *job(kind, inputs, disk.folder)))
    assert disk.files() == []


def test_the_images_that_fitted_on_the_disk_are_kept_and_reported(inputs, disk):
    disk.remount("size=16k")
    command = [program.PROGRAM, *job("generate", inputs, disk.folder), "--count", 20, "--json"]
    result = disk.run(*command)
    assert "No space left" in complaint(result)
    reported = sorted(Path(file).name for file in json.loads(result.stdout)["images"])
    assert reported == disk.files() != []
    assert program.read_images(disk.view.iterdir())


@pytest.mark.parametrize("kind", TRAINERS)
def test_a_run_on_a_disk_that_filled_resumes_when_there_is_room(kind, inputs, runs, disk):
    half, whole = runs[kind]
    shutil.copytree(half / "run", disk.view / "run")
    command = [program.PROGRAM, *job(kind, inputs, disk.folder, steps=4)]
    fill(disk, leave=8192)
    assert "is free" in complaint(disk.run(*command))
    assert weights(disk.view) == weights(half)
    disk.remount("size=64m")
    succeeded(disk.run(*command))
    assert weights(disk.view) == whole


@pytest.mark.parametrize("kind", TRAINERS)
def test_inputs_may_be_read_only(kind, runs, disk, tmp_path):
    write_inputs(disk.view)
    shutil.copytree(program.ROOT / "assets/starter", disk.view / "model")
    disk.remount("ro")
    arguments = job(kind, disk.folder, tmp_path, model=disk.folder / "model")
    succeeded(disk.run(program.PROGRAM, *arguments))
    assert (tmp_path / "run/state.safetensors").is_file()


def flip_last_bit(file):
    content = bytearray(file.read_bytes())
    content[-4] ^= 1
    file.write_bytes(content)


def test_damaged_caches_and_logs_change_no_result(inputs, runs, tmp_path):
    half, whole = runs["train"]
    run = shutil.copytree(half / "run", tmp_path / "run")
    entries = sorted((run / "cache").rglob("*.safetensors"))
    assert len(entries) > 3
    entries[0].write_bytes(b"")
    os.truncate(entries[1], 100)
    for entry in entries[2:]:
        flip_last_bit(entry)
    (run / "log.jsonl").write_bytes(bytes(100))
    succeeded(sfumato(*job("train", inputs, tmp_path, steps=4)))
    assert weights(tmp_path) == whole


@pytest.mark.parametrize("kind", TRAINERS)
def test_a_state_with_one_wrong_bit_is_not_trained_on(kind, inputs, runs, tmp_path):
    half, _ = runs[kind]
    flip_last_bit(shutil.copytree(half / "run", tmp_path / "run") / "state.safetensors")
    assert "is damaged" in complaint(sfumato(*job(kind, inputs, tmp_path, steps=4)))
    assert weights(tmp_path) == weights(half)


def start(arguments, **streams):
    return subprocess.Popen([program.PROGRAM, *map(str, arguments)], text=True, **streams)


@pytest.mark.parametrize("kind", TRAINERS)
def test_a_second_run_in_a_folder_is_turned_away(kind, inputs, tmp_path):
    arguments = job(kind, inputs, tmp_path, steps=100_000)
    log = tmp_path / "run/log.jsonl"
    with start(arguments) as first:
        try:
            wait_for(lambda: log.exists() and log.read_text())
            first.send_signal(signal.SIGSTOP)
            assert "another run" in complaint(sfumato(*arguments))
        finally:
            first.send_signal(signal.SIGCONT)
            first.terminate()
    steps = [record["step"] for record in training.log(log.parent)]
    assert steps == list(range(1, len(steps) + 1))
    assert (log.parent / "state.safetensors").is_file()


def test_two_runs_draw_into_one_folder(tmp_path):
    options = [*PICTURE, "--count", 8, "-o", tmp_path / "a.png"]
    both = {p: start(["generate", p, *options], stdout=subprocess.PIPE) for p in ("fox", "owl")}
    for prompt, process in both.items():
        for file in process.communicate()[0].splitlines():
            with Image.open(file) as image:
                assert image.info["parameters"].startswith(prompt)
    assert len(list(tmp_path.iterdir())) == 16


@pytest.mark.parametrize("kind", WRITERS)
def test_paths_with_spaces_and_chinese(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    home = write_inputs(tmp_path / "我的 文件 [1] {} 100%")
    (home / "模型 一").symlink_to(program.ROOT / "assets/starter")
    result = succeeded(sfumato(*job(kind, home, home / "输出 二", model=home / "模型 一")))
    [written] = result.stdout.splitlines()
    assert Path(written).is_relative_to(home / "输出 二")
    if kind != "onnx":
        succeeded(sfumato("inspect", written))


@pytest.fixture
def unread():
    """A pipe whose reader has gone."""
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_unread_results_end_the_program_in_silence_between_files(inputs, tmp_path, unread):
    drawing = [*job("generate", inputs, tmp_path), "--count", 3, "--quiet"]
    for arguments in (drawing, ["inspect", "starter"]):
        process = start(arguments, stdout=unread, stderr=subprocess.PIPE)
        assert (process.communicate()[1], process.returncode) == ("", -signal.SIGPIPE)
    assert len(program.read_images(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("kind", TRAINERS)
def test_training_outlives_the_reader_of_its_messages(kind, inputs, runs, tmp_path, unread):
    assert start(job(kind, inputs, tmp_path), stderr=unread).wait() == 0
    assert weights(tmp_path) == weights(runs[kind][0])


def test_with_closed_streams_no_message_lands_in_a_file(inputs, runs, tmp_path):
    run = shutil.copytree(runs["ocr"][0] / "run", tmp_path / "run")
    command = [program.PROGRAM, *job("ocr", inputs, tmp_path, steps=4)]
    subprocess.run(["sh", "-c", 'exec "$@" >&- 2>&-', "sh", *command], check=True)
    assert [record["step"] for record in training.log(run)] == [1, 2, 3, 4]


def test_a_picture_larger_than_the_budget_is_not_decoded(tmp_path):
    """Its second half is missing, which decoding would find."""
    file = tmp_path / "huge.png"
    Image.new("1", (8000, 8000)).save(file)
    os.truncate(file, file.stat().st_size // 2)
    options = ["--image", file, "--max-memory", "150M", "-o", tmp_path]
    assert "alone take 183 MiB" in complaint(sfumato("generate", "fox", *PICTURE, *options))
