"""Jobs that measure, from the job to the reader of the output."""

import json
import logging
import pickle
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qdp
from qdp.errors import CapacityError, InputError, OutputError, SpecError
from qdp.format.npy import HEADER_SIZE
from qdp.results import result_in
from qdp.runner.retry import Deadline
from qdp.spec.job import JobSpec
from qdp.tasks.encode import EncodeTask
from tests.circuits.reference import local_sequence
from tests.rig.jobs import ROOT, STEPS, cli, committed, encoded, features, job, job_file, problems, save
from tests.rig.sample_circuit import QASM, X

XYZ = {"observables": ["X", "Y", "Z"]}
LINEAR = {"entanglement": "linear"}
WIDE = features(50, 40)
#: Too deep for light cones. With features near 1 its bonds stay small, and with features near 1,000 they do not.
WEAK = qdp.Circuit(local_sequence(0, 34, 20, scale=0.002))


@pytest.fixture
def wide(tmp_path):
    return save(tmp_path / "wide.parquet", {"x": WIDE, "label": np.arange(50) % 3})


def test_an_output_is_a_table_of_features(wide, place):
    ds = encoded(wide, place, "qiskit-zz", encoding=LINEAR, measure=XYZ, keep=["label"], shard_size=8000)
    ds, expected = pickle.loads(pickle.dumps(ds)), qdp.measure(WIDE, "qiskit-zz", "X,Y,Z", **LINEAR)
    assert (ds.shape, ds.dtype, ds.manifest.shard_count, problems(place)) == ((50, 120), np.float32, 4, [])
    assert ds.observables == [f"{letter}{qubit}" for letter in "XYZ" for qubit in range(40)]
    assert repr(ds).endswith("50 rows of 120 float32 measurements>")
    batches = np.concatenate([batch.states for batch in ds.batches(16)])
    for made in (ds[:], np.asarray(ds), np.array(list(ds)), batches, ds.encode(WIDE), ds.encode({"x": WIDE})):
        assert_array_equal(made, expected, strict=True)
    table = ds.to_arrow()
    assert table.column_names == [*ds.observables, "label", "_file", "_row", "_truncation"]
    assert_array_equal(table["Y7"], expected[:, 47])
    assert (table["label"].to_pylist()[:4], any(table["_truncation"].to_pylist())) == ([0, 1, 2, 0], False)
    with pytest.raises(SpecError, match="holds measurements, and a fidelity needs states"):
        qdp.kernel(ds)


def test_to_torch(wide, tmp_path):
    pytest.importorskip("torch")
    ds = encoded(wide, tmp_path / "out", "angle", measure=XYZ, keep=["label"])
    [batch] = ds.to_torch(50, shuffle=True)
    assert_array_equal(batch.states.numpy(), ds[batch.indices.numpy()], strict=True)


@pytest.mark.parametrize(
    "fields",
    [
        {"method": "amplitude", "measure": {"probabilities": [5, 0]}, "dtype": "complex128"},
        {"method": "qiskit-zz", "measure": XYZ, "steps": STEPS},
        {"method": "qiskit-zz", "measure": XYZ | {"shots": 100}, "encoding": LINEAR},
        {"method": "qiskit-zz", "measure": XYZ, "encoding": LINEAR, "simulator": {"type": "mps"}},
    ],
)
def test_on_each_engine(wide, tmp_path, engine, fields, caplog):
    device, progress = engine.device, []
    qdp.run(
        job(wide, tmp_path / "out", **fields, features=["x"]), device=device.kind, on_progress=progress.append
    )
    ds = qdp.open(tmp_path / "out", device=str(device))
    expected = encoded(wide, tmp_path / "cpu", **fields, features=["x"], device="cpu")
    assert (ds.dtype, problems(ds.uri)) == (np.float64 if "dtype" in fields else np.float32, [])
    assert_allclose(device.fetch(ds[:]), expected[:], rtol=0, atol=2e-6)
    assert_allclose(device.fetch(ds.encode(WIDE[:3])), expected.encode(WIDE[:3]), rtol=0, atol=2e-6)
    is_idle = device.kind == "cuda" and "simulator" in fields
    assert ("GPUs stay idle" in caplog.text, bool(progress[-1].warning)) == (is_idle, is_idle)


