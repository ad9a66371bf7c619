"""What a kernel matrix asks of a way to compare rows."""

import abc
from collections.abc import Sized
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from qdp.bad_rows import BadRows
from qdp.devices import Device
from qdp.engines.threads import Threads

Values: TypeAlias = NDArray[np.float64]


class Held(Sized, Protocol):
    """Some rows in the form in which they are compared. It never changes, and threads may share it."""

    @property
    def nbytes(self) -> int: ...

    @property
    def truncation(self) -> float:
        """The most by which truncating one of these states may have changed its fidelity with any other state."""


H = TypeVar("H", bound=Held)


class RefusedRowsError(Exception):
    """Rows that have no state. They are numbered among those that were given to `hold`."""

    def __init__(self, bad: BadRows) -> None:
        self.bad = bad


class Comparer(abc.ABC, Generic[H]):
    """The caller has made `device` the current one, and has held BLAS to one thread."""

    #: Whether it leaves a GPU idle. It is then always given the CPU as its device.
    is_on_cpu = False

    @abc.abstractmethod
    def hold(self, rows: NDArray[Any], device: Device, threads: Threads) -> H:
        """From one or more rows in host memory. A RefusedRowsError if any has no state."""

    @abc.abstractmethod
    def compare(self, left: H, right: H, out: Values, device: Device, threads: Threads) -> None:
        """Fill `out`, of shape (left, right) in host memory. It may be a view of a wider matrix.

        If `left is right`, only the values above the diagonal count, and the rest may be left as anything.
        The caller limits the values to 1.
        """
