"""The receipt of a shard: its files, and who wrote them."""

import contextlib
import time
from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import AfterValidator, Field

from qdp import software
from qdp.document import Count, Document


def _inside(path: str) -> str:
    if "\\" in path or "\0" in path or {"", ".", ".."} & set(path.split("/")):
        raise ValueError("the path leads out of the output")
    return path


RelativePath = Annotated[str, AfterValidator(_inside)]


class Timings(dict[str, float]):
    """The seconds that each step took."""

    @contextlib.contextmanager
    def of(self, step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self[step] = round(self.get(step, 0) + time.perf_counter() - start, 6)


class Software(Document):
    """The release that wrote this."""

    version: str
    commit: str | None = None

    @classmethod
    def current(cls) -> Self:
        return cls(version=software.version(), commit=software.commit())


class StoredFile(Document):
    """A data file of a shard."""

    path: RelativePath
    bytes: Count
    checksum: Annotated[str, Field(pattern=r"^crc64nvme:[0-9a-f]{16}$")]


class WorkerInfo(Document):
    """Who made a shard."""

    host: str
    pid: int
    device: str
    node: str | None = None
    """The id of its Ray node."""
    address: str | None = None
    """The address that Ray knows the node by."""


class Receipt(Document):
    """The write that counts for a shard; also one line of the shard index."""

    shard: Count
    rows: Count
    skipped_rows: Count = 0
    states: StoredFile
    """A .npy file of shape (rows, 2^qubits), or else (rows, width) of features or (rows, columns) of measurements."""
    sidecar: StoredFile
    """A Parquet file with a row for each state."""
    skipped: StoredFile | None = None
    """A Parquet file with the origin of each row that was left out, and the reason."""
    truncation: float | None = None
    """The largest `_truncation` in the sidecar, unless that is 0."""
    worker: WorkerInfo | None = None
    software: Software | None = None
    timings: dict[str, float] = {}
    """Seconds."""

    @property
    def files(self) -> list[StoredFile]:
        return [file for file in (self.states, self.sidecar, self.skipped) if file]

    @property
    def matrix_bytes(self) -> int:
        return self.states.bytes
