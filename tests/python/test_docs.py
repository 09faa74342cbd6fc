"""Every `sh` block of the manual runs as it is typed, with few steps and stand-ins for its names.

package/test_manual.py runs the Python of the manual.
"""

import contextlib
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import serving
import training
import words
from mock_hub import MockHub
from program import PROGRAM, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
STARTER = ROOT / "assets/starter"
DEFAULT_MODEL = "stable-diffusion-v1-5/stable-diffusion-v1-5"

# By the start of a command, why it is not run here.
NOT_RUN = {
    r"\./run (test|lint|build)\b": "CI runs it, and these tests with it",
    r"\./run bench\b": "minutes on full-size models; test_bench.py runs it on a tiny one",
    r"\./run (package|install)\b|.* -m pip install": "the tests of packaging run it",
    r"\./run example train_(starter|ocr)\b": "it trains a model from nothing, for minutes or hours",
    r"\./run (example |python examples/classifiers/)(classify|finetune)": (
        "test_classifiers.py runs it, on the models that it compares with transformers"
    ),
    r"\./run python script\.py": "the script is the reader's own",
    r"mpirun .*--host|srun ": "it needs several machines",
    r".*--device cuda|.*on_gpu\.sh|tar -xf FILE": "it needs a GPU",
    r"atc ": "it needs Huawei's toolkit",
    r"rm -r bin/sfumato": "it removes an installation",
}
RUN = (
    r"(\./run|sfumato) (generate|train|ocr|inspect|convert|serve|doctor)\b|\./run exec mpirun|curl "
)


