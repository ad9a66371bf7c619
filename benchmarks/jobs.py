"""Whole jobs, against writing as many ready-made bytes and against the Ray Data pipeline that one writes today."""

import logging
import mmap
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

import qdp
from benchmarks import report
from benchmarks.kernels import features
from benchmarks.measure import bucket, by_turns, seconds
from qdp import machine
from qdp.engines.cpu.simd import aligned_empty
from qdp.storage import open_store
from qdp.storage.base import crc64
from tests.rig.jobs import job

WRITTEN, SHARD, QUBITS, FILES, ROUNDS = 4 << 30, 128 << 20, 10, 32, 3
BYTES_GOAL, PIPELINE_GOALS = 0.85, {"amplitude": 4, "iqp": 6}
WRITES = {
    "a folder": {"cached": "ready-made bytes", "bytes": "ready-made bytes, direct"},
    "MinIO": {"bytes": "ready-made bytes"},
}
NARROW_ROWS, NARROW_GOAL = 10_000_000, 2


def write_input(folder, method):
    """With pyarrow's defaults."""
    x = features(method, WRITTEN // (8 << QUBITS) // FILES, QUBITS)
    folder.mkdir()
    pq.write_table(
        pa.table({"x": pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])}), folder / "0.parquet"
    )
    for n in range(1, FILES):
        shutil.copy(folder / "0.parquet", folder / f"{n}.parquet")
    os.sync()
    return folder


def ready_made(size, direct=True):
    """A function that stores `size` bytes as durably as a job does, with their checksum worked out beforehand."""
    # Out of alignment, a folder's store makes an ordinary write through the page cache.
    data = aligned_empty(SHARD + 1, np.uint8, mmap.PAGESIZE)[not direct :][:SHARD].data
    data[:] = np.random.default_rng(0).bytes(SHARD)
    crc, count = crc64(data), round(size / SHARD)

    def write(output):
        store = open_store(output)
        with ThreadPoolExecutor(machine.usable_cores() + 1) as pool:
            list(pool.map(lambda n: store.put(str(n), data, crc), range(count)))

    return write


def empty(output):
    (store := open_store(output)).delete([entry.key for entry in store.entries()])
    os.sync()


def ray_data(source, output, method):
    """Seconds, with Ray already started and PyTorch loaded in its workers."""
    import ray.data

    from qdp.cluster import session

    def encode(batch):
        import torch
        from qumat_qdp import torch_ref

        x = torch.tensor(batch["x"].combine_chunks().flatten().to_numpy().reshape(len(batch), -1))
        return {"state": torch.view_as_real(torch_ref.encode(x, QUBITS, method)).numpy()}

    def run(files):
        store = pyarrow.fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1")
        states = ray.data.read_parquet(files).map_batches(encode, batch_size=2048, batch_format="pyarrow")
        states.write_numpy(output.removeprefix("s3://"), column="state", filesystem=store)

    with session.connected("local", 0, object_store=4 << 30):
        ray.data.DataContext.get_current().enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        run([str(source / f"{n}.parquet") for n in range(2)])
        empty(output)
        time = seconds(partial(run, str(source)))
    assert sum(entry.size for entry in open_store(output).entries()) >= WRITTEN
    empty(output)
    return time


def large_jobs(folder, remote):
    sources, rows = {method: write_input(folder / method, method) for method in PIPELINE_GOALS}, []
    for method in sources:
        qdp.encode(features(method, 1, QUBITS), method)
    minio, cpu_seconds, profile = psutil.Process().children()[0], {}, []

    def counting(name, work):
        """Note the CPU seconds of this process and of MinIO."""
        before = np.array([process_time(), sum(minio.cpu_times()[:2])])
        work()
        cpu_seconds.setdefault(name, []).append([process_time(), sum(minio.cpu_times()[:2])] - before)

    def run(source, output, method):
        qdp.run(job(source, output, method), device="cpu")

    for where, output in (("a folder", f"{folder}/out"), ("MinIO", f"{remote}/out")):
        works = {method: partial(run, source, output, method) for method, source in sources.items()}
        works["bytes"] = partial(ready_made(WRITTEN), output)
        if where != "MinIO":
            works["cached"] = partial(ready_made(WRITTEN, direct=False), output)
        works = {name: partial(counting, name, work) for name, work in works.items()}
        times = by_turns(works, ROUNDS, warm=False, tidy=partial(empty, output))
        used = {name: np.median(cpu_seconds.pop(name), axis=0) for name in works}
        for name in works if where == "MinIO" else ():
            label = "ready-made bytes" if name == "bytes" else f"`{name}`"
            profile.append([label, *(f"{value:.1f}" for value in (times[name], *used[name]))])
        for method, source in sources.items():
            rivals = [(name, times[key], BYTES_GOAL) for key, name in WRITES[where].items()]
            if where == "MinIO":
                rivals.append(
                    ("Ray Data and Mahout", ray_data(source, output, method), PIPELINE_GOALS[method])
                )
            for name, time, goal in rivals:
                ours, busy, theirs = (
                    report.figure(WRITTEN / t / 1e9) for t in (times[method], used[method][0], time)
                )
                ratio = report.at_least(time / times[method], goal)
                rows.append([f"`{method}` to {where}", ours, busy, name, theirs, ratio])
    report.publish_table("jobs", ["Job", "GB/s", "GB a CPU second", "Against", "GB/s", "Ratio"], rows)
    header = ["To MinIO", "Seconds", "Our CPU seconds", "MinIO's CPU seconds"]
    report.publish_table("job-profile", header, profile)


def narrow_rows(folder):
    source, output, rows = folder / "narrow.parquet", f"{folder}/out", []
    cached, direct = (partial(ready_made(NARROW_ROWS * (8 << 4), way), output) for way in (False, True))
    for method in ("amplitude", "angle", "iqp"):
        x = features(method, NARROW_ROWS, 4)
        pq.write_table(pa.table({f"p{n}": column for n, column in enumerate(x.T)}), source)
        qdp.encode(x[:1], method)
        works = {
            "job": partial(qdp.run, job(source, output, method), device="cpu"),
            "read": partial(pq.read_table, source),
            "cached": cached,
            "direct": direct,
        }
        times = by_turns(works, ROUNDS, warm=False, tidy=partial(empty, output))
        ratios = [
            report.at_most(times["job"] / (times["read"] + times[way]), NARROW_GOAL)
            for way in ("cached", "direct")
        ]
        rows.append([f"`{method}`", *(f"{time:.2f} s" for time in times.values()), *ratios])
    header = ["Method", "Job", "Reading", "Writing", "Writing, direct", "Ratio", "Ratio, direct"]
    report.publish_table("narrow", header, rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, bucket(folder := Path(temporary)) as remote:
        narrow_rows(folder)
        large_jobs(folder, remote)


if __name__ == "__main__":
    main()
