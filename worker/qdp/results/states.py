"""State vectors, stored as they are or as the features that they are made of."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.bad_rows import BadRows, bad_rows_error
from qdp.devices import Array, Device
from qdp.engines import shared_engine
from qdp.engines.base import Lane
from qdp.format.npy import Matrix
from qdp.format.plan import CircuitInfo
from qdp.maps import FeatureMap
from qdp.maps.recipes import Amplitude
from qdp.results.allocate import allocate
from qdp.results.base import Origin, Result, Written

#: How far a stored state's norm may be from 1, for real numbers of 4 bytes and of 8.
_TOLERANCE = {4: 1e-4, 8: 1e-9}
#: About this many gates, once they are joined into blocks, take as long to apply as a state takes to write.
_GATES_A_WRITE = 64


class States(Result):
    def __init__(self, feature_map: FeatureMap, dtype: str, circuit: CircuitInfo | None = None) -> None:
        self.feature_map, self.stored = feature_map, Matrix(dtype, 1 << feature_map.qubits)
        self.circuit = circuit

    @property
    def row_cost(self) -> int:
        size = self.stored.row_bytes
        if not self.circuit:
            return size
        return max(size, size * self.circuit.gates // _GATES_A_WRITE, self.circuit.operations)

    def write(self, lane: Lane, x: NDArray[Any], out: NDArray[Any], origin: Origin, skips: bool) -> Written:
        norms = lane.encode(x, self.feature_map.recipe, out)
        return Written([] if norms is None else [norms])

    def compute(self, x: Array, device: Device, out: Array | None = None) -> Array:
        with device.use():
            out = allocate((len(x), self.stored.width), self.stored.dtype, device) if out is None else out
        if bad := self.fill(x, device, out):
            raise bad_rows_error(bad)
        return out

    def fill(self, x: Array, device: Device, out: Array) -> BadRows:
        """Write the states of the rows `x` into `out`, and return the bad rows.

        If there are any, `out` is unusable. The amplitude recipe finds its bad rows from the norms, so that
        good input is not read a second time.
        """
        if not len(x):
            return {}
        with device.use():
            if not self.feature_map.normalizes and (bad := self.feature_map.bad_rows(x, device)):
                return bad
            if (norms := shared_engine(str(device)).encode(x, self.feature_map.recipe, out)) is None:
                return {}
            # A row near the largest float64 has an infinite norm and a good state, so these are only suspects.
            suspects = np.flatnonzero(~(((norms := device.fetch(norms)) > 0) & (norms < np.inf)))
            bad = self.feature_map.bad_rows(x[device.put(suspects)], device) if len(suspects) else {}
        return {int(suspects[row]): fault for row, fault in bad.items()}

    def verify(self, chunks: Iterable[NDArray[np.uint8]], rows: int) -> str | None:
        real, size = np.finfo(self.stored.dtype).dtype, self.stored.row_bytes
        squares, start = np.zeros(rows), 0
        for chunk in chunks:
            # Sizes are powers of two, so a chunk is either whole states or a part of one.
            values = chunk.view(real).reshape(max(1, len(chunk) // size), -1)
            squares[start // size :][: len(values)] += np.einsum("ij,ij->i", values, values, dtype=np.float64)
            start += len(chunk)
        wrong = np.flatnonzero(~(np.abs((norms := np.sqrt(squares)) - 1) <= _TOLERANCE[real.itemsize]))
        return f"row {wrong[0]} has norm {norms[wrong[0]]:.9g}, not 1" if len(wrong) else None


class Features(Result):
    """A result that stores the preprocessed features. Whoever reads them makes the states."""

    def __init__(self, states: States, stored: Matrix) -> None:
        self.feature_map, self.stored, self._states = states.feature_map, stored, states

    @property
    def row_cost(self) -> int:
        """The work of one row.

        No gate is applied, but a circuit's angles are worked out to find the bad rows.
        """
        circuit = self._states.circuit
        return max(self.stored.row_bytes, circuit.operations if circuit else 0)

    def compile(self) -> None:
        self.feature_map.bad_rows(np.zeros((1, self.stored.width)))

    def write(self, lane: Lane, x: NDArray[Any], out: NDArray[Any], origin: Origin, skips: bool) -> Written:
        out[:] = x
        if not (self.feature_map.normalizes and isinstance(recipe := self.feature_map.recipe, Amplitude)):
            return Written([])
        largest = np.abs(out).max(axis=1)
        largest[largest == 0] = 1  # Padding makes a row of zeros valid.
        padding = recipe.pad * (self._states.stored.width - out.shape[1]) ** 0.5
        with np.errstate(over="ignore"):  # Scaled first, since rows near 1e200 or 1e-200 are valid.
            return Written([np.hypot(largest * np.linalg.norm(out / largest[:, None], axis=1), padding)])

    def compute(self, x: Array, device: Device, out: Array | None = None) -> Array:
        return self._states.compute(x, device, out)

    def read(self, stored: NDArray[Any], device: Device, out: Array | None = None) -> Array:
        return self.compute(device.put(stored), device, out)
