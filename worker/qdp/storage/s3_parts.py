"""A multipart upload whose parts are all of one size but the last, as Cloudflare R2 requires."""

from collections.abc import Callable

#: With S3's limit of 10,000 parts, an object may have 156 GiB.
PART_BYTES = 16 << 20


class EqualParts:
    """Cuts pieces of any size, which come in any order, into equal parts.

    Only a part that spans several pieces is copied.
    """

    def __init__(self, send: Callable[[int, memoryview], None]) -> None:
        """`send` is given each part's number, from 1, and its bytes."""
        self._send = send
        #: For each part that is not yet whole, its buffer and how many of its bytes have come.
        self._open: dict[int, tuple[bytearray, int]] = {}

    def add(self, offset: int, data: memoryview) -> None:
        while data:
            index, start = divmod(offset, PART_BYTES)
            piece, data = data[: PART_BYTES - start], data[PART_BYTES - start :]
            offset += len(piece)
            if len(piece) == PART_BYTES:
                self._send(index + 1, piece)
                continue
            buffer, filled = self._open.pop(index) if index in self._open else (bytearray(PART_BYTES), 0)
            buffer[start : start + len(piece)] = piece
            if filled + len(piece) == PART_BYTES:
                self._send(index + 1, memoryview(buffer))
            else:
                self._open[index] = buffer, filled + len(piece)

    def finish(self) -> None:
        """Send the short last part, if there is one. Call this once every piece has been added."""
        while self._open:
            index, (buffer, filled) = self._open.popitem()
            self._send(index + 1, memoryview(buffer)[:filled])
