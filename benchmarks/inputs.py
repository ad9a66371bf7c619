"""The readers: growth with rows and with columns, each format's rate, planning on images, and what a filter opens."""

import io
import logging
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from PIL import Image

import qdp
from benchmarks import report
from benchmarks.job_memory import peak_of
from qdp.storage.local import LocalStore
from tests.rig.jobs import QDP, features, job, job_file, save

ROWS, WIDTH = 500_000, 32
#: Ten times the input may take this many times the time and the memory.
GOAL_TIME, GOAL_MEMORY = 11, 1.25
#: A wide CSV file may take this many times the CPU of a narrow one with as many cells.
GOAL_WIDE, CELLS = 3, 3_000_000
#: Times are the least of this many.
ROUNDS = 8
GOAL_PLAN_MB = 500
FORMATS = ["wide.parquet", "a.parquet", "a.csv", "german.csv", "savetxt.txt", "a.jsonl", "a.npy"]
FORMATS += ["deflated.npz", "a.pt", "a.safetensors", "a.h5", "a.pb"]


def write(path, rows):
    random = np.random.default_rng(0)
    table = pa.table({f"p{n}": random.random(rows, np.float32) for n in range(WIDTH)})
    if path.suffix == ".parquet":
        return pq.write_table(table, path, row_group_size=rows)
    return pyarrow.csv.write_csv(table, path)


def growth(suffix):
    runs = []
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            write(source := Path(folder, f"in{suffix}"), times * ROWS)
            peak = peak_of(
                [*QDP, "encode", source, f"{folder}/out", "--method", "amplitude", "--shard-size", "16Mi"]
            )
            timings = qdp.open(f"{folder}/out").manifest.timings
            runs.append((source.stat().st_size >> 20, timings["plan"] + timings["encode"], peak >> 20))
    sizes, seconds, peaks = zip(*runs, strict=True)
    return [
        f"`{suffix}`",
        "{:,} and {:,}".format(*sizes),
        report.under(seconds[1] / seconds[0], GOAL_TIME),
        report.under(peaks[1] / peaks[0], GOAL_MEMORY, "{:,} and {:,}".format(*peaks)),
    ]


def cpu_seconds(source, **fields):
    """Of a whole job in this process."""
    with tempfile.TemporaryDirectory() as output:
        start = time.process_time()
        qdp.run(job(source, output, **fields))
        return time.process_time() - start


def columns():
    widths = (100, 30_000)
    with tempfile.TemporaryDirectory() as folder:
        for width in widths:
            header = ",".join(f"p{n}" for n in range(width))
            np.savetxt(f"{folder}/{width}.csv", features(CELLS // width, width), "%.4f", ",", header=header)
        rounds = [[cpu_seconds(f"{folder}/{width}.csv") for width in widths] for _ in range(ROUNDS)]
    narrow, wide = np.min(rounds, axis=0)
    said = f"{wide:.2f} and {narrow:.2f} CPU seconds: {wide / narrow:.1f} times"
    return f"{CELLS:,} cells of CSV, in 30,000 columns and in 100", report.under(
        wide / narrow, GOAL_WIDE, said
    )


def formats():
    """No goal: these are for comparing one commit with another."""
    from tests.rig.formats import saved  # It imports PyTorch, which slows every garbage collection after it.

    x = features(60_000, WIDTH)
    for name in FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            path = saved(Path(folder), name, x)
            keep = [] if name.endswith((".txt", ".npy", ".pt", ".pb")) else ["id"]
            seconds = min(cpu_seconds(path, keep=keep) for _ in range(ROUNDS))
            print(f"{name:14} {x.size / seconds / 1e6:6.1f} million values a CPU second")


def images():
    Image.new("RGB", (8000, 8000), "teal").save(png := io.BytesIO(), "PNG")
    with tempfile.TemporaryDirectory() as folder:
        source = save(Path(folder, "in.parquet"), {"image": [{"bytes": png.getvalue(), "path": ""}] * 16})
        peak = peak_of([*QDP, "plan", job_file(Path(folder, "job.yaml"), job(source, f"{folder}/out"))])
    return "Peak MB of `qdp plan` on 16 PNGs of 8000 by 8000", report.under(peak / 1e6, GOAL_PLAN_MB)


def pruning():
    with tempfile.TemporaryDirectory() as folder:
        for n in range(300):
            save(Path(folder, f"in/day={n // 3}/{n}.parquet"), {"x": features(100, 4)})
        with mock.patch.object(
            LocalStore, "read_into", autospec=True, side_effect=LocalStore.read_into
        ) as reads:
            qdp.run(job(f"{folder}/in", f"{folder}/out", filters=[{"column": "day", "values": [42]}]))
    opened = sorted({call.args[1] for call in reads.call_args_list})
    if len(opened) != 3:
        raise SystemExit("The filter must open the 3 files of its partition, and no others.")
    return "Files that a filter on 1 of 100 partitions opens", f"{len(opened)} of 300"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    report.publish_table("input-costs", ["What", "Figure"], [columns(), images(), pruning()])
    header = ["Input", "MiB of input", "Time, 10 against 1", "Peak MiB"]
    report.publish_table("input-growth", header, [growth(".parquet"), growth(".csv")])
    formats()