def test_the_same_seed_gives_the_same_shots(tmp_path):
    for name in "ab":
        save(tmp_path / f"in/{name}.parquet", {"x": WIDE[:, :6], "n": range(50)})
    fields = {"method": "qiskit-zz", "measure": XYZ | {"shots": 200, "seed": 5}, "features": ["x"]}
    whole = encoded(tmp_path / "in", tmp_path / "whole", **fields)[:]
    assert (whole[:50] != whole[50:]).mean() > 0.8
    parts = encoded(tmp_path / "in", tmp_path / "parts", **fields, shard_size=500, workers=2)
    assert_array_equal(parts[:], whole)
    # A retry, and then other rows and files around the same rows.
    for path in (parts.output.receipts()[3].states.path, "manifest.json"):
        Path(parts.uri, path).unlink()
    assert_array_equal(encoded(tmp_path / "in", tmp_path / "parts", **fields, shard_size=500)[:], whole)
    some = encoded(
        tmp_path / "in/b.parquet", tmp_path / "some", **fields, filters=[{"column": "n", "min": 30}]
    )
    assert_array_equal(some[:], whole[80:])
    fields["measure"] = XYZ | {"shots": 200}
    assert (encoded(tmp_path / "in", tmp_path / "other", **fields)[:] != whole).mean() > 0.8


def test_truncation_is_recorded_and_a_row_past_the_tolerance_is_bad(tmp_path):
    x = X[:12].copy()
    x[[9, 11]] *= 3000
    x[10, 0] = np.nan
    fields = {"measure": {"observables": ["Z"], "shots": 99}, "simulator": {"maxBond": 16}, "keep": ["id"]}
    source = save(tmp_path / "in.parquet", {"x": x, "id": range(12)})
    with pytest.raises(
        InputError, match=r"in.parquet: row 9.*: its matrix product state .* Raise one of those, or"
    ):
        encoded(source, tmp_path / "failed", WEAK, **fields, filters=[{"column": "id", "max": 9}])
    ds = encoded(source, tmp_path / "out", WEAK, **fields, onBadRow="skip")
    assert (ds.rows()["id"].to_pylist(), ds.skipped()["_row"].to_pylist()) == ([*range(9)], [9, 10, 11])
    _, bounds = qdp.measure(x[:9], WEAK, "Z", simulator={"maxBond": 16}, return_truncation=True)
    assert_array_equal(ds.rows()["_truncation"], bounds)
    assert (0 < ds.manifest.truncation == bounds.max() <= 1e-6, problems(ds.uri)) == (True, [])
    assert f"Truncation changed no value by more than {bounds.max():.2g}." in cli("inspect", ds.uri).stdout
    assert_array_equal(ds.encode(x[:9], return_truncation=True)[1], bounds)
    with pytest.raises(InputError, match="row 1: its matrix product state"):
        ds.encode(x[8:10])


def test_rows_after_a_skipped_one_keep_their_own_shots(tmp_path):
    x, outputs = X[:6].copy(), []
    for name in ("clean", "spoilt"):
        source = save(tmp_path / name / "in.parquet", {"x": x})
        fields = {"measure": {"observables": ["Z"], "shots": 99}, "simulator": {"maxBond": 16}}
        outputs.append(encoded(source, tmp_path / f"{name}.out", WEAK, **fields, onBadRow="skip")[:])
        x[2] *= 3000
    assert_array_equal(outputs[1], np.delete(outputs[0], 2, axis=0))


