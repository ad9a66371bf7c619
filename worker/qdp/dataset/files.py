"""Reads the data files of a committed output: any rows of the .npy files, and the Parquet sidecars."""

import contextlib
import mmap
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from qdp.errors import OutputError, printable
from qdp.format import npy
from qdp.format.committed import Committed
from qdp.format.receipt import StoredFile
from qdp.spec.uri import S3
from qdp.storage.base import ChangedError, MissingError, Store, checksum_of, checksum_text, crc64

Rows = NDArray[np.int64]

#: Wanted rows are read together if fewer bytes than this lie between them, on S3 and in a folder.
_REMOTE_GAP, _LOCAL_GAP = 256 << 10, 32 << 10
_MOST_BYTES_A_READ = 16 << 20
_PARALLEL_REQUESTS = 16


class _Read(NamedTuple):
    """One read of `length` rows of a shard, from its row `first`. It holds the wanted rows `start` to `stop`."""

    shard: int
    first: int
    length: int
    start: int
    stop: int


class StackedFiles:
    """Reads several .npy files as one matrix. It is safe to share between threads, to fork and to pickle."""

    def __init__(self, store: Store, matrix: npy.Matrix, files: Sequence[tuple[StoredFile, int]]) -> None:
        """`files` lists each file with its number of rows."""
        self.store, self.matrix, self._files = store, matrix, [file for file, _ in files]
        self.starts = np.cumsum([0, *(rows for _, rows in files)])
        self.is_remote = self.store.uri.startswith(S3)
        self._checked: set[int] = set()

    def shards_of(self, rows: Rows) -> Rows:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def gather(self, rows: Rows, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Return these rows. In rising order they are read straight into place, and any other costs a copy."""
        out = self.empty(len(rows)) if out is None else out
        if not (rows[1:] > rows[:-1]).all():
            rising, back = np.unique(rows, return_inverse=True)
            return self.gather(rising).take(back, axis=0, out=out, mode="clip")

        def fetch(read: _Read) -> None:
            shard, first, count, start, stop = read
            target = out[start:stop] if count == stop - start else self.empty(count)
            read_rows(self.store, self._files[shard], first, target)
            if count != stop - start:
                target.take(rows[start:stop] - rows[start], axis=0, out=out[start:stop], mode="clip")

        reads = self._reads(rows)
        # The first goes alone, or in a new process each thread would make an S3 client.
        for read in reads[:1] if self.is_remote else reads:
            fetch(read)
        if self.is_remote and len(reads) > 1:
            with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
                list(pool.map(fetch, reads[1:]))
        return out

    def view(self, rows: Rows) -> NDArray[Any]:
        """Return these rows. Consecutive rows of one local shard come as a copy-on-write view of its file."""
        first, last = self.shards_of(rows[[0, -1]])
        if first != last or (np.diff(rows) != 1).any():
            return self.gather(rows)
        start = npy.HEADER_SIZE + int(rows[0] - self.starts[first]) * self.matrix.row_bytes
        lead = start % mmap.ALLOCATIONGRANULARITY
        size = lead + len(rows) * self.matrix.row_bytes
        try:
            with open(self.store.locate(self._files[first].path), "rb") as file:
                memory = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY, offset=start - lead)
        except (OSError, ValueError):  # A plain read names what is wrong, or works where mapping cannot.
            return self.gather(rows)
        return np.frombuffer(memory, self.matrix.descriptor, offset=lead).reshape(len(rows), -1)

    def empty(self, rows: int) -> NDArray[Any]:
        return np.empty((rows, self.matrix.width), self.matrix.descriptor)

    def check(self, shard: int) -> None:
        """Read the shard's whole matrix file for its checksum, unless that has been done."""
        if shard in self._checked:
            return
        file = self._files[shard]
        with expecting(self.store, file.path):
            check_checksum(self.store, file, checksum_of(self.store, file.path, file.bytes))
        self._checked.add(shard)

    def _reads(self, rising: Rows) -> list[_Read]:
        if not len(rising):
            return []
        size, gap = self.matrix.row_bytes, _REMOTE_GAP if self.is_remote else _LOCAL_GAP
        first, last = self.shards_of(rising[[0, -1]])
        far = np.diff((rising - rising[0]) // max(1, _MOST_BYTES_A_READ // size)) > 0
        apart = np.flatnonzero(far | (np.diff(rising) > 1 + gap // size)) + 1
        cuts = np.union1d(apart, np.searchsorted(rising, self.starts[first : last + 2]))
        starts, stops = cuts[:-1], cuts[1:]
        shards = self.shards_of(rising[starts])
        firsts, counts = rising[starts] - self.starts[shards], rising[stops - 1] + 1 - rising[starts]
        return list(map(_Read._make, np.column_stack([shards, firsts, counts, starts, stops]).tolist()))


class ShardFiles(StackedFiles):
    """The files of an encode job's output."""

    def __init__(self, output: Committed) -> None:
        self.receipts = output.receipts()
        files = [(receipt.states, receipt.rows) for receipt in self.receipts]
        super().__init__(output.store, output.manifest.stored, files)

    def tables(self, files: Sequence[StoredFile]) -> list[pa.Table]:
        if len(files) == 1:
            return [fetch_table(self.store, files[0]).read(use_threads=False)]
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda file: fetch_table(self.store, file).read(use_threads=False), files))


def read_rows(store: Store, file: StoredFile, first: int, out: NDArray[Any]) -> None:
    with expecting(store, file.path):
        offset = npy.HEADER_SIZE + first * out[0].nbytes
        store.read_into(file.path, offset, out.reshape(-1).view(np.uint8).data)


def join_tables(tables: Sequence[pa.Table]) -> pa.Table:
    # Blocks of a Ray dataset may differ in a kept column's type, as when all its values are null.
    return pa.concat_tables(tables, promote_options="permissive")


def fetch_table(store: Store, file: StoredFile) -> pq.ParquetFile:
    with expecting(store, file.path):
        data = store.read(file.path, file.bytes + 1)
    check_checksum(store, file, checksum_text(crc64(data)))
    return pq.ParquetFile(pa.BufferReader(data))


def check_checksum(store: Store, file: StoredFile, checksum: str) -> None:
    if checksum != file.checksum:
        raise OutputError(f"{printable(store.locate(file.path))} is damaged: its checksum does not match.")


@contextlib.contextmanager
def expecting(store: Store, path: str) -> Iterator[None]:
    """Report a missing or short file as an OutputError. The manifest names it, so no retry would help."""
    try:
        yield
    except MissingError:
        raise OutputError(f"{printable(store.locate(path))} is missing.") from None
    except ChangedError:
        raise OutputError(f"{printable(store.locate(path))} is cut short.") from None
