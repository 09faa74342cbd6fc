"""Measures one row. The engines take turns, so that a machine's drift reaches them all alike."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import median

from .engines import CACHING_VARIANTS, Engine
from .job import Job, Measurement
from .process import FailureError, NoResultError
from .results import Outcome

_ROW_SECONDS = 600  # No later round or variant starts that would end after this.


@dataclass
class Entrant:
    """An engine with its job. After the first round, only its fastest variant goes on."""

    engine: Engine
    job: Job
    max_bytes: int
    variants: list[str] = field(default_factory=list)
    measurements: list[Measurement] = field(default_factory=list)
    tried: dict[str, float] = field(default_factory=dict)  # seconds, by variant
    obstacle: str = ""
    has_failed: bool = False
    turn_seconds: float = 0

    def prepare(self, choose: Callable[[list[str]], list[str]]) -> None:
        try:
            self.variants = choose(self.engine.variants(self.job))
        except NoResultError as obstacle:
            self.obstacle = str(obstacle)
        if self.variants:
            self.engine.prepare(self.job)

    def _attempt(self, label: str, job: Job, variant: str, max_bytes: int) -> Measurement | None:
        name = f"{label}, {self.engine.title} {variant}".strip()
        try:
            result = self.engine.measure(job, variant, max_bytes)
        except NoResultError as obstacle:
            self.obstacle = str(obstacle)
            print(f"{name}: {obstacle}", file=sys.stderr)
            if isinstance(obstacle, FailureError):
                self.has_failed = True
                print(obstacle.errors, file=sys.stderr)
            return None
        print(f"{name}: {result.seconds:.3f} s", file=sys.stderr)
        return result

    def warm_up(self, *, only_compile: bool) -> None:
        """Fills the engine's own caches and the page cache."""
        for variant in self.variants:
            if variant in CACHING_VARIANTS or not only_compile:
                self._attempt("warming up", replace(self.job, steps=1), variant, self.max_bytes)

    def take_turn(self, label: str, deadline: float) -> None:
        max_bytes = min(self.max_bytes, self.job.max_memory or self.max_bytes)
        results: list[tuple[Measurement, str, float]] = []  # with the variant and its whole time
        for variant in self.variants:
            start = time.perf_counter()
            if results and start + results[-1][2] > deadline:
                print(f"{label}, {self.engine.title} {variant}: no time to try", file=sys.stderr)
            elif result := self._attempt(label, self.job, variant, max_bytes):
                self.tried.setdefault(variant, result.seconds)
                results.append((result, variant, time.perf_counter() - start))
        self.variants, self.turn_seconds = [], 0
        if results:
            best, variant, self.turn_seconds = min(results, key=lambda each: each[0].seconds)
            self.measurements.append(best)
            self.variants = [variant]

    def outcome(self) -> Outcome:
        if not self.measurements:
            return Outcome(obstacle=self.obstacle)
        first = self.measurements[0]
        return Outcome(
            seconds=median(each.seconds for each in self.measurements),
            peak_bytes=median(each.peak_bytes for each in self.measurements),
            how=first.how,
            error=first.error,
            operations=self.job.operations,
            tried=self.tried,
        )


def hold(name: str, entrants: list[Entrant], rounds: int) -> int:
    """Gives the number of rounds that there was time for."""
    deadline = time.perf_counter() + _ROW_SECONDS
    for entrant in entrants:
        if entrant.job.is_whole_process or entrant.job.max_memory:
            entrant.warm_up(only_compile=not entrant.job.is_whole_process)
    for number in range(1, rounds + 1):
        for entrant in entrants:
            entrant.take_turn(f"{name}, round {number}", deadline)
        if len({each.measurements[0].trained for each in entrants if each.measurements}) > 1:
            sys.exit("The engines trained different numbers of weights, so times do not compare")
        following = sum(entrant.turn_seconds for entrant in entrants)
        if time.perf_counter() + following > deadline:
            return number
    return rounds