def test_plan_says_which_way_and_why(wide, tmp_path):
    def plan(status=0, workers=(), **fields):
        spec = job(
            wide, tmp_path / "out", **{"method": "qiskit-zz", "measure": XYZ, "features": ["x"]} | fields
        )
        done = cli("plan", job_file(tmp_path / "job.yaml", spec | {"workers": list(workers)}), status=status)
        return done.stdout + done.stderr

    said = plan(encoding=LINEAR, workers=[{"name": "a", "gpus": 1}])
    assert re.search(
        r"way +light cones, exact: all that is measured lies in \d+ cones of at most \d qubits", said
    )
    assert ("X, Y, Z (120 columns); no shots" in said, "idle" in said) == (True, False)
    said = plan(encoding=LINEAR, simulator={"type": "mps"}, workers=[{"name": "a", "gpus": 1}])
    assert "matrix product states, truncated by at most 1e-06: no row needs a bond larger than 4" in said
    assert "GPUs stay idle" in said
    assert "No way can measure this map" in plan(2, simulator={"maxBond": 16})
    assert "`measure`" in plan(2, measure=None)
    assert not (tmp_path / "out").exists()


def test_the_sample_is_preprocessed(tmp_path):
    """As they are in the file, these rows would all be bad."""
    source, fields = (
        save(tmp_path / "in.parquet", {"x": X * 3000}),
        {"measure": XYZ, "simulator": {"maxBond": 16}},
    )
    with pytest.raises(SpecError, match="No way"):
        qdp.run(job(source, tmp_path / "out", WEAK, **fields))
    assert not (tmp_path / "out").exists() or not any(
        path.is_file() for path in (tmp_path / "out").rglob("*")
    )
    spec = JobSpec.parse(
        job(source, tmp_path / "out", WEAK, **fields, steps=[{"type": "fill"}, {"type": "minmax"}])
    )
    assert "a trial of" in EncodeTask(spec).new_plan().simulation.reason


def test_shards_deadlines_and_memory_follow_the_simulating(tmp_path, monkeypatch):
    def task(qubits, rows):
        np.save(source := tmp_path / f"{qubits}.npy", np.ones((rows, qubits), np.float32))
        measure = {"observables": [f"X{qubit}" for qubit in range(4)]}
        spec = job(source, tmp_path / "out", "qiskit-zz", measure=measure, simulator={"type": "dense"})
        return EncodeTask(JobSpec.parse(spec))

    light, heavy, huge = task(4, 10_000), task(20, 10_000), task(30, 3)
    assert (light.new_plan().shard_count, huge.new_plan().shard_count) == (1, 3)
    plan = heavy.new_plan()
    assert 2 < plan.shard_rows(0) * plan.simulation.nanoseconds / 1e9 < 5
    plan = huge.new_plan()
    assert Deadline(None, huge.shards(plan).cost).after(0) > 100 * plan.simulation.nanoseconds / 1e9
    monkeypatch.setattr("qdp.machine.available_memory", lambda: 4 << 30)
    with pytest.raises(CapacityError, match=r"needs 8\.1 GiB"):
        qdp.run(huge.settings, device="cpu")


def test_identity(wide, tmp_path):
    def run(**fields):
        return qdp.run(job(wide, tmp_path / "out", "angle", **{"measure": XYZ, "features": ["x"]} | fields))

    first = run()
    assert run(dtype="float32", measure=XYZ | {"seed": 3}, simulator={"type": "auto"}) == first
    for fields, message in (
        ({"measure": {"observables": ["Z"]}}, "measure.observables is"),
        ({"measure": XYZ | {"shots": 5}}, "measure.shots is"),
        ({"simulator": {"maxBond": 5}}, "simulator.maxBond is"),
        ({"dtype": "complex128"}, "output.dtype is"),
    ):
        with pytest.raises(OutputError, match=message):
            run(**fields)