def blocks_of(page):
    """Each is a list of commands."""
    for block in re.findall(r"^ *```sh\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE):
        lines = [line.strip() for line in block.replace("\\\n", " ").splitlines()]
        yield [line for line in lines if line and not line.startswith("#")]


def is_excused(line):
    return any(re.match(start, line) for start in NOT_RUN)


def runnable_blocks():
    """Once each. CI runs the README's."""
    seen = []
    for page in PAGES:
        for number, block in enumerate(blocks_of(page), 1):
            lines = [line for line in block if re.match(RUN, line) and not is_excused(line)]
            commands = [shlex.split(line, comments=True) for line in lines]
            if commands and commands not in seen:
                seen.append(commands)
                marks = [] if page.parent == ROOT else [pytest.mark.slow]
                yield pytest.param(commands, id=f"{page.name}-{number}", marks=marks)


def succeed(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{shlex.join(map(str, command))}\n{result.stderr}"
    return result.stdout


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """By a name in the manual, what makes the file or folder that a reader would have."""
    store = tmp_path_factory.mktemp("stand-ins")
    photos = training.write_images(store / "photos", [(200, 200)] * 3, ["a <toy>"] * 3)
    pictures = words.write_folder(store / "words", ["cat", "dog", "42"])
    (store / "tiny.json").write_text(json.dumps(words.TINY))

    @functools.cache
    def trained(method, *options):
        command = [PROGRAM, "train", photos, "--model", "starter", "-o", store / method]
        return succeed(*command, "--method", method, "--steps", "1", *options).strip()

    @functools.cache
    def reader():
        command = [PROGRAM, "ocr", "train", pictures, "--architecture", store / "tiny.json"]
        succeed(*command, "-o", store / "reader", "--steps", "1")
        return store / "reader"

    def adapter(path):
        succeed(PROGRAM, "convert", trained("lora"), path, "--model", "starter")

    def lmdb(path):
        words.write_lmdb(path, [(serving.png(words.draw(path.name)), "cat")])

    return {
        "photos": lambda path: shutil.copytree(photos, path),
        "my-starter": lambda path: shutil.copytree(STARTER, path),
        "dog.safetensors": adapter,
        "dog.ckpt": adapter,
        "watercolour.safetensors": adapter,
        "toy.pt": lambda path: shutil.copy(trained("embedding", "--token", "<toy>"), path),
        "~/models/Lora": lambda path: adapter(path / "dog.safetensors"),
        "~/stable-diffusion-webui/models": lambda path: succeed(
            PROGRAM, "convert", "starter", path / "Stable-diffusion/starter.safetensors"
        ),
        "words/training": lambda path: words.write_folder(path, ["fox", "owl"]),
        "words/unseen": lambda path: shutil.copytree(pictures, path),
        "words/model": lambda path: shutil.copytree(reader(), path),
        "plates/gt.txt": lambda path: shutil.copytree(pictures, path.parent),
        "abinet.ckpt": lambda path: succeed(PROGRAM, "convert", reader(), path),
        "lmdb/training": lmdb,
        "lmdb/validation": lmdb,
    }


@pytest.fixture
def newcomer(tmp_path, monkeypatch):
    """An empty folder and cache, and a hub whose default model is the starter."""
    files = [path for path in STARTER.rglob("*") if path.is_file()]
    hub = MockHub(DEFAULT_MODEL, {str(f.relative_to(STARTER)): f.read_bytes() for f in files})
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"):
        monkeypatch.setenv(name, "1")
    yield
    hub.close()


def with_stand_ins(command, stand_ins):
    """The home folder is `home`. What a command writes is not there before it."""
    output = command[command.index("-o") + 1] if "-o" in command else None
    if command[1] == "convert":
        output = command[3]
        if command[2].startswith("dog."):  # Only a published model is known by its widths.
            command = [*command, "--model", "starter"]
    names = [word.partition(":")[0] for word in command]
    here = {word: word.replace("~", "home") for word in names if word in stand_ins}
    for word, name in here.items():
        if word == output:
            Path(name).unlink(missing_ok=True)
        elif not Path(name).exists():
            stand_ins[word](Path(name))
    here |= {"MODEL": "starter", "build/bin/sfumato": str(PROGRAM)}
    return [here.get(word, word) for word in command]


def shortened(command):
    if command[1:3] == ["ocr", "train"]:
        if "--model" not in command:
            return [*command, "--dry-run"]
    elif "generate" not in command and "train" not in command:
        return command
    for option in ["--steps", *(["--class-count"] if "--class-prompt" in command else [])]:
        if option in command:
            command[command.index(option) + 1] = "2"
        else:
            command += [option, "2"]
    return command


def ask_server(commands):
    """ID is that of the job that the first request starts."""
    with serving.serve("--model", "starter") as server:
        job = "ID"
        for _, *arguments in commands:
            sent = [
                word.replace("localhost:7860", server.url).replace("/ID", f"/{job}")
                for word in arguments
            ]
            assert any(word.startswith(server.url) for word in sent)
            answer = succeed("curl", "--silent", "--fail-with-body", *sent)
            with contextlib.suppress(ValueError, KeyError):
                job = json.loads(answer)["id"]


@pytest.mark.usefixtures("newcomer")
@pytest.mark.parametrize("commands", list(runnable_blocks()))
def test_a_block_runs_and_writes_what_it_prints(commands, stand_ins):
    if commands[0][0] == "curl":
        return ask_server(commands)
    for typed in commands:
        launcher, verb, *arguments = shortened(with_stand_ins(typed, stand_ins))
        if verb == "serve":
            with serving.serve(*arguments) as server:
                assert server.get("/sdapi/v1/sd-models").json()
            continue
        if arguments[:1] == ["mpirun"]:
            arguments.insert(1, "--oversubscribe")
        printed = succeed(ROOT / "run" if launcher == "./run" else PROGRAM, verb, *arguments)
        assert printed
        if {"generate", "train", "convert"} & {verb, *arguments} and "--dry-run" not in arguments:
            assert all(Path(line).exists() for line in printed.splitlines()), printed
    return None


def test_each_command_is_run_or_has_a_reason():
    lines = [line for page in PAGES for block in blocks_of(page) for line in block]
    assert any(re.match(RUN, line) for line in lines)
    assert [line for line in lines if not re.match(RUN, line) and not is_excused(line)] == []


def test_links_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
