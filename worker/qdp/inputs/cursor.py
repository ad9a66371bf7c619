"""Reading the planned rows of a file as batches of features and kept columns."""

import bisect
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from qdp.bad_rows import BadRows
from qdp.inputs import columns as kinds
from qdp.inputs.base import FEATURES, Batch, Extent, batch_rows
from qdp.inputs.layout import InputFile, Layout, Piece
from qdp.inputs.selection import Selected, Selection, View


def piece_number(pieces: Sequence[Piece], row: int) -> int:
    return bisect.bisect_right(pieces, row, key=lambda piece: piece.first) - 1


class Cursor:
    """Reads a file's rows, and only moves forwards. Its row numbers count only rows that pass the filters."""

    def __init__(self, view: View, file: InputFile, layout: Layout, most_rows: int) -> None:
        self._view, self._layout, self._kept = view, layout, kinds.unpack_schema(layout.kept_schema)
        self._names, self._most_rows = [feature.name for feature in layout.features], most_rows
        columns = view.columns(self._names, layout.keep)._replace(fills_nulls=layout.fills_nulls)
        with view.table.named():
            self._select = Selection(view, columns, file)
        self._batches: Selected = iter(())
        # The batch last decoded ends before the row `_end`, and the batches to come before the row `_limit`.
        self._end = self._limit = 0

    def batches(self, pieces: Sequence[Piece], start: int, stop: int) -> Iterator[Batch]:
        while start < stop:
            yield (batch := self._read(pieces, start, stop))
            start += len(batch.rows)

    def _read(self, pieces: Sequence[Piece], start: int, stop: int) -> Batch:
        table = self._view.table
        with table.named():
            if start >= self._limit:
                self._enter(pieces[piece_number(pieces, start)], start, stop)
            while start >= self._end:
                if (following := next(self._batches, None)) is None:
                    raise EOFError("it has fewer rows than were planned")
                self._batch, self._rows = following
                self._end += len(self._rows)
            at = len(self._rows) - (self._end - start)
            batch, rows = self._batch.slice(at, stop - start), self._rows[at : at + stop - start]
            features, faults = self._features(batch)
        if known := self._select.faults:
            faults |= {n: known[row] for n, row in enumerate(rows.tolist()) if row in known}
        kept = [self._kept_column(batch[field.name], field.name, field.type) for field in self._kept]
        sidecar = pa.record_batch(kept, self._kept) if kept else None
        return Batch(table.entry.key, rows, features, sidecar, faults)

    def _enter(self, piece: Piece, start: int, stop: int) -> None:
        extent, self._end, self._limit = Extent(*piece[2:]), piece.first, piece.first + piece.rows
        if self._view.enters_anywhere(piece):
            self._end, self._limit = start, min(stop, self._limit)
            skipped, length = start - piece.first, self._limit - start
            extent = Extent(
                extent.origin + skipped, length, extent.start + skipped, extent.start + skipped + length
            )
        self._batches = self._select(extent, min(self._most_rows, batch_rows(self._layout.width)))

    def _features(self, batch: pa.RecordBatch) -> tuple[kinds.Matrix, BadRows]:
        if self._view.table.decimal:
            return np.asarray(batch[FEATURES].flatten()).reshape(len(batch), -1), {}
        return kinds.to_matrix(batch.select(self._names), self._layout, self._view.table.wanted.resize)

    def _kept_column(self, column: pa.Array, name: str, kind: pa.DataType) -> pa.Array:
        try:
            return column.cast(kind) if name in self._view.constants else self._view.table.typed(column, kind)
        except pa.ArrowException as error:
            raise self._view.table.refuse(f"the kept column {name!r} cannot become {kind}: {error}") from None
