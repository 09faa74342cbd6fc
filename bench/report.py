"""The results, as Markdown."""

import platform
import re
from pathlib import Path

from .results import Outcome, Record
from .rows import ROWS

_OURS = "Sfumato"


def cpu_name() -> str:
    """With the family and model numbers, since virtual machines give many CPUs one name."""
    text = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", text, re.MULTILINE))
    if "model name" not in fields:
        return platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def _figure(value: float) -> str:
    """Three significant digits."""
    return f"{value:#.3g}".rstrip(".") if value < 999 else f"{value:.0f}"


def _cell(outcome: Outcome | None, ours: Outcome | None) -> str:
    if outcome is None or not outcome.seconds:
        return outcome.obstacle if outcome else ""
    parts = [f"{_figure(outcome.seconds)} s", f"{outcome.peak_bytes / 1e9:.2f} GB"]
    if ours and ours.seconds and outcome is not ours:
        parts.insert(0, f"**{outcome.seconds / ours.seconds:.2f}x**")
    if outcome.error is not None:
        parts.append(f"error {outcome.error:.2%}")
    return ", ".join(parts) + (f" ({outcome.how})" if outcome.how else "")


def _share(record: Record) -> str:
    ours = record.outcomes.get(_OURS)
    if not ours or not ours.operations:
        return ""
    return (
        f"{ours.operations / ours.seconds / record.peak_rate:.0%} of {record.peak_rate / 1e9:,.0f}"
    )


def _notes(record: Record) -> list[str]:
    notes = []
    ours, other = record.outcomes.get(_OURS), record.beside
    if ours and ours.seconds and other and other.seconds:
        ratio = (ours.seconds / ours.operations) / (other.seconds / other.operations)
        notes.append(
            f"for each operation counted, Sfumato takes {ratio:.2f} times as long as for "
            f"`{ROWS[record.row].beside}` in the same run ({_figure(other.seconds)} s)"
        )
    for title, outcome in record.outcomes.items():
        if len(outcome.tried) > 1:
            times = (f"{name} {_figure(s)} s" for name, s in outcome.tried.items())
            notes.append(f"{title} was tried as {', '.join(times)}")
    return [f"- `{record.row}`: {note}." for note in notes]


def _table(records: list[Record]) -> str:
    titles = list(dict.fromkeys(title for record in records for title in record.outcomes))
    header = ["Row", "Job", *titles, "Share of the peak, Gop/s", "Rounds"]
    rows = [header, ["---"] * len(header)]
    for record in records:
        cells = [_cell(record.outcomes.get(each), record.outcomes.get(_OURS)) for each in titles]
        name, title = f"`{record.row}`", ROWS[record.row].title
        rows.append([name, title, *cells, _share(record), str(record.rounds)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def markdown(records: list[Record]) -> str:
    """A table for each set of conditions. A ratio is the peer's time over Sfumato's."""
    sections = []
    for conditions in dict.fromkeys(record.conditions for record in records):
        by_row = {record.row: record for record in records if record.conditions == conditions}
        ordered = [by_row[name] for name in ROWS if name in by_row]
        versions = dict.fromkeys(record.versions for record in ordered)
        notes = "\n".join(note for record in ordered for note in _notes(record))
        sections += [conditions, _table(ordered), notes, "\n".join(versions)]
    return "\n\n".join(filter(None, sections))
