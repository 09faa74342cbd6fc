"""The counts that `sfumato ocr` takes are checked before any file is opened."""

import subprocess

import pytest
from program import PROGRAM


@pytest.mark.parametrize("count", [2**16 + 1, 2**63 - 1])
@pytest.mark.parametrize(
    ("verb", "required", "option"),
    [
        ("read", "--model", "--batch"),
        ("eval", "--model", "--batch"),
        ("train", "-o", "--accumulate"),
    ],
)
def test_too_large_a_count_is_a_usage_error(tmp_path, verb, required, option, count):
    absent = tmp_path / "absent"
    command = [PROGRAM, "ocr", verb, absent, required, absent, option, str(count)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 2 and f"{option} must be at most 65536" in result.stderr
