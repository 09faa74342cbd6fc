"""--profile and --trace."""

import itertools
import json
import re
import signal
import subprocess
import time

import program
import pytest
import torch
from diffusers import AutoencoderKL
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

STARTER = program.ROOT / "assets/starter"


def kernels_in(trace):
    return [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]


def tables_in(text):
    """Each row's calls, by its name and its table's."""
    tables = {}
    for block in text.split("\n\n"):
        header, *lines = block.strip("\n").split("\n")
        if "GFLOP/s" in header:
            start = header.index("Memory") + len("Memory  ")
            tables[header[start:]] = {line[start:]: int(line.split()[2]) for line in lines}
    return tables


def test_the_tables_and_the_trace_account_for_each_kernel_and_change_no_pixel(tmp_path):
    options = {"steps": 2, "seed": 1, "quiet": True}
    trace, plain, profiled = (tmp_path / name for name in ("trace.json", "a.png", "b.png"))
    assert program.run_generate("starter", "fox", output=plain, **options).stderr == ""
    result = program.run_generate(
        "starter", "fox", output=profiled, profile=True, trace=trace, **options
    )
    assert result.stdout == f"{profiled}\n"
    assert plain.read_bytes() == profiled.read_bytes()

    kernels, tables = kernels_in(trace), tables_in(result.stderr)
    assert [sum(table.values()) for table in tables.values()] == [len(kernels)] * 3
    assert "unet.down_blocks.0" in tables["Module"]
    assert all(a["ts"] + a["dur"] <= b["ts"] + 0.01 for a, b in itertools.pairwise(kernels))
    seconds = float(re.search(r"([\d.]+) s and", result.stderr)[1])
    assert seconds == pytest.approx(1e-6 * sum(kernel["dur"] for kernel in kernels), abs=1e-3)

    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        vae = AutoencoderKL.from_config(AutoencoderKL.load_config(STARTER / "vae"))
        side = Image.open(plain).width >> (len(vae.config.block_out_channels) - 1)
        vae.decode(torch.empty(1, vae.config.latent_channels, side, side))
    decoding = [each["args"] for each in kernels if each["args"]["module"].startswith("vae")]
    assert sum(each["operations"] for each in decoding) == counter.get_total_flops()


def test_training_that_is_stopped_still_shows_its_profile(tmp_path):
    (data := tmp_path / "data").mkdir()
    Image.radial_gradient("L").save(data / "a.png")
    log = tmp_path / "lora/log.jsonl"
    command = [program.PROGRAM, "train", data, "--model=starter", "--instance-prompt=a", "--quiet"]
    command += ["--steps=100000", "--validate-every=0", "--profile", "-o", log.parent]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (log.exists() and log.read_text()):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert process.returncode == 130
    assert any(name.startswith("attention_gradient") for name in tables_in(errors)["Op (kernel)"])


def test_a_trace_that_cannot_be_written_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    result = program.run_generate("starter", "fox", output=tmp_path, trace=tmp_path / "file/trace")
    assert result.returncode == 1
    assert [file.name for file in tmp_path.iterdir()] == ["file"]
