"""Comparing vectors by matrix products: fidelities of state vectors, and Gaussians of measurements."""

import abc
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from qdp.devices import Array, Device
from qdp.engines.threads import THIS_THREAD, Threads
from qdp.results.pairs.base import Comparer, Values

#: The rows and columns of one product. On a CPU, the results stay in its cache while they are squared.
PIECE = {"cpu": (128, 512), "cuda": (2048, 4096)}
#: The numbers that are converted at a time.
_CHUNK = {"cpu": 1 << 15, "cuda": 1 << 23}


@dataclass(frozen=True)
class Vectors:
    #: Real arrays on the device, whose first axis is the rows.
    parts: tuple[Array, ...]
    truncation: float = 0

    def __len__(self) -> int:
        return len(self.parts[0])

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)


class _ByProducts(Comparer[Vectors]):
    def compare(self, left: Vectors, right: Vectors, out: Values, device: Device, threads: Threads) -> None:
        height, width = PIECE[device.kind]
        pieces = [
            (slice(row, row + height), slice(column, column + width))
            for row in range(0, len(left), height)
            for column in range(row if left is right else 0, len(right), width)
        ]

        def task(start: int, stop: int) -> None:
            for rows, columns in itertools.islice(pieces, start, stop):
                a, b = [part[rows] for part in left.parts], [part[columns] for part in right.parts]
                out[rows, columns] = device.fetch(self._values(a, b, device.xp))

        _threads_for(device, threads).spans(task, len(pieces), 1)

    @abc.abstractmethod
    def _values(self, a: list[Array], b: list[Array], xp: Any) -> Array: ...


class Fidelity(_ByProducts):
    """The states are normalised in the precision of the products. Only then is a diagonal of 1 the true one.

    A complex state x + iy is held as x, y and x + y, so that an overlap takes three real products and not four.
    """

    def __init__(self, is_real: bool, precision: str) -> None:
        self._is_real, self._dtype = is_real, np.dtype(np.float64 if precision == "double" else np.float32)

    def hold(self, rows: Array, device: Device, threads: Threads) -> Vectors:
        """The states may be on the device already."""
        xp, states = device.xp, device.put(rows) if isinstance(rows, np.ndarray) else rows
        parts = tuple(xp.empty(states.shape, self._dtype) for _ in range(1 if self._is_real else 3))

        def task(start: int, stop: int) -> None:
            some, own = xp.ascontiguousarray(states[start:stop]), [part[start:stop] for part in parts]
            if not self._is_real and some.dtype.kind != "c":
                some = some.astype(np.result_type(some.dtype, np.complex64))
            numbers = some.view(some.real.dtype).astype(np.float64, copy=False)
            numbers = numbers * (1 / xp.sqrt(xp.einsum("ij,ij->i", numbers, numbers)))[:, None]
            if self._is_real:
                own[0][...] = numbers
            else:
                own[0][...], own[1][...] = numbers[:, ::2], numbers[:, 1::2]
                xp.add(own[0], own[1], out=own[2])

        _threads_for(device, threads).spans(task, len(states), max(1, _CHUNK[device.kind] // states.shape[1]))
        return Vectors(parts)

    def _values(self, a: list[Array], b: list[Array], xp: Any) -> Array:
        real = a[0] @ b[0].T
        if self._is_real:
            real *= real
            return real
        of_imaginary, imaginary = a[1] @ b[1].T, (a[0] - a[1]) @ b[2].T
        imaginary -= real
        imaginary += of_imaginary
        real += of_imaginary
        real *= real
        imaginary *= imaginary
        real += imaginary
        return real


class Gaussian(_ByProducts):
    """exp(-gamma |a - b|^2). A row is held as itself and its squared norm."""

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma

    def hold(self, rows: Array, device: Device, threads: Threads) -> Vectors:
        exact = np.array(rows, np.float64, order="C")
        return Vectors((device.put(exact), device.put(np.vecdot(exact, exact))))

    def _values(self, a: list[Array], b: list[Array], xp: Any) -> Array:
        exponent = (2 * a[0]) @ b[0].T
        exponent -= a[1][:, None]
        exponent -= b[1]
        with np.errstate(over="ignore", under="ignore"):
            exponent *= self._gamma
            return xp.exp(exponent, out=exponent)


def _threads_for(device: Device, threads: Threads) -> Threads:
    """The current GPU belongs to the calling thread."""
    return threads if device.kind == "cpu" else THIS_THREAD
