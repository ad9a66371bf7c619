"""`qdp verify --repair`, and the rerun that makes what is damaged again."""

import pytest
from numpy.testing import assert_array_equal

import qdp
from qdp.errors import InputError, OutputError
from qdp.storage import open_store
from tests.rig.jobs import cli, committed, encoded, features, job, kernel_job, problems, put, save, snapshot

X = features(24, 4)


def spoil(output, path):
    data = open_store(output).read(path, 1 << 20)
    put(output, path, data[:-9] + bytes([data[-9] ^ 1]) + data[-8:])


def arrive(tmp_path, number):
    return save(tmp_path / f"in/{number}.parquet", {"x": X[8 * number : 8 * number + 8]})


def test_only_the_damaged_shards_are_made_again(tmp_path, place):
    spec = job(arrive(tmp_path, 0).parent, place, shard_size=64)
    qdp.run(spec)
    before, expected, files = committed(place).receipts(), qdp.open(place)[:], snapshot(place)
    assert "Verified" in cli("verify", place, "--repair").stdout
    assert snapshot(place) == files
    spoil(place, before[1].states.path)
    open_store(place).delete([before[3].sidecar.path])
    assert "qdp verify --repair" in cli("verify", place, status=4).stderr
    with pytest.raises(OutputError, match="qdp verify --repair"):
        qdp.run(spec)
    assert "Found 2 damaged files" in cli("verify", place, "--repair").stdout
    cli("clean", place)
    assert_array_equal(qdp.open(place)[:2], expected[:2])
    manifest = qdp.run(spec)
    assert (manifest.change, manifest.added_rows, problems(place)) == ("repair", 0, [])
    assert [a == b for a, b in zip(before, committed(place).receipts(), strict=True)] == [True, False] * 2
    cli("clean", place, "--keep-snapshots", 1)
    assert_array_equal(qdp.open(place)[:], expected)
    assert qdp.run(spec) == manifest
    assert sum("/data/" in entry.key or "damaged" in entry.key for entry in snapshot(place)) == 8


def test_one_run_repairs_several_appends_and_then_appends(tmp_path):
    spec = job(tmp_path / "in", out := tmp_path / "out", shard_size=128, mode="append")
    for number in range(2):
        arrive(tmp_path, number)
        qdp.run(spec)
    for _ in range(2):
        for receipt in committed(out).receipts()[1:4:2]:
            spoil(out, receipt.states.path)
        cli("verify", out, "--repair")
        arrive(tmp_path, 2)
        qdp.run(spec)
        assert_array_equal(qdp.open(out)[:], qdp.encode(X))
    assert (committed(out).number, problems(out)) == (7, [])


def test_a_shard_whose_input_has_gone_is_named_and_nothing_is_lost(tmp_path):
    files = [arrive(tmp_path, number) for number in range(3)]
    qdp.run(spec := job(tmp_path / "in", out := tmp_path / "out", shard_size=256, mode="append"))
    spoil(out, committed(out).receipts()[1].states.path)
    cli("verify", out, "--repair")
    files[0].unlink(), files[1].unlink()
    before = snapshot(out)
    with pytest.raises(InputError, match=r"made from 1\.parquet, now gone.*deleting .*/damaged"):
        qdp.run(spec)
    assert snapshot(out) == before
    arrive(tmp_path, 1)
    assert (qdp.run(spec).rows, problems(out)) == (24, [])


@pytest.mark.parametrize("document", ["plan", "shard_index"])
def test_a_damaged_document_has_the_whole_output_made_again(tmp_path, document):
    spec = job(arrive(tmp_path, 0).parent, out := tmp_path / "out")
    spoil(out, getattr(qdp.run(spec), document).path)
    cli("verify", out, "--repair")
    assert (qdp.run(spec).change, problems(out)) == ("replace", [])
    cli("clean", out, "--keep-snapshots", 1)


def test_appended_rows_are_not_made_anew_unasked(tmp_path):
    for number in range(2):
        ds = encoded(arrive(tmp_path, number).parent, out := tmp_path / "out", mode="append")
    spoil(out, ds.manifest.shard_index.path)
    cli("verify", out, "--repair")
    with pytest.raises(OutputError, match=r"damaged document.*set output\.mode to replace"):
        encoded(tmp_path / "in", out, mode="append")
    assert len(encoded(tmp_path / "in", out, mode="replace")[:]) == 16


def test_a_tile_is_made_again(tmp_path):
    spec = kernel_job(
        encoded(arrive(tmp_path, 0), tmp_path / "rows"), out := tmp_path / "K", tile=4, shots=50
    )
    qdp.run(spec)
    expected = qdp.open(out)[:]
    spoil(out, committed(out).tiles()[1].mirror.path)
    cli("verify", out, "--repair")
    assert (qdp.run(spec).change, problems(out)) == ("repair", [])
    assert_array_equal(qdp.open(out)[:], expected)
