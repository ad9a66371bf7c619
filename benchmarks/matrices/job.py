"""A kernel job from stored states to a folder: in one process for its memory, and on one and two Ray workers."""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import qdp
from benchmarks.job_memory import peak_of
from benchmarks.matrices import hubregtsen
from benchmarks.measure import require_same_values
from tests.rig.jobs import encoded

ROWS, QUBITS = 20_000, (8, 12)
#: The rows and columns that are compared with NumPy's. The stored states are complex64, so their norms are not quite 1.
CHECKED, AGREEMENT = 64, 1e-5
RUN = "import json, sys, qdp; qdp.run(json.loads(sys.argv[1]), **json.loads(sys.argv[2]))"


class Run(NamedTuple):
    #: Seconds from the first worker's start to the last tile, and from the start of the process to its exit.
    tiles: float
    whole: float
    #: The most resident bytes of any one process. It means little with Ray, where there are several.
    peak: int


class Result(NamedTuple):
    in_process: Run
    one_worker: Run
    two_workers: Run


def _run(states: qdp.Dataset, output: Path, **options) -> Run:
    spec = {"rows": states.uri, "output": {"uri": str(output)}}
    start = time.monotonic()
    peak = peak_of([sys.executable, "-c", RUN, json.dumps(spec), json.dumps({"device": "cpu", **options})])
    whole, matrix = time.monotonic() - start, qdp.open(output)

    some = np.linspace(0, len(states) - 1, CHECKED, dtype=int)
    vectors = states[some].astype(np.complex128)
    expected = np.abs(vectors.conj() @ vectors.T) ** 2
    require_same_values(matrix[some][:, some], expected, AGREEMENT, "The job and NumPy")
    shutil.rmtree(output)
    return Run(matrix.manifest.timings["compare"], whole, peak)


def _states(folder: Path, rows: int, qubits: int) -> qdp.Dataset:
    np.save(source := folder / f"{rows}.npy", hubregtsen.features(rows, qubits))
    encoding = {"qasm": hubregtsen.circuit(qubits).qasm()}
    return encoded(source, folder / f"states-{rows}", "circuit", encoding=encoding, device="cpu")


def measure(rows: int, qubits: int) -> Result:
    with tempfile.TemporaryDirectory() as temporary:
        states, output = _states(folder := Path(temporary), rows, qubits), folder / "matrix"
        # Numba compiles what its cache lacks here, and not in a run that counts.
        qdp.run(
            {"rows": _states(folder, 8, qubits).uri, "output": {"uri": str(folder / "warm")}}, device="cpu"
        )
        on_ray = {"ray": "local", "ray_options": {"num_cpus": 1}}
        return Result(_run(states, output), *(_run(states, output, workers=n, **on_ray) for n in (1, 2)))
