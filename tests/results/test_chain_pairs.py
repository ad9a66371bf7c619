"""Fidelities of product states and of matrix product states, and the choice of a way to compare rows."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qdp
from qdp import Circuit
from qdp.circuits.angles import feature
from qdp.circuits.gates import Gate, GateSequence
from qdp.devices import CPU
from qdp.engines.mps.groups import Bundled, Stacked
from qdp.engines.threads import Threads, one_blas_thread
from qdp.errors import SpecError
from qdp.maps import map_for_rows
from qdp.results.pairs.base import RefusedRowsError
from qdp.results.pairs.choice import choose_way, wide_comparer
from qdp.spec.encoding import Encoding
from qdp.spec.measure import Simulator
from qdp.spec.methods import METHODS
from tests.circuits import reference

EXACT = Simulator(type="mps", tolerance=0)


def rows(count, width=3, seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, (count, width))


def no_sample():
    raise AssertionError("The circuit alone should have settled the choice.")


class Pairs:
    """A map's comparer, called as a kernel matrix calls it."""

    def __init__(self, made, x, simulator=EXACT, threads=2):
        made = Circuit(made) if isinstance(made, GateSequence) else made
        self.way = choose_way(made, x.shape[1], simulator, lambda: x)
        self._comparer, self._threads = wide_comparer(made, x.shape[1], self.way, simulator), Threads(threads)

    def hold(self, x):
        with one_blas_thread():
            return self._comparer.hold(x, CPU, self._threads)

    def compare(self, left, right):
        wider = np.full((len(left), len(right) + 2), np.nan)
        with one_blas_thread():
            self._comparer.compare(left, right, out := wider[:, 1:-1], CPU, self._threads)
        assert np.isnan(wider[:, [0, -1]]).all()
        return np.triu(out, 1) + np.triu(out, 1).T + np.eye(len(out)) if left is right else out

    def gram(self, x):
        return self.compare(held := self.hold(x), held)


def of_states(states):
    return abs(states.conj() @ states.T) ** 2


def exact(sequence, x):
    return of_states(reference.states(sequence, x))


def joined(name, a, b, angle):
    """A gate on two qubits. A name that starts with c has its control on the first."""
    if not name.startswith("c"):
        return Gate(name, (a, b), (angle,))
    return Gate(name[1:], (b,), () if name in ("cx", "cy", "cz") else (angle,), ((a, 1),))


def layered(qubits, name, pairs, layers, last="rz", features=3):
    x, gates = [feature(k % features) for k in range(qubits)], []
    for layer in range(layers):
        gates += [Gate("u", (k,), (x[k], 0.3 + layer, 0.7 * x[k - 1])) for k in range(qubits)]
        gates += [joined(name, a, b, x[a] * x[b]) for a, b in pairs]
    return GateSequence(qubits, features, gates + [Gate(last, (k,), (x[k],)) for k in range(qubits) if last])


def line(qubits, reach=1):
    return [(a, b) for a in range(qubits) for b in range(a + 1, min(qubits, a + 1 + reach))]


@pytest.mark.parametrize(("qubits", "gates"), [(1, 4), (2, 3), (4, 5), (6, 8), (8, 30), (11, 60)])
def test_random_circuits_over_every_gate(qubits, gates):
    for seed in range(25 if gates < 10 else 2):
        sequence, x = reference.random_sequence(seed, qubits, gates), rows(9)
        pairs, expected = Pairs(sequence, x), exact(sequence, x)
        assert_allclose(pairs.gram(x), expected, rtol=0, atol=1e-12)
        between = pairs.compare(pairs.hold(x[:2]), pairs.hold(x))
        assert_allclose(between, expected[:2], rtol=0, atol=1e-12)


SHAPES = {
    "line": line(7),
    "backwards": [(b, a) for a, b in line(7)[::-1]],
    "ring": [*line(7), (6, 0)],
    "fans": line(7, 2),
    "scattered": [(0, 1), (1, 5), (5, 6), (2, 3)],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["cx", "cz", "cry", "rxx", "ryy", "rzz"])
