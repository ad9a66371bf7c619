"""A plain simulator, one gate at a time, and random circuits over every gate."""

import numpy as np

from qdp.circuits.angles import OPERATIONS, Expression, feature, in_order
from qdp.circuits.gates import GATES, PAULIS, Gate, GateSequence
from qdp.circuits.readout import Readout


def states(sequence, x):
    """The state of each row of `x`, in complex128."""
    x = np.atleast_2d(np.asarray(x, np.float64))
    gates = [part for gate in sequence.gates for part in gate.parts()]
    known = {}

    def value(angle):
        return known[id(angle)] if isinstance(angle, Expression) else np.full(len(x), angle)

    for node in in_order(angle for gate in gates for angle in gate.angles):
        is_feature = node.operation == "feature"
        known[id(node)] = (
            x[:, node.feature] if is_feature else OPERATIONS[node.operation](*map(value, node.arguments))
        )

    index = np.arange(1 << sequence.qubits)
    state = np.zeros((len(x), len(index)), np.complex128)
    state[:, 0] = 1
    for gate in gates:
        kind = GATES[gate.name]
        angle = value(gate.angles[0] if gate.angles else 0.0) * kind.scale
        matrix = np.tensordot(np.stack([np.ones(len(x)), np.cos(angle), np.sin(angle)], 1), kind.terms, 1)
        chosen = np.ones(len(index), bool)
        for qubit, wanted in (*gate.controls, *((qubit, 0) for qubit in gate.qubits)):
            chosen &= index >> qubit & 1 == wanted
        offsets = [sum((k >> j & 1) << q for j, q in enumerate(gate.qubits)) for k in range(1 << kind.qubits)]
        places = np.array(offsets)[:, None] + index[chosen]
        state[:, places] = matrix @ state[:, places]
    return state


def random_sequence(seed, qubits, count, features=3):
    """Gates of every kind, with and without controls, whose angles are numbers or expressions."""
    rng = np.random.default_rng(seed)
    x = [feature(k) for k in range(features)]

    def angle():
        a, b, w = x[rng.integers(features)], x[rng.integers(features)], float(rng.uniform(-3, 3))
        return (w, a, w * a, (np.pi - a) * (np.pi - b), a.sin() + w, b.arctan() / 2)[rng.integers(6)]

    names = [name for name, kind in GATES.items() if kind.qubits <= qubits]
    gates = [Gate("ry", (int(qubit),), (angle(),)) for qubit in rng.permutation(qubits) if rng.random() < 0.7]
    for name in rng.choice(names, count).tolist():
        kind, order = GATES[name], rng.permutation(qubits).tolist()
        controls = order[kind.qubits :][: rng.choice([0, 0, 0, 0, 1, 1, 2, 5])]
        angles = tuple(angle() for _ in range(kind.angles))
        controls = tuple((qubit, int(rng.random() < 0.7)) for qubit in controls)
        gates.append(Gate(name, tuple(order[: kind.qubits]), angles, controls))
    return GateSequence(qubits, features, gates)


def values(states, readout):
    """A readout of states, by applying each Pauli matrix in turn."""
    qubits = states.shape[1].bit_length() - 1
    if readout.marginal:
        outcomes = sum((np.arange(1 << qubits) >> qubit & 1) << k for k, qubit in enumerate(readout.marginal))
        return np.array([np.bincount(outcomes, abs(state) ** 2, readout.width) for state in states])
    columns = []
    for pauli in readout.paulis:
        applied = states
        for qubit, letter in pauli:
            applied = np.einsum(
                "ab,rhbl->rhal", PAULIS[letter], applied.reshape(len(states), -1, 2, 1 << qubit)
            )
        columns.append(np.vecdot(states, applied.reshape(states.shape)).real)
    return np.transpose(columns)


def random_readouts(seed, qubits, strings=12):
    """X, Y and Z on every qubit with some longer strings, and then a marginal."""
    rng = np.random.default_rng(seed)

    def some_qubits(most=qubits):
        return rng.permutation(qubits)[: rng.integers(1, most + 1)].tolist()

    paulis = [((qubit, letter),) for letter in "XYZ" for qubit in range(qubits)]
    for letters in ["XYZ"] * strings + ["Z"] * 3:
        paulis.append(tuple((qubit, str(rng.choice([*letters]))) for qubit in sorted(some_qubits())))
    return Readout(tuple(paulis)), Readout(marginal=tuple(some_qubits(min(qubits, 8))))


def local_sequence(seed, qubits, layers, reach=1, features=3, scale=1.0):
    """Layers of rotations, and of gates of several kinds between qubits that are at most `reach` apart."""
    rng, x, gates = np.random.default_rng(seed), [feature(k) for k in range(features)], []
    for layer in range(layers):
        for qubit in range(qubits):
            angles = (x[qubit % features] * rng.uniform(-2, 2), rng.uniform(-3, 3), rng.uniform(-3, 3))
            gates.append(Gate("u", (qubit,), angles))
        for first in range(layer % 2, qubits - 1, 2):
            a, b = rng.permutation([first, min(qubits - 1, first + rng.integers(1, reach + 1))]).tolist()
            name, angle = (
                str(rng.choice(["rxx", "ryy", "rzz", "ry", "p"])),
                (scale * x[rng.integers(features)],),
            )
            gates.append(Gate(name, (a, b), angle) if len(name) == 3 else Gate(name, (a,), angle, ((b, 1),)))
    return GateSequence(qubits, features, gates)
