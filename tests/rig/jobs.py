"""Builders, so that a test shows only what varies."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import qdp
from qdp.dataset.verify import verify
from qdp.format.committed import Committed
from qdp.storage import open_store
from qdp.storage.base import crc64

ROOT = Path(__file__).parents[2]
QDP = [sys.executable, "-m", "qdp"]
STEPS = [{"type": "standardize"}, {"type": "pca", "components": 3}, {"type": "minmax", "min": 0.1, "max": 2}]


def features(rows, width, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, width))


def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def save(path, columns, **options):
    """A Parquet file; a matrix becomes a list column."""
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {name: list(c) if getattr(c, "ndim", 1) == 2 else c for name, c in columns.items()}
    pq.write_table(pa.table(columns), path, **options)
    return path


def job(
    source,
    output,
    method="amplitude",
    *,
    shard_size=None,
    dtype=None,
    encoding=None,
    store=None,
    steps=None,
    preprocess=None,
    measure=None,
    simulator=None,
    mode=None,
    **input_fields,
):
    return {
        "input": {"uri": str(source), **input_fields},
        "preprocess": preprocess or (steps and {"steps": steps}) or None,
        "encoding": {"method": method, **(encoding or {})},
        **{name: part for name, part in (("measure", measure), ("simulator", simulator)) if part},
        "output": {"uri": str(output), "shardSize": shard_size, "dtype": dtype, "store": store}
        | ({"mode": mode} if mode else {}),
    }


def encoded(source, output, method="amplitude", *, workers=None, device="auto", **fields):
    qdp.run(job(source, output, method, **fields), workers=workers, device=device)
    return qdp.open(output)


def kernel_job(rows, output, columns=None, *, tile=None, simulator=None, mode=None, **kernel):
    """`tile` is the most rows that a tile may have."""
    sides = {
        "rows": str(getattr(rows, "uri", rows)),
        "columns": columns and str(getattr(columns, "uri", columns)),
    }
    stored = {"uri": str(output), "shardSize": tile and 8 * tile * tile} | ({"mode": mode} if mode else {})
    return sides | {"kernel": kernel, "simulator": simulator, "output": stored}


def job_file(path, spec):
    kind = "QdpKernelJob" if "rows" in spec else "QdpEncodeJob"
    header = {"apiVersion": "qdp-encode.dev/v1alpha1", "kind": kind, "metadata": {"name": "test"}}
    path.write_text(yaml.safe_dump(header | {"spec": spec}))
    return path


def cli(*arguments, status=0, env=None, **options):
    done = subprocess.run(
        [*QDP, *map(str, arguments)], capture_output=True, text=True, env=os.environ | (env or {}), **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def put(uri, key, data):
    open_store(uri).put(key, memoryview(bytearray(data)), crc64(data))


def snapshot(uri):
    return sorted(open_store(uri).entries())


def committed(uri):
    return Committed.require(open_store(uri))


def problems(uri):
    return [problem for shard in verify(committed(uri)) for problem in shard]
