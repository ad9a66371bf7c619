"""Finds the last layer of commuting gates, which need not be applied to a matrix product state.

An observable is affected only by those gates of the layer that touch its own qubits. So those gates can be
applied to the observable instead, exactly, and the state is spared the entanglement of the whole layer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qdp.circuits.gates import Gate
from qdp.circuits.readout import Readout
from qdp.circuits.simplify import ANY_AXIS, axes

#: An observable on w qubits becomes about 4^w / 2 Pauli strings. So the split pays only if the observables
#: are short, and act on only a few different sets of qubits for each qubit of the circuit.
_MOST_FACTORS, _SUPPORTS_A_QUBIT = 2, 4


class Split(NamedTuple):
    """A circuit cut into three parts, which are applied in this order."""

    body: list[Gate]
    #: Gates on two qubits, which have the same axis on every qubit that they share.
    layer: list[Gate]
    #: Gates on one qubit.
    trailing: list[Gate]


def split_last_layer(qubits: int, gates: Sequence[Gate], readout: Readout) -> Split:
    """Splits the last layer off `simplified` gates. If that would not pay, the body is the whole circuit."""
    whole, supports = (
        Split(list(gates), [], []),
        {tuple(qubit for qubit, _ in pauli) for pauli in readout.paulis},
    )
    if not supports or max(map(len, supports)) > _MOST_FACTORS or len(supports) > _SUPPORTS_A_QUBIT * qubits:
        return whole
    # The axis of each qubit in the layer. It is ANY_AXIS once a gate of the body has come after.
    axis: dict[int, str] = {}
    split, crossings = Split([], [], []), np.zeros(qubits)
    for gate in reversed(gates):
        on = axes(gate)
        commutes = all(ANY_AXIS != along == axis.get(qubit, along) for qubit, along in on.items())
        if len(on) == 1 and (commutes or gate.qubits[0] not in axis):
            split.trailing.append(gate)
        elif len(on) == 2 and commutes:
            split.layer.append(gate)
            axis |= on
            crossings[min(on) : max(on)] += 1
        else:
            split.body.append(gate)
            axis |= dict.fromkeys(on, ANY_AXIS)
    # A layer that only doubles the bonds costs less than the strings would.
    return Split(*(part[::-1] for part in split)) if crossings.max() > 1 else whole
