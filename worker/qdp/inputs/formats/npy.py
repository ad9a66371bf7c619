""".npy: one array, of any rank, byte order and memory order."""

import io
import math
import tokenize
import warnings
from collections.abc import Callable

import numpy as np

from qdp.errors import InputError
from qdp.inputs.formats.arrays import Array, ArraysTable, strided
from qdp.inputs.formats.streams import Stream

#: This is the limit that NumPy itself puts on a header.
MAX_HEADER_BYTES = 10_000


class NpyTable(ArraysTable):
    def arrays(self) -> dict[str, Array]:
        return {"": read_npy(self.file.reopened, self.entry.size, self.place)}


def read_npy(stream: Callable[[], Stream], size: int, place: str) -> Array:
    header = io.BytesIO(stream().read_at(0, min(size, MAX_HEADER_BYTES)))
    try:
        with warnings.catch_warnings(action="ignore"):
            old = np.lib.format.read_magic(header) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            shape, fortran, dtype = read(header)
    except (ValueError, TypeError, LookupError, SyntaxError, RecursionError, tokenize.TokenError):
        raise InputError(f"{place}: the .npy header is damaged, cut short, or past 10,000 bytes.") from None
    expected = header.tell() + math.prod(shape) * dtype.itemsize
    if size != expected and not dtype.hasobject:
        problem = "is cut short" if size < expected else "holds more than one array"
        raise InputError(f"{place} {problem}: shape {shape!s:.80} takes {expected:,} bytes, not {size:,}.")
    strides = tuple(math.prod(shape[:n]) for n in range(len(shape))) if fortran else ()
    return strided(stream, header.tell(), dtype, shape, strides)
