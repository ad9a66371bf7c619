"""Splitting CSV text of a known dialect into columns of cells, with Arrow's parser."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from qdp.bad_rows import BadRows
from qdp.inputs.base import UnreadableRow
from qdp.inputs.formats.csv_dialect import Dialect
from qdp.spec.reading import Csv


class Records:
    def __init__(self, dialect: Dialect, given: Csv) -> None:
        self._dialect, self._given, mark = dialect, given, re.escape(dialect.delimiter).encode()
        self._mark, quote = dialect.delimiter.encode(), given.quotes and '"'
        self._marks = {"delimiter": dialect.delimiter, "quote_char": quote, "newlines_in_values": True}
        self._numbers = list(map(str, range(len(dialect.names))))  # Names may come twice.
        edge = rb"%b%b\r\n" % (mark, rb" \t" * (dialect.is_spaced or dialect.delimiter == " "))
        # A quote opens a field only at its start, as in Arrow's parser.
        # A quoted field that spans lines must close at the field's end, or a stray quote would swallow rows.
        quoted = rb'(?<![^%b])(?:"(?:[^"\r\n]++|"")*+"|"(?:[^"]++|"")*+" *(?![^%b]))' % (edge, edge)
        field = rb'[^"\r\n]++|%b|(?<=[^%b])"' % (quoted, edge)
        self._records = re.compile(rb"(?:(?:%b)*+[\r\n])*+" % field)
        self._quoted = re.compile(rb'((?=")(?!""[^"])%b)' % quoted)
        self._spaces = re.compile(rb"(?<=%b) +" % mark)
        # Each line end has its own pattern, since one that starts with a plain byte is found ten times as fast.
        self._blanks = [re.compile(rb'%b[%b \t"]++(?=[\r\n])' % (end, mark)) for end in (b"\n", b"\r")]

    def whole(self, text: bytes) -> int:
        """How many bytes at the start of `text` are whole records, given that a quoted field may span lines."""
        return found.end() if (found := self._records.match(text)) else 0

    def parse(self, text: bytes, positions: list[int]) -> tuple[pa.Array, int, BadRows]:
        """The cells of the columns at `positions`, the number of rows, and the rows of the wrong width.

        The columns lie end to end in one array. The cells of a row of the wrong width are left empty.
        """
        text, width, bad = self._tidied(b"\n%b\n" % text), len(self._numbers), BadRows()

        def note(row: csv.InvalidRow) -> str:
            reason = f"wrong width: {row.actual_columns} fields, where other rows have {width}"
            bad[row.number - 1] = UnreadableRow("", reason)
            return "skip"

        names, every = [self._numbers[n] for n in positions], self._numbers
        # Arrow has a cost for each column that it gives. So wide and even rows are given to it as one column.
        lines = list(filter(None, text.splitlines())) if len(names) > 1000 and b'"' not in text else []
        if is_folded := {line.count(self._mark) for line in lines} == {width - 1}:
            text, names, every = b"\n".join([*lines, b""]).replace(self._mark, b"\n"), ["0"], ["0"]
        reading = csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=every)
        parsing = csv.ParseOptions(**self._marks, ignore_empty_lines=not is_folded, invalid_row_handler=note)
        types = dict.fromkeys(names, pa.string())
        converting = csv.ConvertOptions(column_types=types, include_columns=names, check_utf8=False)
        table = csv.read_csv(pa.py_buffer(text), reading, parsing, converting)
        cells = pa.concat_arrays(table.to_batches()[0].columns) if len(table) else pa.array([], pa.string())
        count = len(lines) if is_folded else len(table) + len(bad)
        if is_folded:
            cells = cells.take(np.add.outer(positions, np.arange(count) * width).ravel())
        if nulls := self._given.null_cells:
            cells = pc.if_else(pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(nulls)), "", cells)
        if bad:
            holes = np.tile(np.isin(np.arange(count), list(bad)), len(names))
            cells = cells.take(pa.array(np.cumsum(~holes) - 1, mask=holes)).fill_null("")
        return cells, count, bad

    def _tidied(self, text: bytes) -> bytes:
        """Remove what Arrow's parser has no setting for: the padding of separators, and rows of empty cells."""
        delimiter, is_spaced = self._dialect.delimiter, self._dialect.is_spaced
        blanks = self._blanks[: 1 + (b"\r" in text)]
        if delimiter != " " and not is_spaced and not any(blank.search(text) for blank in blanks):
            return text
        # Quoted fields are set aside meanwhile, behind a byte that UTF-8 never has.
        parts = self._quoted.split(text) if self._given.quotes and b'"' in text else [text]
        text = b"\xff".join(parts[::2])
        if delimiter == " ":
            text = b"\n".join(b" ".join(line.split()) for line in text.splitlines()) + b"\n"
        elif is_spaced:
            text = self._spaces.sub(b"", text.replace(self._mark + b" ", self._mark))
        for blank in blanks:
            text = blank.sub(b"\n", text)
        parts[::2] = text.split(b"\xff")
        return b"".join(parts)
