"""Light cones: for each observable, the few gates and qubits that can change its value.

Going back from the end of the circuit, a gate belongs to a cone unless it commutes with what the observable has
become by then. More gates never harm, so neighbouring cones are merged where that is cheaper. Cones that differ only
in their angles are then one small circuit, whose features are those angles.
"""

import bisect
import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.angle_table import AngleTable
from qdp.circuits.angles import feature
from qdp.circuits.fusion import Program, fuse
from qdp.circuits.gates import Gate, GateSequence
from qdp.circuits.readout import Readout
from qdp.circuits.simplify import ANY_AXIS, axes

#: The axis into which each of these gates turns an operator's axis. Any other gate that fails to commute with
#: the operator leaves it with `ANY_AXIS`.
_TURNS = {name: dict(zip("XYZ", "ZYX" if name == "h" else "XYZ", strict=True)) for name in "hxyz"}


class Cone(NamedTuple):
    qubits: frozenset[int]
    #: The places of its gates in the circuit.
    gates: frozenset[int]
    #: The places of its observables in the readout.
    columns: tuple[int, ...]

    def merged(self, other: "Cone") -> "Cone":
        return Cone(self.qubits | other.qubits, self.gates | other.gates, self.columns + other.columns)


class ConeShape(NamedTuple):
    """The circuit that several cones have in common."""

    program: Program
    readout: Readout
    #: The slot of `Cones.angles` that gives each feature of each cone, with the shape (cones, features).
    slots: NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Cones:
    angles: AngleTable
    shapes: list[ConeShape]
    #: The place of each column among the values of all cones, which are laid out shape by shape and cone by cone.
    order: NDArray[np.intp]


class ConeFinder:
    """Finds and compiles the light cones of a readout, in gates that are `simplified`."""

    def __init__(self, gates: Sequence[Gate], readout: Readout) -> None:
        self._gates, self._readout, self._axes = gates, readout, [axes(gate) for gate in gates]
        self._on_qubit: dict[int, list[int]] = defaultdict(list)
        for place, on in enumerate(self._axes):
            for qubit in on:
                self._on_qubit[qubit].append(place)

    def each(self) -> Iterator[Cone]:
        """The cone of each set of qubits that observables act on, in the order of the qubits."""
        columns: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for column, pauli in enumerate(self._readout.paulis):
            columns[tuple(qubit for qubit, _ in pauli)].append(column)
        for support in sorted(columns):
            yield self._cone(columns[support])
        if self._readout.marginal:
            yield self.of_all()

    def of_all(self) -> Cone:
        """One cone for the whole readout."""
        return self._cone(range(self._readout.width))

    def circuit_of(self, cone: Cone) -> tuple[list[Gate], Readout]:
        """A cone's gates and its part of the readout, with its qubits numbered from 0."""
        places = {qubit: place for place, qubit in enumerate(sorted(cone.qubits))}
        readout = self._readout
        if readout.paulis:
            readout = Readout(tuple(readout.paulis[column] for column in cone.columns))
        return [self._gates[place].on(places) for place in sorted(cone.gates)], readout.on(places)

    def compiled(self, cones: Iterable[Cone]) -> Cones:
        turning = [place for place, gate in enumerate(self._gates) if gate.angles]
        table = AngleTable([self._gates[place].angles[0] for place in turning])
        slot_of = dict(zip(turning, table.slots.tolist(), strict=True))
        alike: dict[tuple[Any, ...], tuple[list[Gate], list[Cone]]] = {}
        for cone in cones:
            gates, readout = self.circuit_of(cone)
            key = len(cone.qubits), readout, *((gate.name, gate.qubits, gate.controls) for gate in gates)
            alike.setdefault(key, (gates, []))[1].append(cone)
        shapes = []
        for (qubits, readout, *_), (gates, members) in alike.items():
            slots = [[slot_of[place] for place in sorted(cone.gates) if place in slot_of] for cone in members]
            shapes.append(_shape(qubits, gates, readout, np.array(slots, np.intp)))
        columns = [column for _, members in alike.values() for cone in members for column in cone.columns]
        return Cones(table, shapes, np.argsort(columns))

    def _cone(self, columns: Sequence[int]) -> Cone:
        """The cone of the observables in `columns`, found by walking back from the end of the circuit.

        `axis` holds, for each qubit of the cone, the one Pauli matrix that the operator may have there.
        """
        axis = dict.fromkeys(self._readout.marginal, "Z")
        for column in columns if self._readout.paulis else ():
            _join(axis, dict(self._readout.paulis[column]))
        found: list[int] = []
        latest: list[tuple[int, int]] = []

        def look_before(place: int, qubit: int) -> None:
            if count := bisect.bisect_left(places := self._on_qubit[qubit], place):
                heapq.heappush(latest, (-places[count - 1], qubit))

        for qubit in axis:
            look_before(len(self._gates), qubit)
        while latest:
            place = -latest[0][0]
            while latest and latest[0][0] == -place:
                heapq.heappop(latest)
            gate, on = self._gates[place], self._axes[place]
            if any(q in axis and (axis[q] != along or along == ANY_AXIS) for q, along in on.items()):
                found.append(place)
                if gate.name in _TURNS and not gate.controls:
                    axis[gate.qubits[0]] = _TURNS[gate.name].get(axis[gate.qubits[0]], ANY_AXIS)
                else:
                    _join(axis, on)
            for qubit in on.keys() & axis.keys():
                look_before(place, qubit)
        return Cone(frozenset(axis), frozenset(found), tuple(columns))


def merged_cones(cones: Iterable[Cone], cost: Callable[[Cone], float]) -> list[Cone]:
    """Merges each cone into the one before it, unless the two cost less apart."""
    merged: list[Cone] = []
    for cone in cones:
        if merged and cost(both := merged[-1].merged(cone)) <= cost(merged[-1]) + cost(cone):
            merged[-1] = both
        else:
            merged.append(cone)
    return merged


def _join(axis: dict[int, str], more: Mapping[int, str]) -> None:
    for qubit, along in more.items():
        axis[qubit] = along if axis.get(qubit, along) == along else ANY_AXIS


def _shape(qubits: int, gates: list[Gate], readout: Readout, slots: NDArray[np.intp]) -> ConeShape:
    """The common circuit of cones that differ only in their angles, made from the first cone's `gates`.

    Gates whose angles are equal within every cone share a feature. A constant angle that is the same in all
    the cones stays a constant.
    """
    features: dict[tuple[int, ...], int] = {}
    by_gate, shared = map(tuple, slots.T.tolist()), []
    for gate in gates:
        if gate.angles and (len({*(given := next(by_gate))}) > 1 or not isinstance(gate.angles[0], float)):
            gate = gate._replace(angles=(feature(features.setdefault(given, len(features))),))
        shared.append(gate)
    wanted = np.array(list(features), np.intp).reshape(len(features), len(slots))
    return ConeShape(
        fuse(GateSequence(qubits, len(features), shared)), readout, np.ascontiguousarray(wanted.T)
    )
