import contextlib
import json
import socket

from serving import decoded, wait_for

# The same settings as the command line, A1111, OpenAI and our own API take them.
OPTIONS = {"size": "32x32", "steps": 2, "cfg": 5, "sampler": "euler", "seed": 7}
A1111 = {"width": 32, "height": 32, "steps": 2, "cfg_scale": 5, "sampler_name": "Euler", "seed": 7}
OPENAI = {"size": "32x32", "extra_body": {"steps": 2, "cfg": 5, "sampler": "euler", "seed": 7}}
JOB = {"width": 32, "height": 32, "steps": 2, "cfg": 5, "sampler": "euler", "seed": 7}

# Many minutes of work, for tests that stop it.
ENDLESS = {"width": 512, "height": 512, "steps": 200, "n_iter": 32}

TXT2IMG = "/sdapi/v1/txt2img"


def txt2img(server, prompt="a fox", **fields):
    return server.post(TXT2IMG, A1111 | {"prompt": prompt} | fields)


def images_of(response):
    assert response.status_code == 200, response.text
    return [decoded(image) for image in response.json()["images"]]


def on(model):
    return {"override_settings": {"sd_model_checkpoint": model}}


def refusal(response, status=400):
    assert response.status_code == status, response.text[:500]
    return response.json()["error"]["message"]


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port))


def raw_post(fields, path=TXT2IMG):
    body = json.dumps(fields).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def step_of(server):
    return server.get("/sdapi/v1/progress").json()["state"]["sampling_step"]


@contextlib.contextmanager
def busy(server):
    """The engine works for a client who leaves when the block ends."""
    wait_for(lambda: server.metric("sfumato_tasks") == 0)
    with connect(server) as client:
        client.sendall(raw_post(ENDLESS))
        wait_for(lambda: server.get("/sdapi/v1/progress").json()["state"]["job_count"])
        yield client
