"""Taking the features of an output's job from rows in memory: by name if they have names, else by position."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qdp import arrays
from qdp.bad_rows import BadRows
from qdp.errors import InputError, printable, suggest
from qdp.inputs import columns
from qdp.inputs.layout import Layout
from qdp.spec.reading import Resize

#: The features, which are 1-D for a single row, and the rows whose features could not be read.
Numbers = tuple[NDArray[Any], BadRows]


def numbers_of(x: Any, layout: Layout | None, resize: Resize | None) -> Numbers:
    if isinstance(x, str):
        raise InputError(
            f"Expected rows, got the text {x!r:.60}. Read a file first, or encode it with a job."
        )
    wanted = [feature.name for feature in layout.features] if layout else []
    if isinstance(x, list | tuple):
        if not (x and isinstance(x[0], Mapping)):
            return arrays.on_host([_none_as_nan(row) for row in x]), {}
        x = _records_as_columns(x, wanted)
    if not layout or (names := _names(x)) is None:
        return arrays.on_host(x), {}
    if _is_one_row(x):
        matrix, faults = _from_columns({name: [x[name]] for name in names}, names, layout, resize)
        return matrix[0], faults
    return _from_columns(x, names, layout, resize)


def _names(x: Any) -> list[str] | None:
    """The names of the columns of `x`, or None if its features go by position, as with numbered columns."""
    if isinstance(x, pa.Table | pa.RecordBatch):
        return list(x.schema.names)
    labels = x.index if arrays.is_a(x, "pandas", "Series") else getattr(x, "columns", ())
    return [name for name in (x if isinstance(x, Mapping) else labels) if isinstance(name, str)] or None


def _is_one_row(x: Any) -> bool:
    if isinstance(x, Mapping):
        return any(value is None or np.isscalar(value) for value in x.values())
    return arrays.is_a(x, "pandas", "Series")


def _records_as_columns(rows: Sequence[Any], wanted: list[str]) -> dict[str, list[Any]]:
    if not any(wanted):
        raise InputError("This output's features have no names. Give each row as a list.")
    for n, row in enumerate(rows):
        for name in wanted:
            if not isinstance(row, Mapping) or name not in row:
                raise InputError(printable(f"row {n} has no field {name!r}."))
    return {name: [row[name] for row in rows] for name in wanted}


def _from_columns(x: Any, names: list[str], layout: Layout, resize: Resize | None) -> Numbers:
    # The columns of a table may stand for the entries of one list column or array.
    if len(layout.features) == 1 and layout.features[0].name not in names and len(names) == layout.width:
        return arrays.on_host(np.column_stack([np.asarray(x[name]) for name in names])), {}
    chosen = {}
    for name, width in ((feature.name, feature.width) for feature in layout.features):
        if names.count(name) != 1:
            raise InputError(printable(f"The rows need one column called {name!r}. {suggest(name, names)}"))
        try:
            chosen[name] = column = _as_column(x[name])
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise InputError(printable(f"column {name!r} does not hold numbers: {error!s:.200}")) from None
        if not columns.can_be_feature(column.type):
            raise InputError(printable(f"column {name!r} holds {column.type}, not numbers."))
        if width > 1 and columns.is_number(column.type):
            raise InputError(printable(f"column {name!r} should have {width} values a row."))
    if len({len(column) for column in chosen.values()}) > 1:
        raise InputError("The columns differ in length.")
    return columns.to_matrix(pa.record_batch(chosen), layout, resize)


def _as_column(values: Any) -> pa.Array:
    if isinstance(values, pa.ChunkedArray):
        return values.combine_chunks()
    if getattr(values, "ndim", 1) > 1:
        values = list(np.asarray(values).reshape(len(values), -1))
    column = pa.array(values)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _none_as_nan(row: Any) -> Any:
    if isinstance(row, list | tuple):
        return [np.nan if value is None else value for value in row]
    return np.nan if row is None else row
