"""Other simulators making or measuring a circuit's states, on one thread.

A peer takes a circuit and rows, and gives the ways to run them that are fastest for some circuit of that size.
A way returns the states of the first rows, as many as suit it, in host memory. With `paulis` it returns
X, Y and Z on each qubit in their place, from the peer's own calls for expectations.
"""

import warnings
from collections import deque
from functools import partial
from itertools import product, repeat, starmap

import numpy as np

from benchmarks.circuits.merging import angle, gate_inputs, merge, without_crz

PENNYLANE_NAMES = {
    "h": "Hadamard",
    "cx": "CNOT",
    "cz": "CZ",
    "crz": "CRZ",
    "rx": "RX",
    "ry": "RY",
    "rz": "RZ",
}
PENNYLANE_NAMES |= {"rxx": "IsingXX", "ryy": "IsingYY", "rzz": "IsingZZ"}


def _batch(circuit, x, amplitudes, most):
    """Enough rows to spread the cost of a call. More would only take longer, or leave the cache."""
    return x[: max(1, min(most, amplitudes >> circuit.qubits))]


def _wires(circuit, block):
    """PennyLane's first wire is the high bit."""
    return [circuit.qubits - 1 - qubit for qubit in block.qubits]


def _fixed_angles(gate):
    return () if gate.offset is None else (gate.offset,)


def _observables(circuit):
    """The letter and the qubit of each of our columns."""
    return list(product("XYZ", range(circuit.qubits)))


def lightning(circuit, x, paulis=False):
    from pennylane_lightning.lightning_qubit_ops import MeasurementsC64, StateVectorC64

    x, state = _batch(circuit, x, 1 << 21, 2048), StateVectorC64(circuit.qubits)

    def calls(block, matrix, inputs):
        """An iterator that applies the block, for the next row, each time that it is advanced."""
        gate, wires, forward = block.gates[0], repeat(_wires(circuit, block)), repeat(False)
        if len(block.gates) > 1:
            matrices = repeat(matrix) if block.is_fixed else block.matrix(inputs)
            return map(state.applyMatrix, matrices, wires, forward)
        angles = repeat(_fixed_angles(gate)) if block.is_fixed else zip(angle(gate, inputs).tolist())
        return map(getattr(state, PENNYLANE_NAMES[gate.name]), wires, forward, angles)

    def way(blocks):
        matrices = [block.matrix() if block.is_fixed else None for block in blocks]
        out = np.ones((len(x), 1 << circuit.qubits), np.complex64)
        expval = MeasurementsC64(state).expval
        asked = [(f"Pauli{letter}", [circuit.qubits - 1 - qubit]) for letter, qubit in _observables(circuit)]

        def run():
            steps = map(calls, blocks, matrices, repeat(gate_inputs(circuit, x)))
            resets = starmap(state.resetStateVector, repeat((), len(x)))
            # The zip makes the calls in order, with no Python code between them.
            if paulis:
                reads = (starmap(expval, repeat(observable)) for observable in asked)
                return [row[-len(asked) :] for row in zip(resets, *steps, *reads, strict=False)]
            deque(zip(resets, *steps, map(state.getState, out), strict=False), maxlen=0)
            return out

        return run

    # Lightning has vector code for RZZ and one-qubit matrices, but none for CRZ or two-qubit matrices.
    yield "one-qubit matrices", way(merge(without_crz(circuit.gates), 1))
    if circuit.qubits <= 8:
        yield "one-qubit matrices, CRZ kept", way(merge(circuit.gates, 1))
        yield "two-qubit matrices", way(merge(circuit.gates, 2))


