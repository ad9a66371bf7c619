"""Times one peer's kernel matrix. It runs in the peers' own environment, which has no `qdp`.

Usage: python -m benchmarks.matrices.peer_ways PEER FEATURES.npy RESULT.npz

Each of the peer's ways is tried on a few rows, and the fastest is timed on all. Every way is a local simulator.
"""

import sys
import time
from functools import partial
from importlib.metadata import version

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import zz_feature_map
from qiskit.quantum_info import Statevector

from benchmarks.circuits.families import LAYERS
from benchmarks.matrices import hubregtsen
from benchmarks.measure import seconds

TRIAL_ROWS, TRIALS = 32, 2
#: A way that is this many times behind the best on one row is tried no further.
HOPELESS = 4


def _qiskit_circuit(qubits):
    """The weights are constants."""
    circuit, x = QuantumCircuit(qubits), ParameterVector("x", qubits)
    for gate in hubregtsen.circuit(qubits).gates:
        angle = gate.offset if gate.feature is None else x[gate.feature]
        getattr(circuit, gate.name)(*([] if angle is None else [angle]), *gate.qubits)
    return circuit


def machine_learning(qubits):
    from qiskit_aer.quantum_info import AerStatevector
    from qiskit_machine_learning.kernels import FidelityStatevectorKernel

    kernel = partial(FidelityStatevectorKernel, feature_map=_qiskit_circuit(qubits), enforce_psd=False)
    return {
        f"`{kind.__name__}`": kernel(statevector_type=kind).evaluate for kind in (Statevector, AerStatevector)
    }


def squlearn(qubits):
    import pennylane as qml
    from squlearn import Executor
    from squlearn.encoding_circuit import HubregtsenEncodingCircuit, QiskitEncodingCircuit
    from squlearn.kernel.lowlevel_kernel import ProjectedQuantumKernel

    gates = hubregtsen.circuit(qubits).gates
    weights = np.array([gate.offset for gate in gates if gate.offset is not None and gate.feature is None])
    simulators = {
        "Qulacs": "qulacs",
        "PennyLane": "pennylane",
        "Lightning": qml.device("lightning.qubit"),
        "Qiskit": "statevector_simulator",
    }
    ways = {}
    for name, simulator in simulators.items():
        circuits = {
            "its own circuit": (HubregtsenEncodingCircuit(qubits, num_layers=LAYERS), weights),
            "constant weights": (QiskitEncodingCircuit(_qiskit_circuit(qubits)), None),
        }
        for label, (circuit, parameters) in circuits.items():
            # Its cache would answer a second call on the same rows.
            options = {"initial_parameters": parameters, "gamma": hubregtsen.GAMMA, "caching": False}
            ways[f"{name}, {label}"] = ProjectedQuantumKernel(
                circuit, Executor(simulator), **options
            ).evaluate
    return ways


def qiskit(qubits):
    circuit = zz_feature_map(qubits, reps=2)

    def evaluate(x):
        states = np.array([Statevector(circuit.assign_parameters(row)).data for row in x])
        return np.abs(states.conj() @ states.T) ** 2

    return {"`Statevector` and one matrix product": evaluate}


#: By the name of the package.
PEERS = {"qiskit-machine-learning": machine_learning, "squlearn": squlearn, "qiskit": qiskit}


def fastest(ways, x):
    def least(label, rows):
        return min(seconds(partial(ways[label], x[:rows]), time.process_time) for _ in range(TRIALS))

    first = {label: least(label, 1) for label in ways}
    hopeful = [label for label in ways if first[label] < HOPELESS * min(first.values())]
    return min(hopeful, key=partial(least, rows=TRIAL_ROWS))


def main(peer: str, features: str, result: str) -> None:
    x = np.load(features)
    ways = PEERS[peer](x.shape[1])
    label = fastest(ways, x)
    start = time.perf_counter()
    matrix = ways[label](x)
    np.savez(result, seconds=time.perf_counter() - start, matrix=matrix, way=label, version=version(peer))


if __name__ == "__main__":
    main(*sys.argv[1:])
