"""Jobs whose method is a circuit, from the job to the reader of the output."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys

import jsonschema
import numpy as np
import pytest
from numpy.testing import assert_allclose

import qdp
from qdp.circuits.limits import MAX_QASM_BYTES
from qdp.errors import InputError, OutputError, SpecError
from qdp.format.plan import MAX_SHARDS
from qdp.format.sweep import sweep
from qdp.runner.retry import Deadline
from qdp.storage import open_store
from qdp.tasks.encode import EncodeTask
from tests.rig.jobs import ROOT, cli, committed, encoded, job, job_file, problems, put, save, snapshot
from tests.rig.minio import Proxy
from tests.rig.sample_circuit import QASM, SEQUENCE, X, states

CIRCUIT = qdp.Circuit.from_qasm(QASM)
OTHER = QASM + "h q[0];\n"


def table(path, x=X):
    return save(path, dict(zip("abc", x.T, strict=True)))


@pytest.fixture
def source(tmp_path):
    return table(tmp_path / "in.parquet")


def from_file(source, output, path, **fields):
    return job(source, output, "circuit", encoding={"qasmUri": str(path)}, **fields)


@pytest.mark.parametrize("store", ["states", "features"])
def test_an_output_stands_alone(source, tmp_path, place, store):
    put(place, "map.qasm", QASM.encode())
    spec = from_file(
        source, f"{place}/out", f"{place}/map.qasm", store=store, dtype="complex128", shard_size=512
    )
    manifest = qdp.run(spec)
    open_store(place).delete(["map.qasm"])
    assert sweep(committed(f"{place}/out")) == (0, 0)
    assert qdp.run(spec) == manifest

    ds = pickle.loads(pickle.dumps(qdp.open(f"{place}/out")))
    assert (manifest.shard_count > 1, problems(ds.uri), ds.circuit.to_qasm()) == (True, [], QASM)
    batches = np.concatenate([batch.states for batch in ds.batches(16)])
    for made in (ds[:], batches, ds.encode(X), ds.encode(dict(zip("cba", X.T[::-1], strict=True)))):
        assert_allclose(made, states(), rtol=0, atol=1e-12)
    assert_allclose(qdp.kernel(ds), np.abs(states().conj() @ states().T) ** 2, atol=1e-6)
    for name, key in (("manifest", "manifest.json"), ("plan", manifest.plan.path)):
        schema = json.loads((ROOT / f"schemas/{name}.v1.json").read_text())
        jsonschema.validate(json.loads(ds.output.store.read(key, 1 << 20)), schema)


@pytest.mark.parametrize("store", ["states", "features"])
def test_on_each_engine(source, tmp_path, engine, store):
    device = engine.device
    encoded(source, tmp_path / "out", CIRCUIT, device=device.kind, store=store, shard_size=512)
    ds = qdp.open(tmp_path / "out", device=device.kind)
    for made in (ds[:], ds.encode(X), qdp.encode(device.put(X), ds.circuit)):
        assert_allclose(device.fetch(made), states(), atol=2e-6)
    with pytest.raises(InputError, match=r"row 0, column 2: 2 makes an angle"):
        qdp.encode(device.put(np.array([[0.0, 0, 2]])), CIRCUIT)


def test_a_circuit_object_goes_wherever_an_encoding_does(source, tmp_path):
    base = {"input": {"uri": str(source)}, "output": {"uri": str(tmp_path / "out")}}
    circuit = qdp.Circuit(SEQUENCE)
    manifest = qdp.run(base | {"encoding": circuit})
    assert_allclose(qdp.open(tmp_path / "out")[:], states(), atol=1e-6)
    for spec in (
        base | {"encoding": {"method": circuit}},
        base | {"encoding": {"method": "circuit", "qasm": circuit.to_qasm()}},
        qdp.JobSpec(**base, encoding=circuit),
        qdp.JobSpec.from_fields(base["input"], tmp_path / "out", method=circuit),
    ):
        assert qdp.run(spec) == manifest

    ds = encoded(source, tmp_path / "reversed", circuit, encoding={"reverseQubits": True})
    for made in (ds[:], qdp.encode(X, ds.circuit)):
        assert_allclose(made[:, [0, 2, 1, 3]], states(), atol=1e-6)
    assert encoded(source, tmp_path / "named", "angle").circuit is None


def test_the_text_is_the_identity_and_its_place_is_not(source, tmp_path):
    (first := tmp_path / "first.qasm").write_text(QASM)
    (moved := tmp_path / "moved.qasm").write_text(QASM, "utf-8-sig")
    manifest, before = qdp.run(from_file(source, out := tmp_path / "out", first)), snapshot(out)
    assert qdp.run(from_file(source, out, moved)) == qdp.run(job(source, out, CIRCUIT)) == manifest
    first.write_text(OTHER)
    with pytest.raises(OutputError, match="another job: the texts of the circuits differ"):
        qdp.run(from_file(source, out, first))
    with pytest.raises(OutputError, match=r"encoding.method is 'circuit' there and 'angle' here. Choose"):
        qdp.run(job(source, out, "angle"))
    with pytest.raises(SpecError, match="no such file"):
        qdp.run(from_file(source, out, tmp_path / "never.qasm"))
    assert snapshot(out) == before
    qdp.run(from_file(source, tmp_path / "other", first))
    with pytest.raises(SpecError, match="cannot be compared: the texts of the circuits differ"):
        qdp.kernel(out, tmp_path / "other")


@pytest.mark.parametrize("text", [QASM, OTHER], ids=["same", "changed"])
def test_only_shards_of_the_same_text_are_resumed(source, tmp_path, text):
    def files():
        return {receipt.states.path for receipt in committed(out).receipts()}

    (tmp_path / "a.qasm").write_text(QASM)
    (tmp_path / "b.qasm").write_text(text)
    qdp.run(from_file(source, out := tmp_path / "out", tmp_path / "a.qasm", shard_size=320))
    before = files()
    (out / "manifest.json").unlink()
    (out / min(before)).unlink()
    qdp.run(from_file(source, out, tmp_path / "b.qasm", shard_size=320))
    assert len(before & files()) == (3 if text == QASM else 0)
    assert [path.read_text() for path in out.glob("*/circuit.qasm")] == [text]
    assert_allclose(qdp.open(out)[:], qdp.encode(X, "circuit", qasm=text), atol=1e-6)


def test_the_file_is_read_once_and_from_the_jobs_own_store(source, bucket, proxy, minio_url):
    put(bucket, "map.qasm", QASM.encode())
    put(bucket, "in/a.parquet", source.read_bytes())
    proxy.requests.clear()
    with Proxy(minio_url) as own:
        qdp.run(
            from_file(f"{bucket}/in", f"{bucket}/out", f"{bucket}/map.qasm", storage={"endpoint": own.url})
        )
    reads = [[verb for verb, path in server.requests if "map.qasm" in path] for server in (proxy, own)]
    assert (reads, bool(own.requests)) == ([["HEAD", "GET"], []], True)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: None, "map.qasm: no such file"),
        (os.mkdir, "map.qasm: no such file"),
        (os.mkfifo, "map.qasm: no such file"),
        (lambda path: path.touch(), "map.qasm is empty"),
        (lambda path: (path.touch(), os.truncate(path, 1 << 36)), f"larger than {MAX_QASM_BYTES:,} bytes"),
        (lambda path: path.write_bytes(b"qubit q;\n// \xff"), "map.qasm: line 2 is not UTF-8"),
        (lambda path: path.write_text("qubit q;\n  reset q;"), "map.qasm: line 2, column 3"),
        (lambda path: path.write_text("qubit[900] q; U(1, 0, 0) q;"), "900 qubits"),
        (lambda path: path.write_text("input float a; qubit q;"), "takes 1 feature a row, but rows have 3"),
    ],
)
def test_a_file_that_cannot_serve_is_refused_with_nothing_written(source, tmp_path, make, said):
    make(path := tmp_path / "map.qasm")
    with pytest.raises(SpecError, match=said):
        qdp.run(from_file(source, tmp_path / "out", path))
    assert snapshot(tmp_path / "out") == []


@pytest.mark.parametrize("store", ["states", "features"])
@pytest.mark.parametrize(
    ("steps", "column", "reason"),
    [
        (None, "c", r"1000 makes an angle .* arcsin\(1000\)"),
        ([{"type": "standardize"}], "c", r"6.2\d* makes an angle .*, after preprocessing"),
        ([{"type": "pca", "components": 3}], "a ... c", r"component 0: .* arccos.*, after preprocessing"),
    ],
    ids=["plain", "scaled", "pca"],
)
def test_an_angle_that_is_not_finite_is_a_bad_row(tmp_path, store, steps, column, reason):
    x = np.zeros((40, 3)) if steps else X.copy()
    x[7, 2] = 1000
    if column != "c":
        x = X / 10 + x / 100
    spec = {"source": table(tmp_path / "in.parquet", x), "method": CIRCUIT, "store": store, "steps": steps}
    with pytest.raises(InputError, match=f"in.parquet: row 7, column {column}: {reason}"):
        encoded(output=tmp_path / "failed", **spec)
    ds = encoded(output=tmp_path / "out", onBadRow="skip", **spec)
    assert ds.skipped().select(["_row", "column"]).to_pylist() == [{"_row": 7, "column": column}]
    assert_allclose(ds[:], ds.encode(np.delete(x, 7, axis=0)), atol=1e-6)
    with pytest.raises(InputError, match=f"row 7(, column c)?: {reason}"):
        ds.encode(x)


def test_the_cure_for_a_value_outside_the_domain_of_arcsin_works(tmp_path):
    (tmp_path / "map.qasm").write_text(QASM)
    command = ("encode", table(tmp_path / "in.parquet", X * 100), "out", "--circuit", "map.qasm")
    cure = re.search(r"\((--step) (\S+)\)", cli(*command, cwd=tmp_path, status=InputError.exit_status).stderr)
    cli(*command, *cure.groups(), cwd=tmp_path)
    assert len(qdp.open(tmp_path / "out")) == len(X)


def test_features_that_reach_no_gate_get_a_warning(source, tmp_path, caplog):
    encoded(source, tmp_path / "all", CIRCUIT)
    assert "none depends" not in caplog.text
    folded = "input array[float, 3] x; qubit q; rx(x[1]) q; // The rest: ry(x[0]) q; rz(x[2]) q;"
    encoded(source, tmp_path / "one", qdp.Circuit.from_qasm(folded))
    assert "The circuit has 1 gate, and none depends on a, c." in caplog.text


@pytest.mark.parametrize(
    ("steps", "said"),
    [(None, r"have 3 \(a, b, c\)"), ([{"type": "pca", "components": 2}], "have 2 after preprocessing")],
)
def test_rows_of_another_width_are_described(source, tmp_path, steps, said):
    circuit = qdp.Circuit.from_qasm("input float t; qubit q; rx(t) q;")
    with pytest.raises(SpecError, match=f"{said}.* which are t"):
        encoded(source, tmp_path / "out", circuit, steps=steps)


def test_the_commands(source, tmp_path):
    (tmp_path / "map.qasm").write_text(QASM)
    job_file(tmp_path / "job.yaml", from_file(source, "out", "map.qasm"))
    shown = "circuit   2 qubits, 3 features, 4 gates, depth 3\n"
    assert shown in cli("plan", "job.yaml", cwd=tmp_path).stdout
    cli("encode", source, "out", "--circuit", "map.qasm", cwd=tmp_path)
    assert_allclose(qdp.open(tmp_path / "out")[:], states(), atol=1e-6)
    assert shown in cli("inspect", tmp_path / "out").stdout
    assert "--method NAME or --circuit" in cli("encode", source, "out", status=2).stderr
    assert "not both" in cli("encode", source, "out", "--method", "angle", "--circuit", "a", status=2).stderr


def test_a_long_circuit_stays_out_of_the_manifest_and_stored_states_need_no_parser(source, tmp_path):
    text = QASM + f"// {'long ' * 20}\n" * 10_000
    ds = encoded(source, out := tmp_path / "out", "circuit", encoding={"qasm": text}, shard_size=320)
    large = {path.name for path in out.rglob("*") if path.is_file() and path.stat().st_size > 10_000}
    assert (large, ds.circuit.to_qasm()) == ({"plan.json", "circuit.qasm"}, text)
    script = (
        "import qdp, sys; ds = qdp.open(sys.argv[1]); print(ds[:].shape, 'qdp.circuits.qasm' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, out], text=True) == "(40, 4) False\n"


def test_a_damaged_circuit_is_noticed_and_can_be_repaired(source, tmp_path):
    manifest = qdp.run(spec := job(source, tmp_path / "made", CIRCUIT, store="features"))
    shutil.move(tmp_path / "made", out := tmp_path / "out")
    spec["output"]["uri"] = str(out)
    (path := out / manifest.circuit_file.path).write_text(OTHER)
    for use in (problems, lambda uri: qdp.open(uri)[0]):
        with pytest.raises(OutputError, match=r"circuit.qasm is damaged"):
            use(out)
    path.unlink()
    with pytest.raises(OutputError, match=r"circuit.qasm missing"):
        qdp.run(spec)
    (out / "manifest.json").unlink()
    qdp.run(spec)
    assert_allclose(qdp.open(out)[:], states(), atol=1e-6)


def test_shards_and_deadlines_follow_a_circuits_work(tmp_path):
    def planned(rows, qubits, body, store="states"):
        np.save(tmp_path / "in.npy", np.zeros((rows, 1), np.float32))
        text = f'include "stdgates.inc"; input float a; qubit[{qubits}] q; {body}'
        spec = job(tmp_path / "in.npy", tmp_path / "out", "circuit", encoding={"qasm": text}, store=store)
        plan = (task := EncodeTask(qdp.JobSpec.parse(spec))).new_plan()
        return plan.shard_count, Deadline(None, task.shards(plan).cost).after(0)

    deep = "for int i in [1:6400] { rx(a) q[0]; }"
    assert planned(2560, 16, "rx(a) q;") == (10, 512)
    assert planned(2560, 16, deep) == (1280, 400)
    assert planned(2560, 16, deep, "features") == (1, 300)
    # A shard cannot shrink below a row, or so far that there are too many. Its deadline grows instead.
    assert planned(10, 24, deep) == (10, 51_200)
    assert planned(4 * MAX_SHARDS, 16, deep) == (MAX_SHARDS, 800)
    # Here the work is in the angles.
    assert (
        planned(400_000, 1, "for int i in [1:20] { rx(" + " + ".join(["sin(i * a)"] * 50) + ") q; }")[0] > 1
    )
