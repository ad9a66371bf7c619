"""Joins a circuit's gates into blocks, each of which costs one sweep over the state.

Every gate mixes an amplitude with at most one other, whose index differs in the bits `flip`. So does any run of
gates that flip the same bits or none. Such a run is a block:

    new[i] = own[c] * old[i] + other[c] * old[i ^ flip]

Here c is the value of a few bits of i, the block's keys. A controlled gate joins a block by making its control a
key, and a diagonal gate joins any block that has room for its qubits.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.angle_table import AngleTable
from qdp.circuits.angles import Expression
from qdp.circuits.gates import GATES, Gate, GateSequence

#: More keys save sweeps, but each one doubles a block's coefficients. The kernels read exactly this many.
MAX_KEYS = 3
_IDENTITY = np.eye(2, dtype=np.complex128)
_NO_GATE = np.array([_IDENTITY, 0 * _IDENTITY, 0 * _IDENTITY])


class Factor(NamedTuple):
    """The 2 x 2 matrix terms[0] + cos(a) * terms[1] + sin(a) * terms[2]."""

    #: The index of the angle a in `Program.angles.slots`, or -1 for a matrix that is the same in every row.
    angle: int
    terms: NDArray[np.complex128]


class Branch(NamedTuple):
    """What a block does to a pair of amplitudes: a product of factors, of which the first acts first."""

    #: The value of the block's keys at each of the two amplitudes. The lowest key is the low bit.
    first: int
    second: int
    factors: list[Factor]


class Block(NamedTuple):
    """Gates that are applied in one sweep, to the amplitudes whose index has `wanted` in the bits `controls`.

    Each field but `branches` is a mask of qubits.
    """

    flip: int
    keys: int
    controls: int
    wanted: int
    branches: list[Branch]


@dataclass(frozen=True, eq=False)
class Program:
    qubits: int
    angles: AngleTable
    blocks: list[Block]
    #: A cache in which engines keep what they derive from the program, under keys of their choice.
    derived: dict[Any, Any] = field(default_factory=dict)


def bits(mask: int) -> Iterator[int]:
    """The positions of a mask's set bits, from the lowest."""
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def fuse(sequence: GateSequence) -> Program:
    runs = _join(without_swaps(sequence))
    gates = [gate for run in runs for gate in run.gates if _varies(gate)]
    scaled = [gate.angles[0] * GATES[gate.name].scale for gate in gates]
    table = AngleTable(scaled)
    # Gates with equal angles share one cosine and sine.
    table.slots, places = np.unique(table.slots, return_inverse=True)
    angles = iter(places.tolist())
    blocks = [_block(run, [next(angles) if _varies(gate) else -1 for gate in run.gates]) for run in runs]
    return Program(sequence.qubits, table, blocks)


def _varies(gate: Gate) -> bool:
    return bool(gate.angles) and isinstance(gate.angles[0], Expression)


def without_swaps(sequence: GateSequence) -> list[Gate]:
    """The circuit as gates of at most one angle each, with no uncontrolled swaps.

    Such a swap renames the qubits of the gates before it instead. Global phases are moved to the front.
    """
    places = list(range(sequence.qubits))
    gates: list[Gate] = []
    phases: list[Gate] = []
    for gate in reversed(sequence.gates):
        if gate.name == "swap" and not gate.controls:
            a, b = gate.qubits
            places[a], places[b] = places[b], places[a]
        elif not gate.all_qubits:
            phases.append(gate)
        elif gate.name != "id":
            gates.extend(reversed(gate.on(places).parts()))
    return (gates + phases)[::-1]


class _Run:
    """Gates that will be one block."""

    def __init__(self, gate: Gate) -> None:
        self.gates, self.controls = [gate], frozenset(gate.controls)
        targets = sum(1 << qubit for qubit in gate.qubits)
        self.flip = 0 if _is_diagonal(gate.name) else targets
        self.touched = sum(1 << qubit for qubit in gate.all_qubits) or 1

    def keys_with(self, other: "_Run") -> int:
        """The number of keys that the two runs would have as one, or too many if their flips clash."""
        if self.flip and other.flip and self.flip != other.flip:
            return MAX_KEYS + 1
        return (self.touched | other.touched).bit_count() - len(self.controls & other.controls)

    def extend(self, other: "_Run") -> None:
        self.gates += other.gates
        self.controls &= other.controls
        self.flip |= other.flip
        self.touched |= other.touched


@functools.cache
def _is_diagonal(name: str) -> bool:
    terms: Any = GATES[name].terms
    return not np.any(terms * (1 - np.eye(terms.shape[1])))


