"""A table with its partition keys as columns, and the rows of it that pass the job's filters."""

import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qdp.bad_rows import BadRows, Fault
from qdp.inputs import text
from qdp.inputs.base import Columns, Extent, Table, UnreadableRow
from qdp.inputs.columns import WITHOUT_VIEWS, unpack_schema
from qdp.inputs.filters import Condition, TextCondition
from qdp.inputs.layout import InputFile, Piece
from qdp.storage.partitions import Partition, TextKind

#: Batches, each with the numbers of its rows in the file.
Selected = Iterator[tuple[pa.RecordBatch, NDArray[np.int64]]]


class View:
    def __init__(self, table: Table, partition: Partition, keys: Mapping[str, TextKind]) -> None:
        """`keys` are the partition keys of all the job's files. A column in the file overrides a key of its name."""
        self.table, inside = table, set(table.schema.names)
        self.constants = {
            key: pa.scalar(partition.get(key), pa.string()).cast(text.TYPES[kind])
            for key, kind in keys.items()
            if key not in inside
        }
        # Filters on the keys in the file's path were applied when it was listed.
        self.filters = [f for f in table.wanted.filters if f.column in inside or f.column not in partition]

    def with_keys(self, schema: pa.Schema) -> pa.Schema:
        return functools.reduce(
            pa.Schema.append, (pa.field(k, v.type) for k, v in self.constants.items()), schema
        )

    def columns(self, features: Sequence[str], keep: Sequence[str]) -> Columns:
        """The columns that must be read for these features and kept columns, and for the filters."""
        others = dict.fromkeys([*keep, *(filter.column for filter in self.filters)])
        return Columns(features, [name for name in others if name not in self.constants], self.constants)

    def enters_anywhere(self, piece: Piece) -> bool:
        return self.table.seeks_to == "row" and piece.rows == piece.length


class Selection:
    """Reads the rows of each extent that pass the filters. Extents come in order, from one thread at a time."""

    def __init__(self, view: View, columns: Columns, file: InputFile) -> None:
        #: By their numbers in the file, the rows of the latest extent that are known to be bad.
        self.faults: BadRows = {}
        self._constants, table, types = view.constants, view.table, view.with_keys(unpack_schema(file.types))
        # Some column must be read, if only to count the rows.
        columns = columns if columns.all else columns._replace(others=table.schema.names[:1])
        self._read = table.reader(columns._replace(types=types, note_faults=self.faults.update))
        fields = () if table.decimal else zip(table.schema.names, table.schema.types, strict=True)
        self._views = {name: WITHOUT_VIEWS[kind.id] for name, kind in fields if kind.id in WITHOUT_VIEWS}
        self.conditions = [
            TextCondition(f, kind, table.decimal) if kind else Condition(f, types.field(f.column).type)
            for f, kind in zip(view.filters, file.comparisons, strict=True)
        ]

    def __call__(self, extent: Extent, size: int) -> Selected:
        row = extent.origin
        self.faults.clear()
        for batch in filter(len, self._read(extent, size)):
            rows, row = np.arange(row, row + len(batch)), row + len(batch)
            if row > extent.origin + extent.length:
                break
            for key, value in self._constants.items():
                batch = batch.append_column(key, pa.repeat(value, len(batch)))
            for name in self._views.keys() & batch.schema.names if self._views else ():
                batch = batch.drop_columns(name).append_column(name, batch[name].cast(self._views[name]))
            if self.conditions:
                batch, rows = batch.filter(passed := self._passed(batch, rows)), rows[passed]
            yield batch, rows
        if row != extent.origin + extent.length:
            raise EOFError("it does not have the rows that it says it has")

    def _passed(self, batch: pa.RecordBatch, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
        """A mask of the rows that pass the filters.

        A row that cannot be read or compared passes as a bad row, so that it is not dropped in silence.
        """
        results = [condition.passes(batch[condition.filter.column]) for condition in self.conditions]
        for condition, result in zip(self.conditions, results, strict=True):
            for n in np.flatnonzero(result.is_null()).tolist():
                name, cell = condition.filter.column, batch[condition.filter.column][n].as_py()
                self.faults.setdefault(int(rows[n]), Fault(name, f"{cell!r:.60} is not {condition.needs}"))
        passed: NDArray[np.bool_] = np.asarray(functools.reduce(pc.and_kleene, results).fill_null(True))
        unreadable = [row for row, fault in self.faults.items() if isinstance(fault, UnreadableRow)]
        return passed | np.isin(rows, unreadable)
