"""`sfumato ocr` as users call it: training, reading, scoring, and their data."""

import json
import shutil
import signal
import subprocess

import pytest
import ranks
from program import PROGRAM, ROOT
from safetensors.numpy import load_file
from words import TINY, draw, refusal, report, sfumato, write_folder, write_lmdb

WORDS = ["cat", "Dog", "it's", "42", "Bird", "o x"]
READINGS = ["cat", "dog", "its", "42", "bird", "ox"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("ocr") / "data", WORDS)
    (folder.parent / "tiny.json").write_text(json.dumps(TINY))
    return folder


@pytest.fixture(scope="module")
def samples(data):
    return [((data / f"{i}.png").read_bytes(), word) for i, word in enumerate(WORDS)]


@pytest.fixture(scope="module")
def train(data):
    """The arguments that train a tiny model into a folder."""
    common = ["--architecture", data.parent / "tiny.json", "--batch", 6, "--threads", 1]
    return lambda output, *more, on=data: ["ocr", "train", on, "-o", output, *common, *more]


@pytest.fixture(scope="module")
def model(data, train):
    options = ["--steps", 120, "--optimizer", "muon", "--lr", 0.02, "--schedule", "cosine"]
    report(*train(data.parent / "run", *options, "--augment", 0.05, "--validation", data))
    return data.parent / "run"


def test_a_trained_model_reads_its_words(data, model):
    log = [json.loads(line) for line in (model / "log.jsonl").read_text().splitlines()]
    assert log[-1]["word_accuracy"] == 1
    result = sfumato("ocr", "read", data, "--model", model, "--batch", 4)
    assert result.stdout.splitlines() == [f"{data}/{i}.png\t{w}" for i, w in enumerate(READINGS)]
    assert report("inspect", model)["kind"] == "ABINet text recogniser"


def test_a_reading_that_is_stopped_has_printed_its_words_so_far(data, model):
    """The lines are more than a pipe holds, so the program cannot end before the signal."""
    name = "./" * 1000 + "0.png"
    command = [PROGRAM, "ocr", "read", *[name] * 100, "--model", model]
    with subprocess.Popen(command, cwd=data, stdout=subprocess.PIPE, text=True) as job:
        first = job.stdout.readline()
        job.send_signal(signal.SIGINT)
        lines = [first, *job.stdout]
    assert job.returncode == 128 + signal.SIGINT
    assert set(lines) == {f"{name}\tcat\n"}
    assert len(lines) < 100


def test_a_large_picture_is_read_like_a_small_one(data, model, tmp_path):
    draw("Bird").resize((960, 320)).save(tmp_path / "large.jpg")
    assert report("ocr", "read", tmp_path / "large.jpg", "--model", model)["texts"] == ["bird"]


def test_each_set_is_scored_and_a_word_that_is_too_long_counts_as_wrong(samples, model, tmp_path):
    write_lmdb(tmp_path / "sets/right", samples)
    labels = ["cart", "dig", "it", "42", "birdcage", "..."]
    relabelled = [(picture, label) for (picture, _), label in zip(samples, labels, strict=True)]
    write_lmdb(tmp_path / "sets/deeper/wrong", relabelled)
    scores = report("ocr", "eval", tmp_path / "sets", "--model", model)
    assert scores["sets"][f"{tmp_path}/sets/right"]["word_accuracy"] == 1
    assert scores["sets"][f"{tmp_path}/sets/deeper/wrong"] == {
        "words": 5,
        "correct": 1,
        "word_accuracy": 0.2,
        "character_error_rate": (1 + 1 + 1 + 0 + 4) / (4 + 3 + 2 + 2 + 8),
    }
    assert (scores["words"], scores["correct"]) == (11, 7)
    assert 'no character of the model\'s alphabet: 1, such as "..."' in scores["notices"][0]


LABEL_FILES = {
    "mindocr": ("gt.txt", "", "{number}.png\t{word}\n", "utf-8"),
    "spaces": ("labels.txt", "", "my words/{number}.png {word}\n\n", "utf-8"),
    "icdar": ("gt.txt", "", '{number}.png, "\\"{word}\\""\r\n', "utf-8-sig"),
    "excel": ("labels.txt", "file\tword\r\n", "my words\\{number}.png\t{word}\r\n", "utf-16"),
    "easyocr": ("labels.csv", "filename,words\r\n", "{number}.png,{word}\r\n", "utf-8-sig"),
    "hub": ("metadata.csv", "text,id,file_name\n", "{word},7,my words/{number}.png\n", "utf-8"),
    "mmocr": ("label.jsonl", "", '{{"filename": "{number}.png", "text": "{word}"}}\n', "utf-8"),
    "mjsynth": ("annotation.txt", "", "./my words/{number}_{word}_77.png 77\n", "utf-8"),
}


