"""Fixed matrices and states as gates, exact to rounding and with their global phase.

Qubit k is bit k of an index. The libraries' own methods aim at few two-qubit gates, and round small angles away to get
there. Here any number of controls is as good as none, so nothing needs to be rounded.
"""

import cmath
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.angles import Angle
from qdp.circuits.expansion import Group, check_gates
from qdp.circuits.gates import Controls, Gate
from qdp.errors import SpecError

#: A matrix on n qubits takes up to 4^n / 2 gates.
MAX_MATRIX_QUBITS = 8
#: How far a matrix may be from unitary, or a state from length 1. It admits values that were once float32.
TOLERANCE = 1e-5


def controls_at(qubits: Sequence[int], value: int) -> Controls:
    """Controls that hold where the qubits, with the first as the low bit, spell `value`."""
    return tuple((qubit, value >> place & 1) for place, qubit in enumerate(qubits))


def check_matrix_qubits(qubits: int) -> None:
    if qubits > MAX_MATRIX_QUBITS:
        raise SpecError(
            f"It needs a matrix on {qubits} qubits, and the limit is {MAX_MATRIX_QUBITS}. Write it as smaller gates."
        )


def unitary(matrix: Any) -> Group:
    """The gates of a unitary matrix.

    Rotations of two rows at a time clear the matrix below its diagonal, and the gates undo those rotations.
    The rows are in Gray code order. Neighbours then differ in one bit, so a rotation is one controlled gate.
    """
    qubits = len(matrix).bit_length() - 1
    check_matrix_qubits(qubits)
    order = [index ^ index >> 1 for index in range(1 << qubits)]
    rest = np.asarray(matrix, np.complex128)[np.ix_(order, order)]
    if not np.allclose(rest @ rest.conj().T, np.eye(len(rest)), rtol=0, atol=TOLERANCE):
        raise SpecError("Its matrix is not unitary.")
    rotations = []
    for column in range(len(rest) - 1):
        for row in range(len(rest) - 1, column, -1):
            upper, lower = rest[row - 1 : row + 1, column].tolist()
            if not lower:
                continue
            half, phase = math.atan2(abs(lower), abs(upper)), cmath.phase(lower) - cmath.phase(upper)
            cos, sin = math.cos(half), cmath.rect(math.sin(half), phase)
            pair = rest[row - 1 : row + 1, column:]
            pair[:] = np.array([[cos, sin.conjugate()], [-sin, cos]]) @ pair
            target = (order[row] ^ order[row - 1]).bit_length() - 1
            if order[row] < order[row - 1]:
                half, phase = -half, -phase
            controls = tuple((qubit, order[row] >> qubit & 1) for qubit in range(qubits) if qubit != target)
            rotations.append(Gate("u", (target,), (2 * half, phase, -phase), controls))
    return Group([diagonal(rest.diagonal()[np.argsort(order)]), *reversed(rotations)])


def diagonal(entries: Any) -> Group:
    entries = np.asarray(entries, np.complex128)
    if not np.allclose(abs(entries), 1, rtol=0, atol=TOLERANCE):
        raise SpecError("Its matrix is not unitary.")
    return phases(np.angle(entries).tolist())


def phases(angles: Sequence[Angle]) -> Group:
    """The gates that multiply amplitude i by exp(1j * angles[i])."""
    qubits = len(angles).bit_length() - 1

    def gates() -> Iterator[Gate]:
        yield Gate("gphase", (), (angles[0],))
        for index in range(1, len(angles)):
            # This gate turns every index that has the same bits as this one from the lowest set bit upwards.
            target = (index & -index).bit_length() - 1
            controls = controls_at(range(target + 1, qubits), index >> target + 1)
            yield Gate("p", (target,), (angles[index] - angles[index & index - 1],), controls)

    return Group(gate for gate in gates() if gate.angles != (0.0,))


def multiplexed(name: str, angles: Sequence[Angle], target: int, selectors: Sequence[int]) -> Group:
    """The gates that rotate the target by angles[i] where the selector qubits spell i in binary."""
    chosen = ((index, angle) for index, angle in enumerate(angles) if angle != 0.0)
    return Group(Gate(name, (target,), (angle,), controls_at(selectors, index)) for index, angle in chosen)


def preparation(amplitudes: Any) -> Group:
    """The gates that take |0...0> to the given state.

    From the highest qubit down, each qubit's rotations divide the weight that the qubits above it left.
    """
    state = np.asarray(amplitudes, np.complex128)
    check_gates(int(np.count_nonzero(state)))
    if not abs(np.linalg.norm(state) - 1) <= TOLERANCE:
        raise SpecError(f"Its state has length {np.linalg.norm(state):.6g}, and must have length 1.")
    qubits, layers = len(state).bit_length() - 1, []
    # The lowest qubit's rotations can give real amplitudes their signs.
    weights: NDArray[np.float64] = np.abs(state) if state.imag.any() else state.real
    for target in range(qubits):
        angles = 2 * np.arctan2(weights[1::2], weights[::2])
        layers.append(multiplexed("ry", angles.tolist(), target, range(target + 1, qubits)))
        weights = np.hypot(weights[::2], weights[1::2])
    turns = [phases(np.angle(state).tolist())] if state.imag.any() else []
    return Group([*reversed(layers), *turns])
