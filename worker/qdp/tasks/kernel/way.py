"""Choosing how two sides are compared, and a size of tile to suit. Neither depends on the machine."""

import math
from typing import Any

from qdp.format.plan import Simulation
from qdp.results import costs
from qdp.results.pairs.base import Comparer
from qdp.results.pairs.choice import choose_way, wide_comparer
from qdp.results.pairs.vectors import Fidelity, Gaussian
from qdp.spec.kernel import Kernel
from qdp.spec.measure import Simulator
from qdp.tasks.kernel.sides import Side

_SAMPLE_ROWS = 8
#: The bytes that the states of one band should take. A worker holds a few bands.
_BAND_BYTES = 96 << 20
#: The time that a tile should take on one core.
_TILE_NANOSECONDS = 16e9
#: With fewer rows than these in a band, fetching or making the states would take longer than comparing them.
_LEAST_FOR_MEMORY, _LEAST_FOR_TIME = 256, 32


def choose(kernel: Kernel, simulator: Simulator, rows: Side, columns: Side) -> Simulation:
    if kernel.type == "gaussian":
        reason, time = f"a row has {rows.width:,}", 3 + rows.width // 25
        return Simulation(way="measurements", reason=reason, nanoseconds=time, memory=8 * rows.width + 8)
    if rows.holds == columns.holds == "features" and columns.feature_map:
        sample = range(min(columns.count, _SAMPLE_ROWS))
        return choose_way(columns.feature_map, columns.width, simulator, lambda: columns.read(sample))
    time = 3 + int(0.12 * 2**rows.qubits)
    return Simulation(way="state", reason="the states are given", nanoseconds=time, memory=24 << rows.qubits)


def comparer_for(
    kernel: Kernel, simulator: Simulator, simulation: Simulation, rows: Side, columns: Side
) -> Comparer[Any]:
    if simulation.way == "measurements":
        return Gaussian(kernel.gamma or 1.0)
    if simulation.way == "state":
        return Fidelity(rows.is_real and columns.is_real, kernel.precision)
    assert columns.feature_map
    return wide_comparer(columns.feature_map, columns.width, simulation, simulator)


def pair_nanoseconds(kernel: Kernel, simulation: Simulation) -> float:
    return max(1, simulation.nanoseconds + costs.of_shots(kernel.shots, 1, 0))


def band_rows(kernel: Kernel, simulation: Simulation) -> int:
    """The most rows that a band should have, for the memory of its states and the time of a tile."""
    for_time = int(math.sqrt(_TILE_NANOSECONDS / pair_nanoseconds(kernel, simulation)))
    return min(
        max(_LEAST_FOR_TIME, for_time), max(_LEAST_FOR_MEMORY, _BAND_BYTES // max(1, simulation.memory))
    )


def inherited_truncation(kernel: Kernel, rows: Side, columns: Side) -> float:
    """Return the most by which truncated measurements may have changed a value of a Gaussian kernel.

    The bound uses that the Gaussian's slope is at most sqrt(2 gamma / e).
    """
    bounds = [side.dataset.manifest.truncation or 0 for side in (rows, columns) if side.dataset is not None]
    return min(1, math.sqrt(2 * (kernel.gamma or 1) / math.e * rows.width) * sum(bounds))
