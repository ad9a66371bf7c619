"""The circuit and the rows of the dense benchmarks. The peers' process imports this too, and has no `qdp`."""

import numpy as np

from benchmarks.circuits.families import Instance, instance

#: It multiplies the features. Over their whole range nearly every value would be close to 0, and would test little.
BANDWIDTH = 0.1
#: Of the projected kernel.
GAMMA = 0.5


def circuit(qubits: int) -> Instance:
    return instance("hubregtsen", qubits)


def features(rows: int, qubits: int) -> np.ndarray:
    return BANDWIDTH * circuit(qubits).rows(rows)
