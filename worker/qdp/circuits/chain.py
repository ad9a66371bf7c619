"""Compiles a circuit into the steps that a matrix product state takes, with the qubits as a chain of sites.

A step is one product of one-qubit matrices, or the sum of two such products. A sum doubles each bond between its
first site and its last, however far apart those are, so no swaps are needed. All the commuting gates that one qubit
shares with others are one step: for each of that qubit's two values along their axis, they act on the others apart.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.angle_table import AngleTable
from qdp.circuits.angles import Expression
from qdp.circuits.fusion import Factor
from qdp.circuits.gates import GATES, PAULIS, Gate, GateSequence
from qdp.circuits.last_layer import split_last_layer
from qdp.circuits.readout import Readout
from qdp.circuits.simplify import ANY_AXIS, axes, simplified

Terms = NDArray[np.complex128]
_IDENTITY = np.eye(2, dtype=np.complex128)


class Step(NamedTuple):
    first: int
    last: int
    #: The factors on each site that the step touches, in the order in which they act. Their terms have the
    #: shape (3, products, 2, 2).
    factors: dict[int, list[Factor]]


class LastLayer(NamedTuple):
    """A circuit's last layer of commuting two-site gates, and the one-site gates that follow the layer."""

    axes: dict[int, str]
    #: For each site, the factors that its gates put on the other sites, as in a step.
    fans: dict[int, dict[int, list[Factor]]]
    trailing: dict[int, list[Factor]]


@dataclass(frozen=True, eq=False)
class Chain:
    qubits: int
    angles: AngleTable
    #: The factor by which each angle is multiplied before its cosine and sine are taken.
    scales: NDArray[np.float64]
    steps: list[Step]
    #: The gates after the steps, which are applied to the observables instead of the state. None if no layer
    #: was split off.
    last_layer: LastLayer | None
    readout: Readout


def chain_of(qubits: int, gates: Sequence[Gate], readout: Readout) -> Chain:
    """Compiles gates that are `simplified`, and their readout, into a chain."""
    body, layer, trailing = split_last_layer(qubits, gates, readout)
    ordered = [*body, *layer, *trailing]
    counts = itertools.accumulate(len(gate.angles) for gate in ordered)
    # The place of each gate's angle in the table.
    angles = [count - 1 if gate.angles else -1 for gate, count in zip(ordered, counts, strict=True)]
    table = AngleTable([angle for gate in ordered for angle in gate.angles])
    scales = np.array([GATES[gate.name].scale for gate in ordered if gate.angles])
    last = _last_layer([*layer, *trailing], angles[len(body) :]) if layer else None
    return Chain(qubits, table, scales, _steps(body, angles), last, readout)


def chain_for_fidelities(sequence: GateSequence) -> Chain:
    """A chain whose states have the same fidelities with each other as the circuit's. It has nothing to read out.

    A gate that depends on no feature, and commutes with all that is kept after it, acts last on both states of a
    pair. So it cancels, and is left out. The sites are numbered as the circuit's source numbers its qubits.
    """
    kept: list[Gate] = []
    axis: dict[int, str] = {}
    for gate in reversed(simplified(sequence)):
        on = axes(gate)
        is_last = all(qubit not in axis or ANY_AXIS != along == axis[qubit] for qubit, along in on.items())
        if not is_last or any(isinstance(angle, Expression) for angle in gate.angles):
            kept.append(gate.on(range(sequence.qubits)[::-1]) if sequence.high_bit_first else gate)
            axis |= {
                qubit: along if axis.get(qubit, along) == along else ANY_AXIS for qubit, along in on.items()
            }
    return chain_of(sequence.qubits, kept[::-1], Readout())


def _steps(gates: list[Gate], angles: list[int]) -> list[Step]:
    joined: dict[tuple[int, int, int], dict[int, list[Factor]]] = {}
    for place, (gate, level, angle) in enumerate(zip(gates, _levels(gates), angles, strict=False)):
        sites, target = gate.all_qubits, gate.qubits[0]
        if len(sites) == 1:
            factors = joined.setdefault((level, target, -1), {target: []})
            factors[target].append(Factor(angle, _terms(gate.name)[:, None]))
        elif len(sites) == 2:
            pivot, axis = min(pair for pair in axes(gate).items() if pair[1] != ANY_AXIS)
            _add_to_fan(
                joined.setdefault((level, pivot, -1), {pivot: [Factor(-1, projectors(axis))]}),
                gate,
                angle,
                pivot,
            )
        else:
            # The identity, plus the gate's difference from it wherever the controls hold.
            nothing = _fixed(_IDENTITY)
            change = np.concatenate([nothing, _terms(gate.name)[:, None] - nothing], axis=1)
            joined[level, target, place] = {target: [Factor(angle, change)]} | {
                qubit: [Factor(-1, _fixed(_IDENTITY, np.diag([1 - value, value])))]
                for qubit, value in gate.controls
            }
    return _from_the_left([(key[0], Step(min(on), max(on), on)) for key, on in sorted(joined.items())])


