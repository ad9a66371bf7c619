"""`output.mode: append`."""

import os
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qdp
from qdp.errors import InputError, OutputError, SpecError
from qdp.storage import open_store
from tests.rig.jobs import STEPS, cli, encoded, features, job, job_file, problems, put, save, snapshot, unit

X = features(30, 4)


@pytest.fixture
def arrive(tmp_path):
    def arrive(name, rows, **columns):
        return save(tmp_path / f"in/{name}.parquet", {"x": X[rows], "id": np.arange(len(X))[rows], **columns})

    return arrive


@pytest.fixture
def append(tmp_path):
    def append(output=tmp_path / "out", method="amplitude", **fields):
        return encoded(tmp_path / "in", output, method, **{"keep": ["id"], "mode": "append", **fields})

    return append


def test_new_files_follow_the_old_rows_and_nothing_new_writes_nothing(arrive, append, place):
    arrive("m", np.s_[:10])
    first = append(place, shard_size=128)
    arrive("z", np.s_[20:])
    arrive("a", np.s_[10:20])
    ds = append(place, shard_size=128)
    assert (first.snapshot, ds.snapshot, ds.manifest.added_rows, problems(place)) == (1, 2, 20, [])
    assert_allclose(ds[:], unit(X), atol=1e-7)
    assert ds.rows()["id"].to_pylist() == list(range(30))
    assert ds.output.receipts()[:3] == first.output.receipts()
    assert_array_equal(qdp.open(place, snapshot=1)[:], first[:])
    before = snapshot(place)
    assert append(place, shard_size=128).manifest == ds.manifest
    assert snapshot(place) == before


def test_new_rows_get_the_first_fit(arrive, append):
    arrive("a", np.s_[:20])
    first = append(method="angle", steps=STEPS)
    arrive("b", np.s_[20:])
    ds = append(method="angle", steps=STEPS)
    assert ds.manifest.preprocess_digest == first.manifest.preprocess_digest
    assert_allclose(ds[:], first.encode(X), atol=1e-6)


def test_a_circuits_shots_are_those_of_one_run_on_all_files(arrive, append, tmp_path):
    circuit = qdp.Circuit.from_method("qiskit-zz", 4).to_qasm()
    fields = {
        "method": "circuit",
        "encoding": {"qasm": circuit},
        "measure": {"observables": ["X"], "shots": 9},
    }
    for name, rows in (("a", np.s_[:7]), ("b", np.s_[7:])):
        arrive(name, rows)
        ds = append(**fields)
    assert_array_equal(ds[:], append(tmp_path / "at-once", **fields)[:])
    assert (ds.circuit.to_qasm(), problems(ds.uri)) == (circuit, [])


def test_a_file_that_has_gone_or_was_only_touched_is_no_matter(arrive, append, tmp_path):
    a, b = arrive("a", np.s_[:10]), arrive("b", np.s_[10:20])
    append()
    a.unlink()
    os.utime(b, (0, 0))
    assert append().snapshot == 1
    arrive("c", np.s_[20:])
    assert append().rows()["id"].to_pylist() == list(range(30))
    arrive("a", np.s_[:10])
    assert append().snapshot == 2
    shutil.rmtree(tmp_path / "in")
    assert len(append()) == 30


@pytest.mark.parametrize("name", ["a", "b"])
def test_a_changed_file_is_a_conflict_by_name(arrive, append, tmp_path, name):
    for file in "ab":
        arrive(file, np.s_[:10])
        append()
    arrive(name, np.s_[10:20])
    arrive("c", np.s_[20:])
    before = snapshot(tmp_path / "out")
    with pytest.raises(OutputError, match=rf"was made from {name}\.parquet, modified since"):
        append()
    assert snapshot(tmp_path / "out") == before


def test_a_lost_input_a_renamed_file_and_rows_that_a_replace_drops_get_warnings(
    arrive, append, tmp_path, caplog
):
    def warnings(**fields):
        caplog.clear()
        append(**fields)
        return " ".join(record.message for record in caplog.records if record.levelname == "WARNING")

    a, b = arrive("a", np.s_[:10]), arrive("b", np.s_[10:20])
    append()
    a.unlink()
    arrive("c", np.s_[20:])
    assert warnings() == ""
    b.rename(b.with_name("d.parquet"))
    assert "seems to be renamed to d.parquet" in warnings()
    assert "a.parquet, b.parquet, gone from the input" in warnings(mode="replace")
    shutil.rmtree(tmp_path / "in")
    assert "no input to compare it with" in warnings()


