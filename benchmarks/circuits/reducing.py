"""X, Y and Z on each qubit, by NumPy, from what a peer gives. The columns are in the order of ours."""

import functools

import numpy as np

PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
#: Qubits whose density matrix is made by one matrix product.
_GROUP = 4
#: A batch of this size stays in the cache.
_AMPLITUDES = 1 << 15


def of_densities(matrices) -> np.ndarray:
    """From the density matrix of each qubit, in each row."""
    return np.einsum("rqab,pba->rpq", np.asarray(matrices), PAULIS).real.reshape(len(matrices), -1)


@functools.cache
def _readers(qubits):
    """What takes the real and imaginary parts of a density matrix to each qubit's three expectations."""
    widened = [
        np.kron(np.kron(np.eye(1 << qubits - 1 - qubit), pauli), np.eye(1 << qubit))
        for pauli in PAULIS
        for qubit in range(qubits)
    ]
    return np.array(widened, np.complex64).reshape(3 * qubits, -1).view(np.float32).T.copy()


def of_states(states) -> np.ndarray:
    step = max(1, _AMPLITUDES // len(states[0]))
    batches = (np.asarray(states[row : row + step], np.complex64) for row in range(0, len(states), step))
    return np.concatenate([_of_batch(batch) for batch in batches])


def _of_batch(states):
    rows, qubits, parts = len(states), states.shape[1].bit_length() - 1, []
    for low in range(0, qubits, _GROUP):
        size = min(_GROUP, qubits - low)
        kets = states.reshape(rows, -1, 1 << size, 1 << low).swapaxes(1, 2).reshape(rows, 1 << size, -1)
        densities = (kets @ kets.conj().swapaxes(1, 2)).reshape(rows, -1)
        parts.append((densities.view(np.float32) @ _readers(size)).reshape(rows, 3, size))
    return np.concatenate(parts, axis=2).reshape(rows, -1)


def of_chain(gammas, lambdas) -> np.ndarray:
    """The density matrix of each qubit, from a matrix product state in Vidal's form."""
    weights, matrices = [np.ones(1), *lambdas, np.ones(1)], []
    for gamma, left, right in zip(gammas, weights, weights[1:], strict=False):
        ket = (np.asarray(gamma) * left[:, None] * right).reshape(2, -1)
        matrices.append(ket @ ket.conj().T)
    return np.array(matrices)
