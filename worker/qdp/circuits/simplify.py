"""Rewrites a circuit that will only be measured, so that it shows which of its gates commute.

The result has the same state, up to a global phase. Each of its gates has at most one angle, and is either a
rotation of two qubits with no controls, or a gate on one qubit with any controls.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from qdp.circuits.angles import Expression
from qdp.circuits.fusion import without_swaps
from qdp.circuits.gates import GATES, PAULIS, Gate, GateSequence, inverse

#: The axis of a gate or an operator on a qubit where it commutes with no Pauli matrix.
ANY_AXIS = "*"
#: The gate that turns a rotation's axis to Z.
_TO_Z = {"rxx": "h", "ryy": "sx"}


def simplified(sequence: GateSequence) -> list[Gate]:
    """The circuit's gates, with neighbouring inverses dropped and each `cx; rz; cx` turned into `rzz`.

    Qiskit writes its feature maps with `cx; rz; cx`, and an OpenQASM program defines `rxx` and `ryy` with
    both patterns. Without the rewriting, no gate in a chain of such rotations commutes with the next.
    """
    kept: dict[int, Gate] = {}
    on_qubit: dict[int, list[int]] = defaultdict(list)

    def last(qubit: int, back: int = 1) -> int:
        return on_qubit[qubit][-back] if len(on_qubit[qubit]) >= back else -1

    def drop(place: int) -> Gate:
        for qubit in kept[place].all_qubits:
            on_qubit[qubit].pop()
        return kept.pop(place)

    for place, gate in enumerate(part for whole in without_swaps(sequence) for part in _parts(whole)):
        target = gate.qubits[0]
        before = kept.get(last(target))
        if before and _undoes(gate, before) and len({*map(last, gate.all_qubits)}) == 1:
            drop(last(target))
            continue
        if gate.name == "x" and before and before.name in ("rz", "p") and not before.controls:
            match gate.controls:
                case ((control, 1),) if last(control) == last(target, 2) and kept.get(last(control)) == gate:
                    gate = Gate("rzz", (control, target), drop(last(target)).angles)
                    drop(last(target))
        kept[place] = gate
        for qubit in gate.all_qubits:
            on_qubit[qubit].append(place)
    return list(kept.values())


def axes(gate: Gate) -> dict[int, str]:
    """For each qubit of a gate, the Pauli matrix there that commutes with the gate.

    Two gates commute if they have the same axis on every qubit that they share, and it is not `ANY_AXIS`.
    """
    return {qubit: "Z" for qubit, _ in gate.controls} | dict.fromkeys(gate.qubits, _axis(gate.name))


@functools.cache
def _axis(name: str) -> str:
    terms = GATES[name].terms
    assert terms is not None
    for letter, matrix in PAULIS.items():
        pauli = np.kron(np.eye(terms.shape[1] // 2), matrix)
        if np.allclose(terms @ pauli, pauli @ terms):
            return letter
    return ANY_AXIS


def _undoes(gate: Gate, before: Gate) -> bool:
    return not any(isinstance(angle, Expression) for angle in gate.angles) and gate.inverse() == before


def _parts(gate: Gate) -> Iterator[Gate]:
    if not gate.qubits:
        # A phase with controls is a phase gate on one of them.
        for qubit, value in gate.controls[:1]:
            flips = [Gate("x", (qubit,))] * (1 - value)
            yield from (*flips, Gate("p", (qubit,), gate.angles, gate.controls[1:]), *flips)
    elif len(gate.qubits) == 1 or not gate.controls:
        yield gate
    else:
        a, b = gate.qubits
        turns = [Gate(_TO_Z[gate.name], (qubit,)) for qubit in gate.qubits if gate.name in _TO_Z]
        around = [*turns, Gate("x", (b,), controls=((a, 1),))]
        middle = Gate("x", (a,), controls=((b, 1),)) if gate.name == "swap" else Gate("rz", (b,), gate.angles)
        yield from (*around, middle.controlled(gate.controls), *inverse(around))
