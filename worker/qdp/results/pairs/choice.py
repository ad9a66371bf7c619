"""The choice among the ways to get fidelities from features: state vectors, product states or matrix product states."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from qdp.errors import SpecError, counted
from qdp.format.plan import Simulation
from qdp.maps import FeatureMap
from qdp.results.pairs.base import Comparer
from qdp.spec.measure import Simulator
from qdp.spec.methods import MAX_QUBITS

#: State vectors of up to this many qubits are compared so quickly that a search for another way would not pay.
_FEW_QUBITS = 10


def choose_way(
    made: FeatureMap, width: int, simulator: Simulator, sample: Callable[[], NDArray[Any]]
) -> Simulation:
    """Choose the cheapest exact way to compare rows of `width` features, or else a way that truncates.

    Raises a SpecError if there is no way. `sample` returns a few good rows, and is called only where the
    circuit alone does not settle the choice.
    """
    if made.normalizes:
        if simulator.type == "mps":
            raise SpecError("simulator.type: amplitude has no gates, and so no matrix product state.")
        return _as_vectors(made.qubits, "amplitude has no gates")
    qubits, dense = counted(made.qubits, "qubit"), None
    if simulator.type != "mps" and made.qubits <= _FEW_QUBITS:
        return _as_vectors(made.qubits, f"state vectors of {qubits} are small")
    if simulator.type != "mps" and made.qubits <= MAX_QUBITS:
        reason = "simulator.type is dense, and the map entangles its qubits"
        if simulator.type == "auto":
            reason = f"matrix product states would save nothing on {qubits}"
        dense = _as_vectors(made.qubits, reason)
    # The other ways load Numba, which small maps do without.
    from qdp.results.pairs.chains import chain_ways

    try:
        ways = chain_ways(made, width)
    except SpecError:
        # A named method may have more gates than a circuit can, and its own kernel needs none of them.
        if dense:
            return dense
        raise
    return ways.choose(simulator, dense, sample)


def wide_comparer(
    made: FeatureMap, width: int, simulation: Simulation, simulator: Simulator
) -> Comparer[Any]:
    """The comparer for the ways `product` and `mps`, which need no state vectors."""
    from qdp.results.pairs.chains import chain_ways

    return chain_ways(made, width).comparer(simulation, simulator)


def _as_vectors(qubits: int, reason: str) -> Simulation:
    return Simulation(way="state", reason=reason, nanoseconds=int(0.12 * 2**qubits + 3), memory=24 << qubits)