def test_layers_with_small_bonds(name, shape):
    x = rows(10)
    for layers, last in itertools.product((1, 2, 3), (None, "rx", "ry", "rz")):
        sequence = layered(7, name, SHAPES[shape], layers, last)
        assert_allclose(Pairs(sequence, x).gram(x), exact(sequence, x), rtol=0, atol=1e-12)


@pytest.mark.parametrize(("name", "last"), [("cx", "rz"), ("rxx", None), ("ryy", "ry"), ("rzz", "rz")])
def test_a_last_chain_of_gates_needs_no_bond_of_its_own(name, last):
    for layers in (1, 2, 4):
        (group,) = Pairs(layered(40, name, line(40), layers, last), x := rows(3)).hold(x).groups
        assert (group.keys, group.bonds.max()) == (2, 2 ** (layers - 1))


@pytest.mark.parametrize("layers", [0, 1, 2, 3])
def test_many_groups_and_rows_that_fill_no_vector(monkeypatch, layers):
    monkeypatch.setattr("qdp.engines.mps.groups._ANGLE_BYTES", 5000)
    sequence, x = layered(5, "rzz", line(5), layers, "ry"), rows(531)
    pairs, expected = Pairs(sequence, x), exact(sequence, x)
    assert_allclose(pairs.gram(x), expected, rtol=0, atol=1e-12)
    assert_allclose(pairs.compare(pairs.hold(x), pairs.hold(x[:1])), expected[:, :1], rtol=0, atol=1e-12)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("amplitude", "circuit")])
def test_named_methods(method):
    x = rows(5, 21 if method == "iqp" else 6)
    x = (x > 0) * 1.0 if method == "basis" else x
    made = map_for_rows(Encoding.parse({"method": method}), x.shape[1])
    expected = of_states(np.asarray(qdp.encode(x, method, dtype="complex128")))
    assert_allclose(Pairs(made, x).gram(x), expected, rtol=0, atol=1e-12)


def test_against_qiskit():
    from qiskit.circuit.library import zz_feature_map
    from qiskit.quantum_info import Statevector

    circuit, x = zz_feature_map(9, entanglement="circular"), 3 + rows(4, 9) / 10
    expected = of_states(np.array([Statevector(circuit.assign_parameters(row)).data for row in x]))
    assert_allclose(Pairs(Circuit.from_qiskit(circuit), x).gram(x), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("reps", "entanglement"), [(2, "linear"), (2, "circular"), (5, "linear")])
def test_sixty_qubits_against_aer(reps, entanglement):
    from qiskit.circuit.library import zz_feature_map
    from qiskit_aer import AerSimulator

    circuit, x = zz_feature_map(60, reps=reps, entanglement=entanglement), 2.8 + rows(2, 60) / 50
    there, back = (circuit.assign_parameters(row) for row in x)
    there.compose(back.inverse(), inplace=True)
    there.save_amplitudes_squared([0])
    aer = AerSimulator(
        method="matrix_product_state", matrix_product_state_truncation_threshold=1e-18, max_parallel_threads=1
    )
    (expected,) = aer.run(there).result().data()["amplitudes_squared"]
    assert 1e-3 < expected < 0.99
    assert_allclose(Pairs(Circuit.from_qiskit(circuit), x, Simulator()).gram(x)[0, 1], expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("block", "kind"),
    [
        (layered(4, "cx", [], 1), Bundled),
        (layered(4, "cx", line(4), 1), Bundled),
        (layered(4, "rxx", line(4), 2), Bundled),
        (layered(4, "cx", line(4), 5), Bundled),
        (layered(10, "cx", line(10)[::-1], 6), Stacked),
    ],
)
def test_tiny_values_keep_their_precision(block, kind):
    """Copies of a circuit side by side have the power of its fidelity. The last row's is too small for float64."""
    logs = np.log10(exact(block, x := rows(200))[0])
    distant = np.argsort(logs)[[5, 0]]
    x, logs = x[[0, *distant]], logs[distant]
    copies, size = int(-300 / logs[0]), block.qubits
    gates = [gate.on(range(k * size, (k + 1) * size)) for k in range(copies) for gate in block.gates]
    pairs = Pairs(GateSequence(copies * size, 3, gates), x)
    with np.errstate(all="raise"):
        values = pairs.compare(held := pairs.hold(x), held)
    assert {type(group) for group in held.groups} == {kind}
    assert (copies * logs < [-290, -310]).all()
    assert_allclose(values[0, 1:], [10 ** (copies * logs[0]), 0], rtol=1e-9, atol=0)