@pytest.mark.parametrize("form", LABEL_FILES)
def test_label_files_as_tools_save_them(samples, model, tmp_path, form):
    name, text, line, encoding = LABEL_FILES[form]
    (tmp_path / "my words").mkdir()
    for number, (picture, word) in enumerate(samples):
        stem = f"{number}_{word}_77" if form == "mjsynth" else number
        (tmp_path / f"my words/{stem}.png").write_bytes(picture)
        text += line.format(number=number, word=word)
    (tmp_path / name).write_bytes(text.encode(encoding))
    scores = report("ocr", "eval", tmp_path, "--model", model)
    assert (scores["words"], scores["correct"]) == (6, 6)


def test_a_run_resumes_exactly_and_from_an_lmdb_of_the_same_words(samples, train, tmp_path):
    report(*train(tmp_path / "whole", "--steps", 6))
    report(*train(tmp_path / "parts", "--steps", 3))
    same = write_lmdb(tmp_path / "same", samples)
    assert report(*train(tmp_path / "parts", "--steps", 6, on=same))["resumes_from"] == 3
    whole, parts = (tmp_path / run / "model.safetensors" for run in ("whole", "parts"))
    assert whole.read_bytes() == parts.read_bytes()

    other = write_lmdb(tmp_path / "other", samples, {"image-000000001": samples[1][0]})
    assert "the digest of the data was" in refusal(*train(tmp_path / "parts", on=other))
    assert "the augmentation was 1" in refusal(*train(tmp_path / "parts", "--augment", 0))


def test_two_processes_train_as_one_does(train, tmp_path):
    options = ["--steps", 3, "--optimizer", "sgd", "--lr", 0.01]
    report(*train(tmp_path / "one", *options))
    result = ranks.succeed(*2 * [[PROGRAM, *train(tmp_path / "two", *options)]])
    assert result.stdout == f"{tmp_path}/two/model.safetensors\n"
    one, two = (load_file(tmp_path / run / "model.safetensors") for run in ("one", "two"))
    assert max(abs(one[name] - two[name]).max() for name in one) < 1e-5


def test_a_batch_that_processes_cannot_share_is_refused_before_the_data_are_read(tmp_path):
    command = [PROGRAM, "ocr", "train", tmp_path / "absent", "-o", tmp_path / "run", "--batch", 3]
    result = ranks.run(*2 * [[*command, "--architecture", "small"]])
    assert result.stderr.count("a batch of 3 cannot be shared evenly") == 1


def test_training_goes_on_from_a_checkpoint_and_never_overwrites_one(data, model, tmp_path):
    further = ["ocr", "train", data, "--steps", 1, "--batch", 6, "--augment", 0, "--model"]
    assert (
        report(*further, model, "-o", tmp_path / "on", "--validation", data)["word_accuracy"] == 1
    )
    assert "overwrite the model that it starts from" in refusal(*further, model, "-o", model)
    (tmp_path / "on/state.safetensors").unlink()
    assert "no saved run to resume" in refusal(*further, model, "-o", tmp_path / "on")


def test_a_log_that_no_run_wrote_is_kept(train, tmp_path):
    (tmp_path / "log.jsonl").write_text("mine")
    assert "log.jsonl is in the way" in refusal(*train(tmp_path))


def test_validation_words_among_the_data_are_not_trained_on(samples, train, tmp_path):
    write_lmdb(tmp_path / "all/training", samples[:4])
    unseen = write_lmdb(tmp_path / "all/unseen", samples[4:])
    plan = report(*train(tmp_path / "run", "--validation", unseen, "--dry-run", on=unseen.parent))
    assert (plan["words"], plan["validation_words"]) == (4, 2)


def test_every_path_after_validation_is_for_validation(samples, train, tmp_path):
    """As a shell gives `--validation sets/*`."""
    sets = [write_lmdb(tmp_path / name, samples[:2]) for name in "ab"]
    plan = report(*train(tmp_path / "run", "--validation", *sets, "--dry-run"))
    assert (plan["words"], plan["validation_words"]) == (6, 4)


def test_prodigy_is_left_to_find_its_rate(train, tmp_path):
    assert report(*train(tmp_path, "--optimizer", "prodigy", "--dry-run"))["lr"] == 1


def test_a_dry_run_writes_nothing_and_too_little_memory_is_refused(data, train, model, tmp_path):
    (tmp_path / "options.toml").write_text("steps = 7\naugment = 0.5\n")
    plan = report(*train(tmp_path / "run", "--dry-run", "--config", tmp_path / "options.toml"))
    assert (plan["steps"], plan["words"]) == (7, 6)
    assert not (tmp_path / "run").exists()
    assert "texts" not in report("ocr", "read", data, "--model", model, "--dry-run")
    for command in (train(tmp_path / "run"), ["ocr", "eval", data, "--model", model]):
        assert "raise it to --max-memory" in refusal(*command, "--max-memory", "1M")


