"""Who may ask, what a request may name, and how much it may ask for."""

import contextlib
import http.server
import json
import os
import shutil
import struct
import subprocess
import threading
import zlib

import openai
import pictures
import program
import pytest
import requests
import webuiapi
from safetensors.torch import load_file, save_file
from serving import encoded, png, serve

from .common import A1111, TXT2IMG, connect, images_of, on, refusal, txt2img

KEY = "correct: horse"


def start(*options):
    variables = {name: value for name, value in os.environ.items() if name != "SFUMATO_API_KEY"}
    command = [program.PROGRAM, "serve", *map(str, options)]
    return subprocess.run(command, capture_output=True, text=True, env=variables, check=False)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "127.0.0.1.example"])
def test_another_address_needs_a_key(host):
    # A dry run opens no socket.
    refused = start("--host", host, "--dry-run")
    assert refused.returncode == 2 and "needs a key" in refused.stderr
    assert start("--host", host, "--dry-run", "--api-key", "").returncode == 2
    assert start("--host", host, "--dry-run", "--api-key", KEY).returncode == 0


def test_the_default_is_the_loopback_and_a_port_is_not_shared(server, tmp_path):
    assert server.url.startswith("http://127.0.0.1:")
    second = start("--port", server.port, "--data", tmp_path)
    assert second.returncode == 1 and "it is in use" in second.stderr


def test_a_data_folder_has_one_server_at_a_time(tmp_path):
    data = tmp_path / "new/data"
    with serve("--data", data) as first:
        # With the first one's port, it ends even if it takes the folder.
        second = start("--port", first.port, "--data", data)
        assert second.returncode == 1 and "another server is using" in second.stderr
    with serve("--data", data) as later:
        assert later.get("/health").ok


def test_mistakes_in_the_folders_are_told_at_the_start(library, tmp_path):
    assert "is one model: pass it to --model" in start("--models", library / "base").stderr
    cut = tmp_path / "a.safetensors"
    cut.write_text("")
    assert "pass another folder to --data" in start("--port", 0, "--data", cut).stderr
    with serve("--models", tmp_path, "--models", library) as server:
        assert server.get("/api/catalog").json()["model"] == "base"
        assert "Passing over a: " in server.log_file.read_text()


def test_a_key_guards_every_route_but_the_health_check():
    with serve("--threads", 1, environment={"SFUMATO_API_KEY": KEY}) as server:
        bearer = {"Authorization": f"Bearer {KEY}"}
        for path, methods in server.get("/openapi.json", headers=bearer).json()["paths"].items():
            for method in methods:
                assert server.request(method, path).status_code == (
                    200 if path == "/health" else 401
                )
        for wrong in [f"Bearer {KEY[:-1]}", f"Bearer {KEY}x", "Basic ***", "Bearer", KEY]:
            response = server.get("/v1/models", headers={"Authorization": wrong})
            assert response.status_code == 401
            assert response.headers["WWW-Authenticate"].startswith("Basic")

        assert openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY).models.list().data
        assert webuiapi.WebUIApi(port=server.port, username="me", password=KEY).get_sd_models()
        named = bearer | {"Host": "studio.example"}
        assert server.get("/v1/models", headers=named | {"Origin": "https://studio.example"}).ok
        assert refusal(
            server.get("/v1/models", headers=named | {"Origin": "https://b.example"}), 403
        )


def test_other_sites_are_refused(server):
    for host in ["localhost", f"LocalHost:{server.port}", "[::1]:80", "127.0.0.1"]:
        assert server.get("/health", headers={"Host": host, "Origin": f"http://{host}"}).ok
    for host in ["a.example", "localhost.a.example", "127.0.0.1.a.example:80", "localhost:1@a"]:
        assert "only to localhost" in refusal(server.get("/health", headers={"Host": host}), 403)
    for origin in ["http://a.example", "null", "http://127.0.0.1:1", f"{server.url}.a.example"]:
        response = server.post("/sdapi/v1/interrupt", headers={"Origin": origin})
        assert "other sites" in refusal(response, 403)


