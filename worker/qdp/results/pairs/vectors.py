"""Comparing vectors by matrix products: fidelities of state vectors, and Gaussians of measurements."""

import abc
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qdp.devices import Array, Device
from qdp.engines.cpu.matrices import square_overlaps
from qdp.engines.threads import THIS_THREAD, Threads
from qdp.format.tiles import bands_of
from qdp.results.pairs.base import Comparer, Values

#: The side of the rectangle that one matrix product fills: on the diagonal, and at most elsewhere.
PIECE = {"cpu": (64, 1024), "cuda": (1024, 4096)}
#: How many amplitudes `Fidelity.hold` converts at a time.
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
        threads, (least, most) = _threads_for(device, threads), PIECE[device.kind]
        # Larger products are faster, as long as there are enough of them for the threads.
        size = max(least, min(most, math.isqrt(out.size // (4 * threads.count - 3))))
        pieces = list(_pieces(range(len(left)), None if left is right else range(len(right)), least, size))

        def task(start: int, stop: int) -> None:
            for rows, columns in pieces[start:stop]:
                a, b = [part[rows] for part in left.parts], [part[columns] for part in right.parts]
                self._write(a, b, out[rows, columns], device)

        threads.spans(task, len(pieces), 1)

    @abc.abstractmethod
    def _write(self, a: list[Array], b: list[Array], out: Values, device: Device) -> None: ...


def _pieces(rows: range, columns: range | None, least: int, most: int) -> Iterator[tuple[slice, slice]]:
    """Rectangles that cover all pairs of `rows` and `columns`.

    Without `columns`, the rows are paired with themselves. The rectangles then grow smaller towards the
    diagonal, and none lies wholly below it.
    """
    if columns is None and len(rows) > least:
        top, bottom = bands_of(rows, 2)
        yield from _pieces(top, bottom, least, most)
        yield from _pieces(top, None, least, most)
        yield from _pieces(bottom, None, least, most)
        return
    down, across = (bands_of(side, -(-len(side) // most)) for side in (rows, columns or rows))
    yield from ((slice(a.start, a.stop), slice(b.start, b.stop)) for a in down for b in across)


class Fidelity(_ByProducts):
    """Compares state vectors by their fidelity, |<a|b>|^2.

    The states are normalised in the precision of the products, since only then is a diagonal of 1 the true
    one.

    An overlap of complex states takes three real products and not four. Each amplitude is held as its projections
    on the axes at 0 and +-60 degrees, and conjugation swaps the last two. If p, q and r are the products along those
    axes and w is a cube root of 1, the overlap is (4/3) (p + w q + w^2 r), whose squared modulus is
    (8/9) ((p - q)^2 + (q - r)^2 + (r - p)^2).
    """

    def __init__(self, is_real: bool, precision: str) -> None:
        self._is_real, self._dtype = is_real, np.dtype(np.float64 if precision == "double" else np.float32)

    def hold(self, rows: Array, device: Device, threads: Threads) -> Vectors:
        """Normalise the states and split them into real parts. They may be on the device already."""
        xp, states = device.xp, device.put(rows) if isinstance(rows, np.ndarray) else rows
        parts = tuple(xp.empty(states.shape, self._dtype) for _ in range(1 if self._is_real else 3))

        def task(start: int, stop: int) -> None:
            some, own = xp.ascontiguousarray(states[start:stop]), [part[start:stop] for part in parts]
            if not self._is_real and some.dtype.kind != "c":
                some = some.astype(np.result_type(some.dtype, np.complex64))
            numbers = some.view(some.real.dtype).astype(np.float64, copy=False)
            scales = (1 / xp.sqrt((numbers * numbers).sum(axis=1)))[:, None]
            if self._is_real:
                xp.multiply(numbers, scales, out=own[0])
                return
            along, across = numbers[:, ::2] * (scales / 2), numbers[:, 1::2] * (scales * (3**0.5 / 2))
            xp.add(along, along, out=own[0])
            xp.add(along, across, out=own[1])
            xp.subtract(along, across, out=own[2])

        _threads_for(device, threads).spans(task, len(states), max(1, _CHUNK[device.kind] // states.shape[1]))
        return Vectors(parts)

    def _write(self, a: list[Array], b: list[Array], out: Values, device: Device) -> None:
        p = a[0] @ b[0].T
        if self._is_real:
            p *= p
            out[:] = device.fetch(p)
            return
        q, r = a[1] @ b[2].T, a[2] @ b[1].T
        if device.kind == "cpu":
            square_overlaps(p, q, r, out)
        else:
            out[:] = device.fetch(((p - q) ** 2 + (q - r) ** 2 + (r - p) ** 2) * (8 / 9))


class Gaussian(_ByProducts):
    """Compares measurements by exp(-gamma |a - b|^2). Each row is held together with its squared norm."""

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma

    def hold(self, rows: Array, device: Device, threads: Threads) -> Vectors:
        exact = np.array(rows, np.float64, order="C")
        return Vectors((device.put(exact), device.put(np.vecdot(exact, exact))))

    def _write(self, a: list[Array], b: list[Array], out: Values, device: Device) -> None:
        exponent = (2 * a[0]) @ b[0].T
        exponent -= a[1][:, None]
        exponent -= b[1]
        with np.errstate(over="ignore", under="ignore"):
            exponent *= self._gamma
            out[:] = device.fetch(device.xp.exp(exponent, out=exponent))


def _threads_for(device: Device, threads: Threads) -> Threads:
    """The threads to work with.

    A GPU is current only in the calling thread, so its work stays on that thread.
    """
    return threads if device.kind == "cpu" else THIS_THREAD
