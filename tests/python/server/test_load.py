"""Many clients at once, rude ones among them."""

import io
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pictures
import program
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from serving import decoded, png, serve, wait_for

from .common import (
    A1111,
    ENDLESS,
    JOB,
    OPTIONS,
    TXT2IMG,
    connect,
    images_of,
    on,
    raw_post,
    refusal,
    txt2img,
)

CLIENTS = 16
SEEDS = 4
SUBJECTS = [
    ("a fox", "base"),
    ("an owl", "base"),
    ("a fox <lora:ink:0.8>", "base"),
    ("a fox", "xl"),
]
PHOTO, MASK = pictures.photo(32, 32), pictures.blob(32, 32)
GLANCES = ["/sdapi/v1/progress", "/sdapi/v1/loras", "/api/defaults?model=xl", "/metrics", "/health"]


class Crowd:
    """Each method is one client's request, and checks its answer."""

    def __init__(self, server, command_line, folder):
        self.server = server
        self.images = {subject: command_line(*subject, count=SEEDS) for subject in SUBJECTS}
        files = {"image": PHOTO, "mask": MASK}
        files = {key: pictures.save(image, folder / f"{key}.png") for key, image in files.items()}
        [self.edited] = command_line(**files)

    def choose(self, chance):
        prompt, model = subject = chance.choices(SUBJECTS, [4, 4, 1, 1])[0]
        index = chance.randrange(SEEDS)
        return prompt, model, OPTIONS["seed"] + index, self.images[subject][index]

    def a1111(self, chance):
        prompt, model, seed, expected = self.choose(chance)
        [image] = images_of(txt2img(self.server, prompt, seed=seed, **on(model)))
        assert_array_equal(image, expected)

    def openai(self, chance):
        prompt, model, seed, expected = self.choose(chance)
        fields = OPTIONS | {"prompt": prompt, "model": model, "seed": seed}
        [image] = self.server.post("/v1/images/generations", fields).json()["data"]
        assert_array_equal(decoded(image["b64_json"]), expected)

    def edit(self, _):
        holed = PHOTO.convert("RGBA")
        holed.putalpha(ImageOps.invert(MASK))
        files = {"image": png(PHOTO), "mask": png(holed)}
        response = self.server.post(
            "/v1/images/edits", data=OPTIONS | {"prompt": "a fox"}, files=files
        )
        assert_array_equal(decoded(response.json()["data"][0]["b64_json"]), self.edited)

    def job(self, chance):
        prompt, model, seed, expected = self.choose(chance)
        fields = JOB | {"prompt": prompt, "model": model, "seed": seed}
        job = f"/api/jobs/{self.server.post('/api/jobs', fields).json()['id']}"
        cancels = chance.random() < 0.4
        self.server.request(*(("DELETE", job) if cancels else ("GET", f"{job}/preview")))
        wait_for(lambda: self.server.get(job).json()["state"] not in ("queued", "running"), 0.2)
        state = self.server.get(job).json()
        assert len(state["images"]) == 1 or (cancels and state["state"] == "cancelled")
        for image in state["images"]:
            file = io.BytesIO(self.server.get(image["url"]).content)
            assert_array_equal(Image.open(file), expected)

    def glance(self, chance):
        assert self.server.get(chance.choice(GLANCES)).ok

    def failing(self, chance):
        fields, status = chance.choice(
            [(on("damaged"), 500), (on("absent"), 404), ({"steps": 0}, 400)]
        )
        refusal(txt2img(self.server, **fields), status)

    def malformed(self, chance):
        whole = raw_post(A1111)
        body = whole[whole.index(b"{") :]
        refusal(self.server.post(TXT2IMG, data=body[: chance.randrange(1, len(body))]))
        with connect(self.server) as client:
            client.sendall(chance.randbytes(200) + b"\r\n\r\n")
            assert client.recv(12) == b"HTTP/1.1 400"

    def dropped(self, chance):
        whole = raw_post(
            chance.choice([A1111, A1111 | {"steps": 200, "n_iter": ENDLESS["n_iter"]}])
        )
        with connect(self.server) as client:
            client.sendall(chance.choice([whole, whole[: chance.randrange(len(whole))]]))
            if chance.random() < 0.5:  # With a reset in place of a goodbye.
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def send(self, numbers):
        kinds = [self.a1111] * 4 + [self.openai] * 2 + [self.job] * 2
        kinds += [self.edit, self.glance, self.failing, self.malformed, self.dropped]
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(lambda n: kinds[n % len(kinds)](random.Random(n)), numbers))
        wait_for(lambda: self.server.metric("sfumato_tasks") == 0)


def test_a_crowd_gets_the_right_images(library, command_line, tmp_path):
    with serve("--models", library, "--threads", 1) as server:
        Crowd(server, command_line, tmp_path).send(range(52))


@pytest.mark.slow
def test_a_thousand_requests_leave_memory_flat(library, command_line, tmp_path):
    with serve("--models", library, "--threads", 2) as server:
        crowd = Crowd(server, command_line, tmp_path)
        megabytes, descriptors = [], []
        for first in range(0, 1000, 100):
            crowd.send(range(first, first + 100))
            for model in ("damaged", "xl", "base"):  # So that the same plans are warm each time.
                txt2img(server, "<lora:ink:0>", **on(model))
                txt2img(server, **on(model))
            megabytes.append(server.metric("process_resident_memory_bytes") / 1e6)
            descriptors.append(len(list(Path(f"/proc/{server.process.pid}/fd").iterdir())))
        print("megabytes:", np.round(megabytes, 1), "descriptors:", descriptors)
        assert server.metric("sfumato_joined_requests_total") > 0
        assert np.median(megabytes[-3:]) < 1.05 * np.median(megabytes[2:5])
        assert descriptors[-1] <= descriptors[0] + 4  # The last few may not be closed yet.


@pytest.mark.slow
def test_thread_sanitizer_finds_no_race(library, command_line, tmp_path):
    """It cannot see oneTBB's or glib's locks, so kernels get one thread, and glib is excused."""
    excused = tmp_path / "suppressions"
    libraries = ("libglib-2.0.so", "libgobject-2.0.so", "libvips.so", "libpng16.so", "libz.so")
    excused.write_text("".join(f"called_from_lib:{name}\n" for name in libraries))
    with serve(
        *("--models", library, "--threads", 1),
        binary=program.ROOT / "build/threads/bin/sfumato",
        environment={"TSAN_OPTIONS": f"suppressions={excused}"},
    ) as server:
        assert "libtsan" in Path(f"/proc/{server.process.pid}/maps").read_text()
        Crowd(server, command_line, tmp_path).send(range(78))
        assert server.stop() == 0, server.log_file.read_text()[:20_000]
        assert "ThreadSanitizer" not in server.log_file.read_text()
