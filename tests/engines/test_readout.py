"""Every dense engine measures whole states and light cones, at sizes on each side of every change of kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qdp import Circuit
from qdp.circuits.angles import feature
from qdp.circuits.cones import ConeFinder
from qdp.circuits.gates import Gate, GateSequence
from qdp.circuits.readout import Readout
from qdp.circuits.simplify import simplified
from qdp.devices import Gpu
from qdp.engines import open_engine
from qdp.engines.cpu import CpuEngine
from qdp.maps import feature_map
from qdp.maps.recipes import WholeState
from qdp.spec.encoding import Encoding
from tests.circuits import reference
from tests.engines.test_circuits import layers, rows

TOLERANCE = {"float32": 3e-6, "float64": 1e-12}
AMPLITUDE = Encoding.parse({"method": "amplitude"})


def measure(engine, what, x, width, dtype="float64"):
    """The values, on the host. Also checks that the rows around the batch are untouched."""
    padded = engine.device.put(np.full((len(x) + 2, width), 7, dtype))
    engine.measure(engine.device.put(x), what, padded[1:-1])
    padded = engine.device.fetch(padded)
    assert (padded[[0, -1]] == 7).all()
    return padded[1:-1]


def check(engine, what, x, expected):
    for dtype, tolerance in TOLERANCE.items():
        assert_allclose(measure(engine, what, x, expected.shape[1], dtype), expected, rtol=0, atol=tolerance)


def cones_of(sequence, readout):
    finder = ConeFinder(simplified(sequence), readout)
    return finder.compiled(finder.each())


@pytest.mark.parametrize("qubits", [1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13, 16, 17])
def test_circuits_and_finished_states(engine, qubits):
    """The CPU reads a circuit's state in its tile, and any other state once it has been written."""
    if qubits > 13 and engine.device.kind == "cuda":
        qubits -= 3  # A slab has 12 qubits, and the emulator is slow.
    for seed in range(3 if engine.device.kind == "cpu" and qubits < 13 else 1):
        sequence, x = reference.random_sequence(seed, qubits, 50), rows(19 if qubits < 8 else 2)
        states = reference.states(sequence, x)
        for readout in reference.random_readouts(seed, qubits):
            expected = reference.values(states, readout)
            check(engine, WholeState(Circuit(sequence).recipe, qubits, readout), x, expected)
            check(
                engine,
                WholeState(feature_map(AMPLITUDE, qubits).recipe, qubits, readout),
                3 * states,
                expected,
            )


@pytest.mark.parametrize("qubits", [3, 11])
def test_a_state_that_rests_between_stages(qubits):
    sequence, x = GateSequence(qubits, 3, layers(qubits, 150 // qubits)), rows(35)
    readout, _ = reference.random_readouts(0, qubits)
    expected = reference.values(reference.states(sequence, x), readout)
    check(CpuEngine(1), WholeState(Circuit(sequence).recipe, qubits, readout), x, expected)


def test_light_cones(engine):
    for seed in range(20 if engine.device.kind == "cpu" else 2):
        sequence, x = reference.random_sequence(seed, 7, 4 + seed), rows(5)
        for readout in reference.random_readouts(seed, 7, strings=3):
            check(
                engine,
                cones_of(sequence, readout),
                x,
                reference.values(reference.states(sequence, x), readout),
            )


def test_a_cone_with_no_features_and_one_with_no_gates(engine):
    sequence = GateSequence(3, 1, [Gate("h", (0,)), Gate("ry", (1,), (feature(0),))])
    readout = Readout((((0, "X"),), ((1, "Z"),), ((2, "Z"),)))
    check(engine, cones_of(sequence, readout), np.array([[np.pi], [0.0]]), np.array([[1, -1, 1], [1, 1, 1]]))


@pytest.mark.parametrize("qubits", [4, 11])
def test_a_rows_values_do_not_depend_on_its_batch(engine, qubits):
    sequence, x = reference.local_sequence(0, qubits, 2), rows(21)
    for readout in reference.random_readouts(1, qubits, strings=0):
        for what in (WholeState(Circuit(sequence).recipe, qubits, readout), cones_of(sequence, readout)):
            together = measure(engine, what, x, readout.width, "float32")
            assert_array_equal(measure(engine, what, x[17:18], readout.width, "float32"), together[17:18])


def test_threads_that_share_a_state_change_no_bit():
    recipe, x = Circuit(reference.local_sequence(0, 21, 2)).recipe, rows(1)
    for readout in reference.random_readouts(1, 21, strings=2):
        one, three = (
            measure(CpuEngine(n), WholeState(recipe, 21, readout), x, readout.width, "f4") for n in (1, 3)
        )
        assert_array_equal(one, three)


def test_single_precision_is_good_to_1e_5_at_24_qubits():
    """Small angles give many tiny amplitudes beside a large one, which a running sum in float32 would lose."""
    sequence = reference.local_sequence(0, 24, 3)
    gates = [gate._replace(angles=tuple(0.2 * angle for angle in gate.angles)) for gate in sequence.gates]
    for sequence in (reference.local_sequence(1, 24, 3), GateSequence(24, 3, gates)):
        singles = Readout(tuple(((qubit, letter),) for letter in "XYZ" for qubit in range(24)))
        for readout in (singles, Readout(marginal=(23, 0))):
            exact = measure(CpuEngine(), cones_of(sequence, readout), rows(1), readout.width)
            whole = WholeState(Circuit(sequence).recipe, 24, readout)
            assert_allclose(
                measure(CpuEngine(), whole, rows(1), readout.width, "f4"), exact, rtol=0, atol=1e-5
            )


@pytest.mark.gpu
def test_single_precision_on_a_gpu_at_24_qubits(gpu):
    """A uniform state has the most terms that all matter."""
    x = np.random.default_rng(0).uniform(0.5, 1, (1, 24))
    made, readout = feature_map(Encoding.parse({"method": "angle"}), 24), Readout((((0, "X"),), ((23, "Z"),)))
    engine = open_engine(Gpu())
    values = measure(engine, WholeState(made.recipe, 24, readout), x, 2, "float32")
    assert_allclose(values, [[np.sin(2 * x[0, 0]), np.cos(2 * x[0, 23])]], rtol=0, atol=1e-5)