def pennylane_jax(circuit, x, paulis=False):
    import jax
    import pennylane as qml

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    x = _batch(circuit, x, 1 << 16, 4096).astype(np.float32)

    def way(blocks):
        @qml.qnode(qml.device("default.qubit", wires=circuit.qubits), interface="jax")
        def state(row):
            inputs = gate_inputs(circuit, row, jax.numpy)
            for block in blocks:
                gate, wires = block.gates[0], _wires(circuit, block)
                if len(block.gates) > 1:
                    matrix = block.matrix() if block.is_fixed else block.matrix(inputs[None], jax.numpy)[0]
                    qml.QubitUnitary(matrix, wires)
                else:
                    angles = _fixed_angles(gate) if block.is_fixed else [angle(gate, inputs)]
                    getattr(qml, PENNYLANE_NAMES[gate.name])(*angles, wires)
            if paulis:
                last = circuit.qubits - 1
                return [qml.expval(getattr(qml, letter)(last - q)) for letter, q in _observables(circuit)]
            return qml.state()

        with warnings.catch_warnings():
            # PennyLane asks for complex128, and JAX warns that it gives complex64.
            warnings.filterwarnings("ignore", "Explicitly requested dtype")
            compiled = jax.jit(jax.vmap(state)).lower(x).compile()
        return lambda: np.transpose(compiled(x)) if paulis else np.asarray(compiled(x))

    yield "two-qubit matrices", way(merge(circuit.gates, 2))
    if circuit.qubits <= 4:
        yield "fixed gates merged", way(merge(circuit.gates, 2, fixed_only=True))


def qulacs(circuit, x, paulis=False):
    from qulacs import ParametricQuantumCircuit, PauliOperator, QuantumState
    from qulacs.gate import CNOT, CZ, DenseMatrix

    x, state = _batch(circuit, x, 1 << 18, 256), QuantumState(circuit.qubits)
    operators = [PauliOperator(f"{letter} {qubit}", 1) for letter, qubit in _observables(circuit)]

    def expectations():
        return [operator.get_expectation_value(state).real for operator in operators]

    read = expectations if paulis else state.get_vector

    def fixed(block):
        if len(block.gates) == 1 and block.gates[0].name in ("cx", "cz"):
            return {"cx": CNOT, "cz": CZ}[block.gates[0].name](*block.qubits)
        return DenseMatrix(block.qubits[::-1], block.matrix())

    def parametric(blocks):
        built, varying = ParametricQuantumCircuit(circuit.qubits), []
        for block in blocks:
            if block.is_fixed:
                built.add_gate(fixed(block))
                continue
            varying.append(gate := block.gates[0])
            if len(gate.qubits) == 1:
                getattr(built, f"add_parametric_{gate.name.upper()}_gate")(*gate.qubits, 0)
            else:
                axes = ["ixyz".index(letter) for letter in gate.name[1:]]
                built.add_parametric_multi_Pauli_rotation_gate(gate.qubits, axes, 0)

        def run():
            inputs, states = gate_inputs(circuit, x), []
            # Qulacs turns the other way.
            for angles in np.transpose([-angle(gate, inputs) for gate in varying]).tolist():
                deque(map(built.set_parameter, range(len(angles)), angles), maxlen=0)
                state.set_zero_state()
                built.update_quantum_state(state)
                states.append(read())
            return states

        return run

    def by_matrices(blocks):
        steps = [(fixed(block) if block.is_fixed else None, block.qubits[::-1]) for block in blocks]

        def run():
            inputs, states = gate_inputs(circuit, x), []
            matrices = [None if block.is_fixed else block.matrix(inputs).astype(complex) for block in blocks]
            for row in range(len(x)):
                state.set_zero_state()
                for (gate, qubits), matrix in zip(steps, matrices, strict=True):
                    (gate or DenseMatrix(qubits, matrix[row])).update_quantum_state(state)
                states.append(read())
            return states

        return run

    if circuit.qubits <= 8:
        yield "fixed gates merged", parametric(merge(circuit.gates, 2, fixed_only=True))
    if circuit.qubits > 4:
        yield "one-qubit matrices", by_matrices(merge(circuit.gates, 1))
        yield "two-qubit matrices", by_matrices(merge(circuit.gates, 2))


