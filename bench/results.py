"""The file in which rows accumulate."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Outcome:
    """One engine's medians in a row, or why it has none."""

    seconds: float = 0
    peak_bytes: float = 0
    how: str = ""
    error: float | None = None
    operations: float = 0
    tried: dict[str, float] = field(default_factory=dict)  # The first round's seconds, by variant.
    obstacle: str = ""


@dataclass(frozen=True)
class Record:
    """One run of a row. It is replaced whole, since only times from one run compare."""

    row: str
    conditions: str  # The CPU, the threads and the model. Each has a table of its own.
    versions: str
    rounds: int
    peak_rate: float  # The hardware's, in operations a second of Sfumato's precision.
    outcomes: dict[str, Outcome]  # by the engine's title
    beside: Outcome | None = None


def load(file: Path) -> list[Record]:
    def record(outcomes: dict[str, dict[str, Any]], beside: Any, **rest: Any) -> Record:
        engines = {title: Outcome(**fields) for title, fields in outcomes.items()}
        return Record(**rest, outcomes=engines, beside=beside and Outcome(**beside))

    try:
        return [record(**fields) for fields in json.loads(file.read_text())]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, TypeError, AttributeError):
        raise SystemExit(f"{file} holds no results: name another file with --results") from None


def add(file: Path, new: Record) -> None:
    kept = [old for old in load(file) if (old.row, old.conditions) != (new.row, new.conditions)]
    unfinished = file.with_name(f".{file.name}.part")
    unfinished.write_text(json.dumps([asdict(record) for record in [*kept, new]], indent=1) + "\n")
    unfinished.replace(file)
