"""`output.mode: replace`, and freeing the snapshots that it leaves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qdp
from qdp.errors import InputError, OutputError, SpecError
from qdp.format import keys
from qdp.format.reports import Heartbeat
from tests.rig.jobs import STEPS, cli, encoded, features, job, kernel_job, problems, put, save, snapshot, unit

X = features(20, 4)


@pytest.fixture
def source(tmp_path):
    return save(tmp_path / "in/a.parquet", {"x": X, "id": range(20)}).parent


def test_a_reader_that_is_under_way_finishes_on_the_old_rows(source, place):
    old = encoded(source, place, shard_size=128)
    batches = iter(old.batches(4, window_bytes=128, prefetch=0))
    read = [next(batches).states]
    new = encoded(source, place, "angle", mode="replace")
    assert_allclose(np.concatenate(read + [batch.states for batch in batches]), unit(X), atol=1e-7)
    assert_allclose(new[:], qdp.encode(X, "angle"), atol=1e-7)
    assert (old.snapshot, new.snapshot, qdp.open(place, snapshot=0).output.digest) == (
        0,
        1,
        old.output.digest,
    )
    before = snapshot(place)
    assert encoded(source, place, "angle", mode="replace").snapshot == 1
    assert "Deleted 0" in cli("clean", place).stdout
    assert snapshot(place) == before


def test_other_input_is_fitted_anew_and_so_are_appended_rows(source, tmp_path):
    def run(mode):
        return encoded(source, tmp_path / "out", "angle", steps=STEPS, mode=mode)

    fits = [run("replace").manifest.preprocess_digest]
    for name, modes in (("b", ["replace"]), ("c", ["append", "replace"])):
        save(source / f"{name}.parquet", {"x": X + len(fits), "id": range(20)})
        fits += [run(mode).manifest.preprocess_digest for mode in modes]
    assert [fits.index(fit) for fit in fits] == [0, 1, 1, 3]
    assert_array_equal(run("replace")[:], encoded(source, tmp_path / "fresh", "angle", steps=STEPS)[:])


def test_a_failed_replace_leaves_the_output_as_it_was(source, tmp_path):
    digest = encoded(source, out := tmp_path / "out").output.digest
    save(source / "b.parquet", {"x": np.zeros((1, 4)), "id": [0]})
    with pytest.raises(InputError, match=r"b\.parquet"):
        encoded(source, out, mode="replace")
    with pytest.raises(InputError, match="no such files"):
        encoded(tmp_path / "typo", out, mode="replace")
    assert (qdp.open(out).output.digest, qdp.open(out).output.key, problems(out)) == (
        digest,
        keys.MANIFEST,
        [],
    )


def test_it_takes_neither_the_users_files_nor_the_other_kinds_output(source, tmp_path):
    put(tmp_path / "mine", "thesis.tex", b"mine")
    with pytest.raises(OutputError, match="not part of an output"):
        encoded(source, tmp_path / "mine", mode="replace")
    rows, other = encoded(source, tmp_path / "rows"), encoded(source, tmp_path / "other")
    with pytest.raises(OutputError, match="holds the output of an encode job"):
        qdp.run(kernel_job(rows, other.uri, mode="replace"))
    with pytest.raises(SpecError, match="mode: 'append' is not allowed"):
        qdp.run(kernel_job(rows, tmp_path / "K", mode="append"))


def test_the_loser_of_a_race_plans_again(source, place):
    encoded(source, place)
    rivals = [job(source, place, dtype="float64", mode="replace")]
    manifest = qdp.run(
        job(source, place, "angle", mode="replace"), on_progress=lambda _: rivals and qdp.run(rivals.pop())
    )
    assert (manifest.snapshot, qdp.open(place, snapshot=1).dtype, problems(place)) == (2, "float64", [])
    assert "Deleted 0" in cli("clean", place).stdout


def test_a_job_whose_output_is_made_anew_under_it_does_not_claim_success(source, tmp_path):
    encoded(source, out := tmp_path / "out")

    def withdraw(progress):
        if progress.shards:
            (out / "manifest.json").unlink()

    with pytest.raises(qdp.errors.StoreError, match="was deleted while this job ran"):
        qdp.run(job(source, out, "angle", mode="replace"), on_progress=withdraw)
    assert not (out / "manifest.json").exists()


def test_keep_snapshots_frees_the_rest(source, place):
    kept = [encoded(source, place, method, mode="replace") for method in ("amplitude", "angle", "qiskit-z")]
    assert "must be 1 or more" in cli("clean", place, "--keep-snapshots", 0, status=2).stderr
    put(place, live := keys.run("1" * 32), Heartbeat.now().to_json())
    put(place, keys.run("2" * 32), b'{"time": "2020-01-01T00:00:00Z"}')
    cli("clean", place, "--keep-snapshots", 2)
    with pytest.raises(OutputError, match=r"Snapshot 1 of .* has been freed"):
        qdp.open(place, snapshot=1)
    for ds in kept[1:]:
        assert_array_equal(qdp.open(place, snapshot=ds.snapshot)[:], ds[:])
    left = [entry.key for entry in snapshot(place)]
    assert [key for key in left if not key.startswith("snapshots/")] == [keys.MANIFEST, live]
    assert all(ds.output.key in left for ds in kept)
    assert cli("inspect", place).stdout.splitlines()[-1].endswith("freed")


def test_a_kernel_matrix_follows_its_input_and_keeps_its_labels(source, tmp_path, place):
    rows = encoded(source, tmp_path / "rows", keep=["id"], dtype="float64")
    qdp.run(kernel_job(rows, place, tile=8))
    old = qdp.open(place)
    save(source / "b.parquet", {"x": X[:5], "id": range(20, 25)})
    rows = encoded(source, rows.uri, keep=["id"], dtype="float64", mode="append")
    assert old.rows()["id"].to_pylist() == list(range(20))
    with pytest.raises(OutputError, match=r"has changed since.*set output\.mode to replace"):
        qdp.run(kernel_job(rows, place, tile=8))
    assert [qdp.run(kernel_job(rows, place, tile=8, mode="replace")).snapshot for _ in range(2)] == [2, 2]
    assert_allclose(qdp.open(place)[:], (rows[:] @ rows[:].T) ** 2, atol=1e-14)
    assert_array_equal(qdp.open(place, snapshot=1)[:], old[:])
    assert qdp.open(place).columns()["id"].to_pylist() == list(range(25))


def test_qdp_kernel_takes_a_mode(source, tmp_path, bucket):
    rows = encoded(source, tmp_path / "rows").uri
    qdp.kernel(rows, output=bucket)
    cli("kernel", rows, "--output", bucket, "--shots", 4, "--mode", "replace")
    assert {*qdp.open(bucket)[:].ravel()} <= {0, 0.25, 0.5, 0.75, 1}
    with pytest.raises(SpecError, match="always replaced"):
        qdp.kernel(rows, output=tmp_path / "K.npy", mode="create")