def _last_layer(gates: list[Gate], angles: list[int]) -> LastLayer:
    layer = LastLayer({}, {}, {})
    for gate, angle in zip(gates, angles, strict=True):
        if len(gate.all_qubits) == 1:
            layer.trailing.setdefault(gate.qubits[0], []).append(Factor(angle, _terms(gate.name)[:, None]))
            continue
        layer.axes.update(axes(gate))
        for pivot in gate.all_qubits:
            _add_to_fan(layer.fans.setdefault(pivot, {}), gate, angle, pivot)
    return layer


def _add_to_fan(fan: dict[int, list[Factor]], gate: Gate, angle: int, pivot: int) -> None:
    """Adds to `fan` what a two-qubit gate does to its other qubit, for each value of `pivot` on its axis."""
    values, side = tuple(value for _, value in gate.controls), gate.all_qubits.index(pivot)
    factor = Factor(angle, _branches(gate.name, values, side, axes(gate)[pivot]))
    fan.setdefault(gate.all_qubits[1 - side], []).append(factor)


def _levels(gates: Sequence[Gate]) -> list[int]:
    """A level for each gate, such that the gates may be applied level by level.

    Gates on one qubit have even levels. The others have odd levels, and the gates of one odd level commute.
    """
    axis: dict[int, str] = {}
    # For each qubit, the least level for another gate along its present axis, and the highest level in use.
    floor: dict[int, int] = defaultdict(int)
    top: dict[int, int] = defaultdict(int)
    levels = []
    for gate in gates:
        on = axes(gate)
        turned = [qubit for qubit, along in on.items() if along == ANY_AXIS or along != axis.get(qubit)]
        if len(on) == 1:
            level = top[gate.qubits[0]] + top[gate.qubits[0]] % 2
        else:
            level = max(top[qubit] + 1 if qubit in turned else floor[qubit] for qubit in on) | 1
        for qubit in turned:
            axis[qubit], floor[qubit] = on[qubit], level if len(on) == 1 else top[qubit] + 1
        for qubit in on:
            top[qubit] = max(top[qubit], level)
        levels.append(level)
    return levels


def _from_the_left(steps: list[tuple[int, Step]]) -> list[Step]:
    """Orders the steps so that each comes as soon as the sites that it waits for have been reached.

    So the left end of the chain goes through the whole circuit first, and a circuit whose bonds grow too large
    fails there, before any work has been spent on the rest.
    """
    reached: dict[int, int] = defaultdict(int)
    ranked: list[tuple[int, Step]] = []
    for _, level in itertools.groupby(steps, lambda pair: pair[0]):
        start = len(ranked)
        ranked += [(max(step.last, *(reached[site] for site in step.factors)), step) for _, step in level]
        for reach, step in ranked[start:]:
            for site in step.factors:
                reached[site] = max(reached[site], reach)
    return [step for _, step in sorted(ranked, key=lambda pair: pair[0])]


def _terms(name: str) -> Terms:
    return np.asarray(GATES[name].terms, np.complex128)


def _fixed(*matrices: NDArray[np.generic]) -> Terms:
    terms = np.zeros((3, len(matrices), 2, 2), np.complex128)
    terms[0] = matrices
    return terms


@functools.cache
def projectors(axis: str) -> Terms:
    return _fixed(*((_IDENTITY + sign * PAULIS[axis]) / 2 for sign in (1, -1)))


@functools.cache
def _branches(name: str, controls: tuple[int, ...], side: int, axis: str) -> Terms:
    """What a two-qubit gate does to one qubit, for each value of the other qubit along `axis`.

    `side` is the position of that other qubit among the gate's qubits, 0 or 1.
    """
    whole = _terms(name)
    for value in controls:
        on = np.diag([1 - value, value])
        whole = np.kron(whole, on) + np.kron(_fixed(_IDENTITY)[:, 0], _IDENTITY - on)
    # The gate's first qubit, which is its control if it has one, is the low bit.
    traced: Terms = np.einsum(
        ("taibj,sji->tsab", "tiajb,sji->tsab")[side], whole.reshape(3, 2, 2, 2, 2), projectors(axis)[0]
    )
    return traced
