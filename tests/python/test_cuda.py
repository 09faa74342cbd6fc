"""The CUDA back end with no GPU: against NVIDIA's own headers and compilers, and on a mock."""

import ctypes
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import program
import pytest
import reference
import training
from safetensors.torch import load_file, save_file
from seeded import SD1, SDXL, build_hollow, tiny

TOOLKIT = Path("/usr/local/cuda")
MEBIBYTE = 1 << 20

# What the back end sets aside for the driver, of which the mock takes nothing.
DRIVER_BYTES = 896 * MEBIBYTE

needs_toolkit = pytest.mark.skipif(
    not (TOOLKIT / "include/cudnn_graph.h").exists(), reason="needs the CUDA toolkit and cuDNN"
)


def has_driver():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def mock(monkeypatch, tmp_path, cache):
    """Makes the program the one with mock GPUs. `mock()` is what they saw of its last run."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.setattr(program, "PROGRAM", program.BINARIES / "mock_sfumato")
    monkeypatch.setenv("MOCK_GPU_REPORT", str(tmp_path / "gpu.json"))
    # The known-answer check is then past, and counts among no test's replays or bytes.
    assert program.report("starter", "a fox", dry_run=True)["device"] == "cuda:0"
    return lambda: json.loads((tmp_path / "gpu.json").read_text())


@pytest.mark.skipif(has_driver(), reason="this machine has NVIDIA's driver")
def test_without_a_driver_auto_is_the_cpu_and_cuda_says_what_to_install():
    assert program.report("starter", "a fox", dry_run=True)["device"] == "cpu"
    result = program.run_generate("starter", "a fox", device="cuda")
    assert result.returncode == 1
    assert re.search(r"no NVIDIA driver.*install.*580", result.stderr), result.stderr


@pytest.mark.usefixtures("mock")
def test_auto_takes_a_gpu_and_says_so():
    result = program.run_generate("starter", "a fox", device="cuda:99")
    assert (result.returncode, "there is no GPU 99" in result.stderr) == (1, True)
    result = program.run_generate("starter", "a fox", precision="int8")
    assert "Computing on cuda:0, the Mock GPU" in result.stderr
    assert (result.returncode, "f32, f16 or bf16" in result.stderr) == (1, True)


@pytest.mark.usefixtures("mock")
def test_a_gpu_that_computes_wrongly_is_left_by_auto_and_refused_by_cuda(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("MOCK_GPU_WRONG", "1")
    cause = "since the Mock GPU failed its known-answer check: in f16, a result differs"
    result = program.run_generate("starter", "a fox", dry_run=True, json=True)
    assert json.loads(result.stdout)["device"] == "cpu"
    assert f"Computing on the CPU, {cause}" in result.stderr
    result = program.run_generate("starter", "a fox", dry_run=True, device="cuda")
    assert (result.returncode, f"cuda cannot be used, {cause}" in result.stderr) == (1, True)


# It ends well when it is stopped, which must not count as a pass.
HANGS = "trap 'exit 0' TERM; sleep 100 & wait"
SKIPS = """case $2 in *xml:*) echo 'result="skipped"' >"${2#*xml:}" ;; esac"""


@pytest.mark.parametrize(
    ("command", "stand_ins", "status", "message"),
    [
        ("test", {}, 0, ""),
        ("test", {"cuda_tests": SKIPS}, 77, "SKIPPED, and not passed: some of cuda_tests"),
        ("test", {"compute-sanitizer": HANGS}, 1, "FAILED: memcheck\nFAILED: racecheck"),
        ("bench", {"python3": HANGS}, 1, "allows more.\nFAILED: the benchmark"),
    ],
    ids=["passes", "skips", "sanitizer hangs", "benchmark hangs"],
)
def test_the_gpu_checks_end_in_time_and_pass_only_if_all_ran(
    tmp_path, command, stand_ins, status, message
):
    binaries = tmp_path / "build/bin"
    binaries.mkdir(parents=True)
    for name in ("sfumato", "cuda_tests", "compute-sanitizer", "python3"):
        (binaries / name).write_text(f"#!/bin/sh\n{stand_ins.get(name, '')}\n")
        (binaries / name).chmod(0o755)
    (tmp_path / "scripts").mkdir()
    script = shutil.copy(program.ROOT / "scripts/on_gpu.sh", tmp_path / "scripts")
    environment = os.environ | {
        "PATH": f"{binaries}:{os.environ['PATH']}",
        "SFUMATO_CUDA_LIBRARIES": str(tmp_path),
        "SFUMATO_CUDA_SECONDS": "3",
    }
    result = subprocess.run(
        [script, command], capture_output=True, text=True, check=False, env=environment, timeout=30
    )
    assert (result.returncode, message in result.stderr) == (status, True), result.stderr


@needs_toolkit
def test_our_declarations_agree_with_nvidias_headers():
    source = program.ROOT / "tests/cuda/declarations.cpp.in"
    includes = [f"-I{program.ROOT}/src", f"-I{TOOLKIT}/include"]
    command = ["g++", "-std=c++20", "-fsyntax-only", "-xc++", *includes, source]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


@needs_toolkit
@pytest.mark.parametrize("every_engine", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_full_size_jobs_lower_and_compile(tmp_path, every_engine):
    folders = [build_hollow(recipe, tmp_path / recipe.name) for recipe in (SD1, SDXL)]
    data = training.write_images(tmp_path / "data", [(1024, 1024)])
    command = [program.BINARIES / "cuda_survey", data, tmp_path / "lora", *folders]
    environment = os.environ | ({"SURVEY_EVERY_ENGINE": "1"} if every_engine else {})
    result = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    assert result.returncode == 0, result.stderr
    survey = json.loads(result.stdout)
    assert survey["fallbacks"] == []
    for model in survey["models"]:
        assert model["training_bytes"] <= 8 << 30
        assert model["unet_kernels"]["cudnn attention"] >= 32
    assert [card["architecture"] for card in survey["cards"]] == [80, 89, 90]
    for card in survey["cards"]:
        spills = re.findall(r"(\d+) bytes spill stores", card["ptxas"])
        assert card["kernels"] > 20
        assert every_engine or spills == ["0"] * card["kernels"]
        assert (card["refusals"], card["engines"] > 0) == ([], True)
        # The VAE's, and before Hopper the gradient of SD 1.5's widest.
        assert card["heads_in_runs"] == ([512] if card["architecture"] == 90 else [160, 512])


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "decibels"), [("f32", 60), ("f16", 35), ("bf16", 28)])
def test_the_starter_draws_on_the_mock_what_it_draws_on_the_cpu(
    mock, tmp_path, precision, decibels
):
    options = {"steps": 4, "seed": 1, "output": tmp_path}
    expected = program.report("starter", "a cat", device="cpu", precision="f32", **options)
    assert mock()["peak_bytes"] == 0
    report = program.report("starter", "a cat", precision=precision, **options)
    image, exact = program.read_images(report["images"] + expected["images"])
    assert np.std(exact) > 30
    assert reference.psnr(image, exact) > decibels
    assert (report["device"], mock()["replays"] >= 3) == ("cuda:0", True)
    assert report["peak_bytes"] - DRIVER_BYTES == pytest.approx(mock()["peak_bytes"], rel=0.1)


@pytest.mark.slow
def test_a_denoising_step_waits_once_for_the_gpu(mock, monkeypatch, tmp_path):
    monkeypatch.setenv("SFUMATO_CUDA_TUNE", "0")  # Timing the libraries' kernels waits too.

    def waits(steps):
        program.report("starter", "a cat", sampler="euler-a", steps=steps, seed=1, output=tmp_path)
        return mock()["waits"]

    assert waits(4) - waits(2) == 2


@pytest.mark.slow
def test_training_on_the_mock_follows_the_cpu(mock, tmp_path):
    data = training.write_images(tmp_path / "data", [(64, 64)] * 2, ["a fox", "a cat"])
    options = {"steps": 4, "seed": 1, "lr": 1e-2, "rank": 4, "size": 64, "sample_every": 0}

    def losses(device, precision):
        output = tmp_path / f"{device}-{precision}"
        training.report(data, "starter", output, device=device, precision=precision, **options)
        return [step["loss"] for step in training.log(output)]

    expected = losses("cpu", "f32")
    assert losses("cuda", "f32") == pytest.approx(expected, rel=1e-3)
    assert losses("cuda", "bf16") == pytest.approx(expected, rel=0.1)
    assert mock()["replays"] >= 3 * 3  # The gradient, its norm and the update.


@pytest.mark.slow
@pytest.mark.usefixtures("mock")
def test_a_vae_that_overflows_f16_still_gives_its_image(folder_of, tmp_path):
    folder = shutil.copytree(folder_of(tiny(SD1)), tmp_path / "model")
    file = folder / "vae/diffusion_pytorch_model.safetensors"
    weights = load_file(file)
    weights["decoder.conv_in.weight"] *= 1e6
    save_file(weights, file)
    options = {"steps": 1, "seed": 1, "size": "64x64"}
    [expected] = program.generate(folder, "a fox", tmp_path, device="cpu", **options)
    [image] = program.generate(folder, "a fox", tmp_path, precision="f16", **options)
    assert np.std(expected) > 10
    reference.assert_match([image], [expected], decibels=30)
