"""Reading shards on several threads, without decoding a large row group or a gzipped file once for each.

To read from the middle of such a group or file, all the rows before must be decoded. So a shard that starts
deep in one takes over the cursor of the shard before it, and that shard reads ahead in order to pass the
cursor on early.
"""

import contextlib
import functools
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field

from qdp.errors import InputError, printable
from qdp.inputs.base import Batch
from qdp.inputs.cursor import Cursor
from qdp.inputs.formats import open_table
from qdp.inputs.layout import InputFile, Layout
from qdp.inputs.source import Source
from qdp.spec.input import Input
from qdp.storage import Store
from qdp.storage.base import ChangedError, Entry, MissingError
from qdp.storage.partitions import partition_of
from qdp.tasks.shards import Shard, Span


@dataclass(frozen=True)
class ReadTicket:
    """A shard's place in the order in which shards were given to this worker."""

    shard: Shard
    #: The last span of the shard before, and a future for its cursor at the end of that span. The future's
    #: result is None if that shard failed.
    before: tuple[Span, Future[Cursor | None]] | None
    cursor: Future[Cursor | None] = field(default_factory=Future)


class ShardReader:
    def __init__(self, store: Store, wanted: Input, layout: Layout, threads: int, read_ahead: int) -> None:
        self._store, self._wanted, self._layout, self._read_ahead = store, wanted, layout, read_ahead
        self._last: tuple[Span, Future[Cursor | None]] | None = None
        self._lock = threading.Lock()
        self._opened = functools.lru_cache(2 * threads)(self._open)
        self._opening = functools.lru_cache(2 * threads)(lambda _: threading.Lock())

    def reserve(self, shard: Shard) -> ReadTicket:
        """Return the shard's ticket.

        Tickets must be started in the order in which they were reserved, or one could wait for ever.
        """
        with self._lock:
            ticket = ReadTicket(shard, self._last)
            self._last = shard.spans[-1], ticket.cursor
        return ticket

    @contextlib.contextmanager
    def reading(self, ticket: ReadTicket) -> Iterator[Iterator[Batch]]:
        try:
            with contextlib.closing(self._read(ticket)) as batches:
                yield batches
        finally:
            # Let the next shard go on without this one's cursor, unless it already has it.
            if not ticket.cursor.done():
                ticket.cursor.set_result(None)

    def _read(self, ticket: ReadTicket) -> Generator[Batch]:
        ahead: deque[Batch] = deque()
        last, size = ticket.shard.spans[-1], 0
        with self._pinned(last.file):
            awaited = last.stop < last.file.rows and self._entry_point(last, last.stop) < last.stop
        for batch in self._batches(ticket):
            ahead.append(batch)
            size += batch.features.nbytes
            while ahead and not ticket.cursor.done() and (not awaited or size > self._read_ahead):
                size -= ahead[0].features.nbytes
                yield ahead.popleft()
        while ahead:
            yield ahead.popleft()

    def _batches(self, ticket: ReadTicket) -> Iterator[Batch]:
        for span in ticket.shard.spans:
            with self._pinned(span.file):
                cursor = self._inherited(ticket, span)
                cursor = cursor or self._source(span.file).cursor(span.file, self._layout)
                row = span.start
                for batch in cursor.batches(span.file.pieces, span.start, span.stop):
                    row += len(batch.features)
                    if span is ticket.shard.spans[-1] and row == span.stop:
                        ticket.cursor.set_result(cursor)
                    yield batch

    def _inherited(self, ticket: ReadTicket, span: Span) -> Cursor | None:
        if not ticket.before:
            return None
        (previous, cursor), entry = ticket.before, self._entry_point(span, span.start)
        if previous.file.path != span.file.path or not entry < previous.stop <= span.start:
            return None
        # Where little would be decoded twice, reading side by side beats waiting.
        return cursor.result() if cursor.done() or previous.stop - entry > ticket.shard.rows // 2 else None

    def _entry_point(self, span: Span, row: int) -> int:
        return self._source(span.file).entry_point(span.file.pieces, row)

    def _source(self, file: InputFile) -> Source:
        with self._lock:
            opening = self._opening(file.entry)
        with opening:  # Otherwise threads that reach a file together would each read its header.
            return self._opened(file.entry, file.format)

    def _open(self, entry: Entry, format: str) -> Source:
        table, _ = open_table(self._store, entry, self._wanted, format)
        return Source(table, partition_of(self._store.locate(entry.key)), self._layout.partition_keys)

    @contextlib.contextmanager
    def _pinned(self, file: InputFile) -> Iterator[None]:
        place = printable(self._store.locate(file.path))
        try:
            yield
        except ChangedError:
            raise InputError(
                f"{place} changed after the job was planned. Run it again to plan anew."
            ) from None
        except MissingError:
            raise InputError(
                f"{place} was removed after the job was planned, or a worker cannot see it."
            ) from None
