"""The base of the formats that hold plain arrays. Each array is a column, and its first axis is the rows."""

import abc
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qdp.errors import abridge
from qdp.inputs.base import BATCH_BYTES, MAX_WIDTH, Columns, Extent, Reader, Table, batch_rows
from qdp.inputs.formats.streams import Stream

MAX_ARRAYS, MAX_RANK = 10_000, 32
#: Rows that are chunked, or interleaved and compressed, must be read together. They may take this much memory.
MAX_HELD_BYTES = 1 << 30
#: NumPy has no bfloat16, so it is read as a marked uint16. Its bits are the upper half of a float32's.
BFLOAT16 = np.dtype("<u2", metadata={"bfloat16": True})

Rows = Callable[[int, int], NDArray[Any]]


class Array(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    #: How many rows are stored together, and so are best read together. It is 0 if the array can only be read
    #: from its start.
    step: int
    open: Callable[[], Rows]


def strided(
    source: Callable[[], Stream],
    offset: int,
    dtype: np.dtype[Any],
    shape: tuple[int, ...],
    strides: tuple[int, ...] = (),
) -> Array:
    """An array whose items lie in a stream, starting at byte `offset`.

    `strides` are counted in items, and by default are those of C order.
    """
    strides, size = strides or tuple(math.prod(shape[n + 1 :]) for n in range(len(shape))), dtype.itemsize

    def gather(stream: Stream, item: int, shape: tuple[int, ...]) -> NDArray[Any]:
        """Read the block of `shape` that starts at `item`.

        One read is used if little of it is wasted. Otherwise the block is halved along its longest stride.
        """
        length = span(shape, strides) * size
        if length <= max(2 * math.prod(shape) * size, 1 << 14):
            if len(data := stream.read_at(offset + item * size, length)) < length:
                raise EOFError("an array ends early")
            return np.ndarray(shape, dtype, data, strides=[stride * size for stride in strides])
        axis = max(range(len(shape)), key=lambda n: strides[n] * (shape[n] > 1))
        halves = (0, half := shape[axis] // 2), (half, shape[axis] - half)
        parts = [
            gather(stream, item + at * strides[axis], (*shape[:axis], n, *shape[axis + 1 :]))
            for at, n in halves
        ]
        return np.concatenate(parts, axis)

    def open() -> Rows:
        stream = source()
        return lambda start, stop: gather(stream, start * strides[0], (stop - start, *shape[1:]))

    interleaved = len(shape) > 1 and shape[0] > 1 and 0 < strides[0] < span(shape[1:], strides[1:])
    return Array(dtype, shape, 1 if source().seekable() else shape[0] if interleaved else 0, open)


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The number of items from an array's first item to its last, including both and any gaps."""
    return 0 if 0 in shape else 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))


class ArraysTable(Table):
    """A file of arrays as a table. If the file has one array with no name, its column is called ""."""

    is_one_table = False

    @abc.abstractmethod
    def arrays(self) -> dict[str, Array]: ...

    def open(self) -> None:
        found = self.arrays()
        if len(found) > MAX_ARRAYS:
            raise self.refuse(f"it holds more than {MAX_ARRAYS:,} arrays, which is the limit.")
        self._arrays: dict[str, Array] = {}
        for name, array in found.items():
            shape, called = array.shape, f"the array {name!r}" if name else "the array"
            if len(shape) > MAX_RANK or min(shape, default=0) < 0 or math.prod(shape[1:]) > MAX_WIDTH:
                raise self.refuse(f"{called} has the shape {shape!s:.80}, and a row may have 2^30 values.")
            if shape and 0 not in shape[1:] and array.dtype.kind in ("biufcUSM" if name else "biufc"):
                self._arrays[name] = array
            elif len(found) == 1 or name in (*self.wanted.features, *self.wanted.keep):
                if array.dtype.kind in "biufc":
                    raise self.refuse(f"{called}, of shape {shape}, has no rows of features.")
                raise self.refuse(f"{called} holds {array.dtype} values, not plain numbers.")
        if not self._arrays:
            raise self.refuse("it holds no array of numbers.")
        self.schema = pa.schema([(name, _type_of(array)) for name, array in self._arrays.items()])
        steps = {array.step for array in self._arrays.values()}
        self.seeks_to = "start" if 0 in steps else "row" if steps == {1} else "extent"

    def is_empty(self) -> bool:
        return not any(array.shape[0] for array in self._arrays.values())

    def extents(self, columns: Columns) -> Iterator[Extent]:
        arrays = {name: self._arrays[name] for name in columns.all}
        if len(lengths := {array.shape[0] for array in arrays.values()}) > 1:
            found = abridge(f"{name} has {array.shape[0]:,}" for name, array in arrays.items())
            raise self.refuse(f"the arrays differ in their number of rows: {found}.")
        rows, step = lengths.pop(), max(1, *(array.step for array in arrays.values()))
        row_bytes = sum(math.prod(a.shape[1:]) * max(1, a.dtype.itemsize) for a in arrays.values())
        if step > 1 and min(step, rows) * row_bytes > MAX_HELD_BYTES:
            raise self.refuse(
                f"{step:,} rows are stored together, and take more than the limit of 1 GiB. Save it in C order, "
                "in smaller chunks, or uncompressed."
            )
        # Where any row can be reached at no cost, a file of any size needs only a few extents.
        step *= max(1, BATCH_BYTES // (row_bytes * step), rows // 1000 if self.seeks_to == "row" else 0)
        return (Extent(n, min(step, rows - n), n, min(n + step, rows)) for n in range(0, rows, step))

    def reader(self, columns: Columns) -> Reader:
        arrays = {name: self._arrays[name] for name in columns.all}
        opened = {name: array.open() for name, array in arrays.items()}
        together = max(array.step for array in arrays.values()) > 1
        most = batch_rows(sum(math.prod(array.shape[1:]) for array in arrays.values()))

        def read(extent: Extent, size: int) -> Iterator[pa.RecordBatch]:
            size = min(size, most)
            step = extent.length if together else size
            for start in range(extent.start, extent.stop, step):
                held = {name: rows(start, min(start + step, extent.stop)) for name, rows in opened.items()}
                for n in range(0, min(step, extent.stop - start), size):
                    yield pa.record_batch(
                        {k: _column(v[n : n + size], arrays[k].dtype) for k, v in held.items()}
                    )

        return read


def _type_of(array: Array) -> pa.DataType:
    kind = _column(np.zeros(0, array.dtype), array.dtype).type
    return pa.list_(kind, math.prod(array.shape[1:])) if len(array.shape) > 1 else kind


def _column(values: NDArray[Any], stored: np.dtype[Any]) -> pa.Array:
    if stored.metadata == BFLOAT16.metadata:
        values = (values.astype(np.uint32) << 16).view(np.float32)
    native = {"g": np.float64, "G": np.complex128}.get(values.dtype.char, values.dtype.newbyteorder("="))
    with np.errstate(all="ignore"):
        flat = np.require(values, native, ["C", "A"]).reshape(-1)
    if flat.dtype.kind == "c":
        items = pa.StructArray.from_arrays([pa.array(flat.real), pa.array(flat.imag)], ["real", "imag"])
    else:
        items = pa.array(flat, pa.string() if flat.dtype.kind in "US" else None)
    return pa.FixedSizeListArray.from_arrays(items, math.prod(values.shape[1:])) if values.ndim > 1 else items
