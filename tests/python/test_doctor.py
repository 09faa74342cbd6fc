"""`sfumato doctor` agrees with the system, and says what to do about what is missing."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from program import PROGRAM


def doctor(*options, program=PROGRAM, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.check_output([program, "doctor", *options], env=environment, text=True)


def report(**options):
    return json.loads(doctor("--json", **options))


def advice_on(word, found):
    [sentence] = [sentence for sentence in found["advice"] if word in sentence]
    return sentence


def test_it_agrees_with_the_system():
    found = report(OMP_NUM_THREADS=3)
    assert found["cpu"]["threads"] == 3
    assert set(found["cpu"]["features"]) <= set(Path("/proc/cpuinfo").read_text().split())
    assert found["cpu"]["features"]
    total = int(Path("/proc/meminfo").read_text().split()[1]) * 1024
    assert 0 < found["memory"]["available"] <= found["memory"]["installed"] == total
    assert os.confstr("CS_GNU_LIBC_VERSION").endswith(found["libraries"]["glibc"]["version"])
    assert Path(found["libraries"]["libvips"]["file"]).name.startswith("libvips")
    assert all(found["parts"].values())


def test_a_broken_driver_gets_advice(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    found = report(SFUMATO_CUDA_LIBRARIES=tmp_path)
    assert found["gpu"]["usable"] == []
    assert "install NVIDIA's driver" in advice_on("libcuda.so.1 cannot be loaded", found)


def test_a_cache_counts_a_linked_file_once(tmp_path):
    (tmp_path / "blobs").mkdir()
    (tmp_path / "blobs/a").write_bytes(bytes(3072))
    (tmp_path / "link").symlink_to("blobs/a")
    cache = report(HF_HUB_CACHE=tmp_path)["caches"]["models"]
    assert (cache["folder"], cache["used"], cache["writable"]) == (str(tmp_path), 3072, True)
    assert f"{tmp_path}: 3.00 KiB used" in doctor(HF_HUB_CACHE=tmp_path)


def test_it_makes_no_folders(tmp_path):
    found = report(HF_HUB_CACHE=tmp_path / "a/b", XDG_CACHE_HOME=tmp_path / "c")
    assert all(cache["writable"] and cache["free"] > 0 for cache in found["caches"].values())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("variable", "way_out"),
    [
        ("HF_HUB_CACHE", "set HF_HUB_CACHE"),
        ("CURL_CA_BUNDLE", "correct CURL_CA_BUNDLE"),
        ("SFUMATO_MAX_ISA", "no instruction set"),
    ],
)
def test_a_bad_setting_gets_advice(variable, way_out):
    assert "/dev/null" in advice_on(way_out, report(**{variable: "/dev/null/x"}))


def test_a_program_that_was_moved_alone_says_what_it_left(tmp_path):
    (tmp_path / "bin").mkdir()
    found = report(program=shutil.copy(PROGRAM, tmp_path / "bin"))
    missing = {name for name, is_present in found["parts"].items() if not is_present}
    assert missing == {"starter", "vocabularies", "mpi"}
    assert "must move with it" in advice_on("starter", found)
