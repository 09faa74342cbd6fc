"""`sfumato train` as a user meets it: results, resuming, refusals and memory."""

import json
import random
import re
import resource
import shlex
import shutil
import signal
import subprocess
import time

import diffusers
import numpy as np
import program
import pytest
import reference
import torch
import training
from peak_memory import run_measured
from PIL import Image
from safetensors.torch import load_file
from seeded import SD1, SD2_V, SDXL, tiny

# Two levels, since planning takes most of the time of so short a run.
SMALL = tiny(SD1).changed(
    unet={
        "block_out_channels": [16, 32],
        "attention_head_dim": 2,
        "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
        "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
    }
)
PROMPT = "it's a <toy>"
QUICK = {
    "instance_prompt": PROMPT,
    "size": 64,
    "steps": 2,
    "threads": 1,
    "validate_every": 0,
    "sample_every": 0,
}
EVERYTHING = {
    "steps": 12,
    "size": 128,
    "batch": 2,
    "lr": 1e-2,
    "class_prompt": "a toy",
    "class_count": 3,
    "caption_dropout": 0.3,
    "ema": 0.9,
    "schedule": "cosine",
    "warmup": 2,
    "decay_steps": 12,
    "validate_every": 5,
    "sample_every": 7,
    "save_every": 3,
}
PICTURE = {"size": "64x64", "steps": 2, "cfg": 5, "seed": 1}


def with_preferences(folder, target, **preferences):
    shutil.copytree(folder, target)
    (target / "sfumato.json").write_text(json.dumps({"steps": 2} | preferences))
    return target


@pytest.fixture(scope="module")
def model(folder_of, tmp_path_factory):
    return with_preferences(folder_of(SMALL), tmp_path_factory.mktemp("model") / "small")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """At --size 128 they fill two buckets."""
    sizes = [(128, 128), (140, 130), (200, 200), (300, 100), (250, 90)]
    return training.write_images(tmp_path_factory.mktemp("data") / "toys", sizes)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "my toy"


@pytest.fixture
def train(data, model, output):
    def train(data=data, model=model, output=output, **options):
        return training.run(data, model, output, **(QUICK | options))

    return train


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result


def assert_refused(result, *words, status=1):
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    [line] = result.stderr.splitlines()
    assert all(word in line for word in words), line


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def outcome(output):
    """All of a run that must not depend on how it was stopped."""
    lines = [{k: line[k] for k in ("step", "loss", "lr")} for line in training.log(output)]
    weights = load_file(training.result_file(output))
    return lines, {name: tensor.numpy().tobytes() for name, tensor in weights.items()}


@pytest.mark.parametrize("method", ["lora", "lokr", "full", "embedding"])
def test_the_last_message_is_a_command_that_draws_the_sample(
    train, model, output, tmp_path, method
):
    options = {"token": "<toy>", "lr": 0.3} if method == "embedding" else {"lr": 0.01}
    result = succeeded(train(method=method, sample_every=2, prediction="v", **options))
    assert result.stdout == f"{training.result_file(output)}\n"

    same_picture = {"seed": 0, "sampler": "dpm++2m", "threads": 1}
    words = [word for name, value in same_picture.items() for word in (f"--{name}", str(value))]
    command = shlex.split(result.stderr.splitlines()[-1])
    subprocess.run([*command, *words, "-o", tmp_path / "a.png"], check=True)
    image, sample = program.read_images([tmp_path / "a.png", output / "samples/step-000002.png"])
    [base] = program.generate(model, PROMPT, tmp_path, size=64, prediction="v", **same_picture)
    assert reference.psnr(image, sample) > 50  # A merged adapter rounds otherwise in int16.
    assert reference.psnr(image, base) < 40


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        (tiny(SD2_V).stored_as("float16", "fp16"), {}),
        (tiny(SDXL), {"text_encoders": True, "prediction": "v"}),
    ],
    ids=["sd2v", "sdxl"],
)
def test_diffusers_opens_a_full_fine_tune(train, folder_of, output, tmp_path, recipe, options):
    succeeded(train(model=folder_of(recipe), method="full", steps=1, lr=1e-3, **options))
    pipeline = diffusers.DiffusionPipeline.from_pretrained(output)
    assert pipeline.scheduler.config.prediction_type == "v_prediction"
    parts = ["unet", "text_encoder", "text_encoder_2"] if options else ["unet"]
    theirs = {
        f"{part}.{name}": weight
        for part in parts
        for name, weight in getattr(pipeline, part).state_dict().items()
    }
    torch.testing.assert_close(load_file(training.result_file(output)), theirs, rtol=0, atol=0)
    images = program.generate(output, "a fox", tmp_path, threads=1, **PICTURE)
    reference.assert_match(images, reference.generate(output, "a fox", **PICTURE))


