"""Jobs: their turns, batches, memory, failures and ends."""

import io
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pictures
import program
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from safetensors.torch import save_file
from serving import PATIENCE, encoded, serve, wait_for

from .common import ENDLESS, JOB, TXT2IMG, busy, images_of, on, refusal, txt2img
from .conftest import lora


def submit(server, **fields):
    response = server.post("/api/jobs", JOB | {"prompt": "a fox"} | fields)
    assert response.status_code == 202, response.text
    return f"/api/jobs/{response.json()['id']}"


def ended(server, job):
    wait_for(lambda: server.get(job).json()["state"] not in ("queued", "running"))
    return server.get(job).json()


def picture(server, url):
    return np.asarray(Image.open(io.BytesIO(server.get(url).content)))


def drawn(server, job):
    state = ended(server, job)
    assert state["state"] == "done", state
    return [picture(server, image["url"]) for image in state["images"]]


def test_a_job_edits_and_its_settings_draw_it_again(server, command_line, library, tmp_path):
    photo = pictures.photo(32, 32)
    job = submit(server, image=encoded(photo), extend=[0, 0, 16, 0], width=48)
    file = pictures.save(photo, tmp_path / "photo.png")
    assert_array_equal(
        drawn(server, job), command_line(image=file, extend="0,0,16,0", size="48x32")
    )

    job = submit(server, loras=[{"name": "ink", "weight": 0.8}], hires=2, width=64, height=64)
    expected = command_line("a fox <lora:ink:0.8>", hires=2, size="64x64")
    assert_array_equal(drawn(server, job), expected)
    text = ended(server, job)["images"][0]["parameters"]
    fields = server.post("/api/parameters", {"text": text}).json()
    assert fields.keys() >= JOB.keys()
    assert_array_equal(drawn(server, submit(server, **fields)), expected)


def test_the_defaults_are_those_of_the_command_line(server):
    defaults = server.get("/api/defaults", params={"model": "starter"}).json()
    report = program.report("starter", "a fox", dry_run=True)
    for key in ("width", "height", "steps", "cfg", "sampler", "schedule", "family"):
        assert defaults[key] == report[key]


@pytest.mark.parametrize(
    ("model", "cfg", "precision"), [("base", 5, "int8"), ("base", 1, "f32"), ("xl", 5, "auto")]
)
def test_requests_share_a_batch_and_each_gets_its_own_pixels(
    library, command_line, model, cfg, precision
):
    # The last prompt is longer by a chunk, and the negative one is zeros for SDXL if it is absent.
    asked = [
        ("a fox", None, 1),
        ("an owl", "snow", 9),
        ("a fox", None, 4),
        ("a fox " * 40, None, 1),
    ]
    # Three threads divide the rows of this size in one way for one image, and in another for three.
    with serve("--models", library, "--threads", 3, "--precision", precision) as server:
        shared = {"model": model, "cfg": cfg, "width": 200, "height": 136}
        options = {"cfg": cfg, "size": "200x136", "threads": 3, "precision": precision}
        with busy(server):
            jobs = [submit(server, prompt=p, negative=n, seed=s, **shared) for p, n, s in asked]
            assert [server.get(job).json()["ahead"] for job in jobs] == [1, 2, 3, 4]
        for job, (prompt, negative, seed) in zip(jobs, asked, strict=True):
            expected = command_line(prompt, model, negative=negative, seed=seed, **options)
            assert_array_equal(drawn(server, job), expected)
        assert server.metric("sfumato_joined_requests_total") == 3


def test_one_of_a_batch_is_cancelled_and_the_other_goes_on(server):
    with busy(server):
        first, second = (submit(server, width=512, height=512, steps=200) for _ in range(2))
    preview = wait_for(lambda: server.get(second).json()["preview"])
    assert picture(server, preview).shape == (64, 64, 3)
    server.request("DELETE", first)
    assert ended(server, first)["state"] == "cancelled"
    step = server.get(second).json()["step"]
    wait_for(lambda: server.get(second).json()["step"] > step)
    server.request("DELETE", second)
    assert ended(server, second)["state"] == "cancelled"
    assert server.get(preview).status_code == 204


def test_a_preview_looks_like_the_image(server):
    def small(image):
        return np.asarray(Image.fromarray(image).resize((16, 16), Image.Resampling.BOX), float)

    fields = {"prompt": "sunflower", "model": "starter", "width": 64, "height": 64, "cfg": 2}
    [image] = drawn(server, submit(server, steps=20, **fields))
    previews = []
    while not previews:  # The job may end between two looks.
        job = submit(server, steps=200, **fields)
        while (state := server.get(job).json())["state"] in ("queued", "running") and not previews:
            if state["step"] > 60 and (file := server.get(f"{job}/preview").content):
                previews.append(np.asarray(Image.open(io.BytesIO(file))))
        server.request("DELETE", job)
    assert np.abs(small(previews[0]) - small(image)).mean() < 0.5 * small(image).std()


