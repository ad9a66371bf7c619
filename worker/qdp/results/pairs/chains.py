"""Fidelities of matrix product states, of which product states are the case with no bonds."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.chain import Chain, chain_for_fidelities
from qdp.devices import Device
from qdp.engines.mps import Limits, fidelities, groups
from qdp.engines.mps.sites import Sites, sites_of
from qdp.engines.threads import Threads
from qdp.errors import SpecError
from qdp.format.plan import Simulation
from qdp.maps import FeatureMap
from qdp.results import costs
from qdp.results.pairs.base import Comparer, RefusedRowsError, Values
from qdp.results.trial import SLOW, finding_of, problem_of, try_rows
from qdp.spec.measure import Simulator
from qdp.spec.methods import MAX_QUBITS

#: The time to make a state is shared among about this many of its pairs.
_PAIRS_A_STATE = 500


@dataclass(frozen=True, eq=False)
class HeldChains:
    groups: list[groups.Group]
    truncation: float

    def __len__(self) -> int:
        return sum(len(group.rows) for group in self.groups)

    @property
    def nbytes(self) -> int:
        return sum(group.nbytes for group in self.groups)


class ChainComparer(Comparer[HeldChains]):
    is_on_cpu = True

    def __init__(self, chain: Chain, sites: Sites | None, limits: Limits) -> None:
        """With `sites`, the states are written down from that table and never cut."""
        self._chain, self._sites, self._limits = chain, sites, limits

    def hold(self, rows: NDArray[Any], device: Device, threads: Threads) -> HeldChains:
        if self._sites:
            return HeldChains(groups.uncut(self._chain, self._sites, rows, threads), 0.0)
        made, bounds, bad = groups.factorised(self._chain, rows, self._limits, threads)
        if bad:
            raise RefusedRowsError(bad)
        # A fidelity is the squared cosine of the angle between two states, and changes no faster than that angle.
        # A bound is twice the angle by which a state was turned, so two states together keep within the tolerance.
        return HeldChains(made, float(bounds.max()) / 2)

    def compare(
        self, left: HeldChains, right: HeldChains, out: Values, device: Device, threads: Threads
    ) -> None:
        fidelities.fill(left.groups, right.groups, out, threads)


class ChainWays:
    """The ways to compare a map's states without state vectors: as product states or as matrix product states."""

    def __init__(self, chain: Chain) -> None:
        self._chain, self._bonds = chain, costs.Bonds(chain)
        #: No row needs a larger bond than this.
        self._exact_bond = int(self._bonds.exact.max(initial=1))
        self._sites = sites_of(chain)

    def comparer(self, simulation: Simulation, simulator: Simulator) -> ChainComparer:
        limits = Limits(simulation.tolerance or 0, simulator.max_bond)
        return ChainComparer(self._chain, self._sites_within(simulator), limits)

    def choose(
        self, simulator: Simulator, dense: Simulation | None, sample: Callable[[], NDArray[Any]]
    ) -> Simulation:
        """Choose a way. `dense` is the way of state vectors, if they are possible and allowed."""
        qubits, bond = self._chain.qubits, self._exact_bond
        if self._sites and bond == 1 and simulator.type != "mps":
            reason = "no entanglement depends on the features, so a fidelity is a product over the qubits"
            return self._uncut(self._sites, reason, None).model_copy(update={"way": "product"})
        obstacle = f"A state vector can have {MAX_QUBITS} qubits, not {qubits:,}." * (qubits > MAX_QUBITS)
        if simulator.type == "dense":
            if dense:
                return dense
            raise SpecError(
                f"simulator.type: dense cannot do this job. {obstacle} The map entangles its qubits, so its states "
                "are not products either. Use auto or mps."
            )
        # Each exact way, and the nanoseconds that it takes to make a state.
        exact = [(dense, self._dense_state_cost)] if dense else []
        reason = f"no row needs a bond larger than {bond:,}"
        # Only a job that asks for matrix product states has them truncated when it need not.
        tolerance = simulator.tolerance if simulator.type == "mps" else 0
        if sites := self._sites_within(simulator):
            exact.append((self._uncut(sites, reason, tolerance), 0))
        elif bond <= simulator.max_bond:
            exact.append((self._factorised(bond, reason, tolerance), self._bonds.nanoseconds(bond)))
        best, making = min(exact, key=lambda pair: pair[0].nanoseconds, default=(None, 0))
        if best and making < SLOW:
            return best
        trial = try_rows(self._bonds, sample(), Limits(simulator.tolerance, simulator.max_bond))
        problem = problem_of(trial, simulator, skips=False)
        if problem and not dense:
            raise SpecError(
                " ".join(filter(None, ["No way can compare this map's states.", obstacle, problem]))
            )
        cut = self._factorised(
            min(trial.expected, simulator.max_bond), finding_of(trial), simulator.tolerance
        )
        return dense if dense and (problem or trial.failed or dense.nanoseconds <= cut.nanoseconds) else cut

    @property
    def _dense_state_cost(self) -> float:
        chain = self._chain
        gates = sum(len(factors) for step in chain.steps for factors in step.factors.values())
        return costs.of_state(chain.qubits, gates, 0, chain.readout)

    def _sites_within(self, simulator: Simulator) -> Sites | None:
        return self._sites if self._exact_bond <= simulator.max_bond else None

    def _uncut(self, sites: Sites, reason: str, tolerance: float | None) -> Simulation:
        bonds = sites.bonds[1:-1].astype(np.float64)
        cost, memory = costs.of_chain_pair(bonds, sites.keys), costs.held_bytes(bonds, sites.keys)
        return Simulation(way="mps", reason=reason, nanoseconds=int(cost), memory=memory, tolerance=tolerance)

    def _factorised(self, bond: float, reason: str, tolerance: float) -> Simulation:
        bonds = np.minimum(self._bonds.exact, bond)
        cost = costs.of_chain_pair(bonds) + self._bonds.nanoseconds(bond) / _PAIRS_A_STATE
        # States are copied into their groups, and other rows may need larger bonds than those that were tried.
        memory = 2 * costs.held_bytes(bonds)
        return Simulation(way="mps", reason=reason, nanoseconds=int(cost), memory=memory, tolerance=tolerance)


@functools.lru_cache(maxsize=2)
def chain_ways(made: FeatureMap, width: int) -> ChainWays:
    """The `ChainWays` of a map.

    They are cached, so that choosing a way and taking it compile the circuit once.
    """
    return ChainWays(chain_for_fidelities(made.sequence_for(width)))
