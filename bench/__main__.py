import argparse
import importlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

from . import contest, process, report, results
from .engines import ENGINES
from .job import PROGRAMS, ROOT, Job
from .rows import GROUPS, ROWS

_OWN_COMMANDS = ("classifiers", "ocr", "serve")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    listing = "".join(f"  {name:17}{row.title}\n" for name, row in ROWS.items())
    parser = argparse.ArgumentParser(
        prog="./run bench",
        description="Times Sfumato beside its peers, and prints all rows measured so far.",
        epilog=f"rows:\n{listing}  {'generate':17}step and decode, which is the default\n"
        f"  {'all':17}every row\n  {'table':17}none: only print the table\n\n"
        f"These have options of their own: {', '.join(_OWN_COMMANDS)}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", default=["generate"])
    add("--rounds", type=_positive, default=3, help="default: 3, or as many as fit in 10 minutes")
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="default: all")
    add("--threads", type=_positive, default=os.process_cpu_count())
    add("--gigabytes", type=_positive, help="the most that an engine may take; default: all free")
    models = parser.add_mutually_exclusive_group()
    models.add_argument("--model", type=Path, help="an SD 1.x or 2.x folder to time instead")
    models.add_argument("--tiny", action="store_true", help="rehearse on tiny models")
    add("--without", nargs="+", default=[], metavar="VARIANT", help="of a peer, such as compiled")
    add("--prepare", action="store_true", help="only install, convert and compile")
    add("--results", type=Path, default=ROOT / "build/bench.json", help="default: build/bench.json")
    options = parser.parse_args()
    if unknown := set(options.rows) - {*ROWS, *GROUPS, "table"}:
        parser.error(f"there is no row {unknown.pop()!r} (see --help)")
    if options.model and not (options.model / "unet/config.json").is_file():
        parser.error(f"{options.model} is no diffusers folder: sfumato convert can make one")
    if not options.results.parent.is_dir():
        parser.error(f"there is no folder {options.results.parent} for --results")
    names = [name for word in options.rows if word != "table" for name in GROUPS.get(word, [word])]
    options.rows = list(dict.fromkeys(names))
    if options.model and (others := [name for name in names if ROWS[name].job.model != "sd1"]):
        parser.error(f"the row {others[0]} has a model of its own, and takes no --model")
    return options


def _output(*words: object, given: str = "") -> str:
    command = list(map(str, words))
    return subprocess.check_output(command, input=given, text=True, cwd=ROOT).strip()


def _prepared_jobs(names: Iterable[str], options: argparse.Namespace) -> dict[str, Job]:
    jobs = {name: ROWS[name].job for name in names}
    given = [replace(job, threads=job.threads or options.threads) for job in jobs.values()]
    words = ["--model", options.model.resolve()] if options.model else ["--tiny"] * options.tiny
    lines = "\n".join(job.to_json() for job in given)
    printed = _output(sys.executable, "-m", "bench.preparation", *words, given=lines)
    return dict(zip(jobs, map(Job.from_json, printed.splitlines()), strict=True))


def _conditions(options: argparse.Namespace) -> str:
    models = options.model or ("tiny models" if options.tiny else "full-size seeded models")
    return f"{report.cpu_name()}; threads: {options.threads}; {models}"


def _versions() -> str:
    ours = _output(PROGRAMS / "sfumato", "--version")
    if (ROOT / ".git").exists():
        ours += f" at {_output('git', 'describe', '--always', '--dirty')}"
    peers = [f"{name} {version(name)}" for name in ("openvino", "torch", "diffusers", "peft")]
    pin = re.findall(r"(\S+)==(\S+)", (ROOT / "tests/sdcpp-environment.yml").read_text())
    return ", ".join([ours, *peers, *map(" ".join, pin)])


def _choose(row: str, engine: str, options: argparse.Namespace, variants: list[str]) -> list[str]:
    """The variants that are tried."""
    variants = [variant for variant in variants if variant not in options.without]
    if (tuned_on := ENGINES[engine].tuned_on) and row not in tuned_on and variants:
        for record in results.load(options.results):
            outcome = record.outcomes.get(ENGINES[engine].title)
            is_tuning = (record.row, record.conditions) == (tuned_on[0], _conditions(options))
            if is_tuning and outcome and outcome.tried:
                return [min(outcome.tried, key=outcome.tried.__getitem__)]
        return variants[:1]
    return variants


def _run_row(name: str, jobs: dict[str, Job], options: argparse.Namespace) -> bool:
    """Gives whether no engine failed."""
    job = jobs[name]
    max_bytes = options.gigabytes * 10**9 if options.gigabytes else process.free_memory()

    def enter(engine: str, job: Job) -> contest.Entrant:
        entrant = contest.Entrant(ENGINES[engine], job, max_bytes)
        entrant.prepare(partial(_choose, name, engine, options))
        return entrant

    entered = [enter(engine, job) for engine in ENGINES if engine in options.engines]
    entrants = [entrant for entrant in entered if entrant.variants or entrant.obstacle]
    if options.prepare:
        for entrant in entrants:
            entrant.warm_up(only_compile=True)
        return not any(entrant.has_failed for entrant in entrants)
    beside = ROWS[name].beside if "sfumato" in options.engines else ""
    others = [enter("sfumato", replace(jobs[beside], with_error=False))] if beside else []
    peak_rate = json.loads(_output(PROGRAMS / "peak", job.threads))[job.precision]
    rounds = contest.hold(name, entrants + others, options.rounds)
    outcomes = {entrant.engine.title: entrant.outcome() for entrant in entrants}
    other = others[0].outcome() if others else None
    results.add(
        options.results,
        results.Record(name, _conditions(options), _versions(), rounds, peak_rate, outcomes, other),
    )
    return not any(entrant.has_failed for entrant in entrants + others)


def main() -> None:
    options = _parse_arguments()
    results.load(options.results)  # A wrong file is refused before the work.
    needed = [*options.rows, *filter(None, (ROWS[name].beside for name in options.rows))]
    jobs = _prepared_jobs(needed, options) if needed else {}
    passed = [_run_row(name, jobs, options) for name in options.rows]
    if not options.prepare:
        print(report.markdown(results.load(options.results)) or "No row has been measured yet.")
    if not all(passed):
        sys.exit("An engine failed: its errors are above.")


if __name__ == "__main__":
    if len(sys.argv) > 1 and sys.argv[1] in _OWN_COMMANDS:
        importlib.import_module(f"bench.{sys.argv[1]}").main(sys.argv[2:])
    else:
        main()
