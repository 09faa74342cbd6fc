"""Runs `sfumato serve` for a test."""

import base64
import contextlib
import io
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import program
import requests
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

PATIENCE = 300  # seconds, for a machine that is busy


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    log_file: Path

    @property
    def port(self):
        return urlsplit(self.url).port

    def request(self, method, path, **options):
        return requests.request(method, self.url + path, timeout=PATIENCE, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, json=None, **options):
        return self.request("POST", path, json=json, **options)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def stop(self):
        """Sends SIGTERM, and gives the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE)


@contextlib.contextmanager
def serve(*options, environment=None, binary=program.PROGRAM):
    """On a free port, and with data of its own unless the options say otherwise.

    It must stop cleanly in the end.
    """
    with tempfile.TemporaryDirectory() as folder:
        command = [binary, "serve", "--port", "0", *map(str, options)]
        inherited = {name: value for name, value in os.environ.items() if name != "SFUMATO_API_KEY"}
        variables = inherited | {"XDG_DATA_HOME": folder} | (environment or {})
        log = Path(folder, "log")
        with (
            log.open("w") as errors,
            subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=errors, text=True, env=variables
            ) as process,
        ):
            try:
                server = Server(process, process.stdout.readline().strip(), log)
                assert server.url.startswith("http://"), log.read_text()
                yield server
                assert server.stop() == 0, log.read_text()[-20_000:]
            finally:
                process.kill()


def wait_for(condition, pause=0.01):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return value


def png(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def encoded(image):
    return base64.b64encode(png(image)).decode()


def decoded(text):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(text))))
