"""TensorFlow's TensorProto. As in Mahout QDP, a 1-D tensor is one row, and `tensor_content` comes first."""

import math
from collections.abc import Iterator
from typing import IO

import numpy as np

from qdp.inputs.formats.arrays import BFLOAT16, Array, ArraysTable, strided

_DTYPE, _SHAPE, _CONTENT, _DIMENSION, _UNKNOWN_RANK, _SIZE = 1, 2, 4, 2, 3, 1
_CODES = {1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", 8: "c8", 9: "i8", 10: "b1", 17: "u2"}
_CODES |= {18: "c16", 19: "f2", 22: "u4", 23: "u8"}
_DTYPES = {number: np.dtype(f"<{code}") for number, code in _CODES.items()} | {14: BFLOAT16}
#: The number of a type's own field, such as `double_val`, for the types where that field holds plain
#: little-endian values.
_VALUE_FIELDS = {1: 5, 2: 6, 8: 9, 18: 12}
_MOST_FIELDS = 100


class TensorprotoTable(ArraysTable):
    def arrays(self) -> dict[str, Array]:
        file = self.file.buffered(4096)
        fields = list(_fields(file, 0, self.entry.size))
        last = {number: (value, start) for number, value, start in fields}
        kind, (length, start) = last.get(_DTYPE, (0, 0))[0], last.get(_SHAPE, (0, 0))
        if kind not in _DTYPES or not start:
            raise self.refuse("it is not a TensorProto of numbers with a shape.")
        shape = []
        for number, value, at in list(_fields(file, start, start + length)):
            if number == _UNKNOWN_RANK and value:
                raise self.refuse("the tensor's shape is unknown.")
            if number == _DIMENSION:
                shape.append({n: size for n, size, _ in _fields(file, at, at + value)}.get(_SIZE, 0))
        holder = _CONTENT if last.get(_CONTENT, (0, 0))[0] else _VALUE_FIELDS.get(kind)
        found = [(value, start) for number, value, start in fields if number == holder] or [(0, 1)]
        expected = math.prod(shape) * _DTYPES[kind].itemsize
        if len(found) > 1 or found[0][0] != expected or not found[0][1]:
            raise self.refuse(
                f"a tensor of shape {tuple(shape)!s:.80} needs {expected:,} bytes in tensor_content, or packed in "
                "float_val or double_val, and they are not there."
            )
        rows = (1, *shape) if len(shape) == 1 else tuple(shape)
        return {"": strided(self.file.reopened, found[0][1], _DTYPES[kind], rows)}


def _fields(file: IO[bytes], position: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Yield (number, value, start) for each field of the message between `position` and `end`.

    For a varint, `value` is the integer and `start` is 0. For any other field, they are the length and the
    offset of its bytes.
    """
    for _ in range(_MOST_FIELDS):
        if position >= end:
            return
        file.seek(position)
        number, wire = divmod(_varint(file), 8)
        if wire not in (0, 1, 2, 5):
            raise ValueError("it is not a protocol buffer")
        value = {1: 8, 5: 4}.get(wire) or _varint(file)
        start = file.tell() if wire else 0
        if (position := start + value if wire else file.tell()) > end:
            raise EOFError("a field runs past the end")
        yield number, value, start
    raise ValueError("it has too many fields for a TensorProto with packed values")


def _varint(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise EOFError("a number runs past the end")
