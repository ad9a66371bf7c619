"""The peak memory and the time of a job that measures many rows of a wide circuit."""

import os
import tempfile
import time

import numpy as np
import pyarrow.parquet as pq

import qdp
from benchmarks.circuits.expectations import OBSERVABLES
from benchmarks.circuits.wide import QUBITS
from benchmarks.job_memory import peak_of, write_input
from benchmarks.measure import require_same_values
from tests.rig.jobs import QDP

ROWS = 1_000_000


def measure(cores: set[int]) -> tuple[int, float]:
    """Peak bytes and seconds. The job has every core, as it would for a user, since each thread takes memory."""
    limits = [f"--unset={name}" for name in os.environ if name.endswith("_NUM_THREADS")]
    unpinned = ["env", *limits, "taskset", "--cpu-list", ",".join(map(str, cores))]
    flags = ["--method=qiskit-zz", "--option=entanglement=linear", f"--measure={','.join(OBSERVABLES)}"]
    with tempfile.TemporaryDirectory() as folder:
        source, output = f"{folder}/in.parquet", f"{folder}/out"
        write_input(source, ROWS, QUBITS)
        start = time.monotonic()
        peak = peak_of([*unpinned, *QDP, "encode", source, output, "--device=cpu", *flags])
        seconds = time.monotonic() - start

        some = np.linspace(0, ROWS - 1, 100, dtype=int)
        x = np.array(pq.read_table(source)["x"].take(some).to_pylist())
        expected = qdp.measure(x, "qiskit-zz", OBSERVABLES, entanglement="linear")
        require_same_values(qdp.open(output)[some], expected, 1e-6, "The job and qdp.measure")
    return peak, seconds
