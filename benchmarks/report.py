"""Tables for the terminal and, when a run is recorded, for their marked places in docs/performance.md.

Only the terminal shows the goals. A missed goal is marked there, and never makes a command fail.
"""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
PAGE = DOCS / "performance.md"
#: Set by `python -m benchmarks`, by `benchmarks.circuits` and `benchmarks.matrices` in full or with --write, and by
#: `make bench-scale` and `make bench-hosts`. Other runs only print.
WRITE_VARIABLE = "QDP_BENCH_WRITE"


@dataclass(frozen=True)
class Judged:
    """A measured figure and its goal. It prints as `0.35 [goal: at least 0.45, MISSED]`."""

    text: str
    goal: str
    met: bool

    def __str__(self) -> str:
        return f"{self.text} [goal: {self.goal}{'' if self.met else ', MISSED'}]"


def at_least(value: float, goal: float | None, text: str = "") -> Judged | str:
    """`text` is shown in place of the bare figure, as in `at_least(0.35, 0.45, "0.35 (5.3 GB/s)")`."""
    text = text or figure(value)
    return text if goal is None else Judged(text, f"at least {goal:,g}", value >= goal)


def at_most(value: float, goal: float, text: str = "") -> Judged:
    return Judged(text or figure(value), f"at most {goal:,g}", value <= goal)


def under(value: float, goal: float, text: str = "") -> Judged:
    return Judged(text or figure(value), f"under {goal:,g}", value < goal)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def writing() -> bool:
    return WRITE_VARIABLE in os.environ


def publish(name: str, text: str) -> None:
    print(f"{text}\n", flush=True)
    _record(name, text)


def publish_table(name: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints the table with its goals, and records it without them."""
    print(f"{table(header, rows)}\n", flush=True)
    plain = [[cell.text if isinstance(cell, Judged) else cell for cell in row] for row in rows]
    _record(name, table(header, plain))


def _record(name: str, text: str) -> None:
    if not writing():
        return
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    marked, count = re.subn(
        f"{start}.*{end}", lambda _: f"{start}\n{text}\n{end}", PAGE.read_text(encoding="utf-8"), flags=re.S
    )
    if count != 1:
        raise LookupError(f"{PAGE} has no place marked {start}.")
    PAGE.write_text(marked, encoding="utf-8")
