"""CSV and TSV. Every cell is read as text, and a column's type is settled by all of its cells, not the first few."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from qdp.advice import conversions
from qdp.bad_rows import BadRows, Fault
from qdp.inputs import text as cells
from qdp.inputs.base import FEATURES, MAX_HEADER_BYTES, Columns, Extent
from qdp.inputs.choose import is_among
from qdp.inputs.formats.csv_dialect import SAMPLE_ROWS, sniff
from qdp.inputs.formats.csv_header import are_numeric, is_number
from qdp.inputs.formats.csv_records import Records
from qdp.inputs.formats.lines import LinesTable
from qdp.spec.comparison import number
from qdp.storage.partitions import KIND_PATTERNS, TextKind

MAX_COLUMNS = 100_000
#: A row of totals is looked for in the last few columns of numbers. This is how many.
_SUMMED_COLUMNS = 3


class CsvTable(LinesTable):
    decimal: str
    encoding_advice = "set input.csv.encoding, such as to cp1252 or shift_jis"

    def open(self) -> None:
        given, self.given_encoding = self.wanted.csv, self.wanted.csv.encoding
        head, is_all = self.head(MAX_HEADER_BYTES, 23 + (given.skip_rows or 0))
        if b"\0" in head:
            raise self.refuse("it holds zero bytes, so it is not text, and not a format that can be read.")
        if head.lstrip().startswith((b'{"', b'[{"')):
            raise self.refuse("it is not what its name says: it is JSON.")
        if any(max(map(line.count, b",;|\t")) >= MAX_COLUMNS for line in head.splitlines()[:SAMPLE_ROWS]):
            raise self.refuse(f"it has more columns than the limit of {MAX_COLUMNS:,}. Use a list column.")
        text = self.decode(head)
        self.remarks += conversions.check_text(self.place, text) if given.skip_rows is None else []
        dialect = sniff(text, self.wanted, "\t" if ".tsv" in self.entry.key.lower() else ",", self.remarks)
        self.delimiter, _, self.decimal, start, self._names, self._votes = dialect
        self.start += len(text[:start].encode())
        self._is_empty, self._records = is_all and start == len(text), Records(dialect, given)
        # Arrow's parser has a cost for each column, which a wide file must share among enough rows.
        self.least_extent = len(self._names) << 8
        numeric, features, keep = self._set_schema(), {*self.wanted.features}, self.wanted.keep
        self._summed = np.flatnonzero(numeric)[-_SUMMED_COLUMNS:].tolist()
        self._sums = np.zeros(len(self._summed))
        # If we choose the features, a column whose first rows are not numbers is checked to the end of the file.
        is_ours = not features or not features <= {*self._names}
        self._doubted = [n for n, is_numeric in enumerate(numeric) if is_ours and not is_numeric]
        self._kept = [n for n, name in enumerate(self._names) if keep and is_among(name, keep)]
        self._kinds: dict[str, list[TextKind]] = {}

    def _set_schema(self) -> list[bool]:
        numeric, kinds = are_numeric(self._votes), (pa.null(), pa.string(), pa.float64())
        types = np.where(numeric, 2, self._votes[1] > 0).tolist()
        self.schema = pa.schema(zip(self._names, map(kinds.__getitem__, types), strict=True))
        return numeric

    def settle(self) -> None:
        if self._doubted and self.scanned:
            self._set_schema()

    def whole(self, text: bytes) -> int:
        return self._records.whole(text) if self.wanted.csv.quotes and b'"' in text else super().whole(text)

    def scan(self, text: bytes, origin: int) -> int:
        found, rows, _ = self._records.parse(text, [*self._summed, *self._doubted, *self._kept] or [0])
        summed, doubted = len(self._summed), len(self._doubted)
        for at, name in enumerate((self._names[n] for n in self._kept), summed + doubted):
            if (column := cells.plain(found.slice(at * rows, rows), self.decimal)).null_count < rows:
                self._kinds[name] = cells.fitting(column, self._kinds.get(name, list(KIND_PATTERNS)))
        if rows and doubted:
            votes = cells.votes(found.slice(summed * rows, doubted * rows), doubted)
            self._votes[:, self._doubted] = votes + self._votes[:, self._doubted] * bool(origin)
        if rows and summed:
            values = np.reshape(cells.to_floats(found[: summed * rows], self.decimal), (-1, rows))
            with np.errstate(all="ignore"):
                self._sums += np.nansum(values, axis=1)
                last = np.nan_to_num(values[:, -1])
                # A spreadsheet adds exact values and shows rounded ones.
                agreed = np.isclose(self._sums - last, last, rtol=0.005)[last != 0]
            self.total_row = origin + rows - 1 if origin + rows > 2 and 2 * agreed.sum() > len(agreed) else -1
        return rows

    def parse(self, text: bytes, count: int, columns: Columns) -> tuple[pa.Table, BadRows]:
        positions = {name: n for n, name in enumerate(self._names)}
        found, _, faults = self._records.parse(text, [positions[name] for name in columns.all])
        starts = {name: n * count for n, name in enumerate(columns.all)}
        table = {name: found.slice(starts[name], count) for name in columns.others}
        if not columns.features or not count:
            return pa.table(table), faults
        # All the columns are converted at once, which costs the same for a wide file as for a long one.
        joined = found[: len(columns.features) * count]
        if keys := columns.constants.keys() & columns.features:
            texts = {key: columns.constants[key].cast(pa.string()).as_py() or "" for key in keys}
            fixed = {key: pa.repeat(text.replace(".", self.decimal), count) for key, text in texts.items()}
            joined = pa.concat_arrays(fixed.get(n) or found.slice(starts[n], count) for n in columns.features)
        values = cells.to_floats(joined, self.decimal)
        matrix = np.asarray(values).reshape(-1, count).T
        table[FEATURES] = pa.FixedSizeListArray.from_arrays(matrix.ravel(), len(columns.features))
        unread = np.flatnonzero(values.is_null()) if values.null_count else np.zeros(0, int)
        if columns.fills_nulls:
            unread = unread[np.asarray(cells.plain(joined.take(unread), ".").is_valid())]
        for at in unread[np.unique(unread % count, return_index=True)[1]].tolist():
            column, row = divmod(at, count)
            faults.setdefault(row, Fault(columns.features[column], self._reason(joined[at].as_py())))
        return pa.table(table), faults

    def _reason(self, cell: str) -> str:
        if cell.strip() in cells.NULLS:
            return "null"
        if number(cell, "." if self.decimal == "," else ",") is not None:
            return f"{cell!r:.60} is not a number with the decimal mark {self.decimal!r} (input.csv.decimal)"
        return f"{cell!r:.60} is not a number{': save it with no marks between thousands' * is_number(cell)}"

    def column_types(self, extents: Sequence[Extent], columns: Columns) -> pa.Schema:
        return pa.schema(cells.field(self._names[n], self._kinds.get(self._names[n])) for n in self._kept)

    def typed(self, column: pa.Array, kind: pa.DataType) -> pa.Array:
        if pa.types.is_string(kind):
            return cells.without(column, ("",))
        return pa.nulls(len(column)) if kind == pa.null() else cells.plain(column, self.decimal).cast(kind)
