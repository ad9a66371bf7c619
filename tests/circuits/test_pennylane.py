"""PennyLane's functions against its own `default.qubit`, global phase included."""

import inspect

import numpy as np
import pytest

import qdp
from tests.circuits.frameworks import (
    PLATFORMS,
    SIZES,
    assert_states,
    cupy_of,
    nearly,
    random_state,
    random_unitary,
    rows,
)
from tests.docs.pages import blocks, section

qml = pytest.importorskip("pennylane")
pnp = qml.numpy

RNG = np.random.default_rng(0)
U1, U2, U3 = (random_unitary(RNG, qubits) for qubits in (1, 2, 3))
STATE = random_state(RNG, 3)
#: Operations that take only angles and a fixed number of wires.
PLAIN = {
    kind.__name__: kind
    for kind in (
        getattr(qml.ops, name)
        for name in sorted({*qml.ops.qubit.__ops__, *qml.ops.op_math.controlled_qubit_ops})
    )
    if isinstance(kind.num_wires, int) and not isinstance(kind.num_params, property)
}


def simulate(function, qubits, x):
    tapes = [qml.tape.make_qscript(function)(row).copy(measurements=[qml.state()]) for row in x]
    return np.array(qml.execute(tapes, qml.device("default.qubit", wires=qubits), diff_method=None))


def check(function, features=3, x=None, cupy=None, same_as=None):
    x = rows(features) if x is None else x
    converted = qdp.Circuit.from_pennylane(function, features)
    assert_states(converted, x, simulate(same_as or function, converted.qubits, x), cupy)
    return converted


def entangle(x, qubits):
    """A start at which no amplitude is 0, so that all of a gate's matrix matters."""
    rng = np.random.default_rng(qubits)
    for wire in range(qubits):
        qml.Rot(rng.uniform(-3, 3), x[wire % 3], rng.uniform(-3, 3), wire)
        if wire:
            qml.CRX(rng.uniform(1, 2), [wire - 1, wire])


def weights(*shape):
    return np.random.default_rng(shape).uniform(-3, 3, shape)


def mixed(x, *shape):
    """Weights that depend on the features."""
    return weights(*shape, 3) @ x / 3


def ising(w):
    return 0.7 * qml.Z(w[0]) @ qml.Z(w[1]) + 0.3 * qml.X(w[0]) - 1.1 * qml.Y(w[1]) + 0.4 * qml.X(w[2])


def hopping(w):
    words = [qml.X(w[0]) @ qml.X(w[1]), qml.Y(w[0]) @ qml.Y(w[1]), qml.Z(w[2]), qml.I(w[0])]
    return qml.Hamiltonian([0.5, -0.8, 1.2, 0.3], words)


def layer(x, w):
    qml.RX(x[0], w[0])
    qml.GlobalPhase(x[1])
    qml.CRot(*x, w[:2])


def block(weights, wires):
    qml.CRY(weights[0], wires)
    qml.RX(weights[1], wires[0])


class Decomposed(qml.operation.Operation):
    @staticmethod
    def compute_decomposition(angle, wires):
        return [qml.H(wires[1]), qml.CRY(np.sin(angle), wires)]


class WithMatrix(qml.operation.Operation):
    """Its decomposition lacks the phase of its matrix."""

    @staticmethod
    def compute_matrix():
        return np.array([[0, 1j], [1j, 0]])

    @staticmethod
    def compute_decomposition(wires):
        return [qml.X(wires)]


def plain(kind):
    return kind.num_wires, lambda x, w: kind(*x[: kind.num_params], wires=w)