def _join(gates: list[Gate]) -> list[_Run]:
    """Gathers the gates into runs, each of which becomes a block.

    Two runs commute unless one flips a qubit that the other touches, so either may move to meet the other.
    """
    runs: dict[int, _Run] = {}
    last_touch: dict[int, int] = {}
    last_flip: dict[int, int] = {}

    def last_conflict(run: _Run) -> int:
        flips = (last_flip.get(qubit, -1) for qubit in bits(run.touched))
        return max(*flips, *(last_touch.get(qubit, -1) for qubit in bits(run.flip)), -1)

    for end, gate in enumerate(gates):
        new = _Run(gate)
        earliest, choices = last_conflict(new), []
        near = {
            last.get(qubit, -1) for qubit in bits(new.flip or new.touched) for last in (last_touch, last_flip)
        }
        for place in filter(runs.__contains__, near):
            keys = (run := runs[place]).keys_with(new)
            if keys <= MAX_KEYS and (place >= earliest or last_conflict(run) <= place):
                choices.append((keys, -place))
        place = -min(choices)[1] if choices else end
        if choices:
            runs[place].extend(new)
        if not choices or place < earliest:
            runs[end] = new = runs.pop(place, new)
            place = end
        for qubit in bits(new.touched):
            last_touch[qubit] = max(place, last_touch.get(qubit, -1))
        for qubit in bits(new.flip):
            last_flip[qubit] = place
    return list(runs.values())


def _block(run: _Run, angles: list[int]) -> Block:
    # A phase that has only controls needs one of them as its key.
    common = sorted(run.controls)[len(run.controls) == run.touched.bit_count() :]
    controls, wanted = sum(1 << qubit for qubit, _ in common), sum(value << qubit for qubit, value in common)
    keys = run.touched & ~controls
    pair = run.flip or keys & -keys
    indices = [0]
    for qubit in bits(keys):
        indices += [index | 1 << qubit for index in indices]
    branches = [
        Branch(c, indices.index(i ^ pair), _factors(run.gates, angles, wanted | i, wanted | i ^ pair))
        for c, i in enumerate(indices)
        if i < i ^ pair
    ]
    # Gates may undo each other's flips, as two cx do around an rz.
    flip = run.flip if run.flip and any(_may_mix(branch.factors) for branch in branches) else 0
    return Block(flip, keys, controls, wanted, branches)


def _factors(gates: list[Gate], angles: list[int], first: int, second: int) -> list[Factor]:
    """The factors that the gates apply to the amplitudes at the indices `first` and `second`.

    A constant matrix is multiplied into a neighbouring factor.
    """
    factors: list[Factor] = []
    constant = _IDENTITY
    for gate, angle in zip(gates, angles, strict=True):
        sides = _side(gate, first), _side(gate, second)
        if sides == (None, None):
            continue
        terms = _terms(gate.name, *sides)
        if angle >= 0:
            factors.append(Factor(angle, terms @ constant))
            constant = _IDENTITY
        elif gate.angles:
            value = float(gate.angles[0]) * GATES[gate.name].scale
            constant = (terms[0] + np.cos(value) * terms[1] + np.sin(value) * terms[2]) @ constant
        else:
            constant = terms[0] @ constant
    angle, terms = factors.pop() if factors else (-1, _NO_GATE)
    return [*factors, Factor(angle, constant @ terms)]


def _side(gate: Gate, index: int) -> int | None:
    """The row of the gate's matrix that an index belongs to, or None if its controls turn the gate off."""
    if any(index >> qubit & 1 != value for qubit, value in gate.controls):
        return None
    return sum((index >> qubit & 1) << place for place, qubit in enumerate(gate.qubits))


@functools.cache
def _terms(name: str, first: int | None, second: int | None) -> NDArray[np.complex128]:
    """A gate's terms on two rows of its matrix. A row is None where the controls turn the gate off."""
    whole: Any = GATES[name].terms
    terms = _NO_GATE.copy()
    for place, side in enumerate((first, second)):
        if side is not None:
            terms[:, place, place] = whole[:, side, side]
    if not _is_diagonal(name):
        terms[:, 0, 1], terms[:, 1, 0] = whole[:, first, second], whole[:, second, first]
    return terms


def _may_mix(factors: list[Factor]) -> bool:
    """Whether the product of the factors may have anything off its diagonal."""
    pattern = functools.reduce(np.matmul, (np.any(factor.terms, axis=0) for factor in reversed(factors)))
    return bool(pattern[0, 1] or pattern[1, 0])
