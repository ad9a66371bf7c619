"""The operator with 500 jobs. The goal: under 300 MiB.

`at-once` applies them together while another job's store hangs. The goal: each has its RayJob within 60 s.
`scheduled` has them all tick at each minute with nothing new, and fails if any of them gets a RayJob.
"""

import io
import os
import socket
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil

import qdp
from benchmarks import report
from qdp.spec.kernel import KernelJobSpec
from qdp.storage import open_store
from qdp.storage.s3_clients import shared_client
from tests.rig.control_plane import CRD, control_plane, ray_job_crd
from tests.rig.jobs import features, job, put
from tests.rig.minio import CREDENTIALS, minio
from tests.rig.operator import Namespace, operator
from tests.rig.processes import eventually

JOBS, GOAL_SECONDS, GOAL_MIB = 500, 60, 300
KERNEL_JOBS, FILES, TICKS = 100, 100, 3


def peak_mebibytes(running):
    status = Path(f"/proc/{running.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) >> 10


def cpu_seconds(running):
    return sum(psutil.Process(running.process.pid).cpu_times()[:2])


def at_once(namespace, running, good, hanging):
    def submit(name, endpoint=good):
        spec = job("s3://bench/in", f"s3://bench/out/{name}") | {
            "storage": {"endpoint": endpoint, "secretName": "keys"}
        }
        namespace.submit(name, spec)

    namespace.secret()
    submit("hangs", hanging)
    namespace.reaches("hangs", "Checking")
    start = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(submit, (f"job-{n}" for n in range(JOBS))))
    applied = time.monotonic() - start

    # From the audit log: listing 500 RayJobs again and again would itself load the API server.
    def created():
        return sum(
            verb == "create" and "/rayjobs" in path for verb, path in namespace.plane.operator_writes()
        )

    eventually(lambda: created() >= JOBS, 600, 1)
    seconds, cpu = time.monotonic() - start, cpu_seconds(running)
    assert len(namespace.items("rayjobs")) == JOBS
    namespace.reaches("hangs", "StoreUnavailable")
    namespace.ray_job(f"job-{JOBS - 1}")
    rows = [
        ["Seconds to apply the jobs", report.figure(applied)],
        ["Seconds from the first apply until every job has its RayJob", report.under(seconds, GOAL_SECONDS)],
        ["The operator's CPU seconds", report.figure(cpu)],
        ["The operator's peak resident MiB", report.under(peak_mebibytes(running), GOAL_MIB)],
    ]
    report.publish_table("operator-at-once", ["Measure", "Result"], rows)


def scheduled(namespace, running, good, _):
    """Each job has an output of its own, which is a copy of one that is up to date."""
    os.environ["AWS_ENDPOINT_URL"] = good
    for n in range(FILES):
        np.save(data := io.BytesIO(), features(2, 4, seed=n))
        put("s3://bench", f"files/{n}.npy", data.getvalue())
    qdp.run(encode := job("s3://bench/files", "s3://bench/out/job-0", mode="append"))
    kernel = {"rows": "s3://bench/out/job-0", "output": {"uri": "s3://bench/out/job-1", "mode": "replace"}}
    qdp.run(KernelJobSpec.parse(kernel))
    common = {"storage": {"endpoint": good, "secretName": "keys"}, "schedule": "* * * * *"}

    def submit(n):
        jobs, spec = (namespace.kernels, kernel) if 0 < n <= KERNEL_JOBS else (namespace, encode)
        original, uri = open_store(spec["output"]["uri"]), f"s3://bench/out/job-{n}"
        for entry in original.entries() if n > 1 else ():
            put(uri, entry.key, original.read(entry.key, entry.size))
        jobs.submit(f"job-{n}", spec | common | {"output": spec["output"] | {"uri": uri}})

    def statuses_after(due):
        def reached():
            found = [
                one["status"]
                for plural in ("qdpencodejobs", "qdpkerneljobs")
                for one in namespace.items(plural)
            ]
            return all(s.get("phase") == "Succeeded" and s["lastRunTime"] >= due for s in found) and found

        return eventually(reached, 900, 5)

    namespace.secret()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(submit, range(JOBS)))
    first = statuses_after("")
    cpu = cpu_seconds(running)
    time.sleep(60 * TICKS - time.time() % 60)
    last = statuses_after(time.strftime("%Y-%m-%dT%H:%M", time.gmtime(time.time() + 1)))
    runs = sum(status["run"] for status in last) - sum(status["run"] for status in first)
    lateness = max(
        datetime.fromisoformat(s["lastSuccessTime"]) - datetime.fromisoformat(s["record"]["dueTime"])
        for s in last
    )
    ray_jobs, peak = len(namespace.items("rayjobs")), report.under(peak_mebibytes(running), GOAL_MIB)
    rows = [
        [f"RayJobs, in {runs:,} runs after the first ones", ray_jobs],
        ["Seconds from the last tick until every job has succeeded", report.figure(lateness.total_seconds())],
        [
            "The operator's CPU milliseconds for a run",
            report.figure(1000 * (cpu_seconds(running) - cpu) / runs),
        ],
        ["The operator's peak resident MiB", peak],
    ]
    report.publish_table("operator-scheduled", ["Measure", "Result"], rows)
    if ray_jobs:
        raise SystemExit("A job whose output is up to date must not get a RayJob.")


MEASURES = {"at-once": at_once, "scheduled": scheduled}


def main(measure):
    os.environ |= CREDENTIALS | {"AWS_EC2_METADATA_DISABLED": "true"}
    with (
        tempfile.TemporaryDirectory() as name,
        minio(folder := Path(name)) as good,
        control_plane(folder, [CRD, ray_job_crd()]) as plane,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        shared_client(good, None).create_bucket(Bucket="bench")
        shared_client(good, None).put_object(Bucket="bench", Key="in/a.parquet", Body=b"PAR1")
        namespace, hanging = Namespace(plane, "bench"), f"http://127.0.0.1:{silent.getsockname()[1]}"
        flags = ["--allow-endpoint", good, "--allow-endpoint", hanging]
        with operator(namespace, namespace.grant(), folder / "operator.log", *flags) as running:
            measure(namespace, running, good, hanging)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or MEASURES:
        main(MEASURES[chosen])
