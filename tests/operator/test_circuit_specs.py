"""Jobs with circuits under the operator, which neither parses a circuit nor reads its file."""

import base64
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from numpy.testing import assert_allclose

import qdp
from qdp.pods.submitter import _message_in
from qdp.spec.handover import DRIVER_COMMAND, VARIABLE
from qdp.spec.job import JobSpec
from qdp_operator import render
from qdp_operator.decide import decide
from qdp_operator.names import STORAGE_LABEL
from qdp_operator.observe import read_spec
from qdp_operator.settings import Settings
from qdp_operator.status import Status
from qdp_operator.store_reader import StoreReader
from qdp_operator.world import Pod, Question, RayJob, World
from tests.operator.test_operator import end_with, run_for_real
from tests.operator.worlds import JOB, NOW, SETTINGS, job_spec, report
from tests.rig.jobs import job, put, save
from tests.rig.minio import CREDENTIALS
from tests.rig.pods import expand
from tests.rig.sample_circuit import QASM, X, states


@pytest.fixture
def spec(bucket, proxy, tmp_path):
    put(bucket, "in.parquet", save(tmp_path / "in.parquet", {"x": X}).read_bytes())
    put(bucket, "map.qasm", QASM.encode())

    def build(output="out", **encoding):
        base = job(f"{bucket}/in.parquet", f"{bucket}/{output}", "circuit", encoding=encoding)
        return base | {"storage": {"endpoint": proxy.url, "secretName": "keys"}}

    return build


def handed_to(pod):
    [value] = (v["value"] for v in pod["spec"]["containers"][0]["env"] if v["name"] == VARIABLE)
    return expand(value, {"HOME": "/home"})


@pytest.mark.slow
def test_a_circuit_from_a_file_succeeds_and_a_wrong_one_fails_for_good(
    namespace, start_operator, spec, bucket, tmp_path
):
    start_operator()
    namespace.secret()
    namespace.submit("file", spec(qasmUri=f"{bucket}/map.qasm"))
    run_for_real(namespace, "file", tmp_path)
    namespace.reaches("file", "Committed", attempt=1)
    assert_allclose(qdp.open(f"{bucket}/out")[:], states(), atol=1e-6)

    namespace.submit("same", spec(qasm=QASM))
    namespace.submit("other", spec(qasm=QASM + "h q;"))
    namespace.submit("long", spec("long", qasm=f"// {'π' * 30_000}"))
    namespace.submit("wrong", spec("wrong", qasm="qubit q;\n  reset q;"))
    namespace.reaches("same", "Committed", attempt=0)
    assert "the circuits differ" in namespace.reaches("other", "OutputConflict", attempt=0)["message"]
    assert "name it with encoding.qasmUri" in namespace.reaches("long", "InvalidSpec", attempt=0)["message"]
    # The driver refuses the circuit before it asks for Ray, so none is started.
    ray_job = namespace.ray_job("wrong")
    environment = os.environ | {VARIABLE: handed_to(ray_job["spec"]["submitterPodTemplate"])}
    done = subprocess.run(
        [sys.executable, *DRIVER_COMMAND[1:]], env=environment, capture_output=True, text=True
    )
    said = report(
        done.returncode, _message_in(done.stdout), submission_id=f"{ray_job['metadata']['name']}-id"
    )
    end_with(namespace, ray_job, said.as_termination_message().decode(), "Failed")
    status = namespace.reaches("wrong", "InvalidSpec", phase="Failed", attempt=1)
    assert status["message"].startswith("encoding.qasm: line 2, column 3")


