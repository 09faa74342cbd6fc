"""Completion offers what the help lists, and real shells show it."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest
from program import BINARIES, PROGRAM


def sfumato(*arguments):
    return subprocess.check_output([PROGRAM, *arguments], text=True)


def offers(line):
    *words, last = line.split(" ")
    return [offer.split("\t")[0] for offer in sfumato(*words, f"--complete={last}").splitlines()]


def test_it_offers_each_command_and_option_of_the_help():
    waiting = [""]
    for line in waiting:
        text = sfumato(*line.split(), "--help")
        if "Commands:" in text:
            commands = re.findall(r"^  (\w+)", text, re.MULTILINE)
            assert offers(line) == commands
            waiting += [f"{line}{command} " for command in commands]
        else:
            options = re.findall(r"^ {2,12}(?:-\w, +)?(--[\w-]+)", text, re.MULTILINE)
            assert set(options) <= set(offers(line + "-")) <= set(re.findall(r"--[\w-]+", text))
            assert "--help" in options
    assert {"generate ", "ocr train "} <= set(waiting)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("gen", ["generate"]),
        ("generate cat --dry-run --predi", ["--prediction"]),
        ("generate cat --prediction ", ["eps", "v"]),
        ("train --device c", ["cpu", "cuda"]),
        ("completion z", ["zsh"]),
        ("generate cat --seed -", []),
        ("train --model starter ", []),
    ],
)
def test_what_a_word_could_become(line, expected):
    assert offers(line) == expected


SHELLS = {
    "bash": (["--norc"], 'eval "$(sfumato completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -Du; eval "$(sfumato completion zsh)"'),
    "fish": (["--no-config"], "sfumato completion fish | source"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes_a_line(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    options, loading = SHELLS[shell]
    (tmp_path / "my photos.ckpt").touch()
    environment = {"PATH": f"{BINARIES}:{os.defpath}", "HOME": str(tmp_path), "TERM": "dumb"}
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", shutil.which(shell), *options, "-i"],
        **dict.fromkeys(["stdin", "stdout", "stderr"], terminal),
        cwd=tmp_path,
        env=environment,
    ) as process:
        typed = "sfumato gen\tcat --predi\te\t--model my\t2> said; echo do''ne"
        os.write(keyboard, f"{loading}\n{typed}\n".encode())
        shown = b""
        while b"done" not in shown and select.select([keyboard], [], [], 60)[0]:
            shown += os.read(keyboard, 4096)
        process.kill()
    os.close(keyboard)
    os.close(terminal)
    assert "my photos.ckpt" in (tmp_path / "said").read_text(), shown
    assert "empty" in (tmp_path / "said").read_text()