@pytest.fixture
def listener():
    """A server of this test's, which notes what it is asked for."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{hub.server_port}", asked
        hub.shutdown()


def naming(server, name):
    """A request for each place that takes a file's name."""
    photo = encoded(pictures.photo(32, 32))
    unit = {"controlnet": {"args": [{"model": name, "image": photo}]}}
    return [
        txt2img(server, **on(name)),
        txt2img(server, f"<lora:{name}:1>"),
        txt2img(server, refiner_checkpoint=name),
        txt2img(server, override_settings={"sd_vae": name}),
        txt2img(server, alwayson_scripts=unit),
        server.post("/sdapi/v1/options", {"sd_model_checkpoint": name}),
        server.post("/v1/images/generations", {"prompt": "", "model": name}),
        server.post("/api/jobs", {"prompt": "", "loras": [{"name": name}]}),
        server.get("/api/defaults", params={"model": name}),
    ]


def test_a_request_reaches_nothing_outside_the_served_folders(library, listener, tmp_path):
    outside = {
        "checkpoints": library / "base",
        "loras": library / "Lora/styles/ink.safetensors",
        "embeddings": library / "embeddings/sks.safetensors",
        "vae": library / "VAE/small",
        "controlnet": library / "ControlNet/edges",
    }
    served = tmp_path / "served"
    for folder, target in outside.items():
        (served / folder).mkdir(parents=True)
        (served / folder / f"link{target.suffix}").symlink_to(target)
        (served / folder / "through").symlink_to(target.parent)
        (served / folder / "loop").symlink_to(served / folder)
    shutil.copytree(library / "base", served / "hollow", copy_function=os.symlink)
    shutil.copy(outside["loras"], served / "loras/own.safetensors")
    (served / "loras/again.safetensors").symlink_to("own.safetensors")

    url, asked = listener
    environment = {"HF_ENDPOINT": url, "HF_HUB_OFFLINE": "0", "HF_HOME": str(tmp_path / "hub")}
    options = ["--model", library / "Stable-diffusion/large/xl", "--models", served, "--threads", 1]
    with serve(*options, environment=environment) as server:
        catalog = server.get("/api/catalog").json()
        assert catalog["loras"] == ["again", "own"]
        assert catalog["embeddings"] == catalog["vaes"] == catalog["controlnets"] == []
        names = [
            "link",
            "through/ink",
            "through/base",
            "somebody/model",
            *map(str, outside.values()),
        ]
        names += [os.path.relpath(target, served / folder) for folder, target in outside.items()]
        for name in names:
            for response in naming(server, name):
                assert "is served" in refusal(response, 404)
        assert "links that leave" in refusal(txt2img(server, **on("hollow")), 403)
        assert "fetches none" in refusal(server.post("/sdapi/v1/img2img", {"init_images": [url]}))
        file = {"init_images": [str(pictures.save(pictures.photo(8, 8), tmp_path / "photo.png"))]}
        assert "base64" in refusal(server.post("/sdapi/v1/img2img", file))
    assert asked == []


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"steps": 201}, "from 1 to 200"),
        ({"steps": 2.5}, "integer"),
        ({"enable_hr": True, "hr_second_pass_steps": 201}, "from 1 to 200"),
        ({"batch_size": 8, "n_iter": 5}, "from 1 to 32"),
        ({"batch_size": 65536, "n_iter": 65536}, "from 1 to 32"),
        ({"width": 2056, "height": 2048}, "the limit is 4194304 pixels"),
        ({"width": 1 << 32, "height": 1 << 32}, "each side must be"),
        ({"width": 1024, "height": 1024, "enable_hr": True, "hr_scale": 3}, "the limit is"),
        ({"cfg_scale": "nan"}, "from 0 to 100"),
        ({"prompt": "<lora:ink:1>" * 65}, "at most 64 adapters"),
        ({"prompt": "a" * 200_000}, "prompt"),
        ({"prompt": ["a fox"]}, "a string"),
        ({"sampler_name": "DPM adaptive"}, "one of /sdapi/v1/samplers"),
        ({"tiling": True}, "does not implement"),
        ({"enable_hr": True, "hr_upscaler": "ESRGAN_4x"}, "latent-upscale-modes"),
    ],
)
def test_what_cannot_be_done_is_refused_in_a_sentence(server, fields, words):
    assert words in refusal(server.post(TXT2IMG, A1111 | fields))


