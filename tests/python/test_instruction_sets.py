"""The op table passes with the kernels of other CPUs than this one."""

import json
import os
import platform
import re
import shutil
import subprocess

import pytest
from program import BINARIES, PROGRAM, ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="these start from x86-64"),
]

ON_THE_CPU = "--gtest_filter=Op*.CpuMatchesReference/*:Integer*"


def assert_passes(*command, **options):
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"PASSED  ] (\d+)", result.stdout)[1]) > 100


@pytest.mark.parametrize(
    ("limit", "feature", "kernels"),
    [("SSE4", "sse4_2", "SSE2"), ("AVX2", "avx2", "AVX2"), ("AVX3", "avx512bw", "AVX3")],
)
def test_held_to_an_instruction_set(limit, feature, kernels):
    environment = os.environ | {"SFUMATO_MAX_ISA": limit}
    cpu = json.loads(subprocess.check_output([PROGRAM, "doctor", "--json"], env=environment))["cpu"]
    if feature not in cpu["features"]:
        pytest.skip(f"this CPU has no {feature}")
    assert cpu["kernels"] == kernels
    assert_passes(BINARIES / "unit_tests", "--gtest_brief=1", ON_THE_CPU, env=environment)


@pytest.mark.skipif(not shutil.which("apt-get"), reason="two of the libraries are Debian's")
def test_cross_compiled_for_arm():
    assert_passes(ROOT / "scripts/aarch64.sh", ON_THE_CPU)
