"""The fidelities among given state vectors, against NumPy's product of the whole matrix."""

from typing import NamedTuple

import numpy as np

import qdp
from benchmarks.matrices import hubregtsen
from benchmarks.measure import by_turns, require_same_values

#: Rows and qubits.
SIZES = ((4000, 8), (3000, 10), (2000, 12))
#: The states' type, and how near our values must be to NumPy's.
PRECISIONS = {"double": ("complex128", 1e-12), "single": ("complex64", 2e-5)}
ROUNDS = 3


class Times(NamedTuple):
    ours: float
    product: float
    with_modulus: float


def measure(rows: int, qubits: int, precision: str) -> Times:
    dtype, limit = PRECISIONS[precision]
    circuit = qdp.Circuit.from_qasm(hubregtsen.circuit(qubits).qasm())
    states = qdp.encode(hubregtsen.features(rows, qubits), circuit, dtype=dtype)
    conjugates = states.conj()

    def ours():
        return qdp.kernel(states, precision=precision, device="cpu")

    def product():
        return conjugates @ states.T

    def with_modulus():
        moduli = np.abs(product())
        return np.square(moduli, out=moduli)

    require_same_values(ours(), with_modulus(), limit, f"We and NumPy, at {qubits} qubits in {dtype},")
    works = {"ours": ours, "product": product, "with_modulus": with_modulus}
    return Times(**by_turns(works, ROUNDS, warm=False))
