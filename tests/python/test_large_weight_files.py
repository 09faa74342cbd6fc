"""Every container opens at once, and loads with no second copy."""

import filecmp
import json
import os
import shutil
import subprocess
import time
import zlib

import mindspore_peer
import mindspore_records
import numpy as np
import program
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from peak_memory import run_measured
from seeded import SD1, build, cache_directory, tiny

COPY_WEIGHTS = program.BINARIES / "copy_weights"
OPTIONS = {"size": "64x64", "steps": 1, "seed": 5, "threads": 2, "precision": "f32"}
MIB = 2**20


def save_zip(tensors, file):
    torch.save(tensors, file)


def save_legacy(tensors, file):
    torch.save(tensors, file, _use_new_zipfile_serialization=False)


def save_mindspore(tensors, file):
    crc = 0
    with file.open("wb") as stream:
        for name, x in tensors.items():
            content = mindspore_records.encode({name: x.numpy()})
            stream.write(content)
            crc = zlib.crc32(content, crc)
        stream.write(mindspore_records.crc_tail(crc))


def evict(file):
    """Makes the next reader fetch the file from the disk."""
    with file.open("rb") as stream:
        os.fsync(stream.fileno())
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def generate(folder, output):
    """The image, the predicted peak and the true one."""
    options = OPTIONS | {"output": output}
    predicted = program.report(folder, "a fox", dry_run=True, **options)["peak_bytes"]
    printed, peak = run_measured(program.generate_command(folder, "a fox", json=True, **options))
    return program.read_images(json.loads(printed)["images"])[0], predicted, peak


@pytest.fixture(scope="module", params=["small", pytest.param("4 GB", marks=pytest.mark.slow)])
def original(request, folder_of, tmp_path_factory):
    """A folder of safetensors, its image and its peak."""
    if request.param == "small":
        widths = {"block_out_channels": [64, 128, 256, 256]}
        folder = folder_of(tiny(SD1).changed(unet=widths).stored_as("float16"))
    else:
        folder = build(SD1, cache_directory())
    image, _, peak = generate(folder, tmp_path_factory.mktemp("original"))
    return folder, image, peak


@pytest.fixture
def scratch(tmp_path):
    """A folder that is removed at once, where pytest would keep gigabytes."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("save", [save_zip, save_legacy, save_mindspore])
def test_a_model_in_another_container(original, scratch, save, request):
    source, expected, expected_peak = original
    folder = scratch / "model"
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    # The names stay, since the content decides.
    files = [folder / file.relative_to(source) for file in source.rglob("*.safetensors")]
    for file in files:
        save(safetensors.torch.load_file(source / file.relative_to(folder)), file)
        evict(file)

    start = time.perf_counter()
    for file in files:
        subprocess.run([COPY_WEIGHTS, file], check=True, capture_output=True)
    seconds = time.perf_counter() - start
    _, opening = run_measured([str(COPY_WEIGHTS), str(max(files, key=os.path.getsize))])
    image, predicted, peak = generate(folder, scratch)
    print(f"opened in {seconds:.2f} s and {opening // MIB} MiB;", end=" ")
    print(f"peak {peak // MIB} MiB, predicted {predicted // MIB}, was {expected_peak // MIB}")
    assert opening < 64 * MIB
    assert seconds < 1 or not request.node.get_closest_marker("slow")
    assert np.array_equal(image, expected)
    assert predicted == pytest.approx(peak, rel=0.1)
    assert peak < 1.02 * expected_peak + 8 * MIB


@pytest.mark.slow
def test_slices_and_more_than_2_gib_to_and_from_mindspore(scratch):
    rising = np.arange(140_000_000, dtype=np.int32).reshape(-1, 1000)  # Two slices.
    arrays = {name: rising + index for index, name in enumerate("abcd")}
    theirs = mindspore_peer.write_ckpt(scratch / "theirs.ckpt", arrays)
    assert theirs.stat().st_size > 2**31
    for target in ["ours.ckpt", "ours.safetensors"]:
        _, peak = run_measured([str(COPY_WEIGHTS), str(theirs), str(scratch / target)])
        assert peak < rising.nbytes + 64 * MIB
    assert filecmp.cmp(theirs, scratch / "ours.ckpt", shallow=False)
    ours = safetensors.numpy.load_file(scratch / "ours.safetensors")
    assert all(np.array_equal(ours[name], x) for name, x in arrays.items())


@pytest.mark.slow
def test_a_zip_of_more_than_4_gib(scratch):
    last = torch.arange(5.0)
    torch.save({"a": torch.zeros(2**30 + 1), "b": last}, scratch / "big.pt")
    _, peak = run_measured([str(COPY_WEIGHTS), str(scratch / "big.pt"), str(scratch / "copy")])
    assert peak < 64 * MIB
    with safetensors.safe_open(scratch / "copy", "pt") as copy:
        assert copy.get_slice("a").get_shape() == [2**30 + 1]
        assert torch.equal(copy.get_tensor("b"), last)