@pytest.fixture(scope="module")
def unbroken(data, model, tmp_path_factory):
    """A run that uses everything that has state, and its report."""
    output = tmp_path_factory.mktemp("unbroken") / "run"
    return output, training.report(data, model, output, **(QUICK | EVERYTHING))


def test_a_run_leaves_its_log_curve_samples_and_class_images(unbroken, model, tmp_path):
    output, report = unbroken
    lines = training.log(output)
    assert [line["step"] for line in lines] == list(range(1, 13))
    assert [line["step"] for line in lines if "validation_loss" in line] == [5, 10, 12]
    assert lines[-1]["validation_loss"] < lines[0]["initial_validation_loss"]
    assert lines[0]["initial_drift"] == 0 < lines[-1]["drift"]
    assert (report["buckets"], len(report["seconds"]["steps"])) == (2, 12)
    assert Image.open(output / "loss.png").format == "PNG"
    assert {file.stem for file in (output / "samples").iterdir()} == {"step-000007", "step-000012"}
    drawn = program.read_images(sorted(output.glob("class-images/*/*.png")))
    options = {"size": 128, "seed": 0, "count": 3, "sampler": "dpm++2m", "threads": 1}
    assert np.array_equal(
        drawn, program.generate(model, "a toy", tmp_path, precision="auto", **options)
    )


def test_validation_and_samples_do_not_change_the_training(train, output, unbroken):
    succeeded(train(**EVERYTHING | {"validate_every": 0, "sample_every": 0}))
    assert outcome(output) == outcome(unbroken[0])


def test_three_runs_of_four_steps_are_one_of_twelve(train, output, unbroken):
    for steps in (4, 8, 12):
        succeeded(train(**EVERYTHING | {"steps": steps}))
        if steps == 4:  # Neither is needed to resume.
            shutil.rmtree(output / "cache")
            next(output.glob("class-images/*/00001.png")).unlink()
    assert outcome(output) == outcome(unbroken[0])
    assert "done already" in succeeded(train(**EVERYTHING)).stderr
    assert outcome(output) == outcome(unbroken[0])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_run_stopped_again_and_again_ends_the_same(train, data, model, output, unbroken, stop):
    command = training.command(data, model, output, **(QUICK | EVERYTHING))
    log, moments = output / "log.jsonl", random.Random(stop)
    for has_begun in (
        lambda: any(output.glob("class-images/*/*.png")),
        lambda: log.exists() and log.read_text().count("\n") >= 2,
        lambda: log.read_text().count("\n") >= 5,
        lambda: log.read_text().count("\n") >= 8,
    ):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None and not has_begun():
                time.sleep(0.002)
            time.sleep(moments.uniform(0, 1.5) * min(unbroken[1]["seconds"]["steps"]))
            process.send_signal(stop)
            errors = process.stderr.read()
        assert process.returncode == (130 if stop == signal.SIGINT else -stop), errors
    assert "Resuming after step" in succeeded(train(**EVERYTHING)).stderr
    assert outcome(output) == outcome(unbroken[0])
    assert not list(output.rglob("*.tmp"))