@pytest.mark.slow
def test_a_measuring_job_is_reported_from_its_snapshot(namespace, start_operator, spec, bucket, tmp_path):
    start_operator()
    namespace.secret()
    measuring = spec(qasm=QASM) | {"measure": {"observables": ["X", True]}, "simulator": {"type": "mps"}}
    namespace.submit("first", measuring)
    run_for_real(namespace, "first", tmp_path)
    status, ds = namespace.reaches("first", "Committed", attempt=1), qdp.open(f"{bucket}/out")
    assert (ds.observables, ds.manifest.simulation.way) == (["X0", "X1", "Y0", "Y1"], "mps")
    assert (status["manifest"]["uri"], status["manifest"]["digest"]) == (
        f"{ds.uri}/{ds.output.key}",
        ds.output.digest,
    )

    namespace.submit("same", measuring)
    namespace.submit("states", spec(qasm=QASM))
    namespace.submit("long", measuring | {"measure": {"observables": ["X0 Y1"] * 20_000}})
    namespace.reaches("same", "Committed", attempt=0)
    assert "measure.observables is" in namespace.reaches("states", "OutputConflict", attempt=0)["message"]
    assert (
        "spec.measure.observables: they take"
        in namespace.reaches("long", "InvalidSpec", attempt=0)["message"]
    )


def test_a_manifest_proves_nothing_about_a_file_that_the_operator_cannot_read(spec, bucket, proxy):
    data = {key: base64.b64encode(value.encode()) for key, value in CREDENTIALS.items()}
    secret = {"metadata": {"labels": {STORAGE_LABEL: "true"}}, "data": data}
    settings = Settings("image", allowed_endpoints=[proxy.url])
    reader = StoreReader(SimpleNamespace(secret=lambda *_: secret), settings)

    def reason(file, attempt, said=None):
        wanted = JobSpec.parse(spec(qasmUri=f"{bucket}/{file}"))
        view = reader.read(
            JOB,
            wanted,
            Question("watch" if attempt else "check", attempt, 1, awaits_first_commit=attempt > 0),
        )
        status = Status(phase="Pending", attempt=attempt, ray_job="r" if attempt else None)
        ray_jobs = (RayJob("r", "uid", "Running", submission_id="id"),) * attempt
        pods = (Pod("r", submission_id="id", report=said),) * attempt
        return decide(World(NOW, settings, JOB, 1, wanted, status, ray_jobs, pods, view)).status.reason

    qdp.run(spec(qasmUri=f"{bucket}/map.qasm"))
    proxy.requests.clear()
    # An older output may be of an older text, and a rival's of another file. The driver decides both.
    assert reason("map.qasm", 0) == "Starting"
    assert reason("map.qasm", 1) == "Committed"
    assert reason("other.qasm", 1) == "Encoding"
    assert reason("other.qasm", 1, report(0)) == "Committed"
    assert reason("other.qasm", 1, report(4)) == "OutputConflict"
    assert [path for _, path in proxy.requests if ".qasm" in path] == []


def test_the_text_reaches_the_pods_as_it_is():
    text = QASM + "\r\n\t\0\N{LINE SEPARATOR} "
    ray_job = render.ray_job(
        JOB, job_spec(encoding={"method": "circuit", "qasm": text}), 1, "image", SETTINGS
    )
    head = ray_job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]
    for pod in (head, ray_job["spec"]["submitterPodTemplate"]):
        assert json.loads(handed_to(pod))["spec"]["encoding"]["qasm"] == text


def test_a_local_file_must_be_under_a_volume():
    def fault(uri):
        volumes = [{"mountPath": "/maps", "claimName": "maps", "readOnly": True}]
        encoding = {"method": "circuit", "qasmUri": uri}
        return read_spec(job_spec().document() | {"encoding": encoding, "volumes": volumes})

    assert isinstance(fault("/maps/a.qasm"), JobSpec)
    for uri in ("a.qasm", "/a.qasm", "/maps/../etc/a.qasm"):
        assert fault(uri).startswith("spec.encoding.qasmUri: must be on S3, or under")


def test_the_operator_loads_no_parser_and_no_array_library():
    script = """
import json, sys
import qdp_operator.main
from qdp_operator import names, observe, render, settings
spec = observe.read_spec(json.load(sys.stdin))
render.ray_job(names.JobRef("a", "b", "c"), spec, 1, "image", settings.Settings("image"))
print(sorted(spec.identity()["encoding"]), {"lark", "numpy", "qdp.circuits", "qdp.maps"} & {*sys.modules})
"""
    given = json.dumps(job_spec(encoding={"method": "circuit", "qasm": "not a program"}).document())
    said = subprocess.check_output([sys.executable, "-c", script], input=given, text=True)
    assert said == "['method', 'qasmSha256'] set()\n"
