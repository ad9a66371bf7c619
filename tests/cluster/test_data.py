"""Ray Data, on a real Ray."""

import contextlib
import itertools
import json
import os
import signal

import jsonschema
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pytest
import ray
import torch
from numpy.testing import assert_allclose, assert_array_equal

import qdp
from qdp.cluster import QdpWorkerActor
from qdp.cluster.data import StateEncoder, StateSink, as_complex, encode_parquet, read_references, read_states
from qdp.cluster.data.parquet import _input
from qdp.errors import InputError, OutputError, SpecError
from qdp.runner.scheduler import Scheduler
from tests.rig import sample_circuit
from tests.rig.jobs import ROOT, STEPS, cli, committed, encoded, features, job, problems, save, snapshot
from tests.rig.processes import eventually

pytestmark = pytest.mark.slow

X = features(120, 4)
STATES = qdp.encode(X, "qiskit-zz", reps=3)


@pytest.fixture
def data(cluster):
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order, context.enable_progress_bars = True, False
    return ray.data


@pytest.fixture
def files(tmp_path):
    return [
        save(tmp_path / f"in/{name}.parquet", {"x": X[n * 40 :][:40], "id": range(n * 40, n * 40 + 40)})
        for n, name in enumerate(("z/first", "a", "b [1]"))
    ]


def dies_once(marker):
    """Kills the process that first meets row 50."""

    def step(batch):
        if 50 in batch["id"] and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return batch

    return step


def test_actors_fit_through_a_death_and_stored_features_are_read_as_states(
    data, files, tmp_path, monkeypatch, caplog
):
    run, done = Scheduler.run, itertools.count()

    def killing(*arguments):
        for result in run(*arguments):
            if next(done) == 2:
                for process in psutil.Process().children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        if "QdpTaskActor" in "".join(process.cmdline()[:1]):
                            process.kill()
            yield result

    monkeypatch.setattr(Scheduler, "run", killing)
    monkeypatch.setattr("qdp.tasks.fit.PART_BYTES", 1024)
    fields = {"preprocess": {"steps": STEPS}, "keep": ["id"], "shard_size": 1024}
    encode_parquet(tmp_path / "in", tmp_path / "ray", "angle", workers=1, store="features", **fields)
    here = encoded(tmp_path / "in", tmp_path / "here", "angle", **fields)
    assert "Lost a worker" in caplog.text
    assert qdp.open(tmp_path / "ray").preprocess == here.preprocess
    assert_array_equal(as_complex(read_states(tmp_path / "ray").take_batch(200)["state"]), here[:])
    with pytest.raises(SpecError, match="preprocess needs input files"):
        StateSink(tmp_path / "sink", **fields)


def test_parquet_first_and_back_again(data, files, tmp_path, monkeypatch):
    run = Scheduler.run

    def killing(*arguments):
        for n, (number, receipt) in enumerate(run(*arguments)):
            if n == 1:
                os.kill(receipt.worker.pid, signal.SIGKILL)
            yield number, receipt

    monkeypatch.setattr(Scheduler, "run", killing)
    output, fields = tmp_path / "out", {"reps": 3, "keep": "id", "shard_size": 1024}
    references = encode_parquet(files, output, "qiskit-zz", workers=1, **fields)
    assert len({receipt.worker.pid for receipt in committed(output).receipts()}) == 2
    paths = [str(path.relative_to(tmp_path / "in")) for path in files]
    qdp.run(
        job(tmp_path / "in", tmp_path / "plain", "qiskit-zz", encoding={"reps": 3}, keep=["id"], paths=paths)
    )
    assert qdp.open(output).rows() == qdp.open(tmp_path / "plain").rows()

    before = snapshot(output)
    assert encode_parquet(files, output, "qiskit-zz", **fields).take_all() == references.take_all()
    for path in files:  # Nothing could be encoded now.
        path.unlink()
    assert (references.count(), references.sum("rows"), references.schema().names[0]) == (15, 120, "shard")
    rows = read_references(output).take_all()
    assert_array_equal(np.concatenate([np.load(row["states"]) for row in rows]), STATES)
    assert ([row["first_row"] for row in rows], snapshot(output)) == (list(range(0, 120, 8)), before)

    batch = read_states(output).take_batch(999)
    assert_array_equal(as_complex(batch["state"]), STATES)
    assert batch["id"].tolist() == list(range(120))