def test_the_input_may_be_on_s3(arrive, bucket):
    for name, rows in (("a", np.s_[:10]), ("b", np.s_[10:]), ("b", np.s_[10:])):
        put(bucket, f"in/{name}.parquet", arrive(name, rows).read_bytes())
        ds = encoded(f"{bucket}/in", f"{bucket}/out", keep=["id"], mode="append")
    assert (ds.snapshot, len(ds)) == (2, 30)
    put(bucket, "in/a.parquet", arrive("a", np.s_[1:11]).read_bytes())
    with pytest.raises(OutputError, match=r"a\.parquet, modified"):
        encoded(f"{bucket}/in", f"{bucket}/out", keep=["id"], mode="append")


def test_a_file_without_rows_adds_no_snapshot_and_may_be_filled_later(arrive, append):
    arrive("a", np.s_[:10])
    append()
    arrive("b", np.s_[:0])
    assert append().snapshot == 1
    arrive("c", np.s_[10:20])
    append()
    arrive("b", np.s_[20:])
    assert append().rows()["id"].to_pylist() == list(range(30))


def test_a_new_file_of_bad_rows_fails_or_is_skipped_once(arrive, append, tmp_path):
    arrive("a", np.s_[:10])
    append(), append(tmp_path / "skips", onBadRow="skip")
    arrive("b", np.s_[10:12], x=np.zeros((2, 4)))
    with pytest.raises(InputError, match=r"b\.parquet"):
        append()
    for _ in range(2):
        ds = append(tmp_path / "skips", onBadRow="skip")
        assert (ds.snapshot, ds[:].shape, ds.skipped()["_file"].to_pylist()) == (
            2,
            (10, 4),
            ["b.parquet"] * 2,
        )
    arrive("b", np.s_[10:12])
    assert len(append()) == 12


def test_another_job_is_refused_and_create_never_appends(arrive, append):
    arrive("a", np.s_[:10])
    append(mode="create")
    with pytest.raises(OutputError, match=r"another job: encoding\.method.*set output\.mode to replace"):
        append(method="angle")
    for name in "bc":
        arrive(name, np.s_[10:20])
        with pytest.raises(OutputError, match=rf"{name}\.parquet added.*set output\.mode to append"):
            append(mode="create")
        assert append().manifest == append(mode="create").manifest


def csv_job(tmp_path, name, text, **fields):
    put(tmp_path / "in", name, text.encode())
    return encoded(tmp_path / "in", tmp_path / "out", "angle", store="features", mode="append", **fields)


@pytest.mark.parametrize("chosen", [[], ["x*"]])
def test_columns_are_matched_by_name_and_new_ones_are_left_out(tmp_path, chosen):
    csv_job(tmp_path, "a.csv", "x1,x2,k1\n1,2,a\n", features=chosen, keep=["k*"])
    ds = csv_job(tmp_path, "b.csv", "k2;k1;x2;x3;x1\nc;007;4;9;3\n", features=chosen, keep=["k*"])
    assert [list(row.values())[:-2] for row in ds.to_arrow().to_pylist()] == [[1, 2, "a"], [3, 4, "007"]]
    with pytest.raises(InputError, match=r"c\.csv.*'x2'"):
        csv_job(tmp_path, "c.csv", "x1,k1\n1,a\n", features=chosen, keep=["k*"])


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [
        ("1", "2.5", [1, 2.5]),
        ("2.5", "1", [2.5, 1]),
        ("", "a", [None, "a"]),
        ("1", "", [1, None]),
        ("1", "a", None),
        (str(2**53 + 1), "2.5", None),
    ],
)
def test_a_kept_column_may_widen_if_no_value_changes(tmp_path, first, second, kept):
    csv_job(tmp_path, "a.csv", f"x,k\n1,{first}\n", keep=["k"])
    if kept:
        assert csv_job(tmp_path, "b.csv", f"x,k\n2,{second}\n", keep=["k"]).rows()["k"].to_pylist() == kept
        return
    with pytest.raises(InputError, match=r"b\.csv: a kept column, 'k', is \w+ here and int64 in"):
        csv_job(tmp_path, "b.csv", f"x,k\n2,{second}\n", keep=["k"])


