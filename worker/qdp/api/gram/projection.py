"""`qdp.nearest_psd`: the projection of a kernel matrix to the nearest positive semidefinite one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp import arrays, machine
from qdp.errors import CapacityError, InputError
from qdp.spec.quantity import rough_size


def nearest_psd(matrix: Any) -> NDArray[np.float64]:
    """The positive semidefinite matrix that is nearest to a square one, in the Frobenius norm.

    Shots leave a kernel with negative eigenvalues, and this sets them to 0. The diagonal then rises a little
    above 1.
    """
    given = arrays.on_host(matrix)
    if given.ndim != 2 or len(given) != given.shape[1] or given.dtype.kind == "c":
        raise InputError(
            f"Only a real square matrix can be projected, and this is {given.dtype} of shape {given.shape}."
        )
    check_memory(len(given))
    if not np.isfinite(symmetric := np.add(given, given.T, dtype=np.float64) / 2).all():
        raise InputError("The matrix holds NaN or infinity.")
    values, vectors = np.linalg.eigh(symmetric)
    roots = vectors[:, values > 0] * np.sqrt(values[values > 0])
    projected: NDArray[np.float64] = roots @ roots.T
    return projected


def check_memory(rows: int) -> None:
    """Raise a CapacityError unless there is memory to project a matrix with `rows` rows.

    LAPACK needs a copy of the matrix, its eigenvectors, and twice that much to work in.
    """
    if (need := 5 * 8 * rows * rows) > (free := machine.available_memory()):
        raise CapacityError(
            f"Projecting the matrix needs {rough_size(need)}, and {rough_size(free)} of memory is free."
        )
