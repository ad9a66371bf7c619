"""The yardstick for the published runs: exact matrix product states from NumPy, and their overlaps from `baseline.c`.

Nothing here comes from `qdp`. States are complex128 arrays with the axes row, qubit, left bond, bit and right bond.
The first qubit's left bond and the last one's right bond are read at index 0.
"""

import ctypes
import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

#: The most rows that share a vector in `baseline.c`, and that vector's bytes.
GROUP, VECTOR_BYTES = 8, 64
IDENTITY, X = np.eye(2), np.array([[0.0, 1.0], [1.0, 0.0]])


def plus_states(rows: int, qubits: int) -> np.ndarray:
    return np.full((rows, qubits, 1, 2, 1), 0.5**0.5, np.complex128)


def rz(states: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """One angle for each row and qubit."""
    phases = np.exp(0.5j * angles)
    return states * np.stack([phases.conj(), phases], axis=-1)[:, :, None, :, None]


def ry(states: np.ndarray, angles: np.ndarray) -> np.ndarray:
    cos, sin = (function(angles / 2)[:, :, None, None] for function in (np.cos, np.sin))
    zero, one = states[:, :, :, 0], states[:, :, :, 1]
    return np.stack([cos * zero - sin * one, sin * zero + cos * one], axis=3)


def cx_chain(states: np.ndarray) -> np.ndarray:
    """CX from each qubit to the next, in turn. A qubit is flipped by its left bond, and its right bond is its bit."""
    rows, qubits = states.shape[:2]
    operators = np.zeros((qubits, 2, 2, 2, 2))
    for left, flip in enumerate((IDENTITY, X)):
        operators[:-1, left] = [np.diag(bit) @ flip for bit in IDENTITY]
        operators[-1, left, 0] = flip
    return _apply(np.broadcast_to(operators, (rows, *operators.shape)), states)


def rxx_chain(states: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """One angle for each row and pair of neighbours. A bond says whether its gate flips both its qubits."""
    halves = np.pad(angles / 2, ((0, 0), (0, 1)))
    weights = np.stack([np.cos(halves), -1j * np.sin(halves)], axis=-1)
    flips = np.array([[IDENTITY, X], [X, IDENTITY]])
    return _apply(weights[:, :, None, :, None, None] * flips, states)


def _apply(operators: np.ndarray, states: np.ndarray) -> np.ndarray:
    """The operators' axes are row, qubit, left bond, right bond, new bit and old bit. Every bond doubles."""
    rows, qubits, bond = states.shape[:3]
    grown = np.einsum("nqabst,nqltr->nqlasrb", operators, states, order="C")
    return grown.reshape(rows, qubits, 2 * bond, 2, 2 * bond)


def compiled(bond: int) -> Callable[[np.ndarray], np.ndarray]:
    """A function from states of this bond to a matrix whose lower triangle holds their fidelities."""
    compiler, source = shlex.split(os.environ.get("CC", "cc")), Path(__file__).with_suffix(".c")
    flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC", f"-DBOND={bond}"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*compiler, *flags, source, "-o", library := f"{folder}/baseline.so"], check=True)
        loaded = ctypes.CDLL(library)
    fill, group = loaded.fill_lower_triangle, ctypes.c_int.in_dll(loaded, "group").value
    array = np.ctypeslib.ndpointer(flags="C_CONTIGUOUS")
    fill.argtypes, fill.restype = [array, array, ctypes.c_size_t, ctypes.c_size_t, array], None

    def lower_triangle(states: np.ndarray) -> np.ndarray:
        rows, qubits = states.shape[:2]
        if rows % GROUP or states.shape[2:] != (bond, 2, bond):
            raise ValueError(
                f"Expected a multiple of {GROUP} states of bond {bond}, got the shape {states.shape}."
            )
        fill(states, _grouped(states, group), rows, qubits, matrix := np.zeros((rows, rows)))
        return matrix

    return lower_triangle


def _grouped(states: np.ndarray, group: int) -> np.ndarray:
    """The same numbers, with those of a group's rows side by side, on a vector's boundary."""
    numbers = states.view(np.float64).reshape(len(states) // group, group, -1).swapaxes(1, 2)
    room = np.empty(numbers.size + GROUP)
    start = -room.ctypes.data % VECTOR_BYTES // room.itemsize
    grouped = room[start : start + numbers.size].reshape(numbers.shape)
    grouped[...] = numbers
    return grouped
