"""What a released version makes of today's outputs. It needs the project's history, so CI leaves it out."""

import os
import shutil
import subprocess

import pytest

import qdp
from tests.rig.jobs import ROOT, cli, encoded, features, job, job_file, kernel_job, save, snapshot


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    """The environment in which `qdp` is that of commit 400f920."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.check_output(["git", "archive", "400f920", "worker"], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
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