def test_a_run_that_met_a_full_disk_ends_the_same(train, data, model, output, unbroken):
    """The limits stop a class image, the first state, and a state that would replace another."""
    state = (unbroken[0] / "state.safetensors").stat().st_size

    def run_with_room(limit):
        result = subprocess.run(
            training.command(data, model, output, **(QUICK | EVERYTHING)),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
            capture_output=True,
            text=True,
            check=False,
        )
        assert result.returncode == 1
        return result.stderr.splitlines()[-1]

    assert re.search("cannot write .*class-images", run_with_room(2000))
    assert re.search("cannot write .*state", run_with_room(state // 2))
    succeeded(train(**EVERYTHING | {"steps": 4}))
    assert re.search("cannot write .*state", run_with_room(state // 2))
    assert "Resuming after step 4" in succeeded(train(**EVERYTHING)).stderr
    assert outcome(output) == outcome(unbroken[0])


@pytest.mark.parametrize(
    "options",
    [{"method": "full", "text_encoders": True}, {"method": "embedding", "token": "<toy>"}],
)
def test_the_other_methods_resume_too(train, output, tmp_path, options):
    options = options | {"class_prompt": "a toy", "class_count": 1, "validate_every": 1}
    succeeded(train(output=tmp_path / "whole", **options))
    succeeded(train(steps=1, **options))
    succeeded(train(**options))
    assert outcome(output) == outcome(tmp_path / "whole")
    assert training.log(output)[-1]["drift"] == training.log(tmp_path / "whole")[-1]["drift"]


def test_resuming_with_anything_else_is_refused_by_name(train, data, model, output, tmp_path):
    succeeded(train())
    before = contents(output)
    assert_refused(train(rank=8), "--rank was 4 and is now 8")
    assert_refused(train(method="lokr"), "--method was lora and is now lokr")
    assert_refused(train(lr=0.5), "learning rate was 0.0001 and is now 0.5")
    assert_refused(train(min_snr=5, seed=1), "--min-snr was 0 and is now 5", "--seed was 0")
    assert_refused(train(class_prompt="a toy"), "--prior-weight was 0 and is now 1")
    assert_refused(train(instance_prompt="a fox"), 'the caption of "0.png" changed')
    assert_refused(train(steps=1), "has done 2 steps")

    moved = shutil.copytree(data, tmp_path / "moved")
    other = shutil.copytree(model, tmp_path / "other")
    succeeded(train(data=moved, model=other, dry_run=True))
    Image.new("RGB", (128, 128)).save(moved / "0.png")
    assert_refused(train(data=moved), '"0.png" changed')
    with (other / "unet/diffusion_pytorch_model.safetensors").open("r+b") as weights:
        weights.seek(-4, 2)
        weights.write(bytes(4))
    assert_refused(train(model=other), "another UNet")
    assert before.items() <= contents(output).items()


@pytest.mark.parametrize(("first", "other"), [("f32", "int16"), ("int16", "f32")])
def test_a_run_keeps_its_precision(train, output, tmp_path, first, other):
    succeeded(train(precision=first))
    assert_refused(train(precision=other), f"the precision was {first} and is now {other}")
    succeeded(train(steps=3))
    succeeded(train(steps=3, precision=first, output=tmp_path / "same"))
    succeeded(train(steps=3, precision=other, output=tmp_path / "other"))
    assert outcome(output) == outcome(tmp_path / "same") != outcome(tmp_path / "other")


def test_another_rate_is_named_though_the_text_follows_it(train):
    succeeded(train(text_encoders=True))
    assert_refused(train(text_encoders=True, lr=0.5), "learning rate was 0.0001")


def test_the_subject_is_never_its_own_class(train, data, tmp_path):
    options = {"class_prompt": "a toy", "dry_run": True, "json": True}
    assert_refused(train(class_images=data, **options), "the subject's own data")
    classes = training.write_images(tmp_path / "class", [(64, 64)] * 2)
    inner = shutil.copytree(data, classes / "mine")
    assert '"class_images":2,' in train(data=inner, class_images=classes, **options).stdout


def test_class_images_are_never_stale(train, output):
    for count, prompt in enumerate(["a toy", "a fox"], 1):
        succeeded(train(class_prompt=prompt, class_count=1, steps=1))
        other = train(class_prompt="a hat", class_count=1, dry_run=True)
        assert_refused(other, "other class images", "the caption of")
        assert len({file.read_bytes() for file in output.glob("class-images/*/*")}) == count
        (output / "state.safetensors").unlink()
        assert_refused(train(), "my toy.safetensors is from an earlier run")
        training.result_file(output).unlink()


def test_every_bad_image_and_caption_is_listed_before_any_work(train, output, tmp_path):
    data = training.write_images(tmp_path / "data", [(64, 64)] * 4)
    classes = training.write_images(tmp_path / "class", [(64, 64)] * 2)
    (data / "0.png").write_bytes((data / "0.png").read_bytes()[:2000])
    (data / "1.png").write_text("<html>")
    (data / "2.txt").write_bytes(b"caf\xe9")
    (classes / "1.png").rename(classes / "empty.png").write_bytes(b"")
    result = train(data=data, class_images=classes, class_prompt="a toy")
    assert result.returncode == 1
    named = set(re.findall(r"^  (\w+\.(?:png|txt)) ", result.stderr, re.MULTILINE))
    assert named == {"0.png", "1.png", "2.txt", "empty.png"}, result.stderr
    assert not output.exists()


def test_a_rate_of_1000_stops_and_keeps_the_last_good_checkpoint(train, model, output, tmp_path):
    """A long warm-up gives it some good steps first."""
    options = {"lr": 1000, "warmup": 1000, "save_every": 1}
    result = train(steps=200, **options)
    assert result.returncode == 1
    kept = int(re.search(r"diverged .* below 1000.* checkpoint, of step (\d+)", result.stderr)[1])
    succeeded(train(output=tmp_path / "short", steps=kept, **options))
    assert outcome(output)[1] == outcome(tmp_path / "short")[1]
    program.generate(model, PROMPT, tmp_path, lora=training.result_file(output), **PICTURE)

    at_once = train(output=tmp_path / "bad", lr=1000, steps=200)
    assert at_once.returncode == 1
    assert re.search(r"diverged at step \d:", at_once.stderr)
    assert not training.result_file(tmp_path / "bad").exists()


@pytest.mark.parametrize(
    ("name", "method"), [("my toy.safetensors", "lora"), ("log.jsonl", "lora"), ("vae", "full")]
)
def test_nothing_that_is_not_ours_is_replaced(train, output, name, method):
    output.mkdir()
    (output / name).write_text("mine")
    assert_refused(train(method=method), name, "in the way")
    assert contents(output) == {output / name: b"mine"}


def test_a_run_that_was_copied_without_its_hidden_folder_is_told_so(train, output):
    succeeded(train())
    shutil.rmtree(output / ".sfumato")
    assert_refused(train(), "not the hidden folder .sfumato")


def test_the_output_may_lie_among_the_images(train, data, tmp_path):
    data = shutil.copytree(data, tmp_path / "data")
    for steps in (1, 2):
        succeeded(train(data=data, output=data / "run", steps=steps, sample_every=1))
    assert_refused(train(data=data, output=data), "-o is the folder of the images")


@pytest.mark.parametrize(
    ("options", "words", "status"),
    [
        ({"method": "dora"}, "lora, lokr, full or embedding", 2),
        ({"method": "full", "rank": 4}, "--rank applies only with --method lora or lokr", 2),
        ({"output": "fox.safetensors"}, "pass -o fox", 2),
        ({"instance_prompt": "fox", "class_prompt": "fox"}, "a rare word", 2),
        ({"method": "embedding", "caption_dropout": 1}, "hides the new word", 2),
        ({"lr": "nan"}, "--lr is nan", 2),
        ({"size": 100}, "try --size 96", 2),
        ({"prior_weight": 1}, "only with --class-prompt", 2),
        ({"precision": "int8"}, "too coarse", 2),
        ({"data": "absent", "model": "someone/huge"}, "absent does not exist", 1),
        ({"method": "embedding", "token": "<fox>"}, 'no caption has the new word "<fox>"', 1),
        ({"schedule": "cosine", "decay_steps": 1}, "a larger --decay-steps", 1),
        ({"steps": 10**9, "sample_every": 1, "size": 1024}, "on the disk", 1),
    ],
)
def test_a_bad_request_is_refused_in_one_line(train, output, monkeypatch, options, words, status):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_refused(train(**options), words, status=status)
    assert not output.exists()


def test_a_starting_adapter_must_have_the_same_form(train, unbroken):
    start = training.result_file(unbroken[0])
    assert_refused(train(start_from=start, rank=8), "as [4, 16, 1, 1], not [8, 16, 1, 1]")
    assert_refused(train(start_from=start, alpha=1), "an alpha of 4, not 1")
    assert_refused(train(start_from=start, convolutions=True), "has no lora_unet_")


def test_defaults_come_from_the_method_then_the_model_then_the_user(data, model, output, tmp_path):
    def plan(model, **options):
        report = training.report(data, model, output, instance_prompt="a", dry_run=True, **options)
        return report["lr"], report["steps"], report["class_images"]

    assert plan(model, class_prompt="a toy") == (1e-4, 500, 100)
    assert plan(model, method="full") == (5e-6, 800, 0)
    stated = {"lora": {"lr": 0.5, "steps": 7, "class-count": 9}}
    own = with_preferences(model, tmp_path / "own", train=stated)
    assert plan(own, class_prompt="a toy", steps=3) == (0.5, 3, 9)
    assert plan(own, optimizer="prodigy") == (1, 7, 0)
    assert not output.exists()


@pytest.mark.parametrize(
    "options",
    [
        {"size": 256, "batch": 4},
        {"size": 256, "batch": 4, "eager": True},
        {
            "size": 256,
            "class_prompt": "a",
            "class_count": 1,
            "validate_every": 1,
            "sample_every": 1,
        },
        {"method": "full", "ema": 0.9, "text_encoders": True, "accumulate": 2, "sample_every": 1},
    ],
    ids=["batch", "eager", "dreambooth", "full"],
)
def test_a_dry_run_predicts_the_peak(folder_of, output, tmp_path, options):
    model = with_preferences(folder_of(tiny(SD1)), tmp_path / "model")
    data = training.write_images(tmp_path / "data", [(256, 256)])
    predicted = training.report(data, model, output, dry_run=True, **QUICK | options)["peak_bytes"]
    _, peak = run_measured(training.command(data, model, output, **QUICK | options))
    print(f"peak {peak}, predicted {predicted}")
    assert predicted == pytest.approx(peak, rel=0.1)


def test_an_impossible_budget_is_refused_with_one_that_works(train, model, output, tmp_path):
    data = training.write_images(tmp_path / "data", [(256, 256)])
    options = {"data": data, "size": 256, "batch": 8, "validate_every": 1, "sample_every": 1}
    refusal = train(max_memory="50M", **options)
    assert_refused(refusal, "bytes) for its steps", "a smaller --batch")
    assert not output.exists()

    enough = int(re.search(r"--max-memory (\d+)M", refusal.stderr)[1]) << 20
    assert json.loads(train(dry_run=True, json=True, **options).stdout)["peak_bytes"] > enough
    arguments = QUICK | options | {"max_memory": enough, "json": True}
    text, peak = run_measured(training.command(model=model, output=output, **arguments))
    assert json.loads(text)["recomputed"] > 0
    assert peak <= enough
