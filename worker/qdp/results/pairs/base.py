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
    """Some rows in the form in which they are compared. The object never changes, so threads may share it."""

    @property
    def nbytes(self) -> int: ...

    @property
    def truncation(self) -> float:
        """The most by which truncating one of these states may have changed its fidelity with any other state."""


H = TypeVar("H", bound=Held)


class RefusedRowsError(Exception):
    """Some rows have no state. `bad` numbers them by their place among the rows that were given to `hold`."""

    def __init__(self, bad: BadRows) -> None:
        self.bad = bad


class Comparer(abc.ABC, Generic[H]):
    """A way to compare rows. Its caller makes `device` the current device, and holds BLAS to one thread."""

    #: Whether the comparer works only on the CPU. It is then always given the CPU as its device.
    is_on_cpu = False

    @abc.abstractmethod
    def hold(self, rows: NDArray[Any], device: Device, threads: Threads) -> H:
        """Convert one or more rows in host memory to the form in which they are compared.

        Raises a RefusedRowsError if any row has no state.
        """

    @abc.abstractmethod
    def compare(self, left: H, right: H, out: Values, device: Device, threads: Threads) -> None:
        """Write the kernel of each row of `left` with each row of `right` into `out`.

        `out` is in host memory, and may be a view of a wider matrix. If `left is right`, only the values
        above the diagonal count, and the rest may be left as anything. The caller limits the values to 1.
        """
