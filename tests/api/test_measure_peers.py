"""The three ways against each other, and against Qiskit, Aer and PennyLane."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import qdp
from qdp import Circuit
from qdp.circuits.angle_table import AngleTable
from qdp.circuits.gates import Gate, GateSequence
from qdp.devices import CPU
from qdp.format.npy import Matrix
from qdp.format.plan import Simulation
from qdp.results.measured import Measured
from qdp.results.ways import Ways
from qdp.spec.measure import Measure
from tests.circuits import reference
from tests.engines.test_circuits import layers, rows

qiskit = pytest.importorskip("qiskit")
info, library = qiskit.quantum_info, pytest.importorskip("qiskit.circuit.library")
OBSERVABLES = ["X", "Y", "Z", "ZZ", "XY", "X0 Z3", "Y4 Y1 X2"]


def as_qiskit(sequence, row):
    table = AngleTable([angle for gate in sequence.gates for angle in gate.angles])
    angles, known = iter(table.values(row[None])[table.slots, 0]), library.get_standard_gate_name_mapping()
    circuit = qiskit.QuantumCircuit(sequence.qubits)
    for gate in sequence.gates:
        made = known[gate.name.replace("gphase", "global_phase")].base_class(
            *(next(angles) for _ in gate.angles)
        )
        if gate.controls:
            state = sum(value << k for k, (_, value) in enumerate(gate.controls))
            made = made.control(len(gate.controls), ctrl_state=state, annotated=len(gate.controls) > 1)
        circuit.append(made, gate.all_qubits)
    return circuit


def by_way(way, sequence, x, **fields):
    measure, simulation = Measure(**fields), Simulation(way=way, reason="", nanoseconds=0, memory=0)
    ways = Ways(Circuit(sequence), sequence.features, measure)
    return Measured(ways, measure, simulation, 256, Matrix("float64", ways.readout.width)).compute(x, CPU)


def strings(qubits):
    """Each observable as Qiskit takes it: a label whose last letter is for the first of its qubits."""
    for pauli in Measure(observables=OBSERVABLES).paulis(qubits):
        yield info.Pauli("".join(letter for _, letter in reversed(pauli))), [qubit for qubit, _ in pauli]


def by_aer(circuit, marginal=(0,)):
    aer = pytest.importorskip("qiskit_aer")
    circuit = qiskit.transpile(
        circuit, basis_gates=["u", "cx", "rzz", "rxx", "ryy", "cp"], optimization_level=0
    )
    wanted = list(strings(circuit.num_qubits))
    for number, (pauli, qubits) in enumerate(wanted):
        circuit.save_expectation_value(pauli, qubits, label=str(number))
    circuit.save_probabilities(list(marginal), label="marginal")
    simulator = aer.AerSimulator(
        method="matrix_product_state", matrix_product_state_truncation_threshold=1e-30
    )
    data = simulator.run(circuit, shots=1).result().data()
    return [data[str(number)] for number in range(len(wanted))], data["marginal"]


@pytest.mark.parametrize("seed", range(12))
def test_the_three_ways_agree_with_qiskit(seed):
    qubits = 5 + seed % 6
    sequence = reference.random_sequence(seed, qubits, 5 + 3 * seed)
    if seed % 3 == 0:
        sequence = reference.local_sequence(seed, qubits, 2, reach=2)
    states = [info.Statevector(as_qiskit(sequence, row)) for row in rows(2)]
    expected = [[state.expectation_value(*string).real for string in strings(qubits)] for state in states]
    for way in ("state", "cones", "mps"):
        assert_allclose(by_way(way, sequence, rows(2), observables=OBSERVABLES), expected, rtol=0, atol=1e-10)
        made = by_way(way, sequence, rows(2), probabilities=[4, 0, 2])
        assert_allclose(made, [state.probabilities([4, 0, 2]) for state in states], rtol=0, atol=1e-10)


@pytest.mark.parametrize(("qubits", "count", "reach"), [(60, 3, 1), (64, 2, 3), (101, 2, 2)])
def test_cones_and_matrix_product_states_agree_with_aer(qubits, count, reach):
    sequence = reference.local_sequence(qubits, qubits, count, reach)
    expected, marginal = by_aer(as_qiskit(sequence, rows(1)[0]), [31, 30, 59])
    for way in ("cones", "mps"):
        assert_allclose(
            by_way(way, sequence, rows(1), observables=OBSERVABLES)[0], expected, rtol=0, atol=1e-7
        )
        assert_allclose(
            by_way(way, sequence, rows(1), probabilities=[31, 30, 59])[0], marginal, rtol=0, atol=1e-7
        )


def test_a_ring_and_distant_gates_agree_with_aer():
    far = [Gate("rzz", (3, 50), (0.7,)), Gate("x", (10,), controls=((58, 1), (33, 0))), Gate("swap", (1, 40))]
    sequence = GateSequence(60, 3, layers(60, 1) + far + layers(60, 1)[:60])
    expected, _ = by_aer(as_qiskit(sequence, rows(1)[0]))
    assert_allclose(
        qdp.measure(rows(1), Circuit(sequence), OBSERVABLES, dtype="float64")[0], expected, atol=1e-7
    )


def test_a_truncated_result_of_60_qubits_is_within_its_bound_of_aers():
    sequence = reference.local_sequence(0, 60, 8, scale=0.2)
    expected, _ = by_aer(as_qiskit(sequence, rows(1)[0]))
    settings = {"type": "mps", "tolerance": 0.05}
    made, [bound] = qdp.measure(
        rows(1), Circuit(sequence), OBSERVABLES, simulator=settings, return_truncation=True
    )
    assert 1e-7 < abs(made[0] - expected).max() <= bound <= 0.05


def test_qiskits_own_zz_map_on_80_qubits():
    source, x = library.zz_feature_map(80, entanglement="linear"), rows(1, 80)
    expected, _ = by_aer(source.assign_parameters(x[0]))
    for method, options in ((Circuit.from_qiskit(source), {}), ("qiskit-zz", {"entanglement": "linear"})):
        made = qdp.measure(x, method, OBSERVABLES, dtype="float64", simulator="dense", **options)
        assert_allclose(made[0], expected, rtol=0, atol=1e-7)


def test_wires_count_as_in_pennylane(tmp_path):
    qml = pytest.importorskip("pennylane")

    def gates(x):
        qml.AngleEmbedding(x, wires=range(3))
        qml.CRY(x[0] * x[2], wires=[0, 1])
        qml.RY(x[1], wires=2)

    @qml.qnode(qml.device("default.qubit", wires=3))
    def theirs(x):
        gates(x)
        paulis = [*map(qml.Z, range(3)), qml.Y(0) @ qml.X(2)]
        return qml.probs(wires=[2, 0]), *map(qml.expval, paulis)

    circuit, x = Circuit.from_pennylane(gates, 3), rows(1)
    marginal, *expected = theirs(x[0])
    np.save(tmp_path / "in.npy", x)
    for reverse in (False, True):
        assert_allclose(
            qdp.measure(x[0], circuit, probabilities=[2, 0], reverse_qubits=reverse), marginal, atol=1e-6
        )
        job = {
            "input": {"uri": tmp_path / "in.npy"},
            "encoding": {"method": circuit, "reverseQubits": reverse},
            "measure": {"observables": ["Z", "Y0 X2"]},
            "output": {"uri": tmp_path / str(reverse)},
        }
        qdp.run(job)
        assert_allclose(qdp.open(tmp_path / str(reverse))[0], expected, atol=1e-6)