def aer(circuit, x, paulis=False):
    from qiskit import QuantumCircuit
    from qiskit.circuit import Parameter
    from qiskit.quantum_info import Pauli
    from qiskit_aer import AerSimulator

    x, built, parameters = _batch(circuit, x, 1 << 17, 512), QuantumCircuit(circuit.qubits), {}
    for block in merge(circuit.gates, 1, fixed_only=True):
        gate = block.gates[0]
        if len(block.gates) > 1:
            # Qiskit refuses a matrix that is unitary only to single precision.
            left, _, right = np.linalg.svd(block.matrix().astype(complex))
            built.unitary(left @ right, block.qubits)
        elif block.is_fixed:
            getattr(built, gate.name)(*_fixed_angles(gate), *gate.qubits)
        else:
            # Gates with the same angle share a parameter, and NumPy works it out faster than Qiskit would.
            key = gate._replace(name="", qubits=())
            getattr(built, gate.name)(
                parameters.setdefault(key, Parameter(f"p{len(parameters)}")), *gate.qubits
            )
    if paulis:
        for letter, qubit in _observables(circuit):
            built.save_expectation_value(Pauli(letter), [qubit], label=f"{letter}{qubit}")
    else:
        built.save_statevector()
    labels = [f"{letter}{qubit}" for letter, qubit in _observables(circuit)]

    def run(simulator):
        inputs = gate_inputs(circuit, x)
        bound = {parameter: angle(gate, inputs).tolist() for gate, parameter in parameters.items()}
        result = simulator.run(built, parameter_binds=[bound], shots=1).result()
        if paulis:
            return [[getattr(experiment.data, label) for label in labels] for experiment in result.results]
        return [experiment.data.statevector.data for experiment in result.results]

    simulator = partial(
        AerSimulator,
        method="statevector",
        precision="single",
        max_parallel_threads=1,
        runtime_parameter_bind_enable=True,
    )
    yield "no fusion", partial(run, simulator(fusion_enable=False))
    if circuit.qubits > 8:
        yield "fusion", partial(run, simulator(fusion_threshold=1, fusion_max_qubit=2))


def qsim(circuit, x, paulis=False):
    """It has no parameters of its own, so each row's circuit is built beforehand, outside its time."""
    from qsimcirq import QSimOptions
    from qsimcirq import qsim as native

    x, depths, timed = _batch(circuit, x, 1 << 18, 64), np.zeros(circuit.qubits, int), []
    for block in merge(circuit.gates, 2):
        depths[list(block.qubits)] = 1 + (time := depths[list(block.qubits)].max())
        timed.append((int(time), block))
    inputs, bound = gate_inputs(circuit, x), [native.Circuit() for _ in x]
    for built in bound:
        built.num_qubits = circuit.qubits
    for time, block in sorted(timed, key=lambda pair: pair[0]):
        matrices = repeat(block.matrix()) if block.is_fixed else block.matrix(inputs)
        for built, matrix in zip(bound, matrices, strict=False):
            native.add_matrix_gate(time, block.qubits, matrix.ravel().view(np.float32).tolist(), built)

    def observable(letter, qubit):
        string = native.OpString()
        string.weight = 1
        native.add_gate_to_opstring(getattr(native, f"k{letter}"), [qubit], string)
        return [string], 1

    asked = list(starmap(observable, _observables(circuit)))

    def run(options):
        if paulis:
            simulate = native.qsim_simulate_expectation_values
            return np.real([simulate(options | {"c": built}, asked, 0) for built in bound])
        return [
            native.qsim_simulate_fullstate(options | {"c": built}, 0).view(np.complex64) for built in bound
        ]

    for size in (2,) if circuit.qubits <= 12 else (2, 3, 4):
        options = QSimOptions(max_fused_gate_size=size, cpu_threads=1).as_dict() | {"s": 0}
        yield f"fusion of {size} qubits", partial(run, options)


PEERS = {"Lightning": lightning, "JAX": pennylane_jax, "Qulacs": qulacs, "Aer": aer, "qsim": qsim}
