"""The passes over a kernel matrix other than its matrix products.

In NumPy they would take a third of its time.
"""

from typing import Any

import numpy as np

from qdp.engines.cpu.compiler import kernel

#: This many rows are transposed at a time, so that each line of the cache is used whole.
_ROWS = 16


@kernel
def square_overlaps(first: Any, second: Any, third: Any, out: Any) -> None:
    """Write |<a|b>|^2 into `out`, from the three real products that stand for the complex one."""
    for row in range(len(out)):
        p, q, r, line = first[row], second[row], third[row], out[row]
        for k in range(len(line)):
            line[k] = (np.float64(p[k] - q[k]) ** 2 + (q[k] - r[k]) ** 2 + (r[k] - p[k]) ** 2) * (8 / 9)


@kernel
def settle(values: Any, mirror: Any, start: int, stop: int, is_diagonal: bool) -> None:
    """Limit the rows `start` to `stop` of `values` to 1, and write their transpose to `mirror`.

    An empty `mirror` is not written. With `is_diagonal`, the tile lies on the matrix's diagonal and `mirror`
    is `values` itself. Only the values above the diagonal are then read, and the diagonal is set to 1.
    """
    for top in range(start, stop, _ROWS):
        for column in range(top if is_diagonal else 0, values.shape[1]):
            for row in range(top, min(top + _ROWS, stop, column if is_diagonal else stop)):
                # Unsigned, so that Numba does not check for an index from the end.
                i, j = np.uint64(row), np.uint64(column)
                if values[i, j] > 1:
                    values[i, j] = 1
                if len(mirror):
                    mirror[j, i] = values[i, j]
    for k in range(start, stop if is_diagonal else start):
        values[k, k] = 1