def test_words_that_the_model_cannot_spell_are_told_of(samples, train, tmp_path):
    words = ["cat", "café", "文字", "lengthy"]
    odd = write_lmdb(tmp_path / "odd", [(samples[0][0], word) for word in words])
    plan = report(*train(tmp_path / "run", "--dry-run", on=odd))
    assert plan["words"] == 2
    for notice, word in zip(plan["notices"], ["文字", "lengthy", "café"], strict=True):
        assert f': 1, such as "{word}"' in notice


def test_every_bad_line_and_picture_is_listed_before_training(data, train, tmp_path):
    bad = shutil.copytree(data, tmp_path / "bad")
    (bad / "1.png").write_bytes((bad / "1.png").read_bytes()[:200])
    (bad / "2.png").unlink()
    with (bad / "gt.txt").open("ab") as labels:
        labels.write(b"nonsense\n0.png\tcaf\xe9\n0.png\tcat\t0.9\n")
    message = refusal(*train(tmp_path / "run", on=bad))
    for part in ["5 problems", "1.png cannot be decoded", "2.png", "line 7", "line 8", "line 9"]:
        assert part in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"num-samples": None}, "lacks the key num-samples"),
        ({"num-samples": b"999999999999"}, "but has 13 keys in all"),
        ({"num-samples": b"0"}, "there are no words"),
        ({"label-000000002": None}, "lacks the key label-000000002"),
        ({"label-000000002": b"\xff"}, "label-000000002 of"),
        ({"image-000000003": b"?"}, "image-000000003 of"),
    ],
)
def test_a_bad_lmdb_is_refused_by_its_key(samples, model, tmp_path, changes, words):
    bad = write_lmdb(tmp_path / "bad", samples, changes)
    assert words in refusal("ocr", "eval", bad, "--model", model)


def test_a_damaged_lmdb_file_is_refused(samples, model, tmp_path):
    file = write_lmdb(tmp_path / "bad", samples) / "data.mdb"
    whole = file.read_bytes()
    for content, words in [(whole[:-4096], "cut short"), (b"", "empty"), (b"x" * 9999, "an LMDB")]:
        file.write_bytes(content)
        assert words in refusal("ocr", "eval", file, "--model", model)


def test_mistakes_on_the_command_line(data, train, model, tmp_path):
    run = tmp_path / "run"
    assert "one of read, eval, train" in refusal("ocr", status=2)
    assert "at least one PICTURE" in refusal("ocr", "read", "--model", model, status=2)
    assert "--augment must be" in refusal(*train(run, "--augment", 2), status=2)
    short_decay = ["--schedule", "cosine", "--decay-steps", 900]
    assert "0 for the last 100 steps" in refusal(*train(run, *short_decay), status=2)
    assert "lamb, muon" in refusal(*train(run, "--optimizer", "adam"), status=2)
    assert "not int8" in refusal(*train(run, "--precision", "int8"), status=2)
    assert "only one of the two" in refusal(*train(run, "--model", model), status=2)
    assert "name the label file itself" in refusal(*train(run, on=tmp_path))
    assert "no pictures in" in refusal("ocr", "read", tmp_path, "--model", model)
    assert "has no model.safetensors" in refusal("ocr", "read", data, "--model", tmp_path)
    other = ROOT / "tests/fixtures/lora.safetensors"
    assert "is not an ABINet" in refusal("ocr", "read", data, "--model", other)
    for change, words in [({"alphabet": "aa"}, "all differ"), ({"round": 1}, "round")]:
        (tmp_path / "net.json").write_text(json.dumps(TINY | change))
        command = ["ocr", "train", data, "-o", run, "--architecture", tmp_path / "net.json"]
        assert words in refusal(*command)


@pytest.mark.slow
def test_a_damaged_picture_among_very_many_gives_way_to_the_next(samples, train, tmp_path):
    """Of 20001 pictures, the last is the one that is not tried beforehand."""
    many = write_lmdb(tmp_path / "many", [samples[0]] * 20000 + [(b"?", "cat")])
    command = train(tmp_path / "run", "--steps", 21, "--augment", 0, on=many)
    command[command.index("--batch") + 1] = 1000
    result = sfumato(*command)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("image-000020001") == 1


@pytest.mark.slow
def test_damaged_pictures_are_named_once_whichever_process_meets_them(samples, train, tmp_path):
    count = 20016
    untried = set(range(count)) - {i * count // 20000 for i in range(20000)}
    pairs = [(b"?", "cat") if i in untried else samples[0] for i in range(count)]
    many = write_lmdb(tmp_path / "many", pairs)
    command = train(tmp_path / "run", "--steps", 21, "--augment", 0, on=many)
    command[command.index("--batch") + 1] = 1000
    result = ranks.succeed(*2 * [[PROGRAM, *command]])
    assert [result.stderr.count(f"image-{i + 1:09}") for i in untried] == 16 * [1]
