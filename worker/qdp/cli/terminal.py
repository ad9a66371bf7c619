"""What a person sees while a command runs: a bar on a terminal, and plain lines elsewhere."""

import logging
import math
import shutil
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any, Self

from tqdm import tqdm

from qdp.errors import printable

_SECONDS_BETWEEN_LINES = 5


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(printable(record.getMessage()), file=sys.stderr)


def show_log() -> None:
    log = logging.getLogger("qdp")
    log.handlers, log.propagate = [_AboveTheBar()], False
    log.setLevel(logging.INFO)


def table(fields: Mapping[str, str]) -> None:
    for name, value in fields.items():
        if value:
            print(f"{name:9} {printable(value)}")


class Meter:
    def __init__(self, title: str, unit: str = "shards") -> None:
        self._unit = unit
        self._title, self._last_line = title, -math.inf
        self._bar: tqdm[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, done: int, total: int, detail: str = "") -> None:
        if sys.stderr.isatty():
            if self._bar is None:
                # tqdm would draw nothing on a terminal that reports no size.
                width, height = shutil.get_terminal_size()
                layout = "{l_bar}{bar}| {n}/{total} " + self._unit + " [{elapsed}<{remaining}{postfix}]"
                self._bar = tqdm(
                    desc=self._title, total=total, initial=done, bar_format=layout, ncols=width, nrows=height
                )
            self._bar.set_postfix_str(detail, refresh=False)
            self._bar.update(done - self._bar.n)
        elif done == total or time.monotonic() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            print(
                f"{self._title}: {done:,}/{total:,} {self._unit}{detail and ', '}{detail}",
                file=sys.stderr,
                flush=True,
            )


# tqdm's own lock is a multiprocessing semaphore, which needs /dev/shm and leaks on a sudden exit.
tqdm.set_lock(threading.RLock())