#: The number of wires, and a function of the features and the wires.
OPERATIONS = {name: plain(kind) for name, kind in PLAIN.items()} | {
    "Identity": (2, lambda x, w: qml.Identity(w)),
    "Barrier": (2, lambda x, w: qml.Barrier(w)),
    "WireCut": (1, lambda x, w: qml.WireCut(w)),
    "GlobalPhase": (1, lambda x, w: qml.GlobalPhase(x[0])),
    "MultiRZ": (4, lambda x, w: qml.MultiRZ(x[0], w)),
    "PauliRot": (4, lambda x, w: [qml.PauliRot(x[0], word, w) for word in ("XIYZ", "IIII", "YIIY", "IXZI")]),
    "PCPhase": (3, lambda x, w: [qml.PCPhase(x[dim % 3], dim, w) for dim in range(9)]),
    "MultiControlledX": (5, lambda x, w: qml.MultiControlledX(w[:4], [1, 0, 1], work_wires=w[4])),
    "IntegerComparator": (4, lambda x, w: [qml.IntegerComparator(v, w, v % 2) for v in (0, 3, 4, 7, 9)]),
    "QubitUnitary": (3, lambda x, w: qml.QubitUnitary(U3, w)),
    "ControlledQubitUnitary": (4, lambda x, w: qml.ControlledQubitUnitary(U2, w, [0, 1])),
    "DiagonalQubitUnitary": (3, lambda x, w: qml.DiagonalQubitUnitary(np.exp(1j * weights(8)), w)),
    "BlockEncode": (2, lambda x, w: qml.BlockEncode(weights(2, 2) / 9, w)),
    "SpecialUnitary": (2, lambda x, w: qml.SpecialUnitary(weights(15), w)),
    "SpecialUnitary of features": (1, lambda x, w: qml.SpecialUnitary(x, w)),
    "BasisState": (3, lambda x, w: qml.BasisState(np.array([1, 1, 0]), w)),
    "StatePrep": (3, lambda x, w: qml.StatePrep(STATE, w)),
    "Adjoint": (2, lambda x, w: qml.adjoint(layer)(x, w)),
    "Controlled": (4, lambda x, w: qml.ctrl(layer, w[2:], [0, 1])(x, w)),
    "Pow": (2, lambda x, w: [qml.pow(qml.CRot(*x, w), z) for z in (3, 0, -2)]),
    "root": (2, lambda x, w: [qml.X(w[0]) ** 0.5, qml.SWAP(w) ** -0.3, qml.RX(7.0, w[1]) ** 1.5]),
    "feature as a power": (2, lambda x, w: [qml.Y(w[0]) ** x[0], qml.CNOT(w) ** x[1], qml.ISWAP(w) ** x[2]]),
    "Prod": (2, lambda x, w: qml.RX(x[0], w[0]) @ qml.CNOT(w) @ qml.S(w[0])),
    "SProd": (1, lambda x, w: 1j * qml.RX(x[0], w)),
    "Sum": (1, lambda x, w: 0.6 * qml.X(w) + 0.8 * qml.Z(w)),
    "ChangeOpBasis": (2, lambda x, w: qml.change_op_basis(qml.SX(w[0]), qml.CRY(x[0], w))),
    "Exp": (3, lambda x, w: qml.exp(qml.X(w[0]) @ qml.Y(w[2]), -0.5j * x[0])),
    "Exp of an imaginary operator": (2, lambda x, w: qml.exp(qml.X(w[0]) @ qml.Y(w[0]) @ qml.X(w[1]), x[0])),
    "evolve": (3, lambda x, w: [qml.evolve(ising(w), x[0]), qml.evolve(ising(w), 0.4)]),
    "evolve commuting terms": (3, lambda x, w: qml.evolve(hopping(w), x[0] * x[1])),
    "evolve a multiple": (3, lambda x, w: qml.evolve(x[1] * ising(w), x[0])),
    "evolve a matrix": (2, lambda x, w: qml.evolve(qml.Hermitian(U2 + U2.conj().T, w), x[0])),
    "evolve a field": (1, lambda x, w: qml.evolve(qml.dot(x, [qml.X(w), qml.Y(w), qml.Z(w)]), 0.7)),
    "evolve couplings": (2, lambda x, w: qml.evolve(qml.Hamiltonian(x[:2], [qml.Z(w[0]), qml.X(w[1])]))),
    "TrotterProduct": (
        3,
        lambda x, w: [qml.TrotterProduct(ising(w), x[0], *how) for how in ((2, 1), (1, 4))],
    ),
    "TrotterProduct of features": (
        1,
        lambda x, w: qml.TrotterProduct(x[0] * qml.X(w) + x[1] * qml.Z(w), 1, 3),
    ),
    "ApproxTimeEvolution": (3, lambda x, w: qml.ApproxTimeEvolution(ising(w), x[0], 3)),
    "CommutingEvolution": (3, lambda x, w: qml.CommutingEvolution(hopping(w), x[0])),
    "QDrift": (3, lambda x, w: qml.QDrift(ising(w), x[0], 5, seed=1)),
    "qaoa": (3, lambda x, w: qml.qaoa.mixer_layer(x[0], qml.qaoa.x_mixer(w))),
    "AngleEmbedding": (4, lambda x, w: [qml.AngleEmbedding(x, w, axis) for axis in "XYZ"]),
    "IQPEmbedding": (3, lambda x, w: qml.IQPEmbedding(x, w, 2)),
    "QAOAEmbedding": (4, lambda x, w: qml.QAOAEmbedding(x, weights(2, 8), w)),
    "BasisEmbedding": (3, lambda x, w: qml.BasisEmbedding(6, w)),
    "StronglyEntanglingLayers": (3, lambda x, w: qml.StronglyEntanglingLayers(mixed(x, 2, 3, 3), w)),
    "BasicEntanglerLayers": (3, lambda x, w: qml.BasicEntanglerLayers([x, 2 * x], w, qml.RY)),
    "SimplifiedTwoDesign": (3, lambda x, w: qml.SimplifiedTwoDesign(x, weights(2, 2, 2), w)),
    "RandomLayers": (3, lambda x, w: qml.RandomLayers(mixed(x, 2, 4), w, seed=3)),
    "GateFabric": (4, lambda x, w: qml.GateFabric(mixed(x, 1, 1, 2), w, np.array([1, 1, 0, 0]), True)),
    "ParticleConservingU1": (
        2,
        lambda x, w: qml.ParticleConservingU1(mixed(x, 1, 1, 2), w, np.array([1, 0])),
    ),
    "ParticleConservingU2": (2, lambda x, w: qml.ParticleConservingU2(mixed(x, 1, 3), w, np.array([1, 0]))),
    "FermionicSingleExcitation": (3, lambda x, w: qml.FermionicSingleExcitation(x[0], w)),
    "FermionicDoubleExcitation": (4, lambda x, w: qml.FermionicDoubleExcitation(x[0], w[:2], w[2:])),
    "ArbitraryUnitary": (2, lambda x, w: qml.ArbitraryUnitary(mixed(x, 15), w)),
    "ArbitraryStatePreparation": (2, lambda x, w: qml.ArbitraryStatePreparation(mixed(x, 6), w)),
    "MottonenStatePreparation": (3, lambda x, w: qml.MottonenStatePreparation(STATE, w)),
    "CosineWindow": (3, lambda x, w: qml.CosineWindow(w)),
    "MPS": (3, lambda x, w: qml.MPS(w, 2, block, 2, mixed(x, 2, 2))),
    "TTN": (4, lambda x, w: qml.TTN(w, 2, block, 2, mixed(x, 3, 2))),
    "IQP": (3, lambda x, w: qml.IQP(x, 3, [[[0]], [[0, 1]], [[1, 2]]])),
    "SelectPauliRot": (3, lambda x, w: [qml.SelectPauliRot(mixed(x, 4), w[:2], w[2], a) for a in "XYZ"]),
    "Select": (3, lambda x, w: qml.Select([qml.RX(x[0], w[2]), qml.H(w[2]), qml.T(w[2])], w[:2])),
    "ControlledSequence": (4, lambda x, w: qml.ControlledSequence(qml.RX(x[0], w[0]), w[1:])),
    "QuantumPhaseEstimation": (3, lambda x, w: qml.QuantumPhaseEstimation(U1, w[:1], w[1:])),
    "QFT": (4, lambda x, w: qml.QFT(w)),
    "AQFT": (4, lambda x, w: qml.AQFT(1, w)),
    "Permute": (3, lambda x, w: qml.Permute([w[2], w[0], w[1]], w)),
    "FlipSign": (3, lambda x, w: qml.FlipSign([1, 0, 0], w)),
    "GroverOperator": (3, lambda x, w: qml.GroverOperator(w)),
    "Reflection": (2, lambda x, w: qml.Reflection(qml.IsingXY(x[0], w), x[1])),
    "QSVT": (2, lambda x, w: qml.QSVT(qml.QubitUnitary(U2, w), [qml.PCPhase(a, 2, w) for a in x])),
    "TemporaryAND": (3, lambda x, w: qml.TemporaryAND(w, (0, 1))),
    "BasisRotation": (4, lambda x, w: qml.BasisRotation(w, U2)),
    "Adder": (3, lambda x, w: qml.Adder(3, w)),
    "a user's decomposition": (2, lambda x, w: Decomposed(x[0], w)),
    "a user's matrix": (1, lambda x, w: WithMatrix(w)),
}


