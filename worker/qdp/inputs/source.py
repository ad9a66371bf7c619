"""An input file as a job sees it: where its rows are, and what its columns mean."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence

import pyarrow as pa

from qdp.errors import abridge
from qdp.inputs import columns as kinds
from qdp.inputs.base import MAX_WIDTH, Columns, Extent, NoValuesError, Table, batch_rows
from qdp.inputs.choose import choose_columns
from qdp.inputs.cursor import Cursor, piece_number
from qdp.inputs.layout import Feature, InputFile, Layout, Piece
from qdp.inputs.selection import Selection, View
from qdp.spec.comparison import Comparison, comparison_for
from qdp.spec.reading import Filter
from qdp.storage.partitions import Partition, TextKind

#: A list column's shape is the most common one among this many rows, or among one batch if that is smaller.
_SAMPLE_ROWS = 255


class Source:
    """One input file of a job. Threads may share it, but only one at a time may use each of its cursors."""

    def __init__(
        self,
        table: Table,
        partition: Partition,
        keys: Mapping[str, TextKind],
        usual: Sequence[str] = (),
        settled: Layout | None = None,
    ) -> None:
        """The `usual` columns are the features if the job names none and the file has them all.

        If a `settled` layout is given, its columns are used, whatever else the job's globs would match.
        """
        self._settled = settled
        self.table, self._usual, self._view = table, usual, View(table, partition, keys)

    @functools.cached_property
    def _types(self) -> dict[str, pa.DataType]:
        self.table.settle()
        schema = self._view.with_keys(self.table.schema)
        return dict(zip(schema.names, schema.types, strict=True))

    @functools.cached_property
    def _chosen(self) -> tuple[list[str], list[str]]:
        wanted, known = self.table.wanted, self._types
        if self._settled and any(names := [feature.name for feature in self._settled.features]):
            wanted = wanted.model_copy(update={"features": names, "keep": self._settled.keep})
        if any(self._usual) and not wanted.features and {*self._usual} <= known.keys():
            wanted = wanted.model_copy(update={"features": list(self._usual)})
        return choose_columns(known, wanted, self.table, self._view.constants)

    def scan(self, format: str) -> InputFile:
        """Find where the file's rows are, and how many of them pass the filters.

        This reads each column that is filtered on, and the whole of a text file.
        """
        table, (key, size, version) = self.table, self.table.entry
        file = InputFile(path=key, bytes=size, version=version, format=format, rows=0)
        with table.named():
            if table.is_empty():
                return file
            columns = self._view.columns(*self._chosen)
            extents = [extent for extent in table.extents(columns) if extent.length]
            file = file.model_copy(update={"types": kinds.pack_schema(table.column_types(extents, columns))})
            comparisons = [self._comparison(filter, extents, file) for filter in self._view.filters]
            file = file.model_copy(update={"comparisons": comparisons})
            counts = self._counts(extents, file)
        placed = zip(itertools.accumulate(counts, initial=0), counts, extents, strict=False)
        pieces = [Piece(first, rows, *extent) for first, rows, extent in placed if rows]
        return file.model_copy(update={"rows": sum(counts), "pieces": pieces})

    def choose(self, file: InputFile) -> Layout:
        """The columns that the job's names and globs mean in this file."""
        with self.table.named():
            shapes = {name: self._shape(name, file) for name in self._chosen[0]}
        features = [Feature(name, math.prod(s), s if len(s) > 1 else ()) for name, s in shapes.items()]
        layout = Layout(features=features, keep=self._chosen[1])
        if not 0 < layout.width <= MAX_WIDTH:
            raise self.table.refuse(f"a row has {layout.width:,} features, and may have 1 to 2^30.")
        return layout

    def check(self, file: InputFile, layout: Layout) -> pa.Schema:
        """Refuse this file if it does not fit `layout`; else return the types of its kept columns."""
        features, keep = self._chosen
        there = {*(feature.name for feature in layout.features), *layout.keep}
        here = {*features, *keep}
        here |= {name for name in there - here if self._types.get(name) == pa.null()}
        if odd := abridge(sorted(here - there or there - here)):
            odd = f"has {odd}, unlike" if here - there else f"lacks {odd} of"
            raise self.table.refuse(f"this file {odd} the first. Name the columns, with input.features.")
        for feature in () if self.table.decimal else layout.features:
            shape = kinds.fixed_shape(self._types[feature.name], self.table.wanted.resize)
            if shape is None or math.prod(shape) == feature.width:
                continue
            if feature.name and not shape:
                raise self.table.refuse(f"column {feature.name!r} is a list in the first file, but not here.")
            raise self.table.refuse(
                f"rows have {math.prod(shape)} features{feature.name and f' in {feature.name!r}'}, but those of the "
                f"first file have {feature.width}. If it holds labels, point the job at the features alone."
            )
        scanned = {field.name: field for field in kinds.unpack_schema(file.types)}
        return pa.schema([scanned.get(name) or (name, self._types[name]) for name in layout.keep])

    def has_complex(self, layout: Layout) -> bool:
        return not self.table.decimal and any(kinds.is_complex(self._types[f.name]) for f in layout.features)

    def entry_point(self, pieces: Sequence[Piece], row: int) -> int:
        """The last row, at or before `row`, that a new cursor can reach without reading the rows before it."""
        piece = pieces[piece_number(pieces, row)]
        if self.table.seeks_to == "start":
            return 0
        return row if self._view.enters_anywhere(piece) or row >= piece.first + piece.rows else piece.first

    def cursor(self, file: InputFile, layout: Layout, most_rows: int = MAX_WIDTH) -> Cursor:
        return Cursor(self._view, file, layout, most_rows)

    def _comparison(self, filter: Filter, extents: Sequence[Extent], file: InputFile) -> Comparison | None:
        """What the filter compares its column's text as, such as numbers or dates. None if the column is not text."""
        table, name, types = self.table, filter.column, kinds.unpack_schema(file.types)
        if name in self._view.constants:
            return None
        if not table.decimal and kinds.value_type(types.field(name).type) not in kinds.TEXT:
            return None
        read = table.reader(Columns([], [name], types=types))
        columns = (kinds.single_values(batch[name]) for extent in extents for batch in read(extent, 1 << 16))
        cells = (cell for column in columns for cell in column.unique().drop_null().to_pylist())
        return comparison_for(filter, cells, table.wanted.date_order, table.decimal)

    def _counts(self, extents: Sequence[Extent], file: InputFile) -> list[int]:
        counts, takes_total = [extent.length for extent in extents], self.table.total_row >= 0
        if self._view.filters:
            select = Selection(self._view, self._view.columns([], []), file)
            for n, extent in enumerate(extents):
                passed = [rows for _, rows in select(extent, 1 << 16)]
                counts[n], takes_total = sum(map(len, passed)), self.table.total_row in passed[-1]
            self.table.remarks += filter(None, (condition.remark for condition in select.conditions))
        if takes_total:
            self.table.remarks.append("The last row is the sum of the others. If it is a total, remove it.")
        return counts

    def _shape(self, name: str, file: InputFile) -> kinds.Shape:
        shape = () if self.table.decimal else kinds.fixed_shape(self._types[name], self.table.wanted.resize)
        if shape is not None:
            return shape
        # The first row's shape will not do: if that row is the odd one, every other row would be called bad.
        select, found = Selection(self._view, self._view.columns([name], []), file), list[kinds.Shape]()
        for batch, _ in (pair for piece in file.pieces for pair in select(Extent(*piece[2:]), 16)):
            found += kinds.shapes(batch[name])
            if len(found) >= max(3, min(_SAMPLE_ROWS, batch_rows(math.prod(found[0])) if found else 0)):
                break
        if not found:
            raise NoValuesError(f"no row of column {name!r} holds numbers or an image.")
        return Counter(found).most_common(1)[0][0]
