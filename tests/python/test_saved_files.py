"""Config and prompt files as Windows, spreadsheets and people save them.

tests/unit/train/dataset_test.cpp has caption tables, and test_ocr.py has label files.
"""

import re
import shutil
from pathlib import Path

import program
import pytest
from PIL import Image
from words import refusal, report

QUICK = ["--size", "16x16", "--steps", 1, "--threads", 1]
CONFIG = """# 猫
model = "starter"
prompt = '[猫, “café”] \\(1\\)'  # Ann's
negative = \"""
fog\\t"mist" \\u732b
rain\"""
max_memory = "4G"
lora-dir = [
  ".",  # the first
  "..",
]
seed=7
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def texts(*options):
    """The prompts of the images that are drawn."""
    found = []
    for file in report("generate", *options, *QUICK)["images"]:
        with Image.open(file) as image:
            found.append(image.info["parameters"].split("\nSteps")[0])
    return found


@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")],
)
def test_a_config_is_the_same_however_saved(encoding, line_end):
    Path("job.toml").write_bytes(CONFIG.replace("\n", line_end).encode(encoding))
    assert texts("--config", "job.toml") == [
        '[猫, “café”] \\(1\\)\nNegative prompt: fog\t"mist" 猫\nrain'
    ]


def test_the_config_of_the_manual():
    [text] = re.findall(r"```toml\n(.*?)```", (program.ROOT / "docs/generate.md").read_text(), re.S)
    Path("job.toml").write_text(text)
    assert texts("fox", "--config", "job.toml") == ["fox\nNegative prompt: blurry"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("negative = “blurry”".encode(), "line 2, has text that is not in quotes (curly"),
        ('negative = "blurry”'.encode(), "line 2, has a quote that does not close (curly"),
        (b"negative = blurry, dark", "line 2, has more than one value"),
        (b"negative =", "line 2, has no value"),
        ('negative = "模糊"'.encode("gbk"), "line 2, is not UTF-8"),
        (rb'output = "pictures\new"', "line 2, has a backslash"),
        (rb'output = "C:\users"', "line 2, has a backslash"),
        (b"cfg: 5", "line 2, is not of the form"),
        (b"[generate]", "line 2, starts a section"),
        (b"stpes = 5", '"stpes", which is no option'),
        ("cfg = 5".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_config_that_would_be_misread_is_refused(line, cause):
    Path("job.toml").write_bytes(b'model = "starter"\r\n' + line)
    message = refusal("generate", "fox", "--config", "job.toml", status=2)
    assert "job.toml" in message
    assert cause in message


def test_an_endless_config_is_refused():
    assert "larger than" in refusal("generate", "fox", "--config", "/dev/zero", status=2)


def test_prompts_from_a_spreadsheet():
    rows = ['"a fox, red",,', ",,", '"a ""big"" owl"', '"quoted"', '"a" cat, "b"', "a dog, wet"]
    Path("list.csv").write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    assert texts("--prompts", "list.csv", "--model", "starter") == [
        "a fox, red",
        'a "big" owl',
        *rows[3:],
    ]


@pytest.mark.parametrize("start", [b"PK\3\4", rb"{\rtf1\ansi a fox}"])
def test_a_document_is_no_list_of_prompts(start):
    Path("list").write_bytes(start)
    assert "as plain text" in refusal("generate", "--prompts", "list", "--model", "starter")


def test_a_models_settings_from_notepad():
    settings = shutil.copytree(program.ROOT / "assets/starter", Path("model")) / "sfumato.json"
    command = ["generate", "fox", "--model", "model", "--dry-run"]
    settings.write_text('{\r\n"cfg": 2.5}', encoding="utf-16")
    assert report(*command)["cfg"] == 2.5
    settings.write_text("{\n“cfg”: 2.5}")
    assert "line 2 (curly quotes" in refusal(*command)