def random_function(qubits, seed):
    """Each plain gate that fits and some of the others, in a random order and with random modifiers."""

    def function(x):
        rng = np.random.default_rng([qubits, seed])
        entangle(x, qubits)
        others = rng.choice(sorted(OPERATIONS.keys() - PLAIN.keys()), 6, replace=False)
        for name in rng.permutation([*PLAIN, *others]):
            (count, apply), wires = OPERATIONS[name], rng.permutation(qubits).tolist()
            angles = rng.permutation(np.stack([x[0], np.sin(x[1]) * x[2], np.pi - 2 * x[2]]))
            if name in PLAIN and rng.random() < 0.3:
                apply = qml.adjoint(apply)
            if name in PLAIN and rng.random() < 0.3 and count <= qubits - 2:
                apply = qml.ctrl(apply, wires[-2:], rng.integers(2, size=2).tolist())
            if count <= qubits:
                apply(angles, wires[:count])

    return function


def test_every_standard_operation_is_in_the_table():
    kinds = [kind for _, kind in inspect.getmembers(qml.ops, inspect.isclass)]
    modules = ("pennylane.ops.qubit", "pennylane.ops.op_math.controlled_ops", "pennylane.ops.identity")
    names = {
        k.__name__
        for k in kinds
        if issubclass(k, qml.operation.Operation) and k.__module__.startswith(modules)
    }
    assert names - OPERATIONS.keys() == {"QubitDensityMatrix"}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation(name):
    count, apply = OPERATIONS[name]
    wires = np.random.default_rng(1).permutation(count + 1).tolist()[:count]
    check(lambda x: [entangle(x, count + 1), apply(x, wires), apply(np.array([0.3, -7.1, 2.2]), wires)])