def test_product_states_of_4096_qubits_follow_the_formula():
    x = rows(20, 4096) * np.linspace(0, 0.3, 20)[:, None]
    pairs = Pairs(map_for_rows(Encoding.parse({"method": "angle"}), 4096, states=False), x, Simulator())
    expected = np.exp(2 * np.log(abs(np.cos(x[:, None] - x))).sum(axis=2))
    assert (pairs.way.way, expected[expected > 0].min() < 1e-290) == ("product", True)
    assert_allclose(pairs.gram(x), expected, rtol=1e-10, atol=3e-308)


def test_rows_with_very_different_bonds_on_any_threads():
    sequence = reference.local_sequence(0, 12, 12, reach=2)
    x = np.random.default_rng(0).permutation(rows(30) * np.logspace(-5, 0, 30)[:, None])
    one, three = (Pairs(sequence, x, Simulator(type="mps", tolerance=1e-8), threads) for threads in (1, 3))
    held, expected = one.hold(x), exact(sequence, x)
    assert {type(group) for group in held.groups} == {Bundled, Stacked}
    assert_array_equal(values := one.compare(held, held), three.gram(x))
    assert_allclose(values, expected, rtol=0, atol=1e-8)
    assert_allclose(one.compare(one.hold(x[:9]), held), expected[:9], rtol=0, atol=1e-8)


@pytest.mark.parametrize(("tolerance", "max_bond"), [(1e-6, 64), (1e-2, 64), (1, 6), (1, 3)])
def test_truncated_values_lie_within_the_bound_and_are_a_kernel(tolerance, max_bond):
    sequence, x = reference.local_sequence(1, 12, 8, reach=2, scale=0.1), rows(12) / 3
    pairs = Pairs(sequence, x, Simulator(type="mps", tolerance=tolerance, max_bond=max_bond))
    held = pairs.hold(x)
    values = pairs.compare(held, pairs.hold(x))
    assert 0 < abs(values - exact(sequence, x)).max() <= 2 * held.truncation <= tolerance
    assert_allclose(values.diagonal(), 1, rtol=0, atol=1e-13)
    assert np.linalg.eigvalsh(values).min() > -1e-13


def test_the_bound_is_nearly_reached():
    """Each state is cut from cos(a)|00> + sin(a)|11> to the nearer of |00> and |11>, which turns them apart.

    The last gate does nothing for these rows, but keeps the CX gate from cancelling.
    """
    gates = [Gate("ry", (0,), (2 * feature(0),)), joined("cx", 0, 1, 0), Gate("ry", (0,), (feature(1),))]
    sequence = GateSequence(2, 2, gates)
    x = np.array([[0.4, 0], [np.pi / 2 - 0.4, 0]])
    pairs = Pairs(sequence, x, Simulator(type="mps", tolerance=1, max_bond=1))
    assert_allclose([pairs.hold(x).truncation, pairs.gram(x)[0, 1]], [0.4, 0], atol=1e-12)
    assert 0.5 < exact(sequence, x)[0, 1] < 0.8


