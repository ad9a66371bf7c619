"""What a released version makes of today's outputs. It needs the project's history, so CI leaves it out."""

import os
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import qdp
from tests.rig.images import unpack_first_release
from tests.rig.jobs import (
    ROOT,
    cli,
    encoded,
    features,
    job,
    job_file,
    kernel_job,
    problems,
    save,
    snapshot,
    unit,
)


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    """The environment in which `qdp` is that of commit 400f920."""
    folder = tmp_path_factory.mktemp("release")
    unpack_first_release(folder, "worker")
    environment = {"PYTHONPATH": os.fspath(folder / "worker")}
    assert "--measure" not in cli("encode", "--help", env=environment).stdout
    return environment


@pytest.mark.parametrize("kind", ["stored", "measurements", "wide features", "kernel"])
def test_it_asks_for_an_upgrade_and_deletes_nothing(first_release, tmp_path, kind):
    source, output = save(tmp_path / "in.parquet", {"x": features(10, 40)}), tmp_path / "out"
    if kind == "stored":
        shutil.copytree(ROOT / "tests/data/format-2", output)
    elif kind == "kernel":
        qdp.run(kernel_job(encoded(source, tmp_path / "rows"), output))
    else:
        fields = {"measure": {"observables": ["Z"]}} if kind == "measurements" else {"store": "features"}
        encoded(source, output, "angle", **fields)
    before, rival = snapshot(output), job_file(tmp_path / "job.yaml", job(source, output))
    for command in (("inspect", output), ("verify", output), ("clean", output), ("run", rival)):
        assert "is in format version 2" in (said := cli(*command, status=4, env=first_release).stderr)
        assert "Upgrade qdp-encode." in said
    assert snapshot(output) == before


@pytest.mark.parametrize("store", ["states", "features"])
def test_it_still_reads_a_job_of_its_own_kind(first_release, tmp_path, store):
    encoded(save(tmp_path / "in.parquet", {"x": features(10, 4)}), tmp_path / "out", "qiskit-zz", store=store)
    assert "10 rows" in cli("verify", tmp_path / "out", env=first_release).stdout


@pytest.mark.parametrize("mode", ["append", "replace"])
def test_it_neither_misreads_nor_destroys_its_output_as_that_is_changed(first_release, tmp_path, place, mode):
    x, command = (
        features(12, 4),
        ("encode", tmp_path / "in", place, "--method", "amplitude", "--shard-size", 64),
    )
    save(tmp_path / "in/a.parquet", {"x": x[:6]})
    cli(*command, env=first_release)
    save(tmp_path / "in/b.parquet", {"x": x[6:]})

    def meanwhile(progress):
        if progress.shards == progress.total_shards:
            assert "Deleted 0" in cli("clean", place, env=first_release).stdout
            assert "6 rows" in cli("verify", place, env=first_release).stdout

    qdp.run(job(tmp_path / "in", place, shard_size=64, mode=mode), on_progress=meanwhile)
    before = snapshot(place)
    for old in (("inspect", place), ("verify", place), ("clean", place), command):
        assert "Upgrade qdp-encode." in cli(*old, status=4, env=first_release).stderr
    assert (snapshot(place), problems(place)) == (before, [])
    assert_allclose(np.concatenate([qdp.open(place, snapshot=0)[:], qdp.open(place)[6:]]), unit(x), atol=1e-7)
