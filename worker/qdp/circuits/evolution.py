"""Pauli rotations and exact time evolution as gates."""

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.angles import Angle, Expression, apply
from qdp.circuits.expansion import Group
from qdp.circuits.fusion import bits
from qdp.circuits.gates import PAULIS, Gate
from qdp.circuits.synthesis import MAX_MATRIX_QUBITS, TOLERANCE, phases, unitary
from qdp.errors import SpecError

#: Qiskit's letters for the projectors on a Pauli's eigenstates. Each maps to that Pauli and to a bit, which
#: is 0 for the eigenvalue 1 and 1 for the eigenvalue -1.
_PROJECTORS = {"+": ("X", 0), "-": ("X", 1), "r": ("Y", 0), "l": ("Y", 1), "0": ("Z", 0), "1": ("Z", 1)}
#: The gate that turns a Pauli into Z.
_TO_Z = {"X": "h", "Y": "sx"}


class Term(NamedTuple):
    #: The Pauli or the projector on each qubit that has one.
    letters: Mapping[int, str]
    weight: Angle


def pauli_rotation(letters: Mapping[int, str], angle: Angle) -> Group:
    """The gates of exp(-1j * angle / 2 * P), where P is the product of the letters."""
    targets = [qubit for qubit, letter in letters.items() if letter in PAULIS]
    controls = tuple(
        (qubit, _PROJECTORS[letter][1]) for qubit, letter in letters.items() if letter in _PROJECTORS
    )
    word, turned = "".join(letters[qubit] for qubit in targets), [qubit for qubit, _ in controls]
    if not word:
        gate = Gate("gphase", (), (angle * -0.5,), controls)
    elif word in ("X", "Y", "Z", "XX", "YY", "ZZ"):
        gate = Gate(f"r{word.lower()}", tuple(targets), (angle,), controls)
    else:
        gate, turned = Gate("rzz", tuple(targets[-2:]), (angle,), controls), list(letters)
    change = [Gate(name, (qubit,)) for qubit in turned if (name := _TO_Z.get(_axis(letters[qubit])))]
    change += [Gate("x", (targets[-2],), (), ((qubit, 1),)) for qubit in targets[:-2]]
    return Group([*change, gate, Group(change, power=-1)])


def axis_rotation(x: Angle, y: Angle, z: Angle) -> Group:
    """The gates that rotate qubit 0 about the vector (x, y, z), by the vector's length."""
    across = x * x + y * y
    polar, azimuth = apply("arctan2", apply("sqrt", across), z), apply("arctan2", y, x)
    onto_axis = Gate("u", (0,), (polar, azimuth, 0.0))
    return Group([onto_axis.inverse(), Gate("rz", (0,), (apply("sqrt", across + z * z),)), onto_axis])


def spectral_evolution(values: NDArray[np.float64], vectors: NDArray[Any], time: Angle) -> Group:
    """The gates of exp(-1j * time * H), for the H that has these eigenvalues and columns of eigenvectors."""
    if not isinstance(time, Expression):
        return unitary(vectors * np.exp(-1j * time * values) @ vectors.conj().T)
    change = unitary(vectors)
    return Group([Group([change], power=-1), phases([time * -value for value in values.tolist()]), change])


def matrix_evolution(matrix: Any, time: Angle) -> Group:
    """The gates of exp(-1j * time * matrix), for a Hermitian matrix."""
    matrix = np.asarray(matrix, np.complex128)
    if not np.allclose(matrix, matrix.conj().T, rtol=TOLERANCE, atol=TOLERANCE):
        raise SpecError("It is not unitary, because its generator is not Hermitian.")
    values, vectors = np.linalg.eigh(matrix)
    return spectral_evolution(values, vectors, time)


def evolution(terms: Sequence[Term], time: Angle, cure: str) -> Group:
    """The gates of exp(-1j * time * H) for the sum H of the terms, exactly and with no product formula.

    `cure` is the advice that ends the error if the exact gates cannot be made.
    """
    clusters = _clusters([term for term in terms if term.weight != 0.0])
    return Group(_cluster_evolution(cluster, time, cure) for cluster in clusters)


def _cluster_evolution(terms: list[Term], time: Angle, cure: str) -> Group:
    if len(terms) == 1:
        return pauli_rotation(terms[0].letters, 2 * terms[0].weight * time)
    qubits = sorted({qubit for term in terms for qubit in term.letters})
    if any(isinstance(term.weight, Expression) for term in terms):
        if len(qubits) > 1:
            raise SpecError(f"Its terms do not commute, and their coefficients depend on features. {cure}")
        along = (sum((t.weight for t in terms if t.letters[qubits[0]] == axis), 0.0) for axis in "XYZ")
        return Group([axis_rotation(*(2 * weight * time for weight in along))], qubits)
    if len(qubits) > MAX_MATRIX_QUBITS:
        raise SpecError(
            f"Its terms do not commute, so its exact value needs a matrix on {len(qubits)} qubits, and the limit is "
            f"{MAX_MATRIX_QUBITS}. {cure}"
        )
    matrix = sum(
        term.weight * functools.reduce(np.kron, [_matrix(term.letters.get(qubit)) for qubit in qubits[::-1]])
        for term in terms
    )
    return Group([matrix_evolution(matrix, time)], qubits)


def _clusters(terms: Sequence[Term]) -> Iterator[list[Term]]:
    """Divides the terms so that any two from different clusters commute. Sets of terms are masks of bits."""
    along: dict[tuple[int, str], int] = collections.defaultdict(int)
    projecting: dict[int, int] = collections.defaultdict(int)
    for index, term in enumerate(terms):
        for qubit, letter in term.letters.items():
            along[qubit, _axis(letter)] |= 1 << index
            projecting[qubit] |= (letter in _PROJECTORS) << index

    def clashes(term: Term) -> int:
        """The mask of the terms that may not commute with `term`.

        Pauli strings commute if they differ on an even number of shared qubits. Where either term has a
        projector, any difference counts as a clash.
        """
        odd = projected = 0
        for qubit, letter in term.letters.items():
            differing = sum(along[qubit, axis] for axis in "XYZ" if axis != _axis(letter))
            odd ^= differing
            projected |= differing if letter in _PROJECTORS else differing & projecting[qubit]
        return odd | projected

    left = (1 << len(terms)) - 1
    while left:
        cluster, fresh = [], left & -left
        while fresh:
            left &= ~fresh
            cluster += (found := [terms[index] for index in bits(fresh)])
            fresh = left & functools.reduce(int.__or__, map(clashes, found))
        yield cluster


def _axis(letter: str) -> str:
    return letter if letter in PAULIS else _PROJECTORS[letter][0]


def _matrix(letter: str | None) -> NDArray[Any]:
    if letter in _PROJECTORS:
        axis, value = _PROJECTORS[letter]
        return np.asarray((np.eye(2) + (-1) ** value * PAULIS[axis]) / 2)
    return np.eye(2) if letter is None else PAULIS[letter]
