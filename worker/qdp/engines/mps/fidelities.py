"""The fidelities of every pair of matrix product states. One thread takes a whole pair of groups."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qdp.engines.cpu import overlaps
from qdp.engines.mps.groups import Bundled, Group
from qdp.engines.mps.state import Complex, Floats
from qdp.engines.threads import Threads

#: With this many spans of work for each thread, all are busy until nearly the end.
_SPANS_A_THREAD = 64


def fill(left: Sequence[Group], right: Sequence[Group], out: Floats, threads: Threads) -> None:
    """Write the fidelity of each state in `left` with each state in `right` into `out`.

    If `left is right`, only the values above the diagonal are sure to be written.
    """
    is_same, pairs = left is right, len(left) * len(right)

    def task(start: int, stop: int) -> None:
        for pair in range(start, stop):
            i, j = divmod(pair, len(right))
            a, b = left[i], right[j]
            if (is_same and j < i) or (a is b and len(a.rows) == 1):
                continue
            values = _of_groups(a, b)
            _put(out, a.rows, b.rows, values)
            # Rows are grouped by their bonds, so some of these pairs may have fallen below the diagonal.
            if is_same and a is not b and a.rows[-1] > b.rows[0]:
                _put(out, b.rows, a.rows, values.T)

    threads.spans(task, pairs, -(-pairs // (_SPANS_A_THREAD * threads.count)))


def _put(out: Floats, rows: NDArray[np.intp], columns: NDArray[np.intp], values: Floats) -> None:
    if (rows[-1] + 1 - rows[0], columns[-1] + 1 - columns[0]) == values.shape:
        out[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] = values
    else:
        out[np.ix_(rows, columns)] = values


def _of_groups(a: Group, b: Group) -> Floats:
    if isinstance(a, Bundled) and isinstance(b, Bundled):
        return overlaps.fidelities(a.data, a.bonds, b.data, b.bonds, a.keys)[: len(a.rows), : len(b.rows)]
    # As in `engines/cpu/overlaps.py`, the environments need no rescaling, and their negligible numbers are
    # dropped.
    environments: Complex = np.ones((len(a.rows), len(b.rows), 1, 1), np.complex128)
    with np.errstate(under="ignore"):
        for site, (bra, ket) in enumerate(zip(a.tensors, b.tensors, strict=True)):
            half = environments @ ket.reshape(len(ket), ket.shape[1], -1)
            adjoint = bra.reshape(len(bra), 1, -1, bra.shape[3]).conj().mT
            environments = adjoint @ half.reshape(len(bra), len(ket), -1, ket.shape[3])
            if site % overlaps.FLUSH_SITES == overlaps.FLUSH_SITES - 1:
                parts = environments.view(np.float64)
                parts[abs(parts) < overlaps.NEGLIGIBLE] = 0
        values = abs(environments[:, :, 0, 0]) ** 2
    return np.where(values < np.finfo(np.float64).smallest_normal, 0, values)
