"""`qdp.encode` on one thread against filling the same buffer, and two threads against one."""

import os
from functools import partial

import numpy as np

import qdp
from benchmarks import report
from benchmarks.measure import by_turns
from qdp.devices import CPU
from qdp.engines import open_engine
from qdp.maps import feature_map
from qdp.spec.encoding import Encoding
from qdp.spec.methods import METHODS

OUTPUT_BYTES, QUBITS, ROUNDS = 128 << 20, (10, 16, 20), 15
#: The share of the fill's rate that each method aims at, for each of `QUBITS`.
GOALS = dict.fromkeys(METHODS, (0.85, 0.85, 0.85)) | {
    "amplitude": (0.7, 0.7, 0.7),
    "iqp": (0.45, 0.4, 0.25),
    "qiskit-zz": (0.35, 0.3, 0.2),
    "pennylane-iqp": (None, None, None),
}
THREADS_GOAL = 1.8


def features(method: str, rows: int, qubits: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    if method == "basis":
        return rng.integers(0, 2, (rows, qubits)).astype(np.float32)
    width = {"amplitude": 1 << qubits, "iqp": qubits * (qubits + 1) // 2}.get(method, qubits)
    return rng.random((rows, width), np.float32) * np.float32(np.pi)


def against_fill(method: str, out: np.ndarray, qubits: int, reuse: bool = True) -> tuple[float, float]:
    """GB/s, and its ratio to the fill's."""
    encode = partial(
        qdp.encode, features(method, len(out), qubits), method, qubits, out=out if reuse else None
    )
    # Not zeros, which some processors and hypervisors write faster than any real data.
    times = by_turns({"fill": partial(out.fill, 1 + 2j), "encode": encode}, ROUNDS)
    return out.nbytes / times["encode"] / 1e9, times["fill"] / times["encode"]


def two_against_one(out: np.ndarray, qubits: int) -> float:
    x, recipe = features("iqp", len(out), qubits), feature_map(Encoding(method="iqp"), qubits).recipe
    works = {n: partial(open_engine(CPU, threads=n).encode, x, recipe, out) for n in (1, 2)}
    times = by_turns(works, 3 * ROUNDS)
    return times[1] / times[2]


def main() -> None:
    os.environ["NUMBA_NUM_THREADS"] = "1"
    buffer = np.ones(OUTPUT_BYTES // 8, np.complex64)
    outs = {qubits: buffer.reshape(-1, 1 << qubits) for qubits in QUBITS}

    def cell(method, qubits, goal=None, reuse=True):
        rate, ratio = against_fill(method, outs[qubits], qubits, reuse)
        return report.at_least(ratio, goal, f"{report.figure(ratio)} ({rate:.1f} GB/s)")

    rows = [
        [f"`{method}`", *(cell(method, qubits, goal) for qubits, goal in zip(QUBITS, goals, strict=True))]
        for method, goals in GOALS.items()
    ]
    rows.append(["`angle`, into a new array", *(cell("angle", qubits, reuse=False) for qubits in QUBITS)])
    scaling = [report.at_least(two_against_one(out, qubits), THREADS_GOAL) for qubits, out in outs.items()]
    rows.append(["`iqp`, two threads against one", *scaling])
    report.publish_table("kernels", ["Method", *(f"{n} qubits" for n in QUBITS)], rows)


if __name__ == "__main__":
    main()