def test_new_partitions_are_filtered_and_kept(arrive, append):
    fields = {"keep": ["id", "day"], "filters": [{"column": "day", "min": 2}]}
    for day in (2, 1, 3):
        arrive(f"day={day}/part", np.s_[day : day + 1])
        ds = append(**fields)
    assert (ds.snapshot, ds.rows()["day"].to_pylist()) == (2, [2, 3])


def test_an_interrupted_append_resumes(arrive, append, tmp_path):
    arrive("a", np.s_[:10])
    append(shard_size=128)
    arrive("b", np.s_[10:])
    spec, seen = job(tmp_path / "in", tmp_path / "out", keep=["id"], shard_size=128, mode="append"), []

    def interrupt(progress):
        if progress.shards == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        qdp.run(spec, on_progress=interrupt)
    cli("clean", tmp_path / "out", "--keep-snapshots", 1)
    assert len(qdp.open(tmp_path / "out")) == 10
    assert qdp.run(spec, on_progress=seen.append).rows == 30
    assert (seen[0].shards >= 2, seen[0].total_rows) == (True, 20)


def test_too_many_shards_in_all_are_refused(arrive, append, monkeypatch):
    monkeypatch.setattr("qdp.tasks.appending.MAX_SHARDS", 5)
    arrive("a", np.s_[:10])
    append(shard_size=128)
    arrive("b", np.s_[10:20])
    with pytest.raises(SpecError, match="6 shards, and the limit is 5"):
        append(shard_size=128)


def test_the_commands_plan_append_and_list_the_snapshots(arrive, tmp_path):
    spec = job_file(
        tmp_path / "job.yaml", job(tmp_path / "in", out := tmp_path / "out", keep=["id"], mode="append")
    )
    arrive("a", np.s_[:10])
    encoded(tmp_path / "in", out, keep=["id"])
    assert "none: snapshot 0 is current" in cli("plan", spec).stdout
    arrive("b", np.s_[10:])
    planned = dict(line.split(None, 1) for line in cli("plan", spec).stdout.splitlines())
    assert (planned["rows"], planned["change"]) == ("20", "append, as snapshot 1")
    done = cli("encode", tmp_path / "in", out, "--method", "amplitude", "--keep", "id", "--mode", "append")
    assert "Snapshot 1 adds 20 rows." in done.stderr
    listed = [line.split() for line in cli("inspect", out).stdout.splitlines()[-2:]]
    assert [[*line[:2], *line[3:]] for line in listed] == [
        ["1", "append", "30", "20"],
        ["0", "create", "10", "10"],
    ]
    assert "replace, as snapshot 2" in cli("plan", spec, "--mode", "replace").stdout
    assert "Did you mean 'append'" in cli("run", spec, "--mode", "apend", status=2).stderr
    assert '"rows": 10' in cli("inspect", out, "--snapshot", 0, "--json").stdout
    assert "has no snapshot 7. Its newest is 1." in cli("inspect", out, "--snapshot", 7, status=4).stderr


def test_an_append_costs_the_same_whatever_is_there(arrive, append, bucket, proxy, tmp_path):
    counts = []
    for name, rows in (("small", 2), ("large", 28)):
        shutil.rmtree(tmp_path / "in", ignore_errors=True)
        arrive("a", np.s_[:rows])
        append(f"{bucket}/{name}", shard_size=32)
        arrive("b", np.s_[-1:])
        old, _ = {entry.key for entry in open_store(f"{bucket}/{name}").entries()}, proxy.requests.clear()
        qdp.run(job(tmp_path / "in", f"{bucket}/{name}", keep=["id"], shard_size=32, mode="append"))
        counts.append(len(proxy.requests))
        assert not [path for _, path in proxy.requests for key in old if "/data/" in key and key in path]
        assert not [path for _, path in proxy.requests if path.split("prefix=")[-1].startswith(f"{name}%2F&")]
    assert counts[1] <= counts[0]
