"""The result that stores each row's expectations or probabilities, in place of its state."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.bad_rows import BadRows, bad_rows_error
from qdp.circuits.chain import Chain
from qdp.circuits.cones import Cones
from qdp.devices import CPU, Array, Device, cuda
from qdp.engines import mps, shared_engine
from qdp.engines.base import Lane
from qdp.engines.cpu.shots import draw
from qdp.errors import CapacityError
from qdp.format.npy import Matrix
from qdp.format.plan import Simulation
from qdp.maps import FeatureMap
from qdp.maps.recipes import WholeState
from qdp.results import costs
from qdp.results.allocate import SURELY_FITS, allocate
from qdp.results.base import TRUNCATION, Origin, Result, Written
from qdp.results.ways import Ways
from qdp.spec.measure import Measure
from qdp.spec.quantity import rough_size

log = logging.getLogger(__name__)

#: This many nanoseconds of simulating count as one byte of states, so that a shard of the default size takes
#: a few seconds on one core.
_NANOSECONDS_A_BYTE = 32


class Measured(Result):
    def __init__(
        self, ways: Ways, measure: Measure, simulation: Simulation, max_bond: int, stored: Matrix
    ) -> None:
        self.feature_map: FeatureMap = ways.feature_map
        self.measure, self.simulation, self._ways = measure, simulation, ways
        self._limits = mps.Limits(simulation.tolerance or 0, max_bond)
        self.stored = stored

    @property
    def names(self) -> list[str]:
        return self.measure.names(self.feature_map.qubits)

    @property
    def row_cost(self) -> int:
        shots = costs.of_shots(self.measure.shots, self.stored.width, len(self.measure.probabilities or ()))
        return max(self.stored.row_bytes, int(self.simulation.nanoseconds + shots) // _NANOSECONDS_A_BYTE)

    @property
    def columns(self) -> list[str]:
        return [TRUNCATION]

    @property
    def scratch(self) -> int:
        return self.simulation.memory

    def compile(self) -> None:
        self._ways.compiled(self.simulation.way)

    def write(self, lane: Lane, x: NDArray[Any], out: NDArray[Any], origin: Origin, skips: bool) -> Written:
        what = self._ways.compiled(self.simulation.way)
        if isinstance(what, Chain):
            values, bounds, bad = mps.measure(
                what, x, self._limits, self.simulation.memory, stop_early=not skips
            )
            good = np.delete(np.arange(len(x)), list(bad))
            out, bounds, origin = out[: len(good)], bounds[good], Origin(origin.file, origin.rows[good])
            out[:] = values[good]
        else:
            bounds, bad = np.zeros(len(x)), {}
            lane.measure(x, what, out)
        self._draw(out, origin)
        return Written([bounds], bad)

    def compute(self, x: Array, device: Device, out: Array | None = None) -> Array:
        values, bounds = self.with_bounds(x, device, out)
        warn_of_truncation(bounds)
        return values

    def with_bounds(
        self, x: Array, device: Device, out: Array | None = None
    ) -> tuple[Array, NDArray[np.float64]]:
        with device.use():
            out = allocate((len(x), self.stored.width), self.stored.dtype, device) if out is None else out
            bounds, bad = self.fill(x, device, out)
        if bad:
            raise bad_rows_error(bad)
        return out, bounds

    def fill(
        self, x: Array, device: Device, out: Array, first: int = 0
    ) -> tuple[NDArray[np.float64], BadRows]:
        """Write the values of the rows `x` into `out`, and return their truncation bounds and the bad rows.

        The shots depend on each row's number, and `first` is the number of the first row.
        """
        bounds = np.zeros(len(x))
        if not len(x) or (bad := self.feature_map.bad_rows(x, device)):
            return bounds, bad if len(x) else {}
        what = self._ways.compiled(self.simulation.way)
        self._check_memory(CPU if isinstance(what, Chain) else device)
        if isinstance(what, WholeState | Cones):
            shared_engine(str(device)).measure(x, what, out)
            if not self.measure.shots:
                return bounds, {}
            values = device.fetch(out)
        else:
            exact, bounds, bad = mps.measure(
                what, device.fetch(x), self._limits, self.simulation.memory, True
            )
            # Only the first bad row is reported, since threads may have found some later ones and missed others.
            if bad:
                return bounds, {min(bad): bad[min(bad)]}
            values = exact.astype(out.dtype)
        self._draw(values, Origin("", np.arange(first, first + len(x))))
        if device.kind == "cuda":
            cuda.upload(values, out)
        elif values is not out:
            out[:] = values
        return bounds, {}

    def verify(self, chunks: Iterable[NDArray[np.uint8]], rows: int) -> str | None:
        width, least = self.stored.width, -1 if self.measure.observables else 0
        totals, start = np.ones(rows), 0
        for chunk in chunks:
            values = chunk.view(self.stored.dtype)
            for place in np.flatnonzero(~((least <= values) & (values <= 1)))[:1]:
                row, column = divmod(start + int(place), width)
                return f"row {row} has {self.names[column]} = {values[place]:.9g}, which is not from {least} to 1"
            if self.measure.probabilities:
                # Sizes are powers of two, and no row is larger than a chunk.
                whole_rows = values.reshape(-1, width)
                totals[start // width :][: len(whole_rows)] = whole_rows.sum(axis=1, dtype=np.float64)
            start += len(values)
        for row in np.flatnonzero(abs(totals - 1) > 1e-5).tolist()[:1]:
            return f"the probabilities of row {row} add up to {totals[row]:.9g}, not 1"
        return None

    def _draw(self, values: NDArray[Any], origin: Origin) -> None:
        if shots := self.measure.shots:
            draw(values, shots, self.measure.seed, origin.file, origin.rows, bool(self.measure.probabilities))

    def _check_memory(self, device: Device) -> None:
        if (need := self.simulation.memory) > SURELY_FITS and need > (free := device.free_memory()):
            raise CapacityError(
                f"Measuring one row needs {rough_size(need)}, and {rough_size(free)} is free on "
                f"{'this machine' if device.kind == 'cpu' else device}. Use fewer qubits or a smaller maxBond."
            )


def warn_of_truncation(bounds: NDArray[np.float64]) -> None:
    if bounds.any():
        log.warning(
            "The matrix product states of %s of %s rows were truncated. No value is wrong by more than %.2g.",
            *(f"{count:,}" for count in (np.count_nonzero(bounds), len(bounds))),
            bounds.max(),
        )