def test_a_clip_skip_that_the_model_lacks_is_not_selected(server):
    options = "/sdapi/v1/options"
    for skip in (0, 99):
        chosen = {"CLIP_stop_at_last_layers": skip}
        lasting = {"override_settings": chosen, "override_settings_restore_afterwards": False}
        assert f"--clip-skip is {skip}" in refusal(server.post(options, chosen))
        assert f"--clip-skip is {skip}" in refusal(txt2img(server, **lasting))
        assert server.get(options).json()["CLIP_stop_at_last_layers"] == 1
    drawing = txt2img(server, override_settings={"CLIP_stop_at_last_layers": 9})
    assert refusal(server.post(options, {"CLIP_stop_at_last_layers": 9})) == refusal(drawing)
    assert server.post(options, {"CLIP_stop_at_last_layers": 2}).ok
    assert images_of(txt2img(server))


def test_a_damaged_vae_is_not_selected(library, tmp_path):
    for name in ("whole", "cut", "lacking"):
        shutil.copytree(library / "base/vae", tmp_path / "vae" / name)
    [whole] = (tmp_path / "vae/whole").glob("*.safetensors")
    (tmp_path / "vae/cut" / whole.name).write_bytes(whole.read_bytes()[:-100])
    tensors = load_file(whole)
    del tensors["decoder.conv_out.bias"]
    save_file(tensors, tmp_path / "vae/lacking" / whole.name)

    options = "/sdapi/v1/options"
    with serve("--model", library / "base", "--models", tmp_path, "--threads", 1) as server:
        for name in ("cut", "lacking"):
            assert refusal(server.post(options, {"sd_vae": name}))
            assert server.get(options).json()["sd_vae"] == "Automatic"
        assert server.post(options, {"sd_vae": "whole"}).ok
        assert images_of(txt2img(server))


def test_a_request_that_mixes_up_the_apis_is_told_so(server):
    mixed = {"prompt": "a fox", "negative_prompt": "snow"}
    assert 'takes no field "negative_prompt"' in refusal(server.post("/api/jobs", mixed))
    assert "takes POST, and not GET" in refusal(server.get(TXT2IMG), 405)
    assert "give both, or neither" in refusal(server.post(TXT2IMG, {"width": 64}))


def test_bodies_have_limits(server):
    with requests.Session() as session:

        def post(body):
            return session.post(server.url + TXT2IMG, data=body)

        assert "64" in refusal(post(b" " * ((64 << 20) + 1)), 413)
        assert "nested more than 64" in refusal(post('{"a":' + "[" * 64 + "]" * 64 + "}"))
        assert "10000 JSON values" in refusal(post(json.dumps({"a": [0] * 10_001})), 413)
        assert "not valid JSON" in refusal(post(b'{"prompt": "\xff"}'))
        assert "JSON object" in refusal(post("[]"))
        assert "64" in refusal(post(b" " * (1 << 20) for _ in range(65)), 413)
        assert images_of(post(b"\xef\xbb\xbf" + json.dumps(A1111).encode()))


def test_a_body_is_not_waited_for_before_the_caller_is_checked(server):
    with connect(server) as client:
        client.sendall(b"POST /v1/images/edits HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 403")


def test_the_body_of_a_refused_request_is_no_request(server):
    body = b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n"
    head = f"POST /api/jobs HTTP/1.1\r\nContent-Length: {len(body)}\r\nReferer: {'a' * 9000}"
    with connect(server) as client, client.makefile("rb") as replies:
        client.sendall(f"{head}\r\n\r\n".encode())
        assert replies.readline().startswith(b"HTTP/1.1 400")
        with contextlib.suppress(ConnectionError):
            client.sendall(body)
            assert b"HTTP/1.1 200" not in replies.read()


def test_a_picture_is_measured_by_its_header(server):
    small = png(pictures.photo(8, 8))
    header = b"IHDR" + struct.pack(">II", 6000, 5000) + small[24:29]
    lying = small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]
    for files in ({"image": lying}, {"image": small, "mask": lying}):
        response = server.post("/v1/images/edits", data={"prompt": "a fox"}, files=files)
        assert "is 6000x5000, and the limit is 25 megapixels" in refusal(response, 413)
    fields = {"prompt": "", "image": encoded(pictures.photo(8, 8)), "extend": [0, 0, 6000, 6000]}
    assert "extend it less" in refusal(server.post("/api/jobs", fields))
