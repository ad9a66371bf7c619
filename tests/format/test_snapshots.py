"""Format 2, in which `manifest.json` points to numbered snapshots."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import qdp
from qdp.errors import OutputError
from qdp.format import commit, keys
from qdp.storage import open_store
from tests.rig.jobs import (
    ROOT,
    cli,
    committed,
    encoded,
    features,
    job,
    kernel_job,
    problems,
    put,
    save,
    snapshot,
)

STORED = ROOT / "tests/data/format-2"
Z = {"observables": ["Z"]}


@pytest.fixture
def source(tmp_path):
    return save(tmp_path / "in.parquet", {"x": features(10, 3)})


def test_a_stored_output_of_format_2_still_opens():
    """Never regenerate this folder: it stands for what users have stored.

    Its circuit makes cos(a/2)|0...0> + sin(a/2)|1...1> on 40 qubits, and a bond of 1 keeps only the larger term.
    The rows were 0, NaN, 0.1, 1.5 and 3, and the tolerance was 0.2.
    """
    ds, expected = qdp.open(STORED), [[1, 1, 0], [1, 1, 0], [-1, 1, 0]]
    assert (problems(STORED), ds.observables, ds.circuit.qubits) == ([], ["Z39", "Z0 Z39", "Y0"], 40)
    assert_allclose(ds[:], expected, atol=1e-7)
    assert_allclose(ds.encode([[0], [0.1], [3]]), expected, atol=1e-7)
    assert_allclose(
        [*ds.rows()["_truncation"].to_numpy(), ds.manifest.truncation], [0, 0.1, np.pi - 3, np.pi - 3]
    )
    assert (ds.to_arrow()["id"].to_pylist(), ds.skipped()["_row"].to_pylist()) == (["a", "c", "e"], [1, 3])


def test_a_stored_kernel_matrix_still_opens():
    """Never regenerate this folder. Its states are RY(x)|0>, and its input is gone."""
    stored, x = ROOT / "tests/data/format-2-kernel", np.array([0, 0.5, 1, 2, 3])
    assert (problems(stored), qdp.open(stored).manifest.shard_count) == ([], 3)
    assert_allclose(qdp.open(stored)[:], np.cos((x[:, None] - x) / 2) ** 2, atol=1e-15)


def test_a_kernel_matrix_follows_its_schemas(source, tmp_path):
    jsonschema = pytest.importorskip("jsonschema")
    qdp.run(kernel_job(encoded(source, tmp_path / "rows"), tmp_path / "K", tile=6))
    output = committed(tmp_path / "K")
    tile = keys.receipt(output.manifest.plan.path.partition("/")[0], 1)
    for kind, key in {
        "manifest": output.key,
        "kernelplan": output.manifest.plan.path,
        "tilereceipt": tile,
    }.items():
        schema = json.loads((ROOT / f"schemas/{kind}.v2.json").read_text())
        jsonschema.validate(json.loads(output.store.read(key, 1 << 20)), schema)


def test_only_what_the_first_release_cannot_read_is_in_format_2(source, tmp_path):
    jsonschema = pytest.importorskip("jsonschema")
    for name, fields, version in (
        ("states", {}, 1),
        ("features", {"store": "features"}, 1),
        ("z", {"measure": Z}, 2),
    ):
        output = encoded(source, tmp_path / name, "angle", **fields).output
        documents = {"manifest": output.key, "plan": output.manifest.plan.path}
        for kind, key in (documents | ({"root": keys.MANIFEST} if version == 2 else {})).items():
            document = json.loads(output.store.read(key, 1 << 20))
            assert document["formatVersion"] == version
            jsonschema.validate(document, json.loads((ROOT / f"schemas/{kind}.v{version}.json").read_text()))


def test_the_sweep_takes_a_losers_snapshot_and_never_the_outputs_own(source, place):
    output = encoded(source, place, "angle", measure=Z).output
    assert output.key.endswith("/0000000001.json")
    before = snapshot(place)
    put(place, keys.snapshot(keys.snapshot_folder("0" * 32), 1), b"{}")
    assert (commit.sweep(output), snapshot(place)) == ((1, 2), before)


def test_deleting_manifest_json_withdraws_the_commit(source, place):
    first = encoded(source, place, "angle", measure=Z)
    expected = first[:]
    open_store(place).delete([keys.MANIFEST, first.output.receipts()[0].states.path])
    with pytest.raises(OutputError, match="no manifest yet"):
        qdp.open(place)
    again = encoded(source, place, "angle", measure=Z)
    assert_allclose(again[:], expected, rtol=0, atol=0)
    assert [entry.key for entry in snapshot(place) if entry.key.startswith("snapshots/")] == [
        again.output.key
    ]


def test_a_later_snapshot_is_neither_misread_nor_swept(source, tmp_path):
    shutil.copytree(STORED, place := tmp_path / "out")
    ds, first = qdp.open(place), committed(place).key
    put(place, first.replace("1.json", "2.json"), b"{}")
    put(place, keys.plan("1" * 32), b"{}")
    before = snapshot(place)
    for command in ("inspect", "clean"):
        assert "Upgrade" in cli(command, place, status=4).stderr
    with pytest.raises(OutputError, match="Upgrade"):
        qdp.run(job(source, place, "angle", measure=Z))
    assert (snapshot(place), ds[:].shape) == (before, (3, 3))


def test_a_lost_snapshot_is_named(source, place):
    key = encoded(source, place, "angle", measure=Z).output.key
    open_store(place).delete([key])
    with pytest.raises(OutputError, match=f"{key} is missing. To repair it"):
        qdp.open(place)
