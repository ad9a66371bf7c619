"""`qdp.kernel` from features, against the kernels of other libraries."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import qdp
from benchmarks.matrices import hubregtsen
from benchmarks.measure import by_turns, require_same_values
from tests.rig.jobs import encoded

ROOT = Path(__file__).parents[2]
#: `make bench-kernels` installs it.
PEERS_PYTHON = ROOT / ".venv-kernel-peers/bin/python"
ROWS, QUBITS, ROUNDS, AGREEMENT = 1000, 8, 9, 1e-10


class Result(NamedTuple):
    kernel: str
    #: The peer's package, its version and its fastest way.
    peer: str
    version: str
    way: str
    #: Seconds by the clock.
    ours: float
    theirs: float


def _race(peer: str, x: np.ndarray, ours: Mapping[str, Callable[[], np.ndarray]]) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        np.save(features := f"{folder}/x.npy", x)
        command = [
            PEERS_PYTHON,
            "-m",
            "benchmarks.matrices.peer_ways",
            peer,
            features,
            f"{folder}/result.npz",
        ]
        subprocess.run(command, cwd=ROOT, check=True)
        with np.load(command[-1]) as stored:
            theirs = dict(stored)
    for work in ours.values():
        require_same_values(work(), theirs["matrix"], AGREEMENT, f"We and {peer}")
    for kernel, time in by_turns(ours, ROUNDS).items():
        yield Result(kernel, peer, str(theirs["version"]), str(theirs["way"]), time, float(theirs["seconds"]))


def measure(rows: int) -> Iterator[Result]:
    x, kernel = hubregtsen.features(rows, QUBITS), partial(qdp.kernel, device="cpu")
    fidelity = partial(kernel, x, encoding=qdp.Circuit.from_qasm(hubregtsen.circuit(QUBITS).qasm()))
    projected = partial(fidelity, observables=("X", "Y", "Z"), gamma=hubregtsen.GAMMA)
    yield from _race("qiskit-machine-learning", x, {"`hubregtsen`, fidelity": fidelity})
    yield from _race("squlearn", x, {"`hubregtsen`, projected": projected})

    x = np.random.default_rng(0).uniform(0, 0.3, (rows, QUBITS))
    with tempfile.TemporaryDirectory() as folder:
        np.save(source := f"{folder}/x.npy", x)
        stored = encoded(
            source, f"{folder}/zz", "qiskit-zz", dtype="complex128", store="features", device="cpu"
        )
        ours = {
            "`qiskit-zz`, fidelity": partial(kernel, x, encoding="qiskit-zz"),
            "`qiskit-zz`, fidelity from stored features": partial(kernel, stored.uri),
        }
        yield from _race("qiskit", x, ours)