def test_the_encoder_in_map_batches_with_an_actor_that_dies(data, files, tmp_path):
    die = dies_once(tmp_path / "died")

    class Mortal(StateEncoder):
        def __call__(self, batch):
            return super().__call__(die(batch))

    batch = (
        data.read_parquet(list(map(str, files[:2])))
        .map_batches(
            Mortal,
            fn_constructor_args=("qiskit-zz", "x"),
            fn_constructor_kwargs={"reps": 3},
            compute=data.ActorPoolStrategy(size=1),
            batch_size=16,
        )
        .take_batch(999)
    )
    assert (sorted(batch["id"]), (tmp_path / "died").exists()) == (list(range(80)), True)
    assert_array_equal(as_complex(batch["state"]), STATES[batch["id"]])


def test_the_sink_with_a_task_that_dies(data, tmp_path, place):
    marker, variables = tmp_path / "died", {k: v for k, v in os.environ.items() if k.startswith("AWS_")}

    class Mortal(StateSink):
        def write(self, blocks, ctx):
            written = super().write(blocks, ctx)
            if ctx.task_idx == 1 and not marker.exists():  # Its files are stored, and must not count.
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return written

    rows = [{"x": x.reshape(2, 2), "id": n} for n, x in enumerate(X)]
    rows.insert(7, {"x": np.full((2, 2), np.nan), "id": -1})
    sink = Mortal(place, "qiskit-zz", reps=3, keep=["id"], shard_size="2Ki", on_bad_row="skip")
    dataset = data.from_items(rows, override_num_blocks=3)
    dataset.write_datasink(sink, ray_remote_args={"runtime_env": {"env_vars": variables}})
    stored = qdp.open(place)
    assert_array_equal(stored[:], STATES)
    assert stored.rows()["id"].to_pylist() == list(range(120))
    assert stored.skipped().to_pylist() == [
        {"_file": "block 0", "_row": 7, "column": "x[0]", "reason": "NaN"}
    ]
    assert (marker.exists(), problems(place), sink.manifest) == (True, [], stored.manifest)
    assert len(snapshot(place)) == 2 + 2 * stored.manifest.shard_count + 1
    manifest = json.loads(cli("inspect", place, "--json").stdout)
    jsonschema.validate(manifest, json.loads((ROOT / "schemas/manifest.v1.json").read_text()))
    assert "qiskit-zz, reps=3" in cli("inspect", place).stdout
    with pytest.raises(OutputError, match="holds a committed output"):
        StateSink(place)


@pytest.mark.parametrize(
    ("blocks", "said"),
    [
        ([{"x": [[1.0, 2]]}, {"x": [[1.0, 2], [0, 0]]}], "block 1: row 1, column x: zero norm"),
        (
            [{"x": [[1.0, 2]]}, {"x": [[1.0, 2, 3]]}],
            r"block 1 has the features x \(3\), but block 0 has x \(2\)",
        ),
        ([{"x": pa.array([], pa.float32())}], "no rows"),
    ],
)
def test_a_sink_that_fails_commits_nothing(data, tmp_path, blocks, said):
    with pytest.raises(InputError, match=said):
        data.from_arrow([pa.table(block) for block in blocks]).write_datasink(StateSink(tmp_path))
    assert not (tmp_path / "manifest.json").exists()
    data.from_pandas(pd.DataFrame(X, columns=list("abcd"))).write_datasink(
        StateSink(tmp_path, dtype="float64")
    )
    assert len(snapshot(tmp_path)) == 4
    assert_allclose(read_states(tmp_path).take_batch(999)["state"], qdp.encode(X, dtype="float64"))


def test_a_sink_replaces_and_encode_parquet_appends(data, tmp_path):
    out, x = tmp_path / "out", features(9, 4)
    for name, rows in (("a", x[:4]), ("b", x[4:])):
        save(tmp_path / f"in/{name}.parquet", {"x": rows})
        references = encode_parquet(tmp_path / "in", out, mode="append")
    assert [(row["shard"], row["first_row"]) for row in references.take_all()] == [(0, 0), (1, 4)]
    with pytest.raises(SpecError, match="a dataset has none"):
        StateSink(out, mode="append")
    sink, late = StateSink(out, mode="replace"), StateSink(out, mode="replace")
    (rows := data.from_arrow(pa.table({"x": list(x[:2])}))).write_datasink(sink)
    assert (sink.manifest.snapshot, problems(out), qdp.open(out).shape) == (3, [], (2, 4))
    assert read_states(out, snapshot=2).count() == 9
    with pytest.raises(Exception, match="another commit since this sink was made"):
        rows.write_datasink(late)


