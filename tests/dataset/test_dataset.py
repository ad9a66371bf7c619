import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import qdp
from qdp.errors import OutputError
from tests.rig.jobs import ROOT, cli, committed, features, job, problems, put, save, snapshot, unit

X = features(10, 4)


@pytest.fixture
def output(tmp_path, place):
    source = save(tmp_path / "in.parquet", {"x": np.vstack([X, np.zeros(4)])})
    qdp.run(job(source, place, shard_size=128, onBadRow="skip"))
    return place


def test_indexing_is_numpys(output):
    ds = qdp.open(output)
    slices = [slice(None), slice(2, 9), slice(None, None, -3), slice(7, 2), slice(-3, 99)]
    for index in [0, -1, np.int32(4), [9, 0, 0, 1], [], X[:, 0] > 0, *slices]:
        assert ds[index].shape == X[index].shape
        assert_allclose(ds[index], unit(X)[index], atol=1e-7)
    assert_allclose(list(ds), unit(X), atol=1e-7)
    for index, error in [(10, IndexError), (-11, IndexError), (1.0, TypeError), ((0, 1), TypeError)]:
        with pytest.raises(error):
            ds[index]


def test_verify_finds_one_flipped_byte_in_any_file(output):
    store = committed(output).store
    for entry in snapshot(output):
        if entry.key == "manifest.json" or "/receipts/" in entry.key:
            continue
        data = store.read(entry.key, entry.size)
        for at in (0, entry.size // 2, entry.size - 4):
            put(output, entry.key, data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
            try:
                found = problems(output)
            except OutputError as error:
                found = [str(error)]
            assert [entry.key in problem for problem in found] == [True]
        put(output, entry.key, data)
    assert "Verified" in cli("verify", output).stdout


def test_verify_names_missing_and_short_files(output):
    first, second, _ = committed(output).receipts()
    committed(output).store.delete([first.states.path])
    put(output, second.states.path, b"short")
    said = cli("verify", output, status=4).stderr
    assert f"{first.states.path} is missing" in said
    assert f"{second.states.path} has 5 bytes" in said
    with pytest.raises(OutputError, match="is missing"):
        qdp.open(output)[0]


def test_verify_finds_a_wrong_norm_under_a_right_checksum(tmp_path, monkeypatch):
    monkeypatch.setattr("qdp.engines.cpu.CpuEngine.encode", lambda _, x, recipe, out: out.fill(0) or x[:, 0])
    qdp.run(job(save(tmp_path / "in.parquet", {"x": X}), tmp_path / "out"), device="cpu")
    assert "row 0 has norm 0, not 1" in problems(tmp_path / "out")[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"formatVersion": 3}, "format version 3.*Upgrade"),
        ({"formatVersion": 2, "snapshots": "../x"}, "manifest.json is damaged"),
        ({"store": "measurements"}, "need a width, columns and a simulation"),
        ({"qubits": 31}, "states have at most 30 qubits"),
        ({"rows": 11}, "adds up to rows 10"),
        ({"shardIndex": {"path": "../x", "sha256": "0" * 64}}, "leads out of the output"),
        ({"shardIndex": {"path": "/x", "sha256": "0" * 64}}, "leads out of the output"),
    ],
)
def test_a_manifest_that_cannot_be_trusted(output, change, message):
    manifest = json.loads(committed(output).store.read("manifest.json", 9999)) | {"fieldOfTheFuture": 1}
    put(output, "manifest.json", json.dumps(manifest).encode())
    assert len(qdp.open(output)) == 10
    put(output, "manifest.json", json.dumps(manifest | change).encode())
    with pytest.raises(OutputError, match=message):
        qdp.open(output)


def test_a_stored_output_of_format_1_still_opens():
    """Never regenerate this folder: it stands for what users have stored."""
    ds = qdp.open(stored := ROOT / "tests/data/format-1")
    assert problems(stored) == []
    assert_allclose(ds[:], [[0.6, 0.8], [0, -1], [1, 0]], atol=1e-7)
    assert ds.rows().to_pydict() == {
        "id": ["a", "c", "d"],
        "_file": ["in.parquet"] * 3,
        "_row": [0, 2, 3],
        "_norm": [5, 2, 1],
    }
    assert ds.skipped()["_row"].to_pylist() == [1]
