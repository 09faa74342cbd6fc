"""OCR models and a server's folder, as an early build wrote them. Never regenerate them.

adapters/test_saving.py has the adapters, and tests/unit/train/resume_test.cpp a training state.
"""

import io
import shutil

import pytest
import serving
from PIL import Image
from program import ROOT
from words import report

OCR = ROOT / "tests/fixtures/ocr"
SERVER = ROOT / "tests/fixtures/server"
RUN = "/api/runs/my-cat"

# What that build read, and how sure it was.
READINGS = {"42": 0.95589, "bird": 0.89716, "cat": 0.90555, "dog": 0.93293}


@pytest.mark.parametrize("name", ["model.safetensors", "model.ckpt"])
def test_an_ocr_model_reads_as_it_did(name):
    read = report("ocr", "read", OCR / "words", "--model", OCR / name, "--precision", "f32")
    assert read["texts"] == list(READINGS)
    assert read["confidences"] == pytest.approx(list(READINGS.values()), abs=0.01)


def test_an_ocr_model_is_trained_further(tmp_path):
    options = ["--model", OCR, "--steps", 1, "--batch", 4, "--threads", 1]
    report("ocr", "train", OCR / "words", "-o", tmp_path, *options)
    assert report("ocr", "read", OCR / "words", "--model", tmp_path)["texts"] == list(READINGS)


@pytest.fixture
def server(tmp_path):
    data = shutil.copytree(SERVER, tmp_path / "data")
    # The server kept this copy too.
    (data / "loras/trained").mkdir(parents=True)
    shutil.copy(data / "training/my-cat/my-cat.safetensors", data / "loras/trained")
    # The run's model: the starter without its defaults, which would train a larger adapter.
    shutil.copytree(ROOT / "assets/starter", data / "plain")
    (data / "plain/sfumato.json").unlink()
    with serving.serve("--model", "starter", "--data", data, "--threads", 1) as running:
        yield running


def ok(reply):
    assert reply.ok, reply.text
    return reply


def format_of(reply):
    return Image.open(io.BytesIO(ok(reply).content)).format


def test_a_gallery_opens(server):
    [file] = (SERVER / "gallery").iterdir()
    [image] = ok(server.get("/api/gallery", params={"search": "狐狸"})).json()["images"]
    assert image["id"] == int(file.name[:13])
    assert (image["prompt"], image["negative"]) == ("狐狸 fox on blue", "fog")
    settings = {"Steps": "2", "Sampler": "DPM++ 2M", "Seed": "7", "Model": "starter"}
    assert image["settings"].items() >= settings.items()
    assert ok(server.get(image["url"])).content == file.read_bytes()
    assert format_of(server.get(image["url"] + "/thumbnail")) == "WEBP"


def test_a_stored_run_opens(server):
    assert [run["name"] for run in ok(server.get("/api/runs")).json()] == ["my-cat"]
    run = ok(server.get(RUN)).json()
    assert (run["started"], run["step"], run["samples"]) == (True, 2, [2])
    settings = {"model": "plain", "instance_prompt": "sks cat", "rank": 1, "lr": 0.001}
    assert run["settings"].items() >= settings.items()
    assert [(image["id"], image["name"], image["caption"]) for image in run["images"]] == [
        (1, "tabby.png", ""),
        (2, "grey one.jpg", "sks 猫, asleep"),
    ]
    assert format_of(server.get(f"{RUN}/images/2")) == "WEBP"
    assert format_of(server.get(f"{RUN}/samples/2")) == "PNG"
    assert run["adapter"] == "trained/my-cat"
    ok(server.post("/sdapi/v1/txt2img", {"prompt": "sks cat <lora:trained/my-cat:1>", "steps": 1}))


def test_a_stored_run_resumes(server):
    def turn_once_ended():
        turn = ok(server.get(RUN)).json()["turn"]
        return turn["state"] not in ("queued", "running") and turn

    before = ok(server.get(f"{RUN}/log")).json()
    settings = ok(server.get(RUN)).json()["settings"]
    ok(server.request("PUT", RUN, json=settings | {"steps": 3}))
    ok(server.post(f"{RUN}/start", {}))
    turn = serving.wait_for(turn_once_ended, pause=0.05)
    assert turn["state"] == "done", turn["error"]
    log = ok(server.get(f"{RUN}/log")).json()
    assert [record["step"] for record in log] == [1, 2, 3]
    assert log[:2] == before  # With their times, which a run that started anew would not repeat.
