"""Converting Arrow columns to a matrix of features."""

import base64
import contextlib
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qdp.bad_rows import BadRows, Fault
from qdp.inputs import images
from qdp.inputs.layout import Feature, Layout
from qdp.spec.reading import Resize

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
TEXT = (pa.string(), pa.large_string(), pa.string_view())
#: Polars writes text and bytes as views, which Arrow cannot filter.
WITHOUT_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
_NUMBERS = {pa.from_numpy_dtype(np.dtype(code)).id for code in "?bBhHiIqQefd"}
_NUMBERS |= {decimal(1, 0).id for decimal in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)}
_FIT_FLOAT32 = {pa.float32(), pa.float16(), pa.bool_(), pa.int8(), pa.uint8(), pa.int16(), pa.uint16()}
_FEW_COLUMNS = 16
_COMPLEX = (["real", "imag"], ["re", "im"], ["r", "i"])

Shape = tuple[int, ...]
Matrix = NDArray[Any]


def _stored(kind: pa.DataType) -> pa.DataType:
    """The type that holds a column's values.

    Extension types and dictionaries are unwrapped, and so is the struct around a tensor of variable shape.
    """
    if type(kind) is pa.DataType:  # The plain types, of which a wide table has very many.
        return kind
    if isinstance(kind, pa.BaseExtensionType):
        return _stored(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _stored(kind.value_type)
    return kind["data"].type if _fields(kind) == ["data", "shape"] else kind


def _storage(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.ExtensionArray):
        return _storage(column.storage)
    if isinstance(column, pa.DictionaryArray):
        return _storage(column.dictionary_decode())
    return column.flatten()[0] if _fields(column.type) == ["data", "shape"] else column


def value_type(kind: pa.DataType) -> pa.DataType:
    """The type of the array that `single_values` returns for a column of type `kind`."""
    kind = _stored(kind)
    return _stored(kind.value_type) if getattr(kind, "list_size", 0) == 1 else kind


def single_values(column: pa.Array) -> pa.Array:
    """The column as a filter sees it. An array of shape (n, 1) gives one value for each row, not a list."""
    column = _storage(column)
    return _storage(pc.list_element(column, 0)) if getattr(column.type, "list_size", 0) == 1 else column


def _fields(kind: pa.DataType) -> list[str]:
    return [field.name for field in kind] if isinstance(kind, pa.StructType) else []


def _is_spark_vector(kind: pa.DataType) -> bool:
    if _fields(kind) != ["type", "size", "indices", "values"]:
        return False
    indices, values = (getattr(kind[n].type, "value_type", pa.null()) for n in (2, 3))
    are_whole = all(map(pa.types.is_integer, (kind[0].type, kind[1].type, indices)))
    return are_whole and pa.types.is_floating(values)


def _item(kind: pa.DataType) -> pa.DataType:
    while isinstance(kind := _stored(kind), LISTS):
        kind = kind.value_type
    return kind


def is_complex(kind: pa.DataType) -> bool:
    return _fields(item := _item(kind)) in _COMPLEX and all(pa.types.is_floating(part.type) for part in item)


def is_number(kind: pa.DataType) -> bool:
    if isinstance(kind := _stored(kind), pa.StructType):
        return is_complex(kind)
    return kind.id in _NUMBERS


def is_vector(kind: pa.DataType) -> bool:
    """Whether a column of this type has many features in each row.

    A column of bare bytes may hold images, but is not assumed to.
    """
    if isinstance(kind := _stored(kind), LISTS):
        return is_number(_item(kind))
    return isinstance(kind, pa.StructType) and (_is_spark_vector(kind) or images.is_image(kind))


def is_null(kind: pa.DataType) -> bool:
    return bool(pa.types.is_null(_item(kind)))


def can_be_feature(kind: pa.DataType) -> bool:
    return is_number(kind) or is_vector(kind) or images.is_image(_stored(kind)) or is_null(kind)


def fixed_shape(kind: pa.DataType, resize: Resize | None) -> Shape | None:
    """The shape of a row's value if the column's type alone decides it, and otherwise None."""
    if is_number(kind := _stored(kind)):
        return ()
    if images.is_image(kind):
        return (resize.height, resize.width) if resize else None
    inner = fixed_shape(kind.value_type, None) if isinstance(kind, pa.FixedSizeListType) else None
    return None if inner is None else (kind.list_size, *inner)


def shapes(column: pa.Array) -> list[Shape]:
    """The shape of each row that has values. Nested lists get the most common length at each inner depth."""
    column = _storage(column)
    if images.is_image(column.type):
        return [shape for shape in images.read_each(column, images.shape_of) if not isinstance(shape, str)]
    if _is_spark_vector(column.type):
        return [(size,) for size in _spark_sizes(column).tolist() if size > 0]
    if not isinstance(column.type, LISTS):
        return [()] * (len(column) - column.null_count)
    nested = isinstance(_stored(column.type.value_type), LISTS)
    inner = Counter[Shape](shapes(column.flatten()) if nested else [()])
    return [(n, *max(inner, key=inner.__getitem__)) for n in _lengths(column).tolist() if n and inner]


def to_matrix(table: pa.RecordBatch, layout: Layout, resize: Resize | None) -> tuple[Matrix, BadRows]:
    """The features of each row, and the first fault of each row that has a null or the wrong width."""
    faults: BadRows = {}
    blocks = [
        _block(column, feature, resize, layout.fills_nulls, faults)
        for column, feature in zip(table.columns, layout.features, strict=True)
    ]
    if len(blocks) <= _FEW_COLUMNS:
        return np.require(np.hstack(blocks) if blocks[1:] else blocks[0], requirements=["C", "A"]), faults
    # With many columns, stacking them and transposing once beats writing each with a long stride.
    return np.ascontiguousarray(np.concatenate([block.T for block in blocks]).T), faults


def _block(given: pa.Array, feature: Feature, resize: Resize | None, fills: bool, faults: BadRows) -> Matrix:
    """The features that one column gives, as a matrix. Its bad rows are added to `faults`.

    A null number becomes NaN. A null in place of a whole list or image is a fault, even if the job `fills` nulls.
    """
    column = _storage(given)
    if not (fills and feature.width == 1 and (is_number(column.type) or pa.types.is_null(column.type))):
        _blame(faults, _nulls(column), feature.name, "null")
    if images.is_image(column.type):
        return _pixels(column, feature, resize, faults)
    if _is_spark_vector(column.type):
        return _spark_vectors(column, feature, faults)
    if not isinstance(column.type, LISTS):
        return np.broadcast_to(_numbers(column).reshape(-1, 1), (len(column), feature.width))
    block = _lists(column, feature, fills, faults)
    if isinstance(given.type, pa.FixedShapeTensorType) and (order := given.type.permutation):
        axes = (0, *(axis + 1 for axis in order))
        return block.reshape(-1, *given.type.shape).transpose(axes).reshape(block.shape)
    return block


def _lists(column: pa.Array, feature: Feature, fills: bool, faults: BadRows) -> Matrix:
    name, width, count = feature.name, feature.width, len(column)
    # For each row, where its items end among those of the level that has been reached.
    ends, levels = np.arange(1, count + 1), []
    while isinstance(column.type, LISTS):
        levels.append((lengths := _lengths(column), ends))
        ends, column = np.concatenate([[0], np.cumsum(lengths)])[ends], _storage(column.flatten())
    totals = np.diff(ends, prepend=0)
    whole = _check_widths(faults, totals, feature)
    # The right total is not enough: [[1, 2, 3], [4]] is no 2 by 2.
    expected_lengths = feature.shape if len(levels) == len(feature.shape) else ()
    for (lengths, level_ends), expected in zip(levels, expected_lengths, strict=False):
        odd = np.searchsorted(level_ends, np.flatnonzero(lengths != expected), side="right")
        _blame(faults, odd, name, f"wrong shape: other rows are {_times(feature.shape)}")
    if not whole.all():
        column = column.filter(np.repeat(whole, totals))
    rows = np.flatnonzero(whole)
    for position in () if fills else _nulls(column):
        faults.setdefault(int(rows[position // width]), Fault(f"{name}[{position % width}]", "null"))
    block = _numbers(column).reshape(-1, width)
    if len(block) == count:
        return block
    padded = np.zeros((count, width), block.dtype)
    padded[whole] = block
    return padded


def _spark_sizes(column: pa.Array) -> NDArray[np.int64]:
    kinds, sizes, _, values = column.flatten()
    return np.where(np.asarray(kinds.fill_null(1)) == 0, np.asarray(sizes.fill_null(0)), _lengths(values))


def _spark_vectors(column: pa.Array, feature: Feature, faults: BadRows) -> Matrix:
    """Spark's vectors as a dense matrix.

    A vector's `type` is 1 if it is dense, and 0 if it is sparse, in which case it has a `size` and `indices`.
    """
    (kinds, _, indices, values), name, width = column.flatten(), feature.name, feature.width
    sparse, sizes, lengths = np.asarray(kinds.fill_null(1)) == 0, _spark_sizes(column), _lengths(values)
    _check_widths(faults, sizes, feature)
    matched = _lengths(indices) == lengths
    _blame(faults, np.flatnonzero(sparse & ~matched), name, "its indices and values differ in number")
    rows = np.repeat(np.arange(len(column)), lengths)
    places = np.arange(len(rows)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    places[(sparse & matched)[rows]] = np.asarray(indices.filter(sparse & matched).flatten().fill_null(-1))
    inside = (places >= 0) & (places < width)
    inside[1:] &= (np.diff(places) > 0) | (np.diff(rows) > 0)
    _blame(faults, rows[~inside], name, f"its indices do not rise from 0 to at most {width - 1}")
    block = np.zeros((len(column), width))
    block[rows[inside], places[inside]] = _numbers(values.flatten())[inside]
    return block


def _pixels(column: pa.Array, feature: Feature, resize: Resize | None, faults: BadRows) -> Matrix:
    block = np.zeros((len(column), feature.width), np.float32)
    for row, image in enumerate(images.read_each(column, lambda image, _: images.pixels_of(image, resize))):
        if isinstance(image, str):
            faults.setdefault(row, Fault(feature.name, image))
        elif image.shape != feature.shape:
            sizes = f"{_times(image.shape[::-1])}, where others are {_times(feature.shape[::-1])}"
            faults.setdefault(row, Fault(feature.name, f"the image is {sizes}. Set input.resize"))
        else:
            block[row] = image.ravel()
    return block


def _times(shape: Any) -> str:
    return " by ".join(map(str, shape))


def _check_widths(faults: BadRows, widths: NDArray[np.int64], feature: Feature) -> NDArray[np.bool_]:
    for row in np.flatnonzero(widths != feature.width).tolist():
        reason = f"wrong width: {widths[row]} values, where other rows have {feature.width}"
        faults.setdefault(row, Fault(feature.name, reason))
    return np.equal(widths, feature.width)


def _blame(faults: BadRows, rows: Any, column: str, reason: str) -> None:
    for row in rows:
        faults.setdefault(int(row), Fault(column, reason))


def _lengths(column: pa.Array) -> NDArray[np.int64]:
    """The length of each row's list, or zero where the list is null."""
    return np.asarray(column.value_lengths().fill_null(0), np.int64)


def _nulls(column: pa.Array) -> list[int]:
    return np.flatnonzero(np.asarray(column.is_null())).tolist() if column.null_count else []


def _numbers(column: pa.Array) -> Matrix:
    if is_complex(column.type):
        real, imaginary = map(_numbers, column.flatten())
        return np.stack([real, imaginary], 1).view(np.result_type(real, imaginary, np.complex64)).ravel()
    if pa.types.is_decimal(column.type):  # By way of text, since Arrow's direct cast is off by a digit.
        column = column.cast(pa.string())
    kind = pa.float32() if column.type in _FIT_FLOAT32 else pa.float64()
    return np.asarray(column if column.type == kind else column.cast(kind, safe=False))


def wider(*kinds: pa.DataType) -> pa.DataType | None:
    with contextlib.suppress(pa.ArrowException):
        return pa.unify_schemas([pa.schema({"": k}) for k in kinds], promote_options="permissive")[0].type
    return None


def pack_schema(schema: pa.Schema) -> str | None:
    return base64.b64encode(schema.serialize()).decode() if len(schema) else None


def unpack_schema(packed: str | None) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(packed))) if packed else pa.schema([])
