"""Light cones are no wider than the gates that do not commute make them, and cones that are alike are compiled once."""

import numpy as np
import pytest

from qdp import Circuit
from qdp.circuits.chain import chain_of
from qdp.circuits.cones import ConeFinder, merged_cones
from qdp.circuits.gates import GateSequence
from qdp.circuits.readout import Readout
from qdp.circuits.simplify import simplified
from tests.circuits import reference

N = 40
SINGLES = Readout(tuple(((qubit, letter),) for letter in "XYZ" for qubit in range(N)))
DEFINED = {
    "zz": "cx a, b; p(t) b; cx a, b;",
    "xx": "h a; h b; cx a, b; rz(t) b; cx a, b; h a; h b;",
    "yy": "rx(pi/2) a; rx(pi/2) b; cx a, b; rz(t) b; cx a, b; rx(-pi/2) a; rx(-pi/2) b;",
}


def chains(body, reach=1):
    """Twice, rotations and then a gate between all qubits up to `reach` apart."""
    return Circuit.from_qasm(f"""include "stdgates.inc"; input array[float[64], {N}] x; qubit[{N}] q;
        gate pair(t) a, b {{ {body} }}
        for int layer in [1:2] {{
          for int i in [0:{N - 1}] {{ U(x[i], 1, 2) q[i]; }}
          for int d in [1:{reach}] {{ for int i in [0:{N - 1} - d] {{ pair(x[i] * x[i + d]) q[i], q[i + d]; }} }}
        }}""").sequence


def widest(sequence, readout=SINGLES):
    return max(len(cone.qubits) for cone in ConeFinder(simplified(sequence), readout).each())


@pytest.mark.parametrize("name", DEFINED)
def test_a_chain_of_commuting_gates_adds_one_qubit_on_each_side(name):
    assert widest(chains(DEFINED[name])) == 5


def test_a_chain_that_does_not_commute_reaches_the_end():
    assert widest(chains("cx a, b;")) == N


def test_a_last_layer_that_commutes_with_the_observable_is_left_out():
    assert widest(chains(DEFINED["zz"]), Readout(marginal=(20,))) == 3
    assert widest(chains(DEFINED["xx"]), Readout((((20, "X"),),))) == 3


def test_cones_of_one_shape_share_a_circuit():
    finder = ConeFinder(simplified(chains(DEFINED["zz"])), SINGLES)
    shapes = finder.compiled(finder.each()).shapes
    assert sorted(len(shape.slots) for shape in shapes) == [1, 1, 1, 1, N - 4]


def test_neighbours_merge_while_that_is_cheaper():
    cones = ConeFinder(simplified(chains(DEFINED["zz"])), SINGLES).each()
    merged = merged_cones(cones, lambda cone: 100 + 2 ** len(cone.qubits))
    assert max(len(cone.qubits) for cone in merged) == 8
    assert sorted(column for cone in merged for column in cone.columns) == list(range(3 * N))


@pytest.mark.parametrize("name", DEFINED)
def test_the_commuting_gates_of_a_qubit_are_one_step_of_a_chain(name):
    steps = chain_of(N, simplified(chains(DEFINED[name], reach=4)), SINGLES).steps
    assert sum(step.first < step.last for step in steps) == N - 1  # The observables take the second layer.


def test_simplifying_keeps_the_state_up_to_its_phase():
    x = np.random.default_rng(0).uniform(-3, 3, (2, 3))
    for seed in range(60):
        # Each is followed by its own end undone, with something between, so that there is much to cancel.
        gates = reference.random_sequence(seed, 4, 12).gates
        between = reference.random_sequence(seed + 100, 4, 1).gates[-1:]
        sequence = GateSequence(4, 3, [*gates, *between, *(gate.inverse() for gate in gates[:-7:-1])])
        before, after = (reference.states(s, x) for s in (sequence, GateSequence(4, 3, simplified(sequence))))
        np.testing.assert_allclose(abs(np.vecdot(before, after)), 1, atol=1e-12)