@pytest.mark.parametrize(
    ("measure", "value", "problem"),
    [
        (XYZ, 1.5, "row 1 has X1 = 1.5, which is not from -1 to 1"),
        (XYZ, np.nan, "row 1 has X1 = nan"),
        ({"probabilities": [0, 1]}, -0.5, "row 1 has P01 = -0.5, which is not from 0 to 1"),
        ({"probabilities": [0, 1]}, 1, "the probabilities of row 1 add up to"),
    ],
)
def test_verify_looks_at_the_values(wide, tmp_path, measure, value, problem):
    ds = encoded(wide, tmp_path / "out", "angle", measure=measure, features=["x"])
    values = ds[:]
    values[1, 1] = value
    chunks = (chunk for chunk in np.split(values.view(np.uint8).ravel(), range(16, values.nbytes, 16)))
    assert problem in result_in(ds.output).verify(chunks, len(values))
    path = Path(ds.uri, ds.output.receipts()[0].states.path)
    path.write_bytes(path.read_bytes()[:HEADER_SIZE] + values.tobytes())
    assert len(problems(ds.uri)) == 1


def test_flags(tmp_path):
    (circuit := tmp_path / "map.qasm").write_text(QASM)
    source, flags = save(tmp_path / "in.parquet", {"x": X}), ["--circuit", circuit]
    cli(
        "encode",
        source,
        tmp_path / "a",
        *flags,
        "--measure",
        "X,Y",
        "--measure",
        "Z0 Z1",
        "--shots",
        9,
        "--seed",
        2,
    )
    cli(
        "encode",
        source,
        tmp_path / "b",
        *flags,
        "--probabilities",
        "1",
        "--probabilities",
        "0",
        "--simulator",
        "mps,maxBond=2",
    )
    a, b = (json.loads(cli("inspect", "--json", tmp_path / name).stdout)["spec"] for name in "ab")
    assert a["measure"] == {"observables": ["X", "Y", "Z0 Z1"], "shots": 9, "seed": 2}
    assert (b["measure"], b["simulator"]) == ({"probabilities": [1, 0]}, {"type": "mps", "maxBond": 2})
    assert (
        "exactly one of observables"
        in cli("encode", source, tmp_path / "c", *flags, "--shots", 9, status=2).stderr
    )


def test_kept_columns_with_the_outputs_names(tmp_path):
    source = save(tmp_path / "in.parquet", {"x": X, "X1": range(40), "_truncation": range(40)})
    ds = encoded(source, tmp_path / "out", "angle", measure=XYZ, features=["x"], keep=["X1"])
    with pytest.raises(SpecError, match="kept column called 'X1' too"):
        ds.to_arrow()
    assert ds.to_arrow("q_").column_names[8:10] == ["q_Z2", "X1"]
    with pytest.raises(InputError, match="'_truncation' cannot be kept"):
        encoded(source, tmp_path / "other", "angle", measure=XYZ, features=["x"], keep=["_truncation"])
    states = encoded(source, tmp_path / "states", "angle", features=["x"], keep=["_truncation"])
    assert (states.observables, states.rows()["_truncation"].type) == (None, pa.int64())
    with pytest.raises(SpecError, match="holds states"):
        states.to_arrow()


@pytest.mark.parametrize("method", ["qiskit-zz", qdp.Circuit.from_method("qiskit-zz", 40, **LINEAR)])
def test_features_for_more_than_30_qubits(wide, tmp_path, method, caplog):
    with caplog.at_level(logging.INFO, "qdp"):
        ds = encoded(wide, tmp_path / "out", method, store="features", keep=["label"])
    assert "features for 40-qubit" in caplog.text
    assert (committed(ds.uri).manifest.format_version, problems(ds.uri), len(ds)) == (2, [], 50)
    assert_array_equal(ds.to_arrow()["x39"], WIDE[:, 39])
    for read in (lambda: ds[0], lambda: ds.encode(WIDE), lambda: ds.batches(5)):
        with pytest.raises(SpecError, match=r"features for 40 qubits.*to_arrow"):
            read()


def test_a_map_whose_bonds_are_large_and_still_growing_is_refused_by_the_plan(tmp_path):
    """The first digit's bond is about 100 when the trial ends, and passes 256 only after a minute of work."""
    fields = {
        "features": ["pixel_*"],
        "steps": [{"type": "minmax"}],
        "measure": {"observables": ["X", "Y", "Z"]},
    }
    with pytest.raises(SpecError, match="was still growing"):
        encoded(ROOT / "examples/digits.parquet", tmp_path / "out", "qiskit-zz", **fields)
