"""The base of the text formats. An extent is a run of whole records, between two offsets in the text."""

import abc
import codecs
import functools
import itertools
import math
import re

import pyarrow as pa
from charset_normalizer import from_bytes

from qdp.bad_rows import BadRows
from qdp.inputs.base import Columns, Extent, Reader, Table
from qdp.inputs.formats.streams import Stream, text_stream

MAX_ROW_BYTES = 64 << 20
EXTENT_BYTES, _SAMPLE_BYTES = 2 << 20, 256 << 10
_OPEN_QUOTE = (
    "row {} opens a quote that is never closed. If quotes are plain text, set input.csv.quotes to false."
)


class LinesTable(Table):
    _is_empty: bool
    #: The offset of the first row of data, in the text as UTF-8.
    start = 0
    #: The size of an extent in bytes, for a file that needs larger extents than EXTENT_BYTES.
    least_extent = 0
    given_encoding: str | None = None
    #: The advice for a user whose text may be read in the wrong encoding.
    encoding_advice = "save it as UTF-8"

    def whole(self, text: bytes) -> int:
        """How many bytes at the start of `text` are whole records. By default, a record is a line."""
        return max(text.rfind(b"\n"), text.rfind(b"\r")) + 1

    @abc.abstractmethod
    def scan(self, text: bytes, origin: int) -> int:
        """Count the rows in `text`, the first of which is row `origin`, and note what they show about the file."""

    @abc.abstractmethod
    def parse(self, text: bytes, count: int, columns: Columns) -> tuple[pa.Table, BadRows]: ...

    def is_empty(self) -> bool:
        return self._is_empty

    @functools.cached_property
    def encoding(self) -> str:
        sample = bytes(text_stream(self.file).read_at(0, _SAMPLE_BYTES))
        if len(sample) == _SAMPLE_BYTES:  # A sample must not end within a character.
            sample = sample[: len(sample.rstrip(bytes(range(128, 256)))) & ~1]
        # Nearly any bytes are valid as cp1252 or as unmarked UTF-16, so those are not offered as equals.
        choices = ["utf_8", "utf_16", "utf_32", "cp1252", *["utf_16_le", "utf_16_be"] * (b"\0" in sample)]
        matches = from_bytes(sample, cp_isolation=choices, threshold=math.inf, preemptive_behaviour=False)
        best = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
        if self.given_encoding and not (best and best.bom):
            return codecs.lookup(self.given_encoding).name
        if best and best.encoding == "cp1252":
            self.remarks.append(
                f"The text is read as Windows-1252. If that is wrong, {self.encoding_advice}."
            )
        return codecs.lookup(best.encoding if best else "utf-8").name

    def stream(self) -> Stream:
        stream = text_stream(self.file, self.encoding)
        self.seeks_to = "extent" if stream.seekable() else "start"
        return stream

    def head(self, most: int, lines: int) -> tuple[bytes, bool]:
        """The start of the text, and whether that is the whole text.

        It has about 64 KiB or more, and `lines` lines that are not blank, or fewer if the lines are long. No
        more than `most` bytes are read.
        """
        stream, size = self.stream(), 1 << 16
        self.start = 3 * (bytes(stream.read_at(0, 3)) == codecs.BOM_UTF8)
        while True:
            text = bytes(stream.read_at(self.start, size))
            ends = [line.end() for line in itertools.islice(re.finditer(rb"\S[^\r\n]*+", text), lines + 1)]
            is_enough = len(ends) > lines or sum(end > 1 << 17 for end in ends) > 4
            if len(text) < size and (size == 1 << 16 or not is_enough):
                return text, True
            if is_enough or (size >= most and len(ends) > 1):
                return text[: max(ends[-2] + 1, LinesTable.whole(self, text[: 1 << 16]))], False
            if size >= most:
                raise self.refuse(f"its first line is longer than the limit of {most >> 20} MiB.")
            size *= 2

    def extents(self, columns: Columns) -> list[Extent]:
        return self.scanned

    @functools.cached_property
    def scanned(self) -> list[Extent]:
        stream, start, origin, extents = self.stream(), self.start, 0, []
        size = usual = min(max(EXTENT_BYTES, self.least_extent), MAX_ROW_BYTES)
        while text := bytes(stream.read_at(start, size)):
            is_last = len(text) < size
            end = min(len(text), self.whole(text + b"\n" * is_last))
            if is_last and end < len(text):
                raise self.refuse(_OPEN_QUOTE.format(origin + self.scan(text[:end], origin)))
            if not end and size >= MAX_ROW_BYTES:
                limit = f"the limit of {MAX_ROW_BYTES >> 20} MiB"
                raise self.refuse(f"row {origin} is longer than {limit}. Is a quote left open?")
            if not end:
                size *= 2
                continue
            self.decode(text := text[:end])
            extents.append(Extent(origin, self.scan(text, origin), start, start + len(text)))
            start, origin, size = start + len(text), origin + extents[-1].length, usual
        return extents

    def reader(self, columns: Columns) -> Reader:
        stream = self.stream()

        def read(extent: Extent, size: int) -> list[pa.RecordBatch]:
            text = bytes(stream.read_at(extent.start, extent.stop - extent.start))
            table, faults = self.parse(text, extent.length, columns)
            columns.note_faults({extent.origin + row: fault for row, fault in faults.items()})
            return list(table.combine_chunks().to_batches(size))

        return read

    def decode(self, text: bytes) -> str:
        try:
            return text.decode()
        except UnicodeDecodeError as error:
            near = text[max(0, error.start - 20) : error.end + 10].decode(errors="replace")
            raise self.refuse(f"the text is not UTF-8, near {near!r}: {self.encoding_advice}.") from None
