"""Training in several processes, beside one process with the same batches."""

import fcntl
import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import program
import pytest
import ranks
import training
from safetensors import safe_open
from safetensors.numpy import load_file


def probe(folder, **settings):
    words = (f"{name}={int(value)}" for name, value in settings.items())
    return [program.BINARIES / "parallel_probe", folder, *words]


def saved_step(folder):
    with safe_open(folder / "state.safetensors", "np") as state:
        return json.loads(state.metadata()["run"])["step"]


def assert_same_run(folder, reference):
    """The state holds the weights, the optimizer's moments and the running statistics."""
    ours, theirs = (load_file(each / "state.safetensors") for each in (folder, reference))
    assert ours.keys() == theirs.keys()
    for name, values in theirs.items():
        np.testing.assert_allclose(ours[name], values, rtol=1e-5, atol=1e-5, err_msg=name)
    for name in ("step", "loss", "gradient_norm"):
        ours, theirs = ([line[name] for line in training.log(each)] for each in (folder, reference))
        assert ours == pytest.approx(theirs, rel=1e-5)


def alone(tmp_path, **settings):
    ranks.succeed(probe(tmp_path / "alone", **settings))
    return tmp_path / "alone"


@pytest.mark.parametrize(
    ("count", "settings"),
    [(2, {}), (8, {}), (2, {"eager": True, "accumulation": 2}), (2, {"width": 1100})],
    ids=["two", "eight", "eager", "several buckets"],
)
def test_ranks_match_one_process(tmp_path, count, settings):
    """Though each rank starts from other weights, and wants to recompute other blocks."""
    folder = tmp_path / "shared"
    job = [probe(folder, seed=rank, recompute=rank % 3, **settings) for rank in range(count)]
    result = ranks.succeed(*job)
    assert_same_run(folder, alone(tmp_path, **settings))
    assert re.findall(r"^step (\d)", result.stderr, re.MULTILINE) == ["1", "2", "3"]


def test_the_comparison_notices_other_data(tmp_path):
    ranks.succeed(probe(tmp_path / "other", data=1))
    with pytest.raises(AssertionError):
        assert_same_run(tmp_path / "other", alone(tmp_path))


def test_ranks_share_their_hosts_cores_and_memory(tmp_path):
    def shares(result):
        return np.array(re.findall(r"threads (\d+) memory (\d+)", result.stdout), dtype=int)

    [(cores, memory)] = shares(ranks.succeed(probe(tmp_path / "alone")))
    threads, parts = shares(ranks.succeed(*[probe(tmp_path / "shared")] * 4)).T
    assert list(threads) == [max(cores // 4, 1)] * 4
    assert parts.max() < memory / 2


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"tag": 5}, "the tag is 0 on rank 0 and 5 on rank 1"),
        ({}, {"data": 1}, "the digest of the next batch is"),
        ({"batch": 3}, {"batch": 3}, "a batch of 3 cannot be shared evenly among 2 processes"),
        ({}, {"batch": 3}, "has exited"),
    ],
)
def test_ranks_that_disagree_are_refused_before_the_first_step(tmp_path, first, second, message):
    result = ranks.run(probe(tmp_path, **first), probe(tmp_path, **second))
    assert result.returncode != 0
    assert message in result.stderr
    assert "step 1" not in result.stderr


def test_a_killed_rank_ends_the_job_and_another_number_resumes_it(tmp_path):
    folder = tmp_path / "shared"
    job = {"steps": 8, "save_every": 2}
    result = ranks.run(probe(folder, **job), probe(folder, **job, at=5, signal=signal.SIGKILL))
    assert result.returncode != 0
    assert re.search(r"rank 1 .*signal 9", result.stderr, re.DOTALL)
    wait_until_unlocked(folder)
    assert 2 <= saved_step(folder) <= 5
    resumed = ranks.succeed(*[probe(folder, **job)] * 4)
    assert "the number of processes was 2 and is now 4" in resumed.stderr
    assert_same_run(folder, alone(tmp_path, **job))


