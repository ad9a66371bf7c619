"""Peak memory of jobs that write 4 GiB. The goal: under 1 GiB, a quarter of what they write."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import report
from benchmarks.measure import bucket
from tests.rig.jobs import QDP

WRITTEN, GOAL_MIB = 4 << 30, 1024
#: Method, qubits, features a row, further flags.
JOBS = [("amplitude", 10, 1024, []), ("iqp", 16, 136, []), ("angle", 20, 20, ["--shard-size", "4Gi"])]


def write_input(path, rows, width):
    """One row group, which is the hardest case for a reader that must stream."""
    values = np.random.default_rng(0).random(rows * width, np.float32)
    table = pa.table({"x": pa.FixedSizeListArray.from_arrays(values, width)})
    pq.write_table(table, path, row_group_size=rows)


def peak_of(command):
    """Measured in a small go-between, since a child's peak starts from the size of the process that forks it."""
    code = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", code, *command])) * (
        1 if sys.platform == "darwin" else 1024
    )


def main():
    rows = []
    for method, qubits, width, flags in JOBS:
        with tempfile.TemporaryDirectory() as folder, bucket(Path(folder)) as remote:
            write_input(source := f"{folder}/in.parquet", WRITTEN // (8 << qubits), width)
            peaks = [
                peak_of(
                    [*QDP, "encode", source, f"{place}/out", f"--method={method}", "--device=cpu", *flags]
                )
                for place in (folder, remote)
            ]
        rows.append(
            [
                f"`{' '.join([method, *flags])}`",
                qubits,
                *(report.under(peak >> 20, GOAL_MIB) for peak in peaks),
            ]
        )
    report.publish_table("job-memory", ["Job", "Qubits", "MiB, to a folder", "MiB, to MinIO"], rows)


if __name__ == "__main__":
    main()
