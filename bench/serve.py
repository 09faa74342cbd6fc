"""What a warm server adds to the engine's own time, and what sharing batches gains."""

import argparse
import http.client
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median, quantiles

from . import report

PROGRAM = Path(__file__).parents[1] / "build/bin/sfumato"
CLIENTS = 8


@contextmanager
def serving(*options: str) -> Iterator[str]:
    """Gives the server's host and port."""
    with tempfile.TemporaryDirectory() as data:
        command = [str(PROGRAM), "serve", "--port", "0", "--data", data, "--quiet", *options]
        environment = os.environ | {"SFUMATO_API_KEY": ""}
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=environment
        ) as server:
            try:
                assert server.stdout
                yield server.stdout.readline().strip().removeprefix("http://")
            finally:
                server.terminate()


def request(address: str, seed: int, **fields: int) -> tuple[float, float]:
    """The milliseconds from connecting to the reply's last byte, and the engine's among them."""
    body = json.dumps({"prompt": f"a red apple, number {seed}", "seed": seed} | fields)
    start = time.perf_counter()
    with closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST", "/sdapi/v1/txt2img", body)
        response = connection.getresponse()
        reply = response.read()
    whole = 1000 * (time.perf_counter() - start)
    if response.status != 200:
        raise SystemExit(reply.decode())
    return whole, float(response.headers["Server-Timing"].removeprefix("engine;dur="))


def overhead(address: str, side: int, steps: int, rounds: int) -> str:
    times = [request(address, n, width=side, height=side, steps=steps) for n in range(rounds + 1)][
        1:
    ]
    extra = [whole - engine for whole, engine in times]
    slowest = quantiles(extra, n=10, method="inclusive")[-1]
    engine = median(engine for _, engine in times)
    return f"| {side}x{side}, steps: {steps} | {engine:.0f} | {median(extra):.1f} | {slowest:.1f} |"


def images_per_second(address: str, count: int) -> float:
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(lambda seed: request(address, seed), range(CLIENTS)))
        start = time.perf_counter()
        list(clients.map(lambda seed: request(address, seed), range(count)))
    return count / (time.perf_counter() - start)


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./run bench serve", description=__doc__)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--rounds", type=int, default=10, help="default: 10")
    arguments = parser.parse_args(words)
    print(f"{arguments.model} on {report.cpu_name()}; {arguments.rounds} requests\n")
    print("| Request | Engine (ms) | Added, median (ms) | Added, 90th percentile (ms) |")
    print("|---|---|---|---|")
    with serving("--model", arguments.model) as address:
        for side, steps in [(64, 20), (512, 1)]:
            print(overhead(address, side, steps, arguments.rounds))
    print(f"\nImages a second for {CLIENTS} clients, at the model's defaults:")
    for batch in ("1", "4"):
        with serving("--model", arguments.model, "--batch", batch) as address:
            print(f"--batch {batch}: {images_per_second(address, 2 * arguments.rounds):.1f}")