@pytest.mark.parametrize("platform", PLATFORMS)
def test_random_circuits(request, platform):
    cupy = cupy_of(request, platform)
    for qubits in SIZES:
        check(random_function(qubits, int(platform == "cpu")), x=rows(3, 1 if qubits > 5 else 2), cupy=cupy)


@pytest.mark.parametrize("qubits", [1, 3, 7])
def test_openqasm_keeps_the_states(qubits):
    converted, x = qdp.Circuit.from_pennylane(random_function(qubits, 5), 3), rows(3)
    assert_states(qdp.Circuit.from_qasm(converted.to_qasm()), x, qdp.encode(x, converted, dtype="complex128"))


def rotations(angles):
    for index, angle in enumerate(angles):
        qml.Rot(index, angle, 1, index % 3)


UNARY = (
    "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh exp exp2 expm1 log log2 log10 log1p sqrt "
    "square reciprocal abs fabs negative floor ceil deg2rad rad2deg conj real"
)


@pytest.mark.parametrize("module", [np, pnp, qml.math], ids=lambda module: module.__name__)
def test_functions_of_features(module):
    def function(x):
        for name in UNARY.split():
            rotations([*getattr(module, name)(x), getattr(module, name)(x[1])])
        rotations([module.arctan2(x[0], x[1]), module.hypot(x[0], 2), module.arccosh(1 + x[2])])
        rotations([module.sum(x), module.prod(x), module.mean(x), module.dot(x, x), module.linalg.norm(x)])
        rotations(
            [*module.dot(weights(2, 3), x), *module.stack([x[1], x[0]]), *module.concatenate([x, x**2])]
        )
        rotations([module.sin(x)[0] * x[1], 2 * module.array([x[0], x[1]])[1], *(module.cos(x) * x)])
        rotations([*module.outer(x, x)[1], *module.cumsum(x), *module.tensordot(weights(2, 3), x, 1)])

    x = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3))
    check(function, x=x)