def test_a_row_that_would_pass_the_tolerance_is_refused():
    sequence, x = reference.local_sequence(0, 12, 10), rows(5)
    x[[0, 1, 2, 4]] *= 1e-5
    with pytest.raises(RefusedRowsError) as caught:
        Pairs(sequence, x, Simulator(type="mps", max_bond=8)).hold(x)
    assert list(caught.value.bad) == [3]
    assert "a bond larger than 8 (simulator.maxBond)" in caught.value.bad[3].reason


@pytest.mark.parametrize(
    ("sequence", "kind", "way", "tolerance"),
    [
        (layered(10, "cx", [], 1), "auto", "state", None),
        (layered(10, "cx", [], 1), "mps", "mps", 1e-6),
        (layered(11, "cx", [], 1), "auto", "product", None),
        (layered(50, "cx", line(50, 3), 1, None), "dense", "product", None),
        (layered(50, "cz", line(50, 3), 1, "rz"), "auto", "product", None),
        (layered(50, "cz", line(50), 1, "ry"), "auto", "mps", 0),
        (layered(20, "cx", line(20), 2), "auto", "mps", 0),
        (layered(20, "cx", line(20), 2), "dense", "state", None),
        (layered(12, "cx", line(12), 6), "auto", "state", None),
        (layered(40, "cx", line(40), 5, "ry"), "auto", "mps", 0),
    ],
)
def test_the_cheapest_exact_way_is_taken(sequence, kind, way, tolerance):
    chosen = choose_way(Circuit(sequence), 3, Simulator(type=kind), no_sample)
    assert (chosen.way, chosen.tolerance) == (way, tolerance)


@pytest.mark.parametrize("layers", [0, 1, 2, 5])
def test_the_estimate_of_memory_covers_what_is_held(layers):
    pairs = Pairs(layered(14, "cx", line(14), layers), x := rows(16))
    assert 16 * pairs.way.memory / 4 < pairs.hold(x).nbytes <= 16 * pairs.way.memory


def test_auto_truncates_where_nothing_is_exact():
    x = rows(2) / 10
    pairs = Pairs(layered(32, "rzz", line(32), 10), x, Simulator())
    assert (pairs.way.way, pairs.way.tolerance) == ("mps", 1e-6)
    assert pairs.way.reason.startswith("a trial of")
    assert 0 < pairs.hold(x).truncation <= 5e-7


@pytest.mark.parametrize(
    ("simulator", "message"),
    [
        (Simulator(type="dense"), "dense cannot do this job. A state vector can have 30 qubits, not 40."),
        (Simulator(max_bond=16), "No way can compare .* not 40.* would help to raise simulator.maxBond"),
    ],
)
def test_a_map_that_no_way_can_do(simulator, message):
    with pytest.raises(SpecError, match=message):
        choose_way(Circuit(layered(40, "rzz", line(40, 4), 4)), 3, simulator, lambda: rows(2))


def test_amplitudes_are_always_state_vectors():
    made = map_for_rows(Encoding.parse({"method": "amplitude"}), 4096)
    assert choose_way(made, 4096, Simulator(), no_sample).way == "state"
    with pytest.raises(SpecError, match="amplitude has no gates"):
        choose_way(made, 4096, EXACT, no_sample)


def test_a_small_map_is_settled_without_numba():
    program = """
import sys
from qdp import Circuit
from qdp.results.pairs.choice import choose_way
from qdp.spec.measure import Simulator
print(choose_way(Circuit.from_method("qiskit-zz", 8), 8, Simulator(), None).way, "numba" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["state", "False"]


def test_a_processor_with_narrow_vectors(tmp_path):
    program = """
from qdp.engines.cpu.bundles import LANES
from tests.results import test_chain_pairs as tests
tests.test_layers_with_small_bonds("rxx", "ring")
tests.test_layers_with_small_bonds("cx", "line")
print(LANES)
"""
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | plain, text=True) == "4\n"
    )
