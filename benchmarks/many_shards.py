"""The driver's CPU time and memory at 10,000 and 100,000 shards. The goal: linear, and under 1 GiB."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import ray

import qdp
from benchmarks import report
from qdp.cluster import pool, session
from qdp.format import keys
from qdp.format.receipt import Receipt, Software, StoredFile, WorkerInfo
from qdp.storage.base import checksum_text
from tests.rig.jobs import job

COUNTS, GOAL_MIB, GOAL_GROWTH = (10_000, 100_000), 1024, 1.25


@ray.remote
class HollowActor:
    """Leaves a shard's three files and answers with a full receipt, but encodes nothing: it is not what is measured."""

    def __init__(self, job, device):
        self._root, self._plan = Path(job.output_uri), job.plan_id
        for folder in (keys.data_folder(job.plan_id), keys.receipt_folder(job.plan_id)):
            (self._root / folder).mkdir(parents=True, exist_ok=True)

    def ready(self, shared):
        return "hollow", 12, {}

    def run(self, work, shard):
        stem = keys.new_data_stem(self._plan, shard.number)
        states, sidecar = (
            StoredFile(path=stem + suffix, bytes=0, checksum=checksum_text(0))
            for suffix in (".npy", ".parquet")
        )
        for key in (states.path, sidecar.path, keys.receipt(self._plan, shard.number)):
            (self._root / key).touch()
        return Receipt(
            shard=shard.number,
            rows=shard.rows,
            states=states,
            sidecar=sidecar,
            worker=WorkerInfo(
                host="h" * 40, pid=1, device="cpu (1 thread)", node="n" * 56, address="10.0.0.1"
            ),
            software=Software(version="0.2.0", commit="c" * 40),
            timings={"read": 0.1, "encode": 0.2, "write": 0.3},
        )


def drive(shards):
    """The whole driver, from plan to sweep, on a real Ray. The output is in memory, so that no disk is measured."""
    pool.QdpTaskActor = HollowActor
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, session.connected("local", 0):
        np.save(f"{folder}/in.npy", np.ones((shards, 2)))
        cpu, wall = time.process_time(), time.monotonic()
        manifest = qdp.run(job(f"{folder}/in.npy", f"{folder}/out", shard_size=16), ray="auto", workers=1)
        assert manifest.shard_count == shards
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        print(json.dumps([time.process_time() - cpu, time.monotonic() - wall, peak]))


def main():
    costs, rows = [], []
    for shards in COUNTS:
        said = subprocess.check_output([sys.executable, "-m", __spec__.name, str(shards)])
        cpu, wall, peak = json.loads(said.splitlines()[-1])
        costs.append(cpu / shards)
        memory = report.under(peak >> 20, GOAL_MIB)
        rows.append([f"{shards:,}", *map(report.figure, (wall, shards / wall, 1000 * cpu / shards)), memory])
    header = ["Shards", "Seconds", "Shards a second", "The driver's CPU ms for a shard", "Peak MiB"]
    report.publish_table("many-shards", header, rows)
    growth = report.under(costs[1] / costs[0], GOAL_GROWTH)
    print(f"A shard of the larger job takes {growth} times the CPU time of one of the smaller job.")


if __name__ == "__main__":
    if sys.argv[1:]:
        drive(int(sys.argv[1]))
    else:
        main()