def test_arithmetic_on_features():
    def function(x):
        total = x[0]
        total += 2 ** x[1] - x[2] / 3
        scaled = x.astype(float)
        scaled *= 2
        rotations([total, x[0], +x[1], abs(x[2]), x[0] % 1.3, x[1] % -0.7, 1 / x[2], x.max(), np.min(x)])
        rotations(
            [*scaled, *(x @ weights(3, 2)), *np.sign(x), *np.cbrt(x), *np.maximum(x, 0), *np.arcsinh(x)]
        )
        rotations([*np.arccos(np.clip(x, -1, 1)), np.clip(x[0], 0, None), *np.sin(np.array([x[0], x[1]]))])
        rotations([*np.einsum("ij,j", weights(2, 3), x), *(x / np.linalg.norm(x)), np.std(x), *np.tile(x, 2)])

    check(function, x=rows(3, 8))


@pytest.mark.parametrize("library", ["pennylane", "torch"])
def test_weights_may_be_tensors(library):
    def function(x, tensor=np.asarray):
        w = tensor(weights(2, 3, 3))
        qml.AngleEmbedding(w[0, 0] * x + x * w[0, 1], range(3))
        qml.StronglyEntanglingLayers(w, range(3))
        qml.QAOAEmbedding(x, tensor(weights(1, 6)), range(3))
        rotations([w[0, 0, 0] * x[0], x[1] * w[1, 1, 1] + w[1, 0, 0], *(w[0] @ x), *(x @ w[1])])
        qml.QubitUnitary(tensor(U2), [2, 0])
        qml.evolve(qml.Hamiltonian(w[0, 0], [qml.X(0), qml.Z(0) @ qml.Z(1), qml.Y(2)]), x[0])

    make = pnp.array if library == "pennylane" else pytest.importorskip("torch").tensor
    check(lambda x: function(x, lambda array: make(array, requires_grad=True)), same_as=function)


@pytest.mark.parametrize("distance", [0, 1e-11, 1e-8, 1e-5])
def test_a_unitary_near_a_special_case_is_exact(distance):
    def function(x):
        entangle(x, 3)
        for gate in (qml.I(0), qml.X(1), qml.CNOT([2, 0]), qml.SWAP([0, 1]), qml.Toffoli([1, 2, 0])):
            qml.QubitUnitary(nearly(gate.matrix(), distance, np.random.default_rng(0)), gate.wires)

    check(function)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda: qml.StatePrep(STATE, [2, 0, 3]),
        lambda: qml.StatePrep([1, 1e-9, 0, 1e-9j], [3, 1]),
        lambda: qml.AmplitudeEmbedding([1, -2, 3], [0, 1], pad_with=0.5),
        lambda: qml.BasisState(np.array([1, 0, 1]), [3, 1, 0]),
        lambda: qml.CosineWindow([1, 0, 2]),
        lambda: qml.Superposition(np.array([0.6, -0.8]), [[1, 0], [0, 1]], [0, 1], 2),
    ],
)
def test_a_fixed_state_at_the_start(prepare):
    check(lambda x: [prepare(), qml.AngleEmbedding(x, range(4))])


def test_measurements_are_ignored_but_their_wires_count():
    def function(x):
        qml.RY(x[0], 1)
        qml.Snapshot()
        return qml.expval(qml.X(0) @ qml.Y(1)), qml.probs(3)

    assert check(function, same_as=lambda x: qml.RY(x[0], 1)).qubits == 4


@pytest.mark.parametrize("wires", [None, 4, ["b", 1, "spare", 0]], ids=str)
def test_a_qnode_gives_the_vector_of_its_device(wires):
    @qml.qnode(qml.device("default.qubit", wires=wires))
    def node(x):
        qml.IQPEmbedding(x, [1, "b" if isinstance(wires, list) else 2, 0])
        return qml.state()

    x = rows(3)
    assert_states(qdp.Circuit.from_pennylane(node, 3), x, [node(row) for row in x])


def test_the_function_is_called_once_and_leaves_an_outer_queue_alone():
    calls = []
    with qml.queuing.AnnotatedQueue() as queue:
        circuit = qdp.Circuit.from_pennylane(lambda x: calls.append(qml.IQPEmbedding(x, range(3))), 3)
    assert (len(calls), len(queue), circuit.gates) == (1, 0, 9)


def test_the_examples_in_the_manual_run():
    pytest.importorskip("qiskit")
    from_qiskit, from_pennylane = blocks(section("encodings.md", "Qiskit and PennyLane"), "python")
    for example in (from_qiskit, from_pennylane):
        exec(example, names := {})
        np.testing.assert_allclose(np.linalg.norm(names["states"], axis=1), np.ones(100), rtol=1e-5)
