"""The few operations that the rest of the project needs from a folder or a bucket."""

import io
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple, Protocol, cast

from qdp.errors import StoreError, printable
from qdp.spec.uri import S3


class MissingError(StoreError):
    """There is nothing under that key."""


class ChangedError(StoreError):
    """The key no longer holds the version that was asked for."""


class DeniedError(StoreError):
    """The credentials are wrong, or lack a right."""


class UnavailableError(StoreError):
    """The store is out of reach, busy or restarting. The same request may well succeed later."""


class Entry(NamedTuple):
    key: str
    size: int
    #: This changes when the content does. It is an ETag, or a modification time and a size.
    version: str


class Upload(Protocol):
    """The upload of a large object, which is sent in pieces in any order.

    The store cuts the pieces into the parts that it needs.
    """

    def send(self, offset: int, data: memoryview) -> None: ...

    def complete(self, size: int, crc: int) -> None: ...

    def abort(self) -> None: ...


class Store(Protocol):
    """A folder or an S3 prefix.

    Keys are relative to `uri`, with `/` between their parts. Every CRC is a CRC-64/NVME.
    """

    uri: str
    #: The size of write that suits the store best.
    part_size: int

    def locate(self, key: str) -> str:
        """The key's full path or URI."""

    def entries(self, folder: str = "") -> Iterator[Entry]:
        """Every file below `folder`, at any depth and in any order."""

    def stat(self, key: str) -> Entry | None: ...

    def read(self, key: str, limit: int) -> bytes:
        """The object's bytes, or its first `limit` bytes."""

    def read_into(self, key: str, offset: int, buffer: memoryview, version: str | None = None) -> None:
        """Fill `buffer` from `offset`. Raises ChangedError if the object is too short or is not at `version`."""

    def put(self, key: str, data: memoryview, crc: int) -> None:
        """Store `data` durably and whole, replacing what is there."""

    def create(self, key: str, data: bytes) -> bool:
        """Store `data` only if the key is free, and return whether it was.

        The result is also False if the request was retried, and its first try had taken the key.
        """

    def begin(self, key: str) -> Upload: ...

    def abort_uploads(self, key: str) -> None:
        """Drop the parts of every unfinished upload to `key`."""

    def delete(self, keys: Iterable[str]) -> None: ...

    def free_space(self) -> int | None:
        """The number of bytes that can still be written, or None if the store has no such limit."""


class PinnedFile(io.RawIOBase):
    """One version of an object as a seekable file."""

    def __init__(self, store: Store, entry: Entry) -> None:
        self._store, self.entry, self.place = store, entry, printable(store.locate(entry.key))
        self._start = self._position = self._held_at = 0
        self._held = memoryview(b"")

    def hold(self, start: int, stop: int) -> None:
        """Fetch a range in one request, ahead of many small reads within it."""
        self._held_at, self._held = self._start + start, self.read_at(start, stop - start)

    def reopened(self, start: int = 0) -> "PinnedFile":
        """The object from `start` on, as a file with its own position. It shares any range that `hold` fetched."""
        other = PinnedFile(self._store, self.entry)
        other._start, other._held_at, other._held = start, self._held_at, self._held
        return other

    def buffered(self, size: int = 1 << 20) -> IO[bytes]:
        """A buffered file at the start of the object, for libraries that make many small reads."""
        return io.BufferedReader(cast(io.RawIOBase, self.reopened()), size)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.entry.size - self._start)[whence])
        return self._position

    def readall(self) -> bytes:
        return bytes(self.read())

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(target := memoryview(buffer).cast("B")))
        target[: len(data)] = data
        return len(data)

    def read(self, size: int = -1) -> memoryview:  # bytes would cost a copy.
        data = self.read_at(self._position, self.entry.size if size < 0 else size)
        self._position += len(data)
        return data

    def read_at(self, offset: int, size: int) -> memoryview:
        """Read `size` bytes from `offset`. Fewer are returned only at the end of the file."""
        start = self._start + offset
        size = max(0, min(size, self.entry.size - start))
        if 0 <= (at := start - self._held_at) <= len(self._held) - size:
            return self._held[at : at + size]
        data = memoryview(bytearray(size))
        if size:
            self._store.read_into(self.entry.key, start, data, self.entry.version)
        return data


def crc64(data: bytes | memoryview, previous: int = 0) -> int:
    from awscrt import checksums

    return int(checksums.crc64nvme(data, previous))


def join_crcs(first: int, second: int, second_size: int) -> int:
    """The CRC of two pieces end to end, from the CRC of each."""
    from awscrt import checksums

    return int(checksums.combine_crc64nvme(first, second, second_size))


def checksum_text(crc: int) -> str:
    return f"crc64nvme:{crc:016x}"


def checksum_of(store: Store, key: str, size: int, version: str | None = None) -> str:
    """The object's checksum, as receipts write it. The object is read in pieces of a size that suits the store."""
    buffer, crc = memoryview(bytearray(min(size, 16 << 20 if store.uri.startswith(S3) else 1 << 20))), 0
    for offset in range(0, size, len(buffer) or 1):
        store.read_into(key, offset, piece := buffer[: size - offset], version)
        crc = crc64(piece, crc)
    return checksum_text(crc)
