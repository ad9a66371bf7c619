"""A batch of matrix product states that all have the same bond dimensions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Complex: TypeAlias = NDArray[np.complex128]
Floats: TypeAlias = NDArray[np.float64]

#: A bond is cut to a multiple of this, so that most rows of a batch keep the same size.
_BOND_STEP = 4
#: A singular value below this is rounding, in a state of norm 1.
_ROUNDING = 4e-15


class UnequalRowsError(Exception):
    """The rows need different bond dimensions here. Padding them would make a row's last bits depend on the others."""

    def __init__(self, sizes: NDArray[np.intp]) -> None:
        self.sizes = sizes


@dataclass
class States:
    #: Each site's tensor, as (rows, left bond, 2, right bond). A tensor is replaced, never changed in place.
    tensors: list[Complex]
    #: The sites before `left` are left-orthogonal, and those after `right` are right-orthogonal.
    left: int = 0
    right: int = 0

    @classmethod
    def zeros(cls, rows: int, qubits: int) -> Self:
        site = np.zeros((rows, 1, 2, 1), np.complex128)
        site[:, 0, 0, 0] = 1
        return cls([site] * qubits)

    def of_rows(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, tensors=[tensor[rows] for tensor in self.tensors])

    def bond(self, first: int, last: int) -> int:
        """The largest bond between the sites `first` and `last`."""
        return max((tensor.shape[3] for tensor in self.tensors[first:last]), default=1)

    def turn(self, site: int, matrices: Complex) -> None:
        """Apply a unitary matrix to one site. Each row has a matrix of its own."""
        self.tensors[site] = acted(matrices, self.tensors[site])

    def centre_on(self, first: int, last: int) -> None:
        """Make the sites before `first` left-orthogonal, and the sites after `last` right-orthogonal."""
        while self.left < first:
            self._shift_right()
        while self.right > last:
            self._shift_left()

    def normalize(self) -> None:
        """Give each state the norm 1. The part on either side of any bond then has a norm of at most 1."""
        self.centre_on(self.left, self.left)
        centre = self.tensors[self.left]
        flat = centre.reshape(len(centre), -1)
        self.tensors[self.left] = centre / np.sqrt(np.vecdot(flat, flat).real)[:, None, None, None]

    def branch(self, first: int, last: int, matrices: Mapping[int, Complex]) -> None:
        """Apply a sum of two product operators, which doubles the bonds between the sites `first` and `last`.

        `matrices` gives both products' matrices for each site that they act on, as (rows, 2, 2, 2).
        """
        for site in range(first, last + 1):
            tensor = self.tensors[site]
            a, b = (acted(matrices[site][:, k], tensor) if site in matrices else tensor for k in (0, 1))
            if first < site < last:
                rows, left, _, right = tensor.shape
                self.tensors[site] = both = np.zeros((rows, 2 * left, 2, 2 * right), np.complex128)
                both[:, :left, :, :right], both[:, left:, :, right:] = a, b
            else:
                self.tensors[site] = np.concatenate([a, b], axis=3 if site == first else 1)
        self.left, self.right = min(self.left, first), max(self.right, last)

    def compress(self, first: int, last: int, allowed: Floats, max_bond: int) -> Floats:
        """Cut the bonds between the sites `first` and `last`, and return the weight that each row loses.

        The state must be orthogonal outside those sites. Each row may lose the weight `allowed`, and more
        only where a bond would otherwise pass `max_bond`. The parts that the cuts of one sweep remove are
        orthogonal, so their weights add up. After an UnequalRowsError, the caller must restore the tensors of
        those sites.
        """
        while self.left < last:
            self._shift_right()
        lost = np.zeros(len(allowed))
        for site in range(last, first, -1):
            rows, left, _, right = self.tensors[site].shape
            u, values, v = np.linalg.svd(
                self.tensors[site].reshape(rows, left, 2 * right), full_matrices=False
            )
            weights = np.where(values > _ROUNDING, values * values, 0)
            tails = np.cumsum(weights[:, ::-1], axis=1)[:, ::-1]
            needed = np.count_nonzero(tails > (allowed / (last - first))[:, None], axis=1)
            sizes = np.minimum(
                np.maximum(needed + -needed % _BOND_STEP, _BOND_STEP), min(max_bond, values.shape[1])
            )
            if (sizes != (size := sizes[0])).any():
                raise UnequalRowsError(sizes)
            if size < values.shape[1]:
                lost += tails[:, size]
            self.tensors[site] = np.ascontiguousarray(v[:, :size]).reshape(rows, size, 2, right)
            self._absorb_from_right(site - 1, u[:, :, :size] * values[:, None, :size])
        self.tensors[first] /= np.sqrt(1 - np.minimum(lost, 0.99))[:, None, None, None]
        self.left = self.right = first
        return lost

    def _shift_right(self) -> None:
        site = self.left
        rows, left, _, right = self.tensors[site].shape
        q, r = np.linalg.qr(self.tensors[site].reshape(rows, 2 * left, right))
        self.tensors[site] = q.reshape(rows, left, 2, -1)
        self.tensors[site + 1] = (r @ self.tensors[site + 1].reshape(rows, right, -1)).reshape(
            rows, r.shape[1], 2, -1
        )
        self.left, self.right = site + 1, max(self.right, site + 1)

    def _shift_left(self) -> None:
        site = self.right
        rows, left, _, right = self.tensors[site].shape
        q, r = np.linalg.qr(self.tensors[site].reshape(rows, left, 2 * right).mT)
        self.tensors[site] = np.ascontiguousarray(q.mT).reshape(rows, -1, 2, right)
        self._absorb_from_right(site - 1, np.ascontiguousarray(r.mT))
        self.left, self.right = min(self.left, site - 1), site - 1

    def _absorb_from_right(self, site: int, matrices: Complex) -> None:
        rows, left, _, right = self.tensors[site].shape
        product = self.tensors[site].reshape(rows, 2 * left, right) @ matrices
        self.tensors[site] = product.reshape(rows, left, 2, -1)


def acted(matrices: Complex, tensor: Complex) -> Complex:
    """Apply each row's 2 by 2 matrix to a site's tensor.

    This is a matrix product, since the rounding of NumPy's element-wise complex products depends on the
    layout.
    """
    rows, left, _, right = tensor.shape
    by_value = np.ascontiguousarray(tensor.transpose(0, 2, 1, 3)).reshape(rows, 2, left * right)
    product = (np.ascontiguousarray(matrices) @ by_value).reshape(rows, 2, left, right)
    return np.ascontiguousarray(product.transpose(0, 2, 1, 3))
