"""The loader against reading its files raw."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.measure import bucket, by_turns
from qdp.engines.cpu.simd import aligned_empty
from tests.rig.jobs import encoded, save

#: The share of a raw read's rate that each way of reading aims at.
GOALS = {
    "a folder": {"in order": 0.7, "in order, mmap": 0.7, "shuffled": 0.7},
    "MinIO": {"in order": 0.7, "shuffled": 0.6},
}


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

    works = {"raw": raw, "in order": epoch, "shuffled": partial(epoch, shuffle=True)}
    if not ds.files.is_remote:
        works["in order, mmap"] = partial(epoch, mmap=True)
        works["by `numpy.load`"] = lambda: [len(np.load(store.locate(file.path))) for file in files]
    times, rows = by_turns(works, 5), []
    where = "MinIO" if ds.files.is_remote else "a folder"
    for name, time in times.items():
        ratio = report.at_least(times["raw"] / time, GOALS[where].get(name))
        rows.append([where, name, report.figure(ds.manifest.bytes / time / 1e9), ratio])
    return rows


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, bucket(folder := Path(temporary)) as remote:
        rows = [row for place in (folder, remote) for row in loader(folder, f"{place}/angle")]
    report.publish_table("loader", ["From", "Read", "GB/s", "To raw"], rows)


if __name__ == "__main__":
    main()