def test_a_full_queue_answers_429_until_a_job_is_cancelled(server):
    with busy(server):
        jobs = [submit(server) for _ in range(6)]
        for response in (txt2img(server), server.post("/api/jobs", {"prompt": ""})):
            assert "the queue is full" in refusal(response, 429)
            assert response.headers["Retry-After"] == "1"
        assert server.request("DELETE", jobs[2]).json()["state"] == "cancelled"
        jobs[2] = submit(server)
    assert all(drawn(server, job) for job in jobs)


def peak_bytes(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) << 10


def test_pictures_that_the_queue_refuses_do_not_pile_up():
    plain = encoded(Image.new("L", (2000, 2000), 255))  # 12 MB as RGB.
    fields = {"init_images": [plain], "mask": plain}
    with serve("--threads", 1, "--queue", 1) as server, busy(server):
        submit(server)
        refusal(server.post("/sdapi/v1/img2img", fields), 429)
        before = peak_bytes(server)
        with ThreadPoolExecutor(16) as pool:
            for response in pool.map(lambda _: server.post("/sdapi/v1/img2img", fields), range(16)):
                refusal(response, 429)
        assert peak_bytes(server) - before < 100e6, peak_bytes(server) - before


def test_failures_leave_the_server_serving(server, command_line):
    failed = server.metric("sfumato_jobs_total", outcome="failed")
    assert "NaN" in refusal(txt2img(server, **on("damaged")), 500)
    assert "XL model does not have" in refusal(txt2img(server, "<lora:ink:1>", **on("xl")))
    with busy(server):  # In one batch, but for the fault of the second.
        good, bad = submit(server), submit(server, clip_skip=9)
    assert "only 3 layers" in ended(server, bad)["error"]
    assert_array_equal(drawn(server, good), command_line())
    assert server.metric("sfumato_jobs_total", outcome="failed") == failed + 3


def test_files_that_change_are_read_again(library, command_line, tmp_path):
    (tmp_path / "loras").mkdir()
    with serve("--model", library / "base", "--models", tmp_path, "--threads", 1) as server:
        assert "no adapter" in refusal(txt2img(server, "a fox <lora:new:1>"), 404)
        for seed in (1, 2):
            file = tmp_path / f"{seed}.bin"
            save_file(lora(seed), file)
            shutil.copy(file, tmp_path / "loras/new.safetensors")
            images = images_of(txt2img(server, "a fox <lora:new:1>"))
            assert_array_equal(images, command_line(lora=file))


def test_adapters_whose_files_share_a_name_are_told_apart(library, command_line, tmp_path):
    files = [tmp_path / "loras/cat.safetensors", tmp_path / "loras/trained/cat.safetensors"]
    files[1].parent.mkdir(parents=True)
    for seed, file in enumerate(files):
        save_file(lora(seed), file)
    with serve("--model", library / "base", "--models", tmp_path, "--threads", 1) as server:
        job = submit(server, loras=[{"name": "trained/cat"}])
        text = ended(server, job)["images"][0]["parameters"]
        again = submit(server, **server.post("/api/parameters", {"text": text}).json())
        assert_array_equal(drawn(server, again), command_line(lora=files[1]))

        both = submit(server, prompt="a fox <lora:cat:1>", loras=[{"name": "trained/cat"}])
        tagged = submit(server, prompt="a fox <lora:cat:1><lora:trained/cat:1>")
        assert_array_equal(drawn(server, both), drawn(server, tagged))


def test_warm_models_make_room_and_what_cannot_fit_is_refused(library, command_line):
    fields = {"width": 512, "height": 512, "steps": 1}
    needed = program.report(library / "base", "a fox", size=512, threads=1, dry_run=True)
    limit = needed["peak_bytes"] + (28 << 20)
    with serve("--models", library, "--threads", 1, "--max-memory", limit) as server:
        for model in ("starter", "base"):
            assert images_of(txt2img(server, **on(model)))
        assert server.metric("sfumato_warm_models") == 2
        assert_array_equal(images_of(txt2img(server, **fields)), command_line(size=512, steps=1))
        assert server.metric("sfumato_warm_models") == 1
        assert "--max-memory allows" in refusal(txt2img(server, width=2048, height=2048))
        assert_array_equal(images_of(txt2img(server)), command_line())
        assert peak_bytes(server) <= limit


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_answers_those_who_wait_and_ends_the_server(stop):
    with serve("--threads", 1) as server, ThreadPoolExecutor() as pool:
        waiting = [pool.submit(server.post, TXT2IMG, ENDLESS) for _ in range(2)]
        wait_for(lambda: server.metric("sfumato_tasks") == 2)
        server.process.send_signal(stop)
        assert [refusal(each.result(), 503) for each in waiting] == ["the server is stopping"] * 2
        assert server.process.wait(PATIENCE) == 0
