"""What the studio keeps on the server: the gallery and the training runs."""

import io

import serving
import training
from PIL import Image

RUN = "/api/runs/my-cat"
PICTURE = serving.png(Image.radial_gradient("L"))


def serve(data):
    return serving.serve("--model", "starter", "--data", data, "--threads", 1)


def ok(reply):
    assert reply.ok, reply.text
    return reply.json()


def refusal(reply, status=400):
    assert reply.status_code == status, reply.text
    return reply.json()["error"]["message"]


def upload(server, name, content=PICTURE):
    headers = {"Content-Type": "application/octet-stream"}
    return server.post(f"{RUN}/images", params={"name": name}, data=content, headers=headers)


def ended(server):
    def read():
        run = ok(server.get(RUN))
        return run["turn"]["state"] not in ("queued", "running") and run

    return serving.wait_for(read, pause=0.05)


def train_past(server, step):
    ok(server.post(f"{RUN}/start", {}))
    serving.wait_for(lambda: ok(server.get(RUN))["step"] > step, pause=0.05)


def test_the_gallery_lasts_and_is_read_a_page_at_a_time(tmp_path):
    with serve(tmp_path) as server:
        for prompt in ["Owl on black", "狐狸 fox"]:
            ok(server.post("/api/jobs", {"prompt": prompt, "steps": 1}))
        serving.wait_for(lambda: ok(server.get("/api/gallery"))["total"] == 2)
    folder = tmp_path / "gallery"
    owl, fox = sorted(folder.iterdir())
    for number in range(3000):
        (folder / f"{1_000_000_000_000 + number}-copy.png").hardlink_to(fox)
    (folder / "1000000003000-damaged.png").write_bytes(PICTURE[:20])
    (folder / "holiday.png").write_bytes(PICTURE)

    with serve(tmp_path) as server:
        ids, page = [], {"next": None}
        while not ids or page["next"]:
            page = ok(server.get("/api/gallery", params={"before": page["next"]}))
            assert len(page["images"]) <= 60
            ids += [image["id"] for image in page["images"]]
        assert len(ids) == 3002 and ids == sorted(set(ids), reverse=True)

        [found] = ok(server.get("/api/gallery", params={"search": "black owl"}))["images"]
        assert (found["prompt"], found["settings"]["Steps"]) == ("Owl on black", "1")
        assert server.get(found["url"]).content == owl.read_bytes()
        assert Image.open(io.BytesIO(server.get(found["url"] + "/thumbnail").content)).width == 320

        ok(server.request("DELETE", found["url"]))
        assert not owl.exists() and not list((folder / ".thumbnails").iterdir())
        refusal(server.get(found["url"]), 404)
        refusal(server.get("/api/gallery/holiday.png"))


def test_a_name_never_becomes_a_path(tmp_path):
    name = "../../../escape"
    data = tmp_path / "a/data"
    with serve(data) as server:
        made = ok(server.post("/api/runs", {"model": "starter"}, params={"name": name}))["name"]
        ok(server.post("/api/runs", {"model": "starter"}, params={"name": "My cat"}))
        assert [image["name"] for image in ok(upload(server, name))["images"]] == [name]
        for path in ["/api/runs/%2E%2E", "/api/runs/..%2Ftraining%2Fmy-cat", "/studio/..%2Frun"]:
            refusal(server.get(path), 404)
    written = {str(file.relative_to(data)) for file in tmp_path.rglob("*") if file.is_file()}
    assert written == {f"training/{made}/settings.json"} | {
        f"training/my-cat/{file}"
        for file in [
            "settings.json",
            "images/0001.png",
            "images/metadata.jsonl",
            "images/.thumbnails/1.webp",
        ]
    }


def test_what_cannot_be_trained_is_refused_with_the_reason(tmp_path):
    def create(name="my cat", **settings):
        return server.post("/api/runs", {"model": "starter"} | settings, params={"name": name})

    with serve(tmp_path) as server:
        assert "train command" in refusal(create(method="full"))
        assert "100000" in refusal(create(steps=100_001))
        refusal(create(model="../starter"), 404)
        refusal(create("state"))
        ok(create())
        assert "already" in refusal(create())
        assert "no images" in refusal(server.post(f"{RUN}/start", {}))
        assert "notes.png" in refusal(upload(server, "notes.png", b"no picture"))
        assert "32 MiB" in refusal(upload(server, "large.png", PICTURE.ljust(33 << 20)))
        ok(upload(server, "cat.png"))
        long_caption = {"caption": "x" * 2001}
        assert "2000" in refusal(server.request("PUT", f"{RUN}/images/1", json=long_caption))

        ok(server.post(f"{RUN}/plan", {}))
        assert "caption" in ended(server)["turn"]["error"]
        ok(server.request("DELETE", RUN))
        assert ok(server.get("/api/runs")) == [] and not list((tmp_path / "training").iterdir())


def test_a_run_that_is_stopped_or_terminated_resumes_to_the_same_weights(tmp_path):
    settings = {"model": "starter", "instance_prompt": "sks cat", "batch": 1, "steps": 100_000}
    folder = tmp_path / "training/my-cat"
    with serve(tmp_path) as server:
        ok(server.post("/api/runs", settings, params={"name": "my cat"}))
        ok(upload(server, "cat.png"))
        train_past(server, 1)
        refusal(server.request("DELETE", RUN), 409)
        ok(server.post(f"{RUN}/stop", {}))
        stopped = ended(server)
        assert stopped["adapter"] in ok(server.get("/api/catalog"))["loras"]
        assert "has started" in refusal(upload(server, "late.png"))
        assert "has started" in refusal(server.request("PUT", RUN, json=settings | {"lr": 1}))
        train_past(server, stopped["step"])
        assert server.stop() == 0

    done = training.log(folder)[-1]["step"]
    options = {"instance_prompt": "sks cat", "batch": 1, "steps": done + 2, "threads": 1}
    plan = training.report(folder / "images", "starter", folder, dry_run=True, **options)
    assert plan["resumes_from"] == done > stopped["step"]

    with serve(tmp_path) as server:
        assert ok(server.get(RUN))["step"] == done
        ok(server.request("PUT", RUN, json=settings | {"steps": done + 2}))
        ok(server.post(f"{RUN}/start", {}))
        assert ended(server)["turn"]["state"] == "done"
        log = ok(server.get(f"{RUN}/log", params={"after": done}))
        assert [record["step"] for record in log] == [done + 1, done + 2]

    unbroken = tmp_path / "unbroken/my-cat"
    training.report(folder / "images", "starter", unbroken, **options)
    adapter = tmp_path / "loras/trained/my-cat.safetensors"
    assert adapter.read_bytes() == training.result_file(unbroken).read_bytes()
