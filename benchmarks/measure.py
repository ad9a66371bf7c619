"""What the benchmarks share: timing by turns, comparing results, and a MinIO."""

import contextlib
import itertools
import os
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np

Name = TypeVar("Name")


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def by_turns(
    works: Mapping[Name, Callable[[], object]],
    rounds: int,
    warm: bool = True,
    tidy: Callable[[], object] = lambda: None,
) -> dict[Name, float]:
    """Each one's median seconds. They take turns, so that noise hits all alike. `tidy` is not timed."""
    times = np.empty((warm + rounds, len(works)))
    for place, work in zip(np.ndindex(times.shape), itertools.cycle(works.values())):
        times[place] = seconds(work)
        tidy()
    return dict(zip(works, np.median(times[-rounds:], axis=0).tolist(), strict=True))


def require_same(states, expected, who: str) -> None:
    """Ends the run unless each state is within single precision's rounding of the other, global phase included."""
    distance = np.linalg.norm(np.asarray(states) - expected, axis=-1).max()
    if not distance < 5e-5:
        raise SystemExit(f"{who} give states that are {distance:.2g} apart.")


def require_same_values(values, expected, limit: float, who: str) -> None:
    """Ends the run unless each value is within `limit` of the other."""
    difference = np.abs(np.asarray(values) - expected).max()
    if not difference < limit:
        raise SystemExit(f"{who} give values that are {difference:.2g} apart.")


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{names[0] if names else platform.processor()} ({platform.machine()}, {os.cpu_count()} cores)"


@contextlib.contextmanager
def bucket(folder: Path) -> Iterator[str]:
    """An empty one in a new MinIO, which this process and its children then take for S3."""
    from qdp.storage.s3_clients import shared_client
    from tests.rig.minio import CREDENTIALS, minio

    with minio(folder) as url:
        os.environ.update(CREDENTIALS, AWS_ENDPOINT_URL=url, AWS_EC2_METADATA_DISABLED="true")
        shared_client.cache_clear()
        shared_client(None, None).create_bucket(Bucket="bench")
        yield "s3://bench"
