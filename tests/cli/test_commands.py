import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import qdp
from qdp.cli.arguments import parse
from qdp.cli.flags import spec_from_flags
from tests.rig.jobs import QDP, ROOT, cli, committed, features, job, job_file, save, unit
from tests.rig.processes import end, eventually

DIGITS = ROOT / "examples/digits.parquet"


def test_encode_inspect_and_verify_the_digits(tmp_path):
    said = cli(
        "encode", DIGITS, tmp_path, "--method", "amplitude", "--features", "pixel_*", "--keep", "id,label"
    )
    assert "1,797 rows" in said.stdout
    assert "Worker ready: " in said.stderr
    assert "\r" not in said.stderr
    table, ds = pq.read_table(DIGITS), qdp.open(tmp_path)
    assert_allclose(ds[:], unit(table.drop_columns(["id", "label"]).to_pandas().to_numpy(float)), atol=1e-7)
    assert ds.rows()["label"] == table["label"]
    assert json.loads(cli("inspect", tmp_path, "--json").stdout)["rows"] == 1797
    assert "amplitude, 6 qubits, complex64" in cli("inspect", tmp_path).stdout


def test_flags_fit_and_reuse_and_plan_points_to_features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", features(20, 12))
    steps = ["--step", "standardize", "--step", "pca,components=10", "--step", "minmax max=0.3 clip=true"]
    for output, flags in (("a", steps), ("b", ["--preprocess-from", "a", "--store", "features"])):
        qdp.run(spec_from_flags(parse(["encode", "in.npy", output, "--method", "angle", *flags])))
    a, b = qdp.open("a"), qdp.open("b")
    assert (a.preprocess[2].clip, b.manifest.store, (a[:] == b[:]).all()) == (True, "features", True)
    for store, advised in (("states", True), ("features", False)):
        path = job_file(Path("job.yaml"), job("in.npy", "c", "angle", preprocess={"from": "a"}, store=store))
        assert ("1/102 as much" in cli("plan", path).stdout) == advised


def test_options_reach_the_method(tmp_path):
    np.save(tmp_path / "in.npy", x := features(4, 3))
    options = [
        "--option",
        "reps=3",
        "--option",
        "alpha=1e-1",
        "--option",
        "pairs=[[0,2]]",
        "--option",
        "reverseQubits=true",
    ]
    cli("encode", "in.npy", "out", "--method", "qiskit-zz", "--dtype", "complex128", *options, cwd=tmp_path)
    expected = qdp.encode(
        x, "qiskit-zz", dtype="complex128", reps=3, alpha=0.1, pairs=[[0, 2]], reverse_qubits=True
    )
    assert_allclose(qdp.open(tmp_path / "out")[:], expected, atol=1e-12)


def test_plan_writes_nothing_and_cluster_fields_are_ignored(tmp_path, bucket):
    spec = job(DIGITS, bucket, features=["pixel_*"], shard_size="256Ki")
    spec |= {
        "workers": [{"name": "gpu", "gpus": 8}],
        "storage": {"endpoint": "http://127.0.0.1:1", "secretName": "s"},
    }
    said = cli("plan", path := job_file(tmp_path / "job.yaml", spec)).stdout
    assert "shards    4" in said
    assert "bytes     920,064" in said
    assert "is not an output" in cli("inspect", bucket, status=4).stderr
    cli("run", path)
    assert len(qdp.open(bucket)) == 1797


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--method", "angel"], 2, "Did you mean 'angle'"),
        (["--method", "angle", "--option", "rep=2"], 2, "encoding.rep: unknown field. Did you mean 'reps'"),
        (["--method", "angle", "--option", "reps"], 2, "NAME=VALUE"),
        (["--method", "angle", "--workers", "0"], 2, "workers: must be 1 or more"),
        (["--method", "angle", "--ray", "somewhere"], 2, "expected local, auto or HOST:PORT"),
        (["--method", "angle", "--ray", "127.0.0.1:1"], 1, "Cannot join the Ray cluster"),
        (["--method", "angle", "--device", "cuda"], 1, "CuPy"),
        (["--method", "angle"], 3, r"row 1, column a\x1b[2J\n: NaN"),
    ],
)
def test_failures_have_a_message_and_a_status(tmp_path, flags, status, message):
    source = save(tmp_path / "in.parquet", {"a\x1b[2J\n": [1, np.nan]})
    said = cli(
        "encode", source, tmp_path / "out", *flags, status=status, env={"CUDA_VISIBLE_DEVICES": ""}
    ).stderr
    assert message in said
    assert "\x1b" not in said


@pytest.mark.parametrize("runner", [[], ["--ray", "local"]], ids=["in process", "ray"])
def test_ctrl_c_stops_and_a_rerun_resumes(tmp_path, runner):
    np.save(tmp_path / "in.npy", x := features(600, 4))
    arguments = ["encode", "in.npy", "out", "--method", "amplitude", "--shard-size", "32"]
    process = subprocess.Popen(
        [*QDP, *arguments, *runner],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        # A shell starts a background job with the signal ignored, and the tests may be one.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        first = eventually(lambda: next(tmp_path.glob("out/*/receipts/*.json"), None), 120, 0.01).read_bytes()
        os.killpg(process.pid, signal.SIGINT)
        said = process.communicate()[1]
    finally:
        end(process)
    assert process.returncode == 130
    assert said.endswith("a rerun of the same command resumes.\n")
    assert "Traceback" not in said
    assert not (tmp_path / "out/manifest.json").exists()
    assert "Resuming: " in cli(*arguments, cwd=tmp_path).stderr
    assert first in [receipt.to_json() for receipt in committed(tmp_path / "out").receipts()]
    assert_allclose(qdp.open(tmp_path / "out")[:], unit(x), atol=1e-7)


def test_a_terminal_gets_a_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [*QDP, "encode", DIGITS, tmp_path, "--method", "amplitude", "--keep", "id,label"]
    subprocess.run(command, stderr=theirs, check=True)
    assert b"\rEncoding: 100%|" in os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)


def test_doctor_checks_engines_and_a_store(place):
    lines = cli("doctor", place, env={"PYTHONPATH": str(ROOT / "tests/emulator")}).stdout.splitlines()
    assert [line.split()[:2] for line in lines[2:]] == [["cpu", "ok:"], ["cuda", "ok:"], ["store", "ok:"]]
    assert list(qdp.storage.open_store(place).entries()) == []


@pytest.mark.parametrize(
    ("broken", "said"),
    [
        ("CpuEngine.encode", "complex64 amplitude state"),
        ("circuit.write", "complex64 circuit state"),
        ("CpuEngine.measure", "float32 expectation"),
    ],
)
def test_doctor_fails_an_engine_that_is_wrong(monkeypatch, capsys, broken, said):
    from qdp.cli.doctor import examine

    monkeypatch.setattr(f"qdp.engines.cpu.{broken}", lambda *_, **__: None)
    with pytest.raises(qdp.QdpError, match="1 check failed: cpu"):
        examine("cpu", None)
    assert f"{said} is off by" in capsys.readouterr().out


def test_importing_loads_nothing_heavy():
    code = "import sys, qdp, qdp.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "numba", "pyarrow", "ray", "boto3", "torch", "cupy", "pydantic"} & set(loaded)
