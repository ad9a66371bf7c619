"""Matrix product states: exact where they may be, and within their recorded bounds where they are cut."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from qdp.circuits.angles import feature
from qdp.circuits.chain import chain_of
from qdp.circuits.gates import Gate, GateSequence
from qdp.circuits.readout import Readout
from qdp.circuits.simplify import simplified
from qdp.engines import mps
from tests.circuits import reference
from tests.engines.test_circuits import layers, rows


def measure(sequence, readout, x, tolerance=0.0, max_bond=256):
    chain = chain_of(sequence.qubits, simplified(sequence), readout)
    return mps.measure(chain, x, mps.Limits(tolerance, max_bond), 0)


def exact(sequence, readout, x):
    return reference.values(reference.states(sequence, x), readout)


@pytest.mark.parametrize("qubits", [1, 2, 3, 5, 8, 11])
def test_random_circuits_over_every_gate(qubits):
    for seed in range(8):
        sequence, x = reference.random_sequence(seed, qubits, 8 * seed), rows(4)
        for readout in reference.random_readouts(seed, qubits):
            values, bounds, bad = measure(sequence, readout, x)
            assert (bad, bounds.any()) == ({}, False)
            assert_allclose(values, exact(sequence, readout, x), rtol=0, atol=1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_observables_that_take_the_last_layer_upon_themselves(seed):
    """The layer has every kind of gate that has an axis on both qubits, and one-qubit gates within and after it."""
    rng, x = np.random.default_rng(seed), rows(3)
    gates = list(reference.random_sequence(seed, 7, 15).gates)
    axis = dict(enumerate(rng.choice([*"xyz", "z"], 7).tolist()))
    for _ in range(25):
        a, b = rng.permutation(7)[:2].tolist()
        angle = (feature(int(rng.integers(3))) * rng.uniform(-2, 2),)
        if axis[a] == axis[b] and rng.random() < 0.5:
            gates.append(Gate(f"r{axis[a] * 2}", (a, b), angle))
        elif axis[a] == "z":
            turn = Gate(f"r{axis[b]}", (b,), angle) if rng.random() < 0.7 else Gate(axis[b], (b,))
            gates.append(turn.controlled([(a, int(rng.integers(2)))]))
        gates.append(Gate(f"r{axis[a]}", (a,), angle))
    gates += [Gate("u", (qubit,), (feature(0), 1.0, 2.0)) for qubit in range(0, 7, 2)]
    # Two gates across one bond, so that the layer is worth taking whatever was drawn.
    gates += [Gate("rzz", (7, 8), (feature(1),)), Gate("p", (8,), (0.4,), ((7, 1),))]
    sequence = GateSequence(9, 3, [Gate("h", (7,)), Gate("ry", (8,), (1.0,)), *gates])
    pairs = [sorted(rng.permutation(9)[:2].tolist()) for _ in range(20)]
    paulis = [((qubit, letter),) for letter in "XYZ" for qubit in range(9)]
    paulis += [tuple((qubit, str(rng.choice([*"XYZ"]))) for qubit in pair) for pair in pairs]
    readout = Readout(tuple(paulis))
    assert chain_of(9, simplified(sequence), readout).last_layer
    values = measure(sequence, readout, x).values
    assert_allclose(values, exact(sequence, readout, x), rtol=0, atol=1e-12)
    assert_array_equal(measure(sequence, readout, x[1:2]).values, values[1:2])


def test_rings():
    sequence, x = GateSequence(10, 3, layers(10, 4)), rows(3)
    for readout in reference.random_readouts(0, 10):
        assert_allclose(measure(sequence, readout, x).values, exact(sequence, readout, x), rtol=0, atol=1e-12)


@pytest.mark.parametrize(("tolerance", "max_bond"), [(1e-6, 64), (1e-3, 64), (0.1, 64), (1, 6), (1, 3)])
def test_a_truncated_value_lies_within_its_bound(tolerance, max_bond):
    closest, scale = 0, 0.2 if max_bond == 64 else 0.1
    for seed in range(4):
        sequence, x = reference.local_sequence(seed, 12, 8, reach=2, scale=scale), rows(6) / 3
        for readout in reference.random_readouts(seed, 12):
            values, bounds, bad = measure(sequence, readout, x, tolerance, max_bond)
            errors = abs(values - exact(sequence, readout, x)).max(axis=1)
            assert (bad, bounds.max() <= tolerance) == ({}, True)
            assert (errors <= bounds + 1e-12).all()
            closest = max(closest, (errors / (bounds + 1e-12)).max())
    # A bound that was always far above the error would pass the check too.
    assert closest > 1e-3


def test_the_bound_is_reached():
    """Cutting sin(a)|11> from cos(a)|00> + sin(a)|11> changes <XX> by sin(2a), and turns the state by a."""
    sequence = GateSequence(2, 0, [Gate("ry", (0,), (0.02,)), Gate("x", (1,), controls=((0, 1),))])
    values, bounds, _ = measure(sequence, Readout((((0, "X"), (1, "X")),)), np.empty((1, 0)), 1, max_bond=1)
    assert_allclose([values[0, 0], bounds[0]], [0, 0.02], atol=1e-12)


def test_only_the_rows_that_pass_the_tolerance_are_bad():
    sequence, x = reference.local_sequence(0, 12, 10), rows(5)
    x[[0, 2, 3]] *= 1e-5
    readout, _ = reference.random_readouts(0, 12)
    values, _, bad = measure(sequence, readout, x, 1e-6, max_bond=8)
    assert sorted(bad) == [1, 4]
    assert "a bond larger than 8 (simulator.maxBond)" in bad[1].reason
    assert_allclose(values[[0, 2, 3]], exact(sequence, readout, x[[0, 2, 3]]), rtol=0, atol=1e-6)


@pytest.mark.parametrize("batch_bytes", [1 << 25, 1 << 16])
def test_a_rows_values_do_not_depend_on_its_batch(monkeypatch, batch_bytes):
    """The rows need very different bonds."""
    monkeypatch.setattr("qdp.engines.mps.run.BATCH_BYTES", batch_bytes)
    sequence, x = reference.local_sequence(0, 12, 8, reach=2), rows(9) * np.logspace(-4, 0, 9)[:, None]
    for readout in reference.random_readouts(0, 12):
        together = measure(sequence, readout, x, 1e-5)
        alone = [measure(sequence, readout, row[None], 1e-5) for row in x]
        assert_array_equal(together.values, [outcome.values[0] for outcome in alone])
        assert_array_equal(together.bounds, [outcome.bounds[0] for outcome in alone])


def test_a_marginal_too_large_to_hold_at_once(monkeypatch):
    monkeypatch.setattr("qdp.engines.mps.readout._OUTCOME_BYTES", 2000)
    sequence, x, readout = reference.local_sequence(0, 9, 3), rows(3), Readout(marginal=(7, 0, 3, 4, 1, 5))
    assert_allclose(measure(sequence, readout, x).values, exact(sequence, readout, x), rtol=0, atol=1e-12)


def test_the_programs_own_blas_threads_are_put_back():
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        measure(reference.local_sequence(0, 6, 6), Readout(marginal=(0,)), rows(8))
        assert threadpool_info() == before
