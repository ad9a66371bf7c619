"""Writing one data file: in a single request where it fits a buffer, else in parts."""

import contextlib
from typing import Self

from qdp.errors import StoreError
from qdp.format import keys
from qdp.format.receipt import StoredFile
from qdp.storage.base import Store, Upload, checksum_text, crc64, join_crcs

MIN_PART = 5 << 20
MAX_PART = 1 << 30
#: The fewest bytes that `write` takes: the part that is held back, and one more part.
MIN_WRITE = 2 * MIN_PART
#: A worker's buffer holds at least this much, so a shard up to this size is never sent in parts.
LEAST_BUFFER = 16 << 20


class FileWriter:
    """Writes one file. Its first part is held back and sent last, so that a header can describe the rest."""

    def __init__(self, store: Store, key: str) -> None:
        self._store, self._key = store, key
        self._upload: Upload | None = None
        self._first = bytearray()
        self._size = self._rest_crc = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._upload:
            self._upload.abort()

    def write(self, data: memoryview) -> None:
        """Send MIN_WRITE bytes or more, with more to come. The caller may reuse the buffer afterwards."""
        if not self._upload:
            # Some stores list unfinished uploads only by their exact key, so the key is recorded first.
            self._store.put(self._key + keys.UPLOADING, memoryview(b""), 0)
            self._upload = self._store.begin(self._key)
            self._first, self._size, data = bytearray(data[:MIN_PART]), MIN_PART, data[MIN_PART:]
        for start in range(0, len(data), MAX_PART):
            self._upload.send(self._size, part := data[start : start + MAX_PART])
            self._size, self._rest_crc = self._size + len(part), crc64(part, self._rest_crc)

    def finish(self, data: memoryview, header: bytes = b"") -> StoredFile:
        """Send the last bytes, with `header` laid over the first bytes of the file."""
        if not self._upload and len(data) <= MAX_PART:
            data[: len(header)] = header
            self._store.put(self._key, data, crc := crc64(data))
            return self._stored(len(data), crc)
        self.write(data)
        assert self._upload
        first = memoryview(self._first)
        first[: len(header)] = header
        self._upload.send(0, first)
        crc = join_crcs(crc64(first), self._rest_crc, self._size - len(first))
        self._upload.complete(self._size, crc)
        self._upload = None
        with contextlib.suppress(StoreError):  # The sweep after the commit gets it otherwise.
            self._store.delete([self._key + keys.UPLOADING])
        return self._stored(self._size, crc)

    def _stored(self, size: int, crc: int) -> StoredFile:
        return StoredFile(path=self._key, bytes=size, checksum=checksum_text(crc))
