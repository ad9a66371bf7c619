"""`qdp.measure`."""

import logging
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qdp
from qdp import Circuit
from qdp.circuits.gates import GateSequence
from qdp.circuits.readout import Readout
from qdp.errors import CapacityError, InputError, SpecError
from qdp.spec.methods import METHODS
from tests.circuits import reference
from tests.engines.test_circuits import layers
from tests.rig import sample_circuit
from tests.rig.jobs import features

CIRCUIT, X = Circuit(sample_circuit.SEQUENCE), sample_circuit.X
WEAK = Circuit(reference.local_sequence(0, 34, 20, scale=0.002))


def test_columns_keep_the_order_given():
    frame = qdp.measure(
        pd.DataFrame(features(4, 3), index=[*"abcd"]), "angle", ["Z", "XZ", " Z2  X0", "Y1Z0"]
    )
    assert list(frame) == ["Z0", "Z1", "Z2", "X0 Z1", "X1 Z2", "Z2 X0", "Y1 Z0"]
    assert (list(frame.index), set(frame.dtypes)) == ([*"abcd"], {np.dtype("float32")})
    z, x = np.cos(2 * features(4, 3)).T, np.sin(2 * features(4, 3)).T
    assert_allclose(frame, np.transpose([*z, x[0] * z[1], x[1] * z[2], z[2] * x[0], 0 * z[0]]), atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_every_named_method_in_every_way_and_either_order(method):
    width = {"amplitude": 30, "iqp": 15}.get(method, 5)
    x = np.random.default_rng(0).integers(0, 2, (6, 5)) if method == "basis" else features(6, width)
    order = range(5)[:: -1 if method.startswith("pennylane") else 1]
    paulis = Readout((*(((q, letter),) for letter in "XYZ" for q in range(5)), ((0, "X"), (3, "Y")))).on(
        order
    )
    marginal = Readout(marginal=(3, 0, 1)[:: order.step]).on(order)
    states = qdp.encode(x, method, dtype="complex128")
    for options in ({}, {"reverse_qubits": True}, {"simulator": "mps"})[: 1 if method == "amplitude" else 3]:
        made = qdp.measure(x, method, "X,Y,Z,X0 Y3", dtype="float64", **options)
        assert_allclose(made, reference.values(states, paulis), rtol=0, atol=1e-12)
        made = qdp.measure(x, method, probabilities=(3, 0, 1), dtype="float64", **options)
        assert_allclose(made, reference.values(states, marginal), rtol=0, atol=1e-12)
        assert_allclose(
            qdp.measure(x, method, probabilities=range(5), **options), abs(states) ** 2, atol=1e-6
        )


@pytest.mark.parametrize("method", ["qiskit-zz", "pennylane-iqp"])
@pytest.mark.parametrize("entanglement", ["linear", "circular"])
def test_4096_qubits(method, entanglement):
    """A value depends only on the features near its qubit, so a few of them make a map that can be checked."""
    x, options = features(2, 4096), {"entanglement": entanglement, "reps": 2, "dtype": "float64"}
    values = qdp.measure(x, method, ["X", "Y", "Z"], **options).reshape(2, 3, 4096)
    for qubit in (0, 1, 2047, 4095) if entanglement == "circular" else (2, 4093):
        near = np.take(x, range(qubit - 2, qubit + 3), axis=1, mode="wrap")
        small = qdp.measure(near, method, ["X2", "Y2", "Z2"], **options | {"entanglement": "linear"})
        assert_allclose(values[:, :, qubit], small, rtol=0, atol=1e-12)


def test_one_layer_between_all_pairs_is_exact_at_any_width():
    """For IQP, <X_k> = cos(x_k) * prod cos(x_j x_k)."""
    x = features(2, 80) / 3
    values, bounds = qdp.measure(x, "pennylane-iqp", "X", dtype="float64", return_truncation=True)
    assert_allclose(
        values, np.cos(x) * np.cos(x[:, :, None] * x[:, None]).prod(axis=2) / np.cos(x * x), atol=1e-12
    )
    assert not bounds.any()


def test_a_ghz_state_of_4096_qubits():
    text = 'include "stdgates.inc"; input float a; qubit[4096] q; ry(a) q[0]; for int i in [0:4094] cx q[i], q[i + 1];'
    everywhere = " ".join(f"X{qubit}" for qubit in range(4096))
    made = qdp.measure([0.7], Circuit.from_qasm(text), ["Z4095", "Z0 Z4095", everywhere], dtype="float64")
    assert_allclose(made, [np.cos(0.7), 1, np.sin(0.7)], rtol=0, atol=1e-11)


@pytest.mark.parametrize("way", [{}, {"simulator": "mps"}, {"shots": 50}])
def test_an_array_on_a_gpu_gives_one(cupy, way):
    for method, x in ((CIRCUIT, X), ("pennylane-angle", features(3, 40))):
        made = qdp.measure(cupy.asarray(x), method, ["X", "ZZ"], **way)
        assert isinstance(made, cupy.ndarray)
        assert_allclose(made.get(), qdp.measure(x, method, ["X", "ZZ"], **way), atol=1e-6)


def test_other_kinds_of_rows():
    torch, sparse = pytest.importorskip("torch"), pytest.importorskip("scipy.sparse")
    expected = qdp.measure(X, CIRCUIT, "Z", shots=100)
    assert torch.equal(qdp.measure(torch.from_numpy(X), CIRCUIT, "Z", shots=100), torch.from_numpy(expected))
    assert_array_equal(qdp.measure(sparse.csr_array(X), CIRCUIT, "Z", 100), expected)
    assert_array_equal(qdp.measure(X[0].tolist(), {"method": CIRCUIT}, "Z", 100), expected[0], strict=True)
    assert qdp.measure(pd.Series(X[0]), CIRCUIT, "Z", 100).to_dict() == dict(
        zip(["Z0", "Z1"], expected[0], strict=True)
    )
    assert qdp.measure(X[:0], WEAK, "Z").shape == (0, 34)
    assert_allclose(qdp.measure([1, 1j], "amplitude", "X,Y,Z"), [0, 1, 0], atol=1e-7)


def test_shots_follow_the_seed_and_the_rows_number():
    x = np.tile(X[:1], (4000, 1))
    exact, first = qdp.measure(X[0], CIRCUIT, ["X", "Z"]), qdp.measure(x, CIRCUIT, ["X", "Z"], shots=100)
    assert_array_equal(qdp.measure(x[:9], CIRCUIT, ["X", "Z"], shots=100, seed=0, simulator="mps"), first[:9])
    assert (qdp.measure(x[:9], CIRCUIT, ["X", "Z"], shots=100, seed=1) != first[:9]).any()
    spread = np.sqrt((1 - exact**2) / 100)
    assert (abs(first.mean(axis=0) - exact) < 4 * spread / 4000**0.5).all()
    assert_allclose(first.std(axis=0), spread, rtol=0.05)


def test_truncation_is_never_silent(caplog):
    with caplog.at_level(logging.WARNING):
        values, bounds = qdp.measure(X[:3], WEAK, "Z", return_truncation=True)
        assert not caplog.text
        assert_array_equal(qdp.measure(X[:3], WEAK, "Z"), values)
    assert 0 < bounds.max() <= 1e-6
    assert (
        f"{np.count_nonzero(bounds)} of 3 rows were truncated. No value is wrong by more than {bounds.max():.2g}."
        in caplog.text
    )
    assert not qdp.measure(X, CIRCUIT, "Z", return_truncation=True)[1].any()


def test_bad_rows_are_named():
    x = X[:4] * [[1], [1], [3000], [1]]
    with pytest.raises(InputError, match=r"^row 2: its matrix product state needs a bond larger than 16"):
        qdp.measure(x, WEAK, "Z", simulator={"max_bond": 16})
    x[1, 2] = np.nan
    with pytest.raises(InputError, match=r"^row 1, column 2: NaN"):
        qdp.measure(x, WEAK, "Z")


def test_a_state_that_does_not_fit_is_refused_before_it_is_made(monkeypatch):
    monkeypatch.setattr("qdp.machine.available_memory", lambda: 1 << 30)
    with pytest.raises(CapacityError, match=r"Measuring one row needs 8\.0 GiB"):
        qdp.measure(X, Circuit(GateSequence(30, 3, layers(30, 2))), "Z", simulator="dense")


def test_the_order_of_a_source_survives_its_text_and_a_pickle():
    circuit, x = Circuit.from_method("pennylane-angle", 3), features(2, 3)
    for copy in (circuit, Circuit.from_qasm(circuit.to_qasm()), pickle.loads(pickle.dumps(circuit))):
        for options in ({}, {"reverse_qubits": True}):
            assert_allclose(qdp.measure(x, copy, "Z", **options), np.cos(x), atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "observables: name what to measure"),
        ({"observables": ["X", "x"]}, "observables[1]: 'x' is not an observable. Write X, Y or Z"),
        ({"observables": ["IZZ"]}, "'IZZ' is not an observable"),
        ({"observables": ["X0 Z"]}, "'X0 Z' is not an observable"),
        ({"observables": [3]}, "3 is not an observable"),
        ({"observables": ["X0 Z00"]}, "names a qubit twice"),
        ({"observables": ["X2"]}, "X2 is out of range. The map has 2 qubits, numbered from 0."),
        ({"observables": []}, "observables: the list needs at least 1 item"),
        ({"observables": ["X"] * 50_001}, "more than 100,000 columns"),
        ({"observables": "X", "probabilities": [0]}, "give exactly one of"),
        ({"probabilities": [1, 1]}, "a qubit is listed twice"),
        ({"probabilities": [2]}, "measure.probabilities: 2 is out of range"),
        ({"probabilities": 1}, "probabilities: should be a valid list"),
        ({"observables": "X", "shots": 0}, "shots: should be greater than or equal to 1"),
        ({"observables": "X", "seed": -1}, "seed: should be greater than or equal to 0"),
        ({"observables": "X", "dtype": "int8"}, "dtype: 'int8' is not allowed"),
        (
            {"observables": "X", "simulator": "mpo"},
            "simulator.type: 'mpo' is not allowed. Did you mean 'mps'?",
        ),
        (
            {"observables": "X", "simulator": {"bond": 1}},
            "simulator.bond: unknown field. Did you mean 'maxBond'?",
        ),
        ({"observables": "X", "reps": 2}, "reps: circuit has no such option"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(SpecError, match=re.escape(message)):
        qdp.measure(X, CIRCUIT, **arguments)


@pytest.mark.parametrize(
    "call",
    [
        lambda: qdp.encode(X, WEAK),
        lambda: qdp.encode(features(1, 31), "angle"),
        lambda: qdp.encode(X, "pennylane-angle", qubits=100),
    ],
)
def test_states_past_30_qubits_point_to_measure_and_features(call):
    with pytest.raises(SpecError, match=r"at most 30 qubits.*`measure`.*`store: features`"):
        call()
