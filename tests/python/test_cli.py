"""`sfumato generate` as a user meets it: files, messages, exit statuses and signals."""

import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import program
import pytest
from PIL import Image
from safetensors.torch import load_file, save_file
from seeded import SD1, SDXL, tiny

QUICK = {"size": "16x16", "steps": 1, "seed": 7, "threads": 1}
UNET_WEIGHTS = "unet/diffusion_pytorch_model.safetensors"
VAE_WEIGHTS = "vae/diffusion_pytorch_model.safetensors"


@pytest.fixture
def model(folder_of):
    return folder_of(tiny(SD1))


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """An empty working directory, with no way to the hub."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "here"


def run(model, prompt="a fox", **options):
    return program.run_generate(model, prompt, **(QUICK | options))


def paths(model, prompt="a fox", **options):
    result = run(model, prompt, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def pixels(model, prompt="a fox", **options):
    [image] = program.read_images(paths(model, prompt, **options))
    return image


def parameters(path):
    with Image.open(path) as image:
        return image.info["parameters"]


def assert_refused(result, *words, status=1):
    """With one line, so before the summary that precedes sampling."""
    assert (result.returncode, result.stdout) == (status, "")
    [line] = result.stderr.splitlines()
    assert all(word in line for word in words), line
    assert not any(Path.cwd().iterdir())


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_default_names_never_overwrite(model):
    assert paths(model, "A Fox!", count=2) == ["a-fox-7.png", "a-fox-8.png"]
    assert paths(model, "A Fox!") == ["a-fox-7-2.png"]


def test_a_prompt_cannot_leave_the_folder(model):
    assert paths(model, "../../狐 /etc", output="new/folder") == ["new/folder/狐-etc-7.png"]


def test_only_the_named_file_is_replaced(model, here):
    for name in ("out.png", "out-1.png"):
        (here / name).write_text("mine")
    assert paths(model, output="out.png", count=2) == ["out-2.png", "out-3.png"]
    assert (here / "out.png").read_text() == (here / "out-1.png").read_text() == "mine"
    assert pixels(model, output="out.png", size="24x8").shape == (8, 24, 3)


@pytest.mark.parametrize(("name", "kind"), [("a.JPG", "JPEG"), ("a.webp", "WEBP")])
def test_the_extension_chooses_the_format(model, name, kind):
    with Image.open(paths(model, output=name)[0]) as image:
        assert image.format == kind


@pytest.mark.parametrize("prompt", ["renard, été", "雪の狐\n🦊", "[a, b]", "{}", "a=b"])
def test_parameters(model, prompt):
    options = {"sampler": "dpm++2m", "schedule": "karras", "cfg": 4.5, "negative": "[[blur]]"}
    text = parameters(paths(model, prompt, count=2, **options)[1])
    assert text.startswith(
        f"{prompt}\nNegative prompt: [[blur]]\nSteps: 1, Sampler: DPM++ 2M, Schedule type: Karras, "
        f"CFG scale: 4.5, Seed: 8, Size: 16x16, Model: {model.name}, RNG: CPU"
    )


def test_a_random_seed_is_reported_and_repeats_the_image(model):
    results = [run(model, seed=None) for _ in range(2)]
    first, second = (re.search(r"seed (\d+)", result.stderr)[1] for result in results)
    assert first != second
    [image] = program.read_images(results[0].stdout.splitlines())
    assert np.array_equal(image, pixels(model, seed=first))


@pytest.mark.parametrize("tokens", [75, 76, 151])
def test_the_last_word_of_a_long_prompt_matters(model, tokens):
    fox, cat = (pixels(model, "red " * (tokens - 1) + word, steps=3) for word in ("fox", "cat"))
    assert not np.array_equal(fox, cat)


def test_a_long_negative_prompt_matters_to_its_end(folder_of):
    model = folder_of(tiny(SDXL))
    fox, cat = (pixels(model, negative="red " * 80 + word, steps=3) for word in ("fox", "cat"))
    assert not np.array_equal(fox, cat)


def test_sdxl_tells_an_empty_negative_prompt_from_none(folder_of):
    model = folder_of(tiny(SDXL))
    assert not np.array_equal(pixels(model), pixels(model, negative=""))


def test_an_unused_negative_prompt_is_pointed_out(model):
    assert "no effect" in run(model, negative="blur", cfg=1).stderr


def test_a_text_encoder_with_flat_names_draws_the_same(model, copy):
    file = copy / "text_encoder/model.safetensors"
    nested = load_file(model / "text_encoder/model.safetensors")
    save_file({name.removeprefix("text_model."): value for name, value in nested.items()}, file)
    np.testing.assert_array_equal(*program.read_images(paths(model) + paths(copy)))


def test_json_report(model):
    options = QUICK | {"steps": 3, "sampler": "euler", "count": 3, "batch": 2, "quiet": True}
    result = run(model, json=True, **options)
    report = json.loads(result.stdout)
    assert result.stderr == ""
    assert report["images"] == ["a-fox-7.png", "a-fox-8.png", "a-fox-9.png"]
    assert [len(report["seconds"][key]) for key in ("steps", "decode")] == [6, 3]


def test_a_dry_run_gives_the_defaults_and_writes_nothing(copy, here):
    report = program.report(copy, "a fox", dry_run=True, output="new/fox.png")
    assert [report[key] for key in ("width", "sampler", "cfg")] == [128, "plms", 7.5]
    assert not any(here.iterdir())
    (copy / "sfumato.json").write_text('{"size": "32x64", "sampler": "unipc", "cfg": 2}')
    report = program.report(copy, "a fox", dry_run=True)
    assert [report[key] for key in ("height", "sampler", "cfg")] == [64, "unipc", 2]


def test_options_win_over_the_config_file(model, tmp_path):
    config = tmp_path / "job.toml"
    config.write_text('negative = "blur, fog # x"\ncfg = 2.5\nsteps = 9\nmax-memory = "4G"\n')
    text = parameters(paths(model, config=config)[0])
    assert "Negative prompt: blur, fog # x\nSteps: 1," in text
    assert "CFG scale: 2.5" in text


def test_a_bad_config_file(model, tmp_path):
    config = tmp_path / "job.toml"
    assert_refused(run(model, config=config), "job.toml", status=2)
    config.write_text("stpes = 9\n")
    assert_refused(run(model, config=config), "stpes", status=2)


@pytest.mark.parametrize(
    ("option", "value", "word"),
    [
        ("size", "0x8", "from 1"),
        ("size", "big", "WIDTHxHEIGHT"),
        ("size", "100000x8", "16384"),
        ("steps", 0, "--steps"),
        ("steps", "2.5", "whole number"),
        ("cfg", "nan", "--cfg"),
        ("seed", 2**70, "--seed"),
        ("count", 0, "--count"),
        ("threads", 0, "--threads"),
        ("sampler", "fast", "euler-a"),
        ("max_memory", "plenty", "plenty"),
        ("device", "cuda:one", "auto, cpu, cuda or cuda:N"),
        ("precision", "fp4", "auto, f32"),
        ("colour", "red", "--colour"),
    ],
)
def test_usage_errors_come_before_the_model_is_looked_for(option, value, word):
    assert_refused(run("some/model", **{option: value}), word, status=2)


@pytest.mark.parametrize("output", ["../file/fox.png", "../file", "fox.bmp", "x" * 300 + ".png"])
def test_a_bad_output_comes_before_the_model_is_looked_for(tmp_path, output):
    (tmp_path / "file").touch()
    assert_refused(run("some/model", output=output), "cannot write", output)


def test_a_prompt_that_is_not_text_or_is_endless(model):
    assert_refused(run(model, b"caf\xe9"), "UTF-8")
    assert_refused(run(model, "fox " * 5000), "5000 tokens", "4800")


@pytest.mark.parametrize(
    "name", ["unet/config.json", "scheduler/scheduler_config.json", "tokenizer/merges.txt"]
)
def test_a_missing_file(copy, name):
    (copy / name).unlink()
    assert_refused(run(copy), *name.split("/"))


def test_a_cut_file(copy):
    os.truncate(copy / VAE_WEIGHTS, (copy / VAE_WEIGHTS).stat().st_size - 1)
    assert_refused(run(copy), VAE_WEIGHTS)


@pytest.mark.parametrize(
    ("config", "changes", "words"),
    [
        ("unet/config.json", {"conv_in_kernel": 1}, [UNET_WEIGHTS, "[32, 4, 3, 3]", "4, 1, 1]"]),
        ("vae/config.json", {"layers_per_block": 2}, [VAE_WEIGHTS, "lacks", "resnets.2"]),
        ("text_encoder/config.json", {"num_hidden_layers": 2}, ["model.safetensors", "layers.2"]),
        ("unet/config.json", {"cross_attention_dim": 64}, ["cross_attention_dim 64", "32"]),
        ("unet/config.json", {"in_channels": 7}, ["in_channels 7"]),
        ("model_index.json", {"_class_name": "FluxPipeline"}, ["FluxPipeline"]),
    ],
)
def test_a_model_that_does_not_fit_together(copy, config, changes, words):
    edit_json(copy / config, **changes)
    assert_refused(run(copy), *words)


@pytest.mark.parametrize(
    ("file", "tensor", "part"),
    [(UNET_WEIGHTS, "conv_out.bias", "UNet"), (VAE_WEIGHTS, "decoder.conv_out.bias", "VAE")],
)
def test_nan_is_never_saved(copy, file, tensor, part):
    weights = {name: value.clone() for name, value in load_file(copy / file).items()}
    weights[tensor][0] = float("nan")
    save_file(weights, copy / file)
    assert_refused(run(copy, quiet=True), part, "NaN")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_keeps_the_finished_images_and_nothing_else(model, here, stop):
    command = program.generate_command(model, "a fox", count=100_000, quiet=True, **QUICK)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.readline()
        process.send_signal(stop)
        printed += process.stdout.read()
    assert process.returncode == 128 + stop
    assert sorted(path.name for path in here.iterdir()) == sorted(printed.splitlines())
    assert program.read_images(here.iterdir())


def test_a_limit_on_the_address_space_bounds_the_budget(model):
    command = program.generate_command(model, "a fox", dry_run=True, json=True, **QUICK)
    limited = ["sh", "-c", f'ulimit -v {2**20}; exec "$@"', "sh", *command]
    assert json.loads(subprocess.check_output(limited))["budget_bytes"] < 2**30


@pytest.mark.parametrize(("steps", "status"), [(1, 0), (0, 2)])
def test_a_full_log_changes_no_outcome(model, steps, status):
    command = program.generate_command(model, "a fox", **(QUICK | {"steps": steps}))
    with Path("/dev/full").open("w") as log:
        assert subprocess.run(command, stderr=log, check=False).returncode == status


def test_a_terminal_gets_a_bar_with_the_time_left(model):
    screen, terminal = pty.openpty()
    command = program.generate_command(model, "a fox", sampler="euler", **(QUICK | {"steps": 3}))
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):  # A pseudo-terminal ends with an error.
        while part := os.read(screen, 4096):
            shown += part
    os.close(screen)
    assert re.search(rb"\[#+-+\] +\d+%, \d+:\d\d left: step 3/3", shown)
    assert shown.endswith(b"\r\x1b[K")


def test_version_help_and_unknown_commands():
    def sfumato(*arguments):
        return subprocess.run([program.PROGRAM, *arguments], capture_output=True, text=True)

    assert re.fullmatch(r"sfumato \d+\.\d+\.\d+\n", sfumato("--version").stdout)
    assert "--max-memory" in sfumato("generate", "--help").stdout
    assert_refused(sfumato("paint"), "paint", status=2)
    assert_refused(sfumato("generate"), "prompt", status=2)
