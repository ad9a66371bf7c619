"""The three ways to measure a feature map, and the choice among them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import NDArray

from qdp.circuits.chain import Chain, chain_of
from qdp.circuits.cones import Cone, ConeFinder, Cones, merged_cones
from qdp.circuits.readout import Readout
from qdp.circuits.simplify import simplified
from qdp.engines.mps import Limits
from qdp.errors import SpecError, counted
from qdp.format.plan import Simulation, Way
from qdp.maps import Circuit, FeatureMap
from qdp.maps.recipes import PhaseCircuit, WholeState
from qdp.results import costs
from qdp.results.trial import SLOW, finding_of, problem_of, try_rows
from qdp.spec.measure import Measure, Simulator
from qdp.spec.methods import ITEM_SIZE, MAX_QUBITS

#: If the whole state takes fewer nanoseconds than this for a row, nothing cheaper is searched for.
_QUICK = 2_000
#: A matrix product state takes at least about this many nanoseconds for each gate.
_A_STEP = 1_000
#: The gates of all light cones together, past which even finding the cones would take minutes.
_MOST_CONE_GATES = 4_000_000


class _Survey(NamedTuple):
    """What can be decided from the circuit alone, before any row is tried."""

    #: The way to take, if no trial is needed.
    settled: Simulation | None
    #: The cheaper of the whole state and the light cones. If neither will do, `obstacle` says why.
    dense: Simulation | None = None
    obstacle: str = ""
    #: The way of truncated matrix product states, if they are the cheapest even at their worst and no row can
    #: be bad.
    sure: Simulation | None = None


class Ways:
    """The ways to measure one feature map.

    Each way is worked out when it is first asked for, and then kept.
    """

    def __init__(self, made: FeatureMap, width: int, measure: Measure, is_reversed: bool = False) -> None:
        """Rows have `width` features. `is_reversed` says that `reverseQubits` has turned the map round."""
        self.feature_map, self._width, self._measure, self._is_reversed = made, width, measure, is_reversed
        self._surveys: dict[tuple[Simulator, str], _Survey] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would walk the gates' angles by recursion.
        return Ways, (self.feature_map, self._width, self._measure, self._is_reversed)

    @cached_property
    def readout(self) -> Readout:
        """What is to be measured, with the qubits numbered as the engines number them.

        The job numbers qubits as the map's source does, and orders outcomes as the source orders its
        amplitudes.
        """
        made, measure = self.feature_map, self._measure
        marginal = (measure.probabilities or [])[:: -1 if made.high_bit_first != self._is_reversed else 1]
        readout = Readout(tuple(measure.paulis(made.qubits)), tuple(marginal))
        return readout.on(range(made.qubits)[:: -1 if made.high_bit_first else 1])

    def compiled(self, way: Way) -> WholeState | Cones | Chain:
        if way == "state":
            return WholeState(self.feature_map.recipe, self.feature_map.qubits, self.readout)
        return self._compiled_cones if way == "cones" else self._bonds.chain

    def choose(
        self,
        simulator: Simulator,
        dtype: str,
        sample: Callable[[], NDArray[Any]],
        on_bad_row: str | None = None,
    ) -> Simulation:
        """Choose the cheapest exact way, or else a way that truncates. Raises a SpecError if there is none.

        `sample` returns a few good rows, and is called only where the circuit alone does not settle the
        choice. `on_bad_row` is a job's policy, and None outside a job. Only a job tries rows for a way that
        is sure to work, since it needs the way's cost to size its shards.
        """
        if (key := (simulator, dtype)) not in self._surveys:
            self._surveys[key] = self._survey(simulator, 2 * ITEM_SIZE[dtype])
        settled, dense, obstacle, sure = self._surveys[key]
        if settled := settled or (None if on_bad_row else sure):
            return settled
        trial = try_rows(self._bonds, sample(), Limits(simulator.tolerance, simulator.max_bond))
        problem, bond = (
            problem_of(trial, simulator, on_bad_row == "skip"),
            min(trial.expected, simulator.max_bond),
        )
        if problem and not dense:
            raise SpecError(" ".join(filter(None, ["No way can measure this map.", obstacle, problem])))
        chain = self._as_chain(bond, simulator.tolerance, finding_of(trial), obstacle)
        if dense and (problem or trial.failed or dense.nanoseconds <= chain.nanoseconds):
            return dense
        return chain

    def _survey(self, simulator: Simulator, item_size: int) -> _Survey:
        has_gates = not self.feature_map.normalizes
        if simulator.type == "mps" and not has_gates:
            raise SpecError("simulator.type: amplitude has no gates, and so no matrix product state.")
        dense, obstacle = (None, "") if simulator.type == "mps" else self._dense(item_size)
        if simulator.type == "dense" and not dense:
            raise SpecError(f"simulator.type: dense cannot do this job. {obstacle} Use auto or mps.")
        if dense and (
            simulator.type == "dense" or not has_gates or dense.nanoseconds < _A_STEP * self._gates
        ):
            return _Survey(dense)
        exact = [dense] if dense else []
        if (bond := int(self._bonds.exact.max(initial=1))) <= simulator.max_bond:
            # Only a job that asks for matrix product states has them truncated when it need not.
            tolerance = simulator.tolerance if simulator.type == "mps" else 0
            exact.append(
                self._as_chain(bond, tolerance, f"no row needs a bond larger than {bond:,}", obstacle)
            )
        best = min(exact, key=lambda way: way.nanoseconds, default=None)
        if best and best.nanoseconds < SLOW:
            return _Survey(best)
        sure = (
            best.model_copy(update={"tolerance": simulator.tolerance}) if best and best is not dense else None
        )
        return _Survey(None, dense, obstacle, sure)

    def _dense(self, item_size: int) -> tuple[Simulation | None, str]:
        """The cheaper of the whole state and the light cones, or else why there is neither."""
        qubits, obstacle = self.feature_map.qubits, "they are not worth a search"
        if self._state_cost >= _QUICK and not self.feature_map.normalizes:
            obstacle = self._obstacle_to_cones()
        if not obstacle and (cost := sum(map(self._cone_cost, cones := self._cones))) < self._state_cost:
            widest = max(len(cone.qubits) for cone in cones)
            reason = f"all that is measured lies in {counted(len(cones), 'cone')} of at most {counted(widest, 'qubit')}"
            return Simulation(
                way="cones", reason=reason, nanoseconds=int(cost), memory=item_size << widest
            ), ""
        if qubits > MAX_QUBITS:
            return None, f"A state vector can have {MAX_QUBITS} qubits, not {qubits:,}, and {obstacle}."
        reason = f"light cones would save nothing on {counted(qubits, 'qubit')}"
        reason = "amplitude has no gates" if self.feature_map.normalizes else reason
        cost, memory = int(self._state_cost), item_size << qubits
        return Simulation(way="state", reason=reason, nanoseconds=cost, memory=memory), ""

    def _as_chain(self, bond: float, tolerance: float, reason: str, obstacle: str) -> Simulation:
        return Simulation(
            way="mps",
            reason=f"{reason}. {obstacle}".rstrip(". "),
            nanoseconds=int(self._bonds.nanoseconds(bond)),
            memory=self._bonds.memory(bond),
            tolerance=tolerance,
        )

    @cached_property
    def _gates(self) -> int:
        """The number of gates in the map.

        For a named method's own kernel, it is the number that would cost as much.
        """
        if isinstance(self.feature_map, Circuit) or self.feature_map.qubits > MAX_QUBITS:
            return len(self.feature_map.sequence_for(self._width).gates)
        recipe = self.feature_map.recipe
        return 4 * self.feature_map.qubits * recipe.reps if isinstance(recipe, PhaseCircuit) else 8

    @cached_property
    def _state_cost(self) -> float:
        if self.feature_map.qubits > MAX_QUBITS:
            return float("inf")
        return costs.of_state(self.feature_map.qubits, self._gates, self.readout.width, self.readout)

    @cached_property
    def _finder(self) -> ConeFinder:
        return ConeFinder(simplified(self.feature_map.sequence_for(self._width)), self.readout)

    def _cone_cost(self, cone: Cone) -> float:
        return costs.of_cone(cone, self.readout) if len(cone.qubits) <= MAX_QUBITS else float("inf")

    def _obstacle_to_cones(self) -> str:
        """The reason why light cones will not do, or "" if they will.

        The search ends as soon as it finds a reason.
        """
        found, gates, cost = [], 0, 0.0
        for cone in self._finder.each():
            found.append(cone)
            gates, cost = gates + len(cone.gates), cost + self._cone_cost(cone)
            if len(cone.qubits) > MAX_QUBITS:
                return f"the light cone of one observable has more than {MAX_QUBITS}"
            if gates > _MOST_CONE_GATES:
                return f"the light cones have more than {_MOST_CONE_GATES:,} gates in all"
            if cost > 4 * self._state_cost:  # Merging seldom saves more than that.
                return "the whole state is cheaper"
        self._cones = merged_cones(found, self._cone_cost)
        return ""

    @cached_property
    def _cones(self) -> list[Cone]:
        return merged_cones(self._finder.each(), self._cone_cost)

    @cached_property
    def _compiled_cones(self) -> Cones:
        return self._finder.compiled(self._cones)

    @cached_property
    def _bonds(self) -> costs.Bonds:
        """The map's chain with its bonds.

        Gates and qubits that no observable depends on are left out of the chain.
        """
        cone = self._finder.of_all()
        return costs.Bonds(chain_of(len(cone.qubits), *self._finder.circuit_of(cone)))
