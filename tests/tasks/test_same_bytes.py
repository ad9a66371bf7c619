"""A local input that is written again with the same bytes is the same input."""

import os

import numpy as np
import pytest

import qdp
from qdp.errors import OutputError
from tests.rig.jobs import features, job, problems, snapshot

X = features(40, 4)


def write(path, x):
    """With a modification time that differs even on a coarse clock."""
    before = path.stat().st_mtime_ns if path.exists() else 0
    np.save(path, x)
    os.utime(path, ns=(before + 10**9,) * 2)


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "in").mkdir()
    for name in "ab":
        write(tmp_path / f"in/{name}.npy", X)
    return job(tmp_path / "in", tmp_path / "out", shard_size=320)


def test_a_committed_job_is_done_until_the_bytes_change(tmp_path, spec):
    manifest, files = qdp.run(spec), snapshot(tmp_path / "out")
    write(tmp_path / "in/a.npy", X)
    assert (qdp.run(spec), snapshot(tmp_path / "out")) == (manifest, files)
    write(tmp_path / "in/b.npy", -X)
    with pytest.raises(OutputError, match=r"other input: b\.npy modified since"):
        qdp.run(spec)


def test_an_unfinished_job_resumes(tmp_path, spec):
    qdp.run(spec)
    first, *others = sorted((tmp_path / "out").glob("*/data/*.npy"))
    for path in (first, tmp_path / "out/manifest.json"):
        path.unlink()
    write(tmp_path / "in/a.npy", X)
    assert qdp.run(spec).rows == 80
    assert (all(path.exists() for path in others), problems(tmp_path / "out")) == (True, [])


def test_past_the_limit_the_modification_time_counts(tmp_path, spec, monkeypatch):
    monkeypatch.setattr("qdp.storage.listing.MAX_CHECKSUMMED_BYTES", 100)
    qdp.run(spec)
    write(tmp_path / "in/a.npy", X)
    with pytest.raises(OutputError, match=r"other input: a\.npy"):
        qdp.run(spec)
