"""Yields the batches of an epoch, and reads ahead on threads."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qdp.dataset.files import Rows, ShardFiles, join_tables
from qdp.dataset.order import Order
from qdp.devices import Array
from qdp.errors import SpecError

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class Batch:
    #: The states, of the shape (rows, 2^n) and on the dataset's device, or the rows' measurements.
    states: Array
    #: The rows of the table `Dataset.rows` that belong to these states.
    rows: pa.Table = field(repr=False)
    #: The states' numbers in the dataset.
    indices: Rows
    #: Which states are repeats that make the ranks equal. Leave them out of a score.
    padding: NDArray[np.bool_]

    def __len__(self) -> int:
        return len(self.indices)


class _Window(NamedTuple):
    """Several batches, read together."""

    numbers: Rows
    padding: NDArray[np.bool_]
    table: pa.Table
    stored: NDArray[Any]
    #: If shuffled: where each row is in `stored`, which is then a buffer to be used again.
    places: Rows | None


class Batches:
    """One rank's batches for an epoch. It has a length, and starts again each time that it is iterated."""

    def __init__(
        self,
        files: ShardFiles,
        to_states: Callable[[NDArray[Any]], Array],
        order: Order,
        *,
        prefetch: int,
        mmap: bool,
        verify: bool,
    ) -> None:
        if not isinstance(prefetch, int) or prefetch < 0:
            raise SpecError(f"prefetch: must be a whole number, 0 or more, got {prefetch!r}.")
        if mmap and files.is_remote:
            raise SpecError("mmap: only an output in a folder can be mapped. S3 is read by ranges.")
        self._files, self._to_states, self._order = files, to_states, order
        self._prefetch, self._mmap, self._verify = prefetch, mmap, verify
        self._running: Iterator[Batch] | None = None

    def __len__(self) -> int:
        return self._order.batch_count

    def __iter__(self) -> Iterator[Batch]:
        return self.share(0, 1)

    def __next__(self) -> Batch:
        self._running = self._running or iter(self)
        return next(self._running)

    def share(
        self, worker: int, workers: int, to_states: Callable[[NDArray[Any]], Array] | None = None
    ) -> Iterator[Batch]:
        """Yield the batches of one of several processes. Together they give the same batches as one would.

        `to_states` replaces the dataset's own way of turning stored rows into states.
        """
        order, size, to_states = self._order, self._order.batch_size, to_states or self._to_states
        windows = -(-len(self) // order.window_batches)
        sidecars, spare = _Sidecars(self._files, keep_all=order.shuffle), list[NDArray[Any]]()
        # Whole windows are the cheapest to read, if there are enough for all.
        by_window = windows >= 2 * workers

        def load(window: int) -> _Window | None:
            numbers, padding = order.window(window)
            if workers > 1 or order.drop_last:
                batch = window * order.window_batches + np.arange(len(numbers)) // size
                mine = (batch < len(self)) & (by_window | (batch % workers == worker))
                numbers, padding = numbers[mine], padding[mine]
            return self._read(numbers, padding, sidecars, spare) if len(numbers) else None

        wanted = range(worker, windows, workers) if by_window else range(windows)
        for numbers, padding, table, stored, places in filter(None, ahead(load, wanted, self._prefetch)):
            for start in range(0, len(numbers), size):
                part = slice(start, start + size)
                held = stored[part] if places is None else stored.take(places[part], axis=0, mode="clip")
                yield Batch(to_states(held), table.slice(start, size), numbers[part], padding[part])
            if places is not None:
                spare.append(stored)

    def _read(
        self, numbers: Rows, padding: NDArray[np.bool_], sidecars: "_Sidecars", spare: list[NDArray[Any]]
    ) -> _Window:
        files, order = self._files, self._order
        for shard in np.unique(files.shards_of(numbers)).tolist() if self._verify else ():
            files.check(shard)
        if (np.diff(numbers) > 0).all():
            stored = files.view(numbers) if self._mmap else files.gather(numbers)
            return _Window(numbers, padding, sidecars.take(numbers), stored, None)
        rising, places = np.unique(numbers, return_inverse=True)
        try:
            buffer = spare.pop()  # New memory would cost more, in page faults, than the reads.
        except IndexError:
            buffer = files.empty(min(order.share, order.window_batches * order.batch_size))
        files.gather(rising, buffer[: len(rising)])
        return _Window(numbers, padding, sidecars.take(rising).take(places), buffer, places)


class _Sidecars:
    """Caches the shards' Parquet files, which are read whole, for as long as their rows may come up again."""

    def __init__(self, files: ShardFiles, *, keep_all: bool) -> None:
        self._files, self._keep_all = files, keep_all
        self._held: dict[int, pa.Table] = {}
        self._lock = threading.Lock()

    def take(self, rising: Rows) -> pa.Table:
        starts = self._files.starts
        first, last = self._files.shards_of(rising[[0, -1]]).tolist()
        cuts = itertools.pairwise(np.searchsorted(rising, starts[first : last + 2]).tolist())
        spans = {n: rising[a:b] - starts[n] for n, (a, b) in enumerate(cuts, first) if a < b}
        return join_tables(
            [
                table.slice(rows[0], len(rows)) if rows[-1] - rows[0] < len(rows) else table.take(rows)
                for table, rows in zip(self._fetch(list(spans)), spans.values(), strict=True)
            ]
        )

    def _fetch(self, shards: list[int]) -> list[pa.Table]:
        with self._lock:
            if new := [shard for shard in shards if shard not in self._held]:
                if not self._keep_all:  # The shard before stays, for a thread that is a little behind.
                    self._held = {n: table for n, table in self._held.items() if n >= shards[0] - 1}
                sidecars = [self._files.receipts[shard].sidecar for shard in new]
                self._held |= zip(new, self._files.tables(sidecars), strict=True)
            return [self._held[shard] for shard in shards]


def ahead(function: Callable[[T], R], items: Iterable[T], depth: int) -> Iterator[R]:
    """Yield `function`'s result for each item in order, while threads work on the next `depth` items."""
    if not depth:
        yield from map(function, items)
        return
    pool, waiting = ThreadPoolExecutor(depth, "qdp-prefetch"), deque[Future[R]]()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > depth:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
