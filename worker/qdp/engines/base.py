"""The interface of an engine and of its lanes, as `results/` uses them."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.cones import Cones
from qdp.devices import Array, Device
from qdp.maps.recipes import Recipe, WholeState


class Lane(Protocol):
    """A reusable buffer in host memory, with everything that one thread at a time needs to fill it."""

    #: The buffer's bytes, aligned to at least 64. The lane of a GPU engine has them in pinned memory.
    buffer: NDArray[np.uint8]

    def encode(self, x: NDArray[Any], recipe: Recipe, out: NDArray[Any]) -> NDArray[np.float64] | None:
        """Do `Engine.encode` on host arrays, and return once `out` is filled. `out` is a view of `buffer`."""

    def measure(self, x: NDArray[Any], what: WholeState | Cones, out: NDArray[Any]) -> None:
        """Do `Engine.measure` on host arrays, and return once `out` is filled."""


class Engine(Protocol):
    """Makes states on one device. Safe to share between threads."""

    #: The device as it is shown to people, such as "cpu (8 threads)" or "cuda:0 (NVIDIA H100)".
    description: str
    #: The bytes that `measure` holds on the device for a chunk of rows, beyond one state.
    measuring_memory: int

    @property
    def device(self) -> Device: ...

    def encode(self, x: Array, recipe: Recipe, out: Array) -> Array | None:
        """Write the state of each row of `x` into `out`. Both arrays are on this engine's device.

        `x` is (rows, width), C-contiguous and possibly read-only. It holds float32 or float64, or for the
        amplitude recipe complex numbers too. It has at least one row, and a width that suits the recipe.
        `out` is (rows, 2^qubits) and C-contiguous. A row's state depends on that row alone, to the last bit.

        The amplitude recipe returns the rows' norms, and the others return None. The caller must keep bad
        rows out, except with the amplitude recipe, where a bad row gets a norm that is zero or not finite.
        """

    def measure(self, x: Array, what: WholeState | Cones, out: Array) -> None:
        """Write the readout of each row of `x` into `out`. The states stay in the engine's own memory.

        `x` is as for `encode`, with no bad rows. `out` is (rows, values) and C-contiguous, and its dtype, float32
        or float64, is the precision of the states. A row's values depend on that row alone, to the last bit.
        """

    def lane_memory(self, size: int) -> int:
        """The most bytes of the device's memory that a lane needs, if its buffer has `size` bytes."""

    def lane(self, size: int) -> Lane:
        """A new lane with a buffer of `size` bytes."""
