"""The circuits that are too wide for a state vector, each as a peer takes it and as `qdp.measure` does."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import qdp
from benchmarks.circuits.families import DEFINITIONS, Gate, Instance, instance

QUBITS = 100
#: How far apart the qubits of a pair may be in the hard circuit.
REACH = 6


@dataclass(frozen=True)
class Wide:
    #: Its gates take `inputs(x)` for their features, since an angle may be a product of two.
    gates: Instance
    inputs: Callable[[np.ndarray], np.ndarray]
    #: Features lie between these.
    limits: tuple[float, float]
    method: str | qdp.Circuit
    options: dict[str, str] = field(default_factory=dict)

    @property
    def qubits(self) -> int:
        return self.gates.qubits

    def rows(self, count: int) -> np.ndarray:
        """Seeded features. The first rows are the same for every count."""
        return np.random.default_rng(1).uniform(*self.limits, (count, self.qubits))


def _layer(n, name, pairs, scale):
    """RZ(2 x) on each qubit, then a gate on each pair, which takes that pair's product."""
    singles = [Gate("rz", (q,), 0.0, q, 2.0) for q in range(n)]
    return singles + [Gate(name, pair, 0.0, n + k, scale) for k, pair in enumerate(pairs)]


def _with_products(pairs, origin):
    first, second = np.transpose(pairs)
    return lambda x: np.hstack([x, (origin - x[:, first]) * (origin - x[:, second])])


def qiskit_zz(n: int) -> Wide:
    """The peers get one RZZ for each of Qiskit's CX, P, CX."""
    pairs = [(q, q + 1) for q in range(n - 1)]
    gates = 2 * ([Gate("h", (q,)) for q in range(n)] + _layer(n, "rzz", pairs, 2.0))
    source = Instance(n, n + len(pairs), gates)
    return Wide(source, _with_products(pairs, np.pi), (0, np.pi), "qiskit-zz", {"entanglement": "linear"})


def yz_cx(n: int) -> Wide:
    source = instance("yz-cx", n)
    return Wide(source, np.asarray, (-np.pi, np.pi), qdp.Circuit.from_qasm(source.qasm()))


def hard(n: int) -> Wide:
    """The circuit of Metcalf et al., with a bandwidth of 1."""
    pairs = [(i, j) for i in range(n) for j in range(i + 1, min(n, i + REACH + 1))]
    gates = [Gate("h", (q,)) for q in range(n)] + 2 * _layer(n, "rxx", pairs, np.pi)
    layer = [f"rz(2 * x[{q}]) q[{q}];" for q in range(n)]
    layer += [f"rxx(pi * (1 - x[{i}]) * (1 - x[{j}])) q[{i}], q[{j}];" for i, j in pairs]
    header = f'OPENQASM 3.0; include "stdgates.inc"; input array[float[64], {n}] x; qubit[{n}] q;'
    circuit = qdp.Circuit.from_qasm("\n".join([header, DEFINITIONS["rxx"], "h q;", *layer, *layer]))
    return Wide(Instance(n, n + len(pairs), gates), _with_products(pairs, 1), (0.9, 1.1), circuit)


SHALLOW = {"qiskit-zz": qiskit_zz, "yz-cx": yz_cx}
