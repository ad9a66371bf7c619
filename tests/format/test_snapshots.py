"""Format 2, in which `manifest.json` points to numbered snapshots."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import qdp
from qdp.dataset import dataset_of
from qdp.errors import OutputError
from qdp.format import commit, keys
from qdp.format.change import Change
from qdp.format.committed import Committed
from qdp.format.held import held_files
from qdp.format.sweep import sweep
from qdp.storage import open_store
from tests.faults.simulation import Memory
from tests.rig.jobs import (
    ROOT,
    committed,
    encoded,
    features,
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
    assert (sweep(output), snapshot(place)) == ((1, 2), before)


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


def test_a_stored_output_of_several_snapshots_still_opens():
    """Never regenerate this folder. Each row's one feature is its id, and its state is (cos x, sin x).

    Commit 400f920 wrote snapshot 0. Then came two appends, a repair, a replace with complex128, and an append.
    """
    stored, ids = ROOT / "tests/data/format-2-snapshots", [9, 10, 11, 11, 10, 11]
    for number, count in enumerate(ids):
        ds, x = qdp.open(stored, snapshot=number), np.arange(count) + (number > 3) * (np.arange(count) > 8)
        assert (ds.rows()["id"].to_pylist(), ds.dtype) == (
            list(x),
            "complex128" if number > 3 else "complex64",
        )
        assert_allclose(ds[:], np.column_stack([np.cos(x), np.sin(x)]), atol=1e-7)
    assert (qdp.open(stored).snapshot, problems(stored)) == (5, [])


def test_later_snapshots_follow_the_schemas():
    jsonschema = pytest.importorskip("jsonschema")
    output = committed(ROOT / "tests/data/format-2-snapshots")
    documents = [("manifest", output.store.read(output.at(n).key, 1 << 20)) for n in range(1, 6)]
    documents += [("heldfile", line) for line in output.read(output.manifest.input_lists[0]).splitlines()]
    for kind, text in documents:
        jsonschema.validate(json.loads(text), json.loads((ROOT / f"schemas/{kind}.v2.json").read_text()))


@pytest.mark.parametrize("hint", [None, b"", b"junk", b"-3", b"1", b"2", b"4"])
def test_the_newest_snapshot_is_found_whatever_the_hint_says(tmp_path, hint):
    shutil.copytree(ROOT / "tests/data/format-2-snapshots", place := tmp_path / "out")
    (file := place / keys.hint(committed(place).folder)).unlink()
    if hint is not None:
        file.write_bytes(hint)
    assert committed(place).number == 5


def test_after_1000_appends_opening_takes_a_handful_of_requests(tmp_path):
    """Each append is committed as a driver would commit it, but with a copy of the first shard."""
    ds = encoded(save(tmp_path / "in.parquet", {"x": features(1, 2)}), tmp_path / "out", mode="append")
    store, plan, [receipt] = Memory(1 << 20), ds.output.plan(), ds.output.receipts()
    store.objects = {entry.key: ds.output.store.read(entry.key, 1 << 20) for entry in snapshot(ds.uri)}
    store.entries = lambda folder: [store.stat(file.path) for file in receipt.files]
    output = Committed.require(store)
    for number in range(1000):
        change, file = (
            Change("append", output),
            plan.files[0].model_copy(update={"path": f"{number}.parquet"}),
        )
        new = plan.model_copy(update={"files": [file]})
        output = commit.commit(store, change, change.plan_id("0" * 32), new, [receipt])
    assert len(held_files(output)) == 1001
    # Copying the whole index at each append would take 500 lines an append.
    assert sum(data.count(b"\n") for key, data in store.objects.items() if keys.is_index(key)) < 20 * 1000
    spy = mock.Mock(wraps=store, uri=store.uri)
    assert len(dataset_of(Committed.require(spy))) == 1001
    assert len([call for call in spy.method_calls if call[0] != "locate"]) <= 8


def test_a_lost_snapshot_is_named(source, place):
    key = encoded(source, place, "angle", measure=Z).output.key
    open_store(place).delete([key])
    with pytest.raises(OutputError, match=f"{key} is missing. Restore it"):
        qdp.open(place)
