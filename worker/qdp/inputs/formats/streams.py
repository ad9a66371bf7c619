"""Reading bytes by position, from a stored file or from what that file unpacks to."""

import codecs
import gzip
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

from qdp.errors import InputError, printable
from qdp.storage.base import PinnedFile

#: Past this many bytes, a file may unpack to no more than MAX_EXPANSION times its size.
FREE_UNPACKED_BYTES, MAX_EXPANSION = 256 << 20, 500
#: A file up to this size costs one request, however often its header, footer and rows are looked at.
SMALL_FILE_BYTES = 256 << 10


class Unpacked:
    """The unpacked bytes of a compressed or re-encoded file.

    Reading forwards unpacks everything since the last read. Reading backwards starts again from the beginning.
    """

    def __init__(self, open: Callable[[], Any], packed: PinnedFile) -> None:
        """`open` returns a file whose `read` may give any number of bytes, and gives none at the file's end."""
        self._open, self._packed, self._offset, self._held = open, packed, 0, bytearray()
        self._file: Any = None

    def seekable(self) -> bool:
        return False

    def read_at(self, offset: int, size: int) -> memoryview:
        """Read `size` bytes from `offset`. Fewer are returned only at the end of the stream."""
        if not self._file or offset < self._offset:
            self._file, self._offset, self._held = self._open(), 0, bytearray()
        while True:
            del self._held[: (passed := min(offset - self._offset, len(self._held)))]
            self._offset += passed
            if self._offset + len(self._held) >= offset + size or not (more := self._more()):
                return memoryview(self._held[:size])
            self._held += more
            check_expansion(self._offset + len(self._held), self._packed)

    def _more(self) -> bytes:
        try:
            return bytes(self._file.read(1 << 20))
        except UnicodeError as error:
            raise InputError(f"{self._packed.place}: {error}. For CSV, set input.csv.encoding.") from None
        except (EOFError, OSError, zlib.error, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self._packed.place} is damaged or cut short: {printable(str(error)):.200}"
            ) from None


Stream = PinnedFile | Unpacked


def check_expansion(unpacked: int, packed: PinnedFile) -> None:
    if unpacked > max(FREE_UNPACKED_BYTES, MAX_EXPANSION * packed.entry.size):
        raise InputError(
            f"{packed.place} unpacks to more than {MAX_EXPANSION} times its size, which is the limit. "
            "If that is as it should be, store it uncompressed."
        )


def text_stream(file: PinnedFile, encoding: str = "utf-8") -> Stream:
    """The file's text as a stream of UTF-8, unzipped and converted from `encoding` where needed."""
    is_zipped, is_utf8 = file.entry.key.lower().endswith(".gz"), encoding in ("utf-8", "utf-8-sig")

    def open() -> Any:
        plain: Any = gzip.GzipFile(fileobj=file.buffered()) if is_zipped else file.buffered()
        return plain if is_utf8 else codecs.EncodedFile(plain, "utf-8", encoding)

    return Unpacked(open, file) if is_zipped or not is_utf8 else file.reopened()
