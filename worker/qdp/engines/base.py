"""What results need from an engine."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.cones import Cones
from qdp.devices import Array, Device
from qdp.maps.recipes import Recipe, WholeState


class Lane(Protocol):
    """A reused staging buffer in host memory, and all else that one thread at a time needs to fill it."""

    #: Bytes, aligned to 64 or more. Pinned on a GPU.
    buffer: NDArray[np.uint8]

    def encode(self, x: NDArray[Any], recipe: Recipe, out: NDArray[Any]) -> NDArray[np.float64] | None:
        """As `Engine.encode`, for host arrays, `out` being a view of `buffer`. Returns once it is filled."""

    def measure(self, x: NDArray[Any], what: WholeState | Cones, out: NDArray[Any]) -> None:
        """As `Engine.measure`, for host arrays."""


class Engine(Protocol):
    """Makes states on one device. Safe to share between threads."""

    #: For people: "cpu (8 threads)", "cuda:0 (NVIDIA H100)".
    description: str
    #: The bytes that `measure` holds on the device for a chunk of rows, beyond one state.
    measuring_memory: int

    @property
    def device(self) -> Device: ...

    def encode(self, x: Array, recipe: Recipe, out: Array) -> Array | None:
        """Write the state of each row of `x` into `out`, both on this device. Amplitude returns the norms.

        `x` is (rows, width), C-contiguous, maybe read-only, of float32 or float64 (or complex, for amplitude),
        with at least one row and a width that suits the recipe. `out` is (rows, 2^qubits), C-contiguous.
        Bad rows are for the caller to keep out, save that amplitude may be given them: their norm is then
        zero or not finite. A row's state depends on that row alone, to the last bit.
        """

    def measure(self, x: Array, what: WholeState | Cones, out: Array) -> None:
        """Write the readout of each row of `x` into `out`. The states stay in the engine's own memory.

        `x` is as for `encode`, with no bad rows. `out` is (rows, values) and C-contiguous, and its dtype, float32
        or float64, is the precision of the states. A row's values depend on that row alone, to the last bit.
        """

    def lane_memory(self, size: int) -> int:
        """Bytes of the device's memory that a lane with a buffer of `size` bytes needs, at most."""

    def lane(self, size: int) -> Lane:
        """A new lane with a buffer of `size` bytes."""