def wait_until_unlocked(folder):
    """The process that writes the last state may outlive mpirun."""
    with (folder / ".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)


def test_a_rank_that_fails_is_named_and_the_last_step_is_saved(tmp_path):
    result = ranks.run(probe(tmp_path, steps=8), probe(tmp_path, steps=8, at=4))
    assert result.returncode != 0
    assert re.search(r"rank 1 on \S+ failed: batch 4 is unreadable", result.stderr)
    assert saved_step(tmp_path) == 4


def test_all_ranks_end_when_the_run_diverges(tmp_path):
    job = {"steps": 50, "boldness": 10**5}
    expected = ranks.run(probe(tmp_path / "alone", **job)).stderr
    verdict = re.search(r"training diverged at step \d+", expected)[0]
    assert ranks.run(*[probe(tmp_path / "shared", **job)] * 2).stderr.count(verdict) == 2


def test_weights_in_doubt_are_tried_by_all_ranks_before_a_stopped_job_saves(tmp_path):
    """At this rate the first step makes the weights over a tenth larger."""
    job = {"steps": 8, "boldness": 100}
    result = ranks.run(probe(tmp_path, **job), probe(tmp_path, **job, at=1))
    assert "Saved step 1." in result.stderr
    assert saved_step(tmp_path) == 1


@pytest.mark.parametrize(("rank", "number"), [(0, signal.SIGINT), (3, signal.SIGTERM)])
def test_a_signal_to_one_rank_stops_all_at_one_step_which_is_saved(tmp_path, rank, number):
    folder = tmp_path / "shared"
    job = [probe(folder, steps=8)] * 4
    job[rank] = probe(folder, steps=8, at=4, signal=number)
    result = ranks.succeed(*job)
    step = saved_step(folder)
    assert step in (3, 4)
    assert re.findall(r"stopped after step (\d+)", result.stdout) == [str(step)] * 4
    ranks.succeed(probe(folder, steps=8))
    assert_same_run(folder, alone(tmp_path, steps=8))


def test_a_signal_that_reaches_rank_0_last_does_not_stop_its_export(tmp_path):
    second = probe(tmp_path, steps=8, at=4, signal=signal.SIGUSR1)
    result = ranks.succeed(probe(tmp_path, steps=8, late_signal=True), second)
    assert f"exported step {saved_step(tmp_path)}" in result.stdout


# After the first two, mpirun leaves a quarter of a second, in which rank 0 must get to run.
@pytest.mark.parametrize(
    "number",
    [
        pytest.param(signal.SIGINT, marks=pytest.mark.slow),
        pytest.param(signal.SIGTERM, marks=pytest.mark.slow),
        signal.SIGUSR1,
    ],
)
def test_a_signal_to_mpirun_saves_the_last_step(tmp_path, number):
    width = 16 if number == signal.SIGUSR1 else 3000
    words = ranks.command(*[probe(tmp_path, steps=10**6, width=width)] * 2)
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as job:
        assert b"step 3\n" in job.stderr
        job.send_signal(number)
        job.communicate(timeout=300)
    wait_until_unlocked(tmp_path)
    assert saved_step(tmp_path) == training.log(tmp_path)[-1]["step"] >= 3


def test_only_a_job_of_several_processes_needs_mpi(tmp_path):
    linked = subprocess.check_output(["ldd", program.PROGRAM], text=True)
    assert "libmpi" not in linked
    words = probe(tmp_path / "run")
    words[0] = shutil.copy(words[0], tmp_path)
    slurm = {"SLURM_STEP_NUM_TASKS": "5", "SLURM_STEP_TASKS_PER_NODE": "2(x2),1"}
    assert re.search(r"one of 5 processes, .* is missing", ranks.run(words, **slurm).stderr)
    ranks.succeed(words, **slurm, SFUMATO_ALONE="1")
    ranks.succeed(words, SLURM_NTASKS="5")  # As in a batch script.


def test_pythons_trainer_matches_one_process_though_it_is_stopped(tmp_path):
    script = [sys.executable, Path(__file__).parent / "package/several_ranks.py"]
    ranks.succeed([*script, tmp_path / "alone", "whole"])
    stopped = ranks.succeed(*[[*script, tmp_path / "shared", "stopped"]] * 2)
    step = saved_step(tmp_path / "shared")
    reports = sorted(re.findall(r"(saved|stopped) (\d)", stopped.stdout))
    assert reports == [(word, str(step)) for word in ("saved", "stopped", "stopped")]
    assert step < 3
    ranks.succeed(*[[*script, tmp_path / "shared", "own"]] * 4)
    assert_same_run(tmp_path / "shared", tmp_path / "alone")


def test_sfumato_train_on_two_ranks_matches_one(tmp_path):
    images = training.write_images(tmp_path / "images", [(64, 64)] * 3, ["a cat", "a dog", "a fox"])

    def train(name, count, data=(images, images)):
        options = {"steps": 3, "batch": 2, "optimizer": "sgd", "lr": 0.1, "caption_dropout": 0.3}
        options |= {"sample_every": 0, "json": True, "precision": "f32"}
        job = [training.command(each, "starter", tmp_path / name, **options) for each in data]
        return ranks.run(*job[:count])

    for name, count in (("alone", 1), ("shared", 2)):
        result = train(name, count)
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout)["processes"] == count
    assert_same_run(tmp_path / "shared", tmp_path / "alone")

    other = shutil.copytree(images, tmp_path / "other")
    (other / "1.txt").write_text("a wolf")
    refusal = train("refused", 2, (images, other))
    assert refusal.returncode != 0
    assert refusal.stderr.count("the processes disagree (the digest of the images") == 1
