import argparse
import os
import subprocess
import sys
from pathlib import Path

from tests.python import seeded

from . import ocr, report, serve
from .engines import JOBS, Engines, Measurement
from .workload import Workload


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./run bench",
        description="Times SD 1.5 at 512x512, all in fp32: a guided step and the VAE decode, "
        "or a step of LoRA training. (./run bench classifiers times ResNet, MobileNet and BERT, "
        "and ./run bench ocr ABINet.) "
        f"The first run writes 8 GB of seeded weights to {seeded.cache_directory()}.",
    )
    parser.add_argument("job", nargs="?", choices=JOBS, default="generate")
    parser.add_argument("--rounds", type=positive, default=3, help="default: 3")
    parser.add_argument("--engines", nargs="+", choices=JOBS["generate"], help="default: all")
    parser.add_argument("--threads", type=positive, default=os.process_cpu_count())
    parser.add_argument("--model", type=Path, help="an fp32 SD 1.x or 2.x folder to time instead")
    arguments = parser.parse_args()
    engines = JOBS[arguments.job]
    if unable := set(arguments.engines or ()) - engines.keys():
        parser.error(f"{unable.pop()} cannot {arguments.job}")
    arguments.engines = {name: engines[name] for name in arguments.engines or engines}
    return arguments


def measure(
    engines: Engines, folder: Path, threads: int, rounds: int
) -> dict[str, list[Measurement]]:
    """The engines take turns, so that a machine's drift reaches them all alike."""
    results: dict[str, list[Measurement]] = {engine: [] for engine in engines}
    for number in range(1, rounds + 1):
        for engine, measurements in results.items():
            measurements.append(result := engines[engine](folder, threads))
            times = f"step {result.step:.3f} s"
            times += f", decode {result.decode:.3f} s" if result.decode else ""
            print(f"round {number}/{rounds}, {engine}: {times}", file=sys.stderr)
    if len({measurements[0].trained for measurements in results.values()}) > 1:
        sys.exit("The engines trained different numbers of weights, so their times do not compare")
    return results


def main() -> None:
    arguments = parse_arguments()
    folder = (arguments.model or seeded.build(seeded.SD1, seeded.cache_directory())).resolve()
    if "openvino" in arguments.engines:
        subprocess.run([sys.executable, "-m", "bench.openvino_conversion", folder], check=True)
    results = measure(arguments.engines, folder, arguments.threads, arguments.rounds)
    model = arguments.model or "SD 1.5 with seeded weights"
    print(f"{arguments.job}: {model} at {Workload(folder).size}, fp32")
    print(f"{report.cpu_name()}; threads: {arguments.threads}; median of {arguments.rounds}")
    print(f"{report.versions()}\n\n{report.table(results)}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["classifiers"]:
        from . import classifiers  # It imports transformers, which takes seconds.

        classifiers.main(sys.argv[2:])
    elif sys.argv[1:2] == ["ocr"]:
        ocr.main(sys.argv[2:])
    elif sys.argv[1:2] == ["serve"]:
        serve.main(sys.argv[2:])
    else:
        main()
