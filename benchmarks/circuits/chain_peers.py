"""Other simulators measuring X, Y and Z on each qubit of a wide circuit, as matrix product states on one thread.

A peer takes a circuit and rows, and gives the ways to run them that are fastest for some such circuit. A way takes
the cutoff, which is the most weight that one truncation may drop, and returns the values of the first rows.
"""

from functools import partial
from itertools import groupby, repeat

import numpy as np

from benchmarks.circuits.merging import angle, fixed_matrix, merge
from benchmarks.circuits.reducing import PAULIS, of_chain, of_densities

_SWAP = np.eye(4)[[0, 2, 1, 3]]
#: They project on the two eigenstates of X.
_PROJECTORS = np.array([np.eye(2) + PAULIS[0], np.eye(2) - PAULIS[0]]) / 2


def _is_local(wide):
    return all(max(gate.qubits) - min(gate.qubits) <= 1 for gate in wide.gates.gates)


def _merged(wide, blocks, x):
    """For each row, the qubits and the matrix of each step."""
    inputs, qubits = wide.inputs(x), [block.qubits for block in blocks]
    matrices = (
        repeat(block.matrix().astype(complex)) if block.is_fixed else block.matrix(inputs).astype(complex)
        for block in blocks
    )
    return [zip(qubits, row, strict=True) for row in zip(*matrices, strict=False)]


def _fans(wide, row):
    """A row's gates in groups. Each is a gate on one qubit, or the gates that join a qubit to the next few."""
    inputs = wide.inputs(row[None])[0]
    gates = (gate._replace(offset=angle(gate, inputs), feature=None) for gate in wide.gates.gates)
    fans = groupby(gates, lambda gate: gate.qubits[0] if len(gate.qubits) == 2 else gate)
    return (list(fan) for _, fan in fans)


def _routed(wide, x):
    """As `_merged`. The first qubit of a fan moves past the others, with each swap merged into a gate, and returns."""

    def steps(row):
        for *passed, last in _fans(wide, row):
            pairs = [(last.qubits[0] + k, last.qubits[0] + k + 1) for k in range(len(passed))]
            yield from ((pair, _SWAP @ fixed_matrix(gate)) for pair, gate in zip(pairs, passed, strict=True))
            yield (last.qubits[1] - 1, last.qubits[1]) if passed else last.qubits, fixed_matrix(last)
            yield from zip(pairs[::-1], repeat(_SWAP))

    return map(steps, x)


def aer(wide, x):
    from qiskit import QuantumCircuit
    from qiskit.circuit import CircuitInstruction, Parameter
    from qiskit.circuit.library import UnitaryGate
    from qiskit_aer import AerSimulator

    x, empty = x[:32], QuantumCircuit(wide.qubits)
    wires, parametric, parameters = list(empty.qubits), empty.copy(), {}
    for gate in wide.gates.gates:
        key = gate._replace(name="", qubits=())
        angles = [] if gate.offset is None else [parameters.setdefault(key, Parameter(f"p{len(parameters)}"))]
        getattr(parametric, gate.name)(*angles, *gate.qubits)
    parametric.save_matrix_product_state(label="chain")

    def run(circuits, cutoff, lapack, **more):
        simulator = AerSimulator(
            method="matrix_product_state",
            matrix_product_state_truncation_threshold=cutoff,
            mps_lapack=lapack,
            mps_swap_direction="mps_swap_right",
            max_parallel_threads=1,
            # Its guess at the memory takes no account of truncation, and would refuse the hard circuit.
            max_memory_mb=-1,
        )
        results = simulator.run(circuits, shots=1, **more).result().results
        return of_densities([of_chain(*experiment.data.chain) for experiment in results])

    def by_parameters(cutoff, lapack):
        inputs = wide.inputs(x)
        bound = {parameter: angle(gate, inputs).tolist() for gate, parameter in parameters.items()}
        return run(parametric, cutoff, lapack, parameter_binds=[bound])

    def build(steps):
        built = empty.copy()
        for qubits, matrix in steps:
            gate = UnitaryGate(matrix, check_input=False, num_qubits=len(qubits))
            # This is Qiskit's documented way round its checks.
            built._append(CircuitInstruction(gate, [wires[qubit] for qubit in qubits[::-1]]))
        built.save_matrix_product_state(label="chain")
        return built

    def by_matrices(rows, cutoff, lapack):
        return run([build(steps) for steps in rows(x)], cutoff, lapack)

    if _is_local(wide):
        merged = partial(_merged, wide, merge(wide.gates.gates, 2))
        yield "its own gates", partial(by_parameters, lapack=False)
        yield "merged matrices", partial(by_matrices, merged, lapack=False)
        return
    for lapack, label in ((False, ""), (True, ", LAPACK")):
        yield f"its own swaps{label}", partial(by_parameters, lapack=lapack)
        yield f"merged swaps{label}", partial(by_matrices, partial(_routed, wide), lapack=lapack)


def quimb(wide, x):
    import quimb.tensor as qtn

    x = x[:1]

    def read(state, info):
        """The centre of the canonical form ends near the last qubit, so the sweep starts there."""
        matrices = [state.partial_trace_to_dense_canonical(q, info=info) for q in range(wide.qubits)[::-1]]
        return of_densities([matrices[::-1]])

    def by_matrices(rows, cutoff):
        circuit = qtn.CircuitMPS(wide.qubits, cutoff=cutoff, gate_opts={"cutoff_mode": "rsum2"})
        for qubits, matrix in next(iter(rows(x))):
            circuit.apply_gate_raw(matrix, qubits)
        return read(circuit.psi, circuit.gate_opts["info"])

    def operator(fan):
        """RXX turns the second qubit one way or the other, as the first is in one or the other eigenstate of X."""
        halves = np.multiply.outer([gate.offset / 2 for gate in fan], [1, -1])[..., None, None]
        *passed, last = np.cos(halves) * np.eye(2) - 1j * np.sin(halves) * PAULIS[0]
        arrays = [_PROJECTORS, *(np.eye(2)[..., None, None] * turns for turns in passed), last]
        sites = range(fan[0].qubits[0], fan[-1].qubits[1] + 1)
        return qtn.MatrixProductOperator(arrays, sites=sites, L=wide.qubits)

    def by_operators(cutoff):
        state, info = qtn.MPS_computational_state("0" * wide.qubits, dtype=complex), {}
        for fan in _fans(wide, x[0]):
            if len(fan[0].qubits) == 1:
                state.gate_(fixed_matrix(fan[0]), fan[0].qubits, contract=True)
            else:
                state.gate_with_submpo_(
                    operator(fan), info=info, inplace_mpo=True, cutoff=cutoff, cutoff_mode="rsum2"
                )
        return read(state, info)

    if _is_local(wide):
        yield "merged matrices", partial(by_matrices, partial(_merged, wide, merge(wide.gates.gates, 2)))
    else:
        yield "merged swaps", partial(by_matrices, partial(_routed, wide))
        yield "an operator for each qubit's pairs", by_operators


CHAIN_PEERS = {"Aer": aer, "quimb": quimb}
