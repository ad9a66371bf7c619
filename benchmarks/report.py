"""Tables for the terminal and, when a run is recorded, for their marked places in the docs."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
#: Set by `python -m benchmarks`, and by `benchmarks.circuits` and `benchmarks.matrices` in full or with --write.
#: Other runs only print.
WRITE_VARIABLE = "QDP_BENCH_WRITE"


class Goals:
    """Words each ratio, and remembers whether any missed its goal."""

    def __init__(self) -> None:
        self.missed = False

    def at_least(self, ratio: float, goal: float | None) -> str:
        return self._judge(ratio, goal is None or ratio >= goal)

    def at_most(self, ratio: float, goal: float) -> str:
        return self._judge(ratio, ratio <= goal)

    def _judge(self, ratio: float, met: bool) -> str:
        self.missed |= not met
        return figure(ratio) if met else f"**{figure(ratio)}**"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.2f}" if value >= 0.1 else f"{value:.2g}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def writing() -> bool:
    return WRITE_VARIABLE in os.environ


def publish(name: str, text: str) -> None:
    print(f"{text}\n", flush=True)
    if writing():
        page, start, end = DOCS / "benchmarks.md", f"<!-- {name} -->", f"<!-- /{name} -->"
        marked, count = re.subn(
            f"{start}.*{end}", lambda _: f"{start}\n{text}\n{end}", page.read_text(), flags=re.S
        )
        if count != 1:
            raise LookupError(f"{page} has no place marked {start}.")
        page.write_text(marked)
