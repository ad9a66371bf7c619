"""Which way is taken, and what is said when there is none."""

import numpy as np
import pytest

from qdp import Circuit
from qdp.circuits.gates import GateSequence
from qdp.errors import SpecError
from qdp.results import costs, trial
from qdp.results.ways import Ways
from qdp.spec.measure import Measure, Simulator
from tests.circuits.reference import local_sequence
from tests.engines.test_circuits import layers, rows


def choose(sequence, x=None, observables=("X", "Y", "Z"), **simulator):
    """Without rows, asking for a sample is an error."""
    ways = Ways(Circuit(sequence), sequence.features, Measure(observables=list(observables)))
    return ways.choose(Simulator(**simulator), "float32", lambda: x[:])


def ring(qubits, count):
    return GateSequence(qubits, 3, layers(qubits, count))


@pytest.mark.parametrize(
    ("sequence", "simulator", "way", "tolerance"),
    [
        (ring(10, 4), {}, "state", None),
        (ring(10, 4), {"type": "mps"}, "mps", 1e-6),
        (local_sequence(0, 20, 2), {}, "cones", None),
        (local_sequence(0, 200, 3), {}, "cones", None),
        (local_sequence(0, 200, 3), {"type": "dense"}, "cones", None),
        (ring(200, 2), {}, "mps", 0),
        (ring(26, 1), {}, "mps", 0),
        (ring(26, 1), {"type": "dense"}, "state", None),
    ],
)
def test_the_circuit_alone_settles_it(sequence, simulator, way, tolerance):
    chosen = choose(sequence, **simulator)
    assert (chosen.way, chosen.tolerance) == (way, tolerance)


def test_a_deep_circuit_with_little_entanglement_is_truncated():
    chosen = choose(local_sequence(0, 40, 30, scale=1e-3), rows(8))
    assert (chosen.way, chosen.tolerance) == ("mps", 1e-6)
    assert "a trial" in chosen.reason


def test_rows_that_would_be_bad_keep_a_job_on_the_state_vector():
    assert choose(local_sequence(0, 26, 30), rows(8), max_bond=8).way == "state"


def test_only_the_gates_that_matter_count():
    sequence = local_sequence(0, 60, 12)
    sequence = GateSequence(61, 3, sequence.gates)
    assert (
        choose(sequence, observables=["Z60"], type="mps", max_bond=1).reason
        == "no row needs a bond larger than 1"
    )


@pytest.fixture
def work(monkeypatch):
    """The modelled seconds of all that a trial does."""
    spent, real = [], costs.of_doubling
    monkeypatch.setattr(
        trial, "costs", type("Costs", (), {"of_doubling": lambda b: spent.append(real(b)) or spent[-1]})
    )
    return lambda: sum(spent) / 1e9


@pytest.mark.parametrize("qubits", [60, 500])
def test_a_circuit_that_no_way_can_do_is_refused_after_the_same_short_trial(work, qubits):
    with pytest.raises(SpecError) as caught:
        choose(local_sequence(0, qubits, 40), rows(8), max_bond=32)
    assert str(caught.value).startswith(
        f"No way can measure this map. A state vector can have 30 qubits, not {qubits}"
    )
    assert (
        "each of the first 8 rows failed to keep within the tolerance of 1e-06 with bonds of at most 32"
        in str(caught.value)
    )
    assert "raise simulator.maxBond" in str(caught.value)
    assert 0 < work() < 2


def test_bonds_that_are_still_growing_when_the_trial_ends(monkeypatch):
    monkeypatch.setattr(trial, "_MOST", trial._ENOUGH)
    with pytest.raises(SpecError, match=r"was still growing.*set simulator\.type: mps"):
        choose(ring(100, 12), rows(8))
    assert "in part of the first row" in choose(ring(100, 12), rows(8), type="mps").reason


def test_dense_says_why_it_cannot():
    with pytest.raises(
        SpecError, match=r"dense cannot do this job.*the light cone of one observable has more than 30\."
    ):
        choose(ring(100, 1), type="dense")


def test_with_no_good_row_to_try_the_worst_is_assumed():
    chosen = choose(ring(40, 12), np.empty((0, 3)))
    assert (chosen.way, chosen.reason.partition(".")[0]) == ("mps", "no row could be tried to its end")
