import json
import os
import subprocess
import sys

import pytest
from peak_memory import run_measured
from program import ROOT

sys.path.insert(0, str(ROOT))
from bench.contest import Entrant, hold
from bench.engines import Engine
from bench.job import Job, Measurement
from bench.process import NoResultError


@pytest.fixture
def bench(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "bench", *words, "--results", tmp_path / "results.json"]
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        output = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
        header, _, *rows = (
            line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("|")
        )
        return {row[0].strip("`"): dict(zip(header, row, strict=True)) for row in rows}

    return run


QUICK = ["--tiny", "--rounds=1", "--threads=1", "--without", "eager-pooled", "compiled"]


def test_a_row_is_measured_compared_and_kept(bench, tmp_path):
    table = bench("step", *QUICK, "--engines", "sfumato", "pytorch", "sdcpp")
    (record,) = json.loads((tmp_path / "results.json").read_text())
    ours, peer = record["outcomes"]["Sfumato"], record["outcomes"]["PyTorch"]
    row = table["step"]
    assert row["PyTorch"].startswith(f"**{peer['seconds'] / ours['seconds']:.2f}x**")
    assert row["stable-diffusion.cpp"] == "has no such model"
    assert ours["error"] < 0.01 and peer["error"] < 0.05, "all compute the same function"
    assert ours["peak_bytes"] < 100e6 < peer["peak_bytes"]
    assert bench("table") == table


@pytest.mark.slow
def test_each_kind_of_row_runs(bench):
    rows = ["decode", "start", "http", "train"]
    table = bench(*rows, *QUICK, "--engines", "sfumato", "openvino", "pytorch")
    assert list(table) == rows
    assert all("x**" in row["PyTorch"] for row in table.values())
    assert [row["OpenVINO"] == "cannot train" for row in table.values()] == [0, 0, 0, 1]


def test_engines_take_turns_and_go_on_in_their_fastest_variants():
    turns = []

    def entrant(**seconds):
        def measure(_job, variant, _max_bytes):
            turns.append(variant)
            if not seconds[variant]:
                raise NoResultError("does not fit")
            return Measurement(seconds[variant].pop(0), variant)

        result = Entrant(Engine("", lambda _: list(seconds), measure), Job("step"), 1)
        result.prepare(list)
        return result

    entrants = [entrant(a=[1, 9, 2]), entrant(b=[7], c=[5, 3, 4], d=[]), entrant(e=[])]
    assert hold("row", entrants, 3) == 3
    assert "".join(turns) == "abcde" + "ac" + "ac"
    outcomes = [each.outcome() for each in entrants]
    assert [(each.seconds, each.how, each.obstacle) for each in outcomes] == [
        (2, "a", ""),
        (4, "c", ""),
        (0, "", "does not fit"),
    ]


def test_an_engine_that_outgrows_the_memory_is_stopped():
    """From a small process, as the benchmark's is."""
    greedy = "import time; held = b'x' * 200_000_000; time.sleep(600)"
    script = f"import bench.process as p; p.run([{sys.executable!r}, '-c', {greedy!r}], 10**8)"
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert "does not fit in 0.1 GB" in result.stderr


def test_a_peak_is_that_of_the_command_alone():
    """This process holds PyTorch, and is much larger."""
    output, peak = run_measured([sys.executable, "-c", "print(len(b'x' * 100_000_000))"])
    assert output == "100000000\n"
    assert 100e6 < peak < 130e6


@pytest.mark.slow
def test_a_classifier_is_timed_and_profiled_in_inference_and_training():
    command = [sys.executable, "-m", "bench", "classifiers", "--models", "mobilenet", "--batch=2"]
    table = subprocess.check_output([*command, "--rounds=1"], cwd=ROOT, text=True)
    rows = [line.strip("| x").split(" | ") for line in table.splitlines() if "mobilenet" in line]
    assert [row[1] for row in rows] == ["infer", "train"]
    for _, _, ours, peer, ratio in rows:
        assert float(ratio) == pytest.approx(float(peer) / float(ours), rel=0.05, abs=0.01)
    profile = subprocess.check_output([*command, "--profile"], cwd=ROOT, text=True)
    assert profile.count("in all") == 2