def test_measurements_go_through_actors_sinks_and_sources(data, tmp_path):
    source, wanted = (
        save(tmp_path / "in.parquet", {"x": (x := features(60, 40))}),
        {"observables": ["X", "ZZ"]},
    )
    fields = {"method": "qiskit-zz", "entanglement": "linear", "shard_size": 4000}
    data.read_parquet(source, override_num_blocks=2).write_datasink(
        StateSink(tmp_path / "sunk", measure=wanted, **fields)
    )
    made = read_states(tmp_path / "sunk", column="values").take_batch(99)["values"]
    assert_array_equal(made, qdp.measure(x, "qiskit-zz", **wanted, entanglement="linear"), strict=True)
    assert problems(tmp_path / "sunk") == []

    wanted |= {"shots": 100, "seed": 1}
    assert encode_parquet(source, tmp_path / "on-ray", measure=wanted, workers=2, **fields).count() > 2
    alone = encoded(
        source, tmp_path / "alone", "qiskit-zz", encoding={"entanglement": "linear"}, measure=wanted
    )
    assert_array_equal(qdp.open(tmp_path / "on-ray")[:], alone[:])


def test_a_circuit_goes_wherever_a_method_does(data, tmp_path):
    x, circuit = sample_circuit.X, qdp.Circuit(sample_circuit.SEQUENCE)
    rows = data.read_parquet(source := save(tmp_path / "in.parquet", {"x": x}), override_num_blocks=2)
    (path := tmp_path / "map.qasm").write_text(sample_circuit.QASM)
    sink = StateSink(tmp_path / "sunk", "circuit", qasm_uri=path, store="features")
    path.unlink()
    rows.write_datasink(sink)
    qdp.run(job(source, tmp_path / "run", circuit))
    assert encode_parquet(source, tmp_path / "run", circuit).count() == 1
    actor = QdpWorkerActor.options(num_cpus=0).remote(circuit)
    for made in (
        ray.get(actor.encode_batch.remote(x)),
        as_complex(rows.map_batches(StateEncoder(circuit, "x")).take_batch(99)["state"]),
        as_complex(read_states(tmp_path / "sunk").take_batch(99)["state"]),
    ):
        assert_allclose(made, sample_circuit.states(), atol=1e-6)
    ray.kill(actor)
    assert qdp.open(tmp_path / "sunk").circuit.to_qasm() == sample_circuit.QASM
    with pytest.raises(InputError, match=r"row 0, column c: 1.5 makes an angle"):
        StateEncoder(circuit, ["ab", "c"])({"ab": x[:1, :2], "c": np.array([1.5])})


def test_an_actor_encodes_batches_in_kind_and_leaves_room_for_a_job(cluster, files, tmp_path):
    actor = QdpWorkerActor.options(num_cpus=1).remote({"method": "qiskit-zz", "reps": 3})
    array, tensor = ray.get([actor.encode_batch.remote(x) for x in (X.reshape(-1, 2, 2), torch.tensor(X))])
    assert_array_equal(array, STATES)
    assert torch.equal(tensor, torch.from_numpy(STATES))
    with pytest.raises(InputError, match="row 0"):
        ray.get(actor.encode_batch.remote(np.full((1, 4), np.inf)))
    eventually(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"] - 1)
    assert encode_parquet(files[0], tmp_path / "out").count() == 1
    ray.kill(actor)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_the_encoder_answers_in_kind_on_each_engine(engine, convert):
    encoder = StateEncoder("qiskit-zz", ["a", "b"], device=engine.device.kind, reps=3)
    batch = encoder({"a": convert(X[:5, 0]), "b": convert(X[:5, 1:]), "y": "kept"})
    assert (type(batch["state"]), list(batch)) == (type(convert(X)), ["y", "state"])
    assert_allclose(as_complex(batch["state"]), STATES[:5], atol=2e-6)
    with pytest.raises(InputError, match="no column 'b'"):
        encoder({"a": X})


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["s3://b1/a/x", "s3://b1/ab/"], {"uri": "s3://b1", "paths": ["a/x", "ab"]}),
        (["/d/day=*/a", "/d/day=*/b"], {"uri": "/d", "paths": ["day=*/a", "day=*/b"]}),
        (["/a", "/b"], {"uri": "/", "paths": ["a", "b"]}),
        (["s3://b1/a", "s3://b2/a"], None),
        (["/a", "s3://b1/a"], None),
        ([], None),
    ],
)
def test_paths_become_one_input(paths, expected):
    if expected:
        assert _input(paths) == expected
    else:
        with pytest.raises(SpecError, match="all local or all in one bucket"):
            _input(paths)
