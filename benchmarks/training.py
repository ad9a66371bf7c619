"""The loader against reading its files raw."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np

from benchmarks import report
from benchmarks.measure import bucket, by_turns, seconds
from qdp.engines.cpu.simd import aligned_empty
from tests.rig.jobs import encoded, save

#: The share of a raw read's rate that each way of reading aims at.
GOALS = {
    "a folder": {"in order": 0.7, "in order, mmap": 0.7, "shuffled": 0.7},
    "MinIO": {"in order": 0.7, "shuffled": 0.6},
}
#: The size of the blocks that a shuffled epoch reads from S3.
RANGE_BYTES = 2 << 20


def loader(folder: Path, output: str) -> list[list[object]]:
    rows = 1 << 17
    table = {"x": np.random.default_rng(0).random((rows, 10)), "label": np.arange(rows) * 10 // rows}
    ds = encoded(save(folder / "x.parquet", table), output, "angle", keep=["label"])
    store, files = ds.files.store, [receipt.states for receipt in ds.files.receipts]
    # On a page's edge: some processors copy very slowly to a place just past one.
    buffer = aligned_empty(max(file.bytes for file in files), np.uint8, 4096).data

    def raw():
        for file in files:
            store.read_into(file.path, 0, buffer[: file.bytes])

    def epoch(**options):
        for batch in ds.batches(256, **options):
            batch.states[:, ::512].sum()  # One amplitude of each page, or a mapped file would never be read.

    def ranges():
        """As many requests as a shuffled epoch makes, on as many threads, into one small reused buffer."""
        size = RANGE_BYTES
        places = [(file.path, start) for file in files for start in range(0, file.bytes - size, size)]
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda place: store.read_into(*place, buffer[:size]), places))

    works = {"raw": raw, "in order": epoch, "shuffled": partial(epoch, shuffle=True)}
    if ds.files.is_remote:
        works["raw, in ranges of 2 MiB"] = ranges
    else:
        works["in order, mmap"] = partial(epoch, mmap=True)
        works["by `numpy.load`"] = lambda: [len(np.load(store.locate(file.path))) for file in files]
    cpu_seconds = {name: [] for name in works}

    def counting(name):
        cpu_seconds[name].append(seconds(works[name], process_time))

    times, rows = by_turns({name: partial(counting, name) for name in works}, 5), []
    where = "MinIO" if ds.files.is_remote else "a folder"
    for name, time in times.items():
        ratio = report.at_least(times["raw"] / time, GOALS[where].get(name))
        rates = (ds.manifest.bytes / t / 1e9 for t in (time, np.median(cpu_seconds[name])))
        rows.append([where, name, *map(report.figure, rates), ratio])
    return rows


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, bucket(folder := Path(temporary)) as remote:
        rows = [row for place in (folder, remote) for row in loader(folder, f"{place}/angle")]
    report.publish_table("loader", ["From", "Read", "GB/s", "GB a CPU second", "To raw"], rows)


if __name__ == "__main__":
    main()
