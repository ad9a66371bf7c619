"""The circuits and sizes of two published kernel matrices, through `qdp.kernel` and through the baseline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import qdp
from benchmarks.circuits.families import DEFINITIONS
from benchmarks.matrices import baseline
from benchmarks.measure import by_turns

#: The most by which a value may differ from the baseline's, as a share of that value.
AGREEMENT = 1e-6
#: The rows of an untimed first call, which loads our kernels and prepares the circuit.
WARM_ROWS = 64
BANDWIDTH = 0.1


@dataclass(frozen=True)
class Run:
    qubits: int
    rows: int
    #: Features lie between 0 and this.
    limit: float
    #: The OpenQASM statements that follow H on each qubit, for a number of qubits.
    statements: Callable[[int], list[str]]
    #: The same circuit for the baseline, from features to states, and their bond.
    states: Callable[[np.ndarray], np.ndarray]
    bond: int
    rounds: int

    def features(self, rows: int) -> np.ndarray:
        return np.random.default_rng(0).uniform(0, self.limit, (rows, self.qubits))

    def circuit(self) -> qdp.Circuit:
        n = self.qubits
        header = f'OPENQASM 3.0; include "stdgates.inc"; input array[float[64], {n}] x; qubit[{n}] q;'
        return qdp.Circuit.from_qasm("\n".join([header, DEFINITIONS["rxx"], "h q;", *self.statements(n)]))


def _cx_statements(n):
    return [
        f"for int i in [0:{n - 1}] {{ rz(x[i]) q[i]; ry(x[i]) q[i]; }}",
        f"for int i in [0:{n - 2}] {{ cx q[i], q[i + 1]; }}",
        f"for int i in [0:{n - 1}] {{ rz(x[i]) q[i]; }}",
    ]


def _cx_states(x):
    states = baseline.ry(baseline.rz(baseline.plus_states(*x.shape), x), x)
    return baseline.rz(baseline.cx_chain(states), x)


def _rxx_statements(n):
    angle = f"pi * {BANDWIDTH} * {BANDWIDTH} * (1 - x[i]) * (1 - x[i + 1])"
    return 2 * [
        f"for int i in [0:{n - 1}] {{ rz(2 * {BANDWIDTH} * x[i]) q[i]; }}",
        f"for int i in [0:{n - 2}] {{ rxx({angle}) q[i], q[i + 1]; }}",
    ]


def _rxx_states(x):
    states, angles = baseline.plus_states(*x.shape), np.pi * BANDWIDTH**2 * (1 - x[:, :-1]) * (1 - x[:, 1:])
    for _ in range(2):
        states = baseline.rxx_chain(baseline.rz(states, 2 * BANDWIDTH * x), angles)
    return states


RUNS = {
    "cuTN-QSVM": Run(784, 1000, 0.1, _cx_statements, _cx_states, bond=2, rounds=3),
    "qml-cutensornet": Run(165, 5120, 2.0, _rxx_statements, _rxx_states, bond=4, rounds=1),
}


class Result(NamedTuple):
    rows: int
    #: Seconds by the clock.
    ours: float
    baseline: float
    #: The largest relative difference between the two matrices.
    difference: float


def measure(name: str, most_rows: int | None) -> Result:
    run = RUNS[name]
    rows = min(run.rows, -(-(most_rows or run.rows) // baseline.GROUP) * baseline.GROUP)
    x, circuit, lower_triangle, matrices = run.features(rows), run.circuit(), baseline.compiled(run.bond), {}
    qdp.kernel(x[:WARM_ROWS], encoding=circuit, device="cpu")
    works = {
        "ours": lambda: matrices.update(ours=qdp.kernel(x, encoding=circuit, device="cpu")),
        "baseline": lambda: matrices.update(baseline=lower_triangle(run.states(x))),
    }
    times, lower = by_turns(works, run.rounds, warm=False), np.tri(rows, dtype=bool)
    halves = np.stack([matrices["ours"][lower], matrices["ours"].T[lower]])
    difference = np.abs(halves / matrices["baseline"][lower] - 1).max()
    if not difference < AGREEMENT:
        raise SystemExit(
            f"We and the baseline, on {name}, give values that differ by {difference:.2g} of their size."
        )
    return Result(rows, times["ours"], times["baseline"], difference)
