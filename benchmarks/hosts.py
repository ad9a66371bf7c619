"""One host against two, each a Ray node pinned to its own core.

Run as root: python -m tests.rig.sandbox python -m benchmarks.hosts
"""

import os
import statistics
import time
from pathlib import Path

import psutil

import qdp
from benchmarks import report
from tests.rig import sandbox
from tests.rig.hosts import Hosts
from tests.rig.jobs import features, job, put, save

ROWS, SHARD_SIZE, QUBITS, REPS, ROUNDS = 9600, "16Mi", 14, 100, 3
#: How many times as fast two hosts aim to be at encoding, on a job that is bound by simulating.
GOAL = 1.8
PARTS = ("workers", "driver", "store", "Ray")


def cpu_seconds():
    """Of each live process in the sandbox, with the part that it belongs to."""
    found = {}
    for process in psutil.process_iter(["cmdline", "cpu_times", "name"]):
        line, times = " ".join(process.info["cmdline"] or ()), process.info["cpu_times"]
        part = "workers" if "QdpTaskActor" in line else "store" if process.info["name"] == "minio" else "Ray"
        found[process.pid] = ("driver" if process.pid == os.getpid() else part, times.user + times.system)
    return found


def run(output, nodes):
    """Seconds for the whole call and from the first worker's start to the last shard, and each part's CPU time."""
    marks = []

    def mark(progress):
        if progress.shards in (0, progress.total_shards):
            marks.append((time.monotonic(), cpu_seconds()))

    started = time.monotonic()
    # It stores only measurements, so that simulating bounds it and the store does not.
    fields = {
        "encoding": {"reps": REPS},
        "measure": {"observables": ["Z"]},
        "shard_size": SHARD_SIZE,
    }
    spec = job("s3://hosts/in.parquet", output, "qiskit-zz", **fields)
    qdp.run(spec, ray="auto", device="cpu", nodes=nodes, ray_options={"num_gpus": 1}, on_progress=mark)
    (first, before), (last, after) = marks
    used = dict.fromkeys(PARTS, 0)
    for pid, (part, seconds) in after.items():
        used[part] += seconds - before.get(pid, (part, 0))[1]
    return time.monotonic() - started, last - first, *used.values()


def main():
    with Hosts(folder := Path(os.environ[sandbox.VARIABLE]), pinned=True):
        put(
            "s3://hosts",
            "in.parquet",
            save(folder / "in.parquet", {"x": features(ROWS, QUBITS)}).read_bytes(),
        )
        qdp.measure(features(9, QUBITS), "qiskit-zz", ["Z"], reps=REPS)  # Compiles the kernels for all.
        rounds = [
            [run(f"s3://hosts/{n}-{hosts}", list(hosts)) for hosts in ("a", "ab")] for n in range(ROUNDS)
        ]
    one, two = (
        [statistics.median(column) for column in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    )
    rows = [
        [
            hosts,
            f"{call:.1f}",
            f"{encoding:.1f}",
            report.at_least(one[1] / encoding, goal),
            *(f"{seconds / sum(used):.1%}" for seconds in used),
        ]
        for hosts, goal, (call, encoding, *used) in ((1, None, one), (2, GOAL, two))
    ]
    report.publish_table(
        "hosts", ["Hosts", "Whole call", "Encoding", "Speed", *map(str.capitalize, PARTS)], rows
    )


if __name__ == "__main__":
    main()
