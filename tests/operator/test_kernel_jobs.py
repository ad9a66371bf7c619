"""Kernel jobs under the operator as a process, against a real API server and MinIO."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from numpy.testing import assert_allclose

import qdp
from qdp.format import keys
from qdp.format.reports import Heartbeat, ManifestSummary, Progress
from qdp.spec.kernel import KernelJobSpec
from qdp.storage import open_store
from qdp_operator.names import JobRef
from tests.operator.conftest import QUICK
from tests.operator.test_crd import KERNEL_BASE
from tests.operator.test_operator import end_with, report, run_for_real
from tests.rig.control_plane import CRD, control_plane, ray_job_crd
from tests.rig.jobs import ROOT, committed, features, job, put, save
from tests.rig.operator import Namespace, operator
from tests.rig.processes import eventually

X = features(40, 4)


@pytest.fixture
def storage(proxy):
    return {"storage": {"endpoint": proxy.url, "secretName": "keys"}}


@pytest.fixture
def states(bucket, storage, tmp_path):
    """An encode job of X, to a place in the bucket."""
    put(bucket, "in.parquet", save(tmp_path / "in.parquet", {"x": X}).read_bytes())
    return lambda output: job(f"{bucket}/in.parquet", f"{bucket}/{output}") | storage


@pytest.fixture
def matrix(bucket, storage):
    """A kernel job, between places in the bucket."""

    def build(rows, columns=None, output="matrix", **fields):
        places = {"rows": f"{bucket}/{rows}", "output": {"uri": f"{bucket}/{output}", "shardSize": "2Ki"}}
        return places | ({"columns": f"{bucket}/{columns}"} if columns else {}) | storage | fields

    return build


def events(namespace, kind):
    return {
        (e["reason"], e["type"]) for e in namespace.items("events") if e["involvedObject"]["kind"] == kind
    }


@pytest.mark.slow
def test_a_kernel_job_waits_for_both_inputs_and_commits(
    namespace, start_operator, states, matrix, bucket, tmp_path
):
    running, kernels = start_operator(), namespace.kernels
    namespace.secret()
    for name in ("a", "train"):
        namespace.submit(name, states(name))
    kernels.submit("a", spec := matrix("a", "train"))
    assert kernels.reaches("a", "WaitingForInput", phase="Pending", attempt=0)["message"] == (
        f"Waiting for rows ({bucket}/a) from the QdpEncodeJob 'a'. "
        f"Waiting for columns ({bucket}/train) from the QdpEncodeJob 'train'."
    )
    qdp.run(states("train"))
    eventually(lambda: "columns" not in kernels.status("a")["message"])
    assert {r["metadata"]["ownerReferences"][0]["kind"] for r in namespace.items("rayjobs")} == {
        "QdpEncodeJob"
    }
    qdp.run(states("a"))
    ray_job = run_for_real(kernels, "a", tmp_path)

    status, output = kernels.reaches("a", "Committed", attempt=1), committed(f"{bucket}/matrix")
    assert status["message"] == "Committed a 40 by 40 matrix in 9 tiles."
    assert {"rows": 40, "columns": 40, "shards": 9, "digest": output.digest}.items() <= status[
        "manifest"
    ].items()
    assert_allclose(qdp.open(f"{bucket}/matrix")[:], qdp.kernel(qdp.encode(X, "amplitude")), atol=1e-6)
    assert re.search(r"a +Succeeded +Committed +9 +9 +1 ", namespace.kubectl("get", "qkj"))
    wanted = {(reason, "Normal") for reason in ("WaitingForInput", "Starting", "Committed")}
    eventually(lambda: wanted <= events(namespace, "QdpKernelJob"))
    assert "Warning" not in dict(events(namespace, "QdpKernelJob")).values()
    records = map(json.loads, running.log.read_text().splitlines())
    assert ("a", "QdpKernelJob") in {(r["job"], r["kind"]) for r in records if r.get("reason") == "Committed"}

    # Deleting it leaves the encode job of its name, and applying it again starts nothing.
    namespace.kubectl("delete", "qkj", "a")
    eventually(lambda: not namespace.call("GET", f"rayjobs/{ray_job['metadata']['name']}"))
    assert namespace.ray_job("a")
    kernels.submit("a", spec)
    assert kernels.reaches("a", "Committed", attempt=0)["manifest"] == status["manifest"]


def test_two_jobs_of_one_name_keep_their_own_lives(namespace, start_operator, states, matrix, bucket):
    running, kernels = start_operator(), namespace.kernels
    namespace.secret()
    qdp.run(states("train"))
    for jobs, spec, shards in ((namespace, states("out"), 1), (kernels, matrix("train"), 2)):
        ref = JobRef(namespace.name, "a", jobs.submit("a", spec)["metadata"]["uid"])
        progress = Progress(total_shards=4, total_rows=40, shards=shards)
        put(spec["output"]["uri"], keys.run(ref.run_id(1)), Heartbeat.now(progress).to_json())
        jobs.kuberay_says(jobs.ray_job("a"), "Running")
        jobs.reaches("a", "Encoding", progress=progress.model_dump(exclude_none=True))
    where = f'namespace="{namespace.name}"'
    series = {
        f'qdp_job_shards{{name="a",{where}}} 1.0',
        f'qdp_job_shards{{kind="QdpKernelJob",name="a",{where}}} 2.0',
        f'qdp_jobs{{{where},phase="Running",reason="Encoding"}} 1.0',
        f'qdp_jobs{{kind="QdpKernelJob",{where},phase="Running",reason="Encoding"}} 1.0',
    }
    eventually(lambda: series <= {*running.page("metrics").splitlines()})

    end_with(kernels, first := kernels.ray_job("a"), report(first, 1, "A worker was lost."), "Failed")
    kernels.ray_job("a", attempt=2)
    kernels.suspend("a", True)
    kernels.reaches("a", "Suspended", retries=1, lastFailure="A worker was lost.")
    eventually(lambda: len(namespace.items("rayjobs")) == 1)
    kernels.suspend("a", False)
    end_with(kernels, third := kernels.ray_job("a", attempt=3), report(third, 2, "They differ."), "Failed")
    kernels.reaches("a", "InvalidSpec", phase="Failed", message="They differ.")
    namespace.reaches("a", "Encoding", attempt=1, retries=0)


def test_an_input_that_has_no_job_and_then_a_failed_one(namespace, start_operator, states, matrix):
    start_operator()
    namespace.secret()
    namespace.kernels.submit("a", matrix("train"))
    namespace.kernels.reaches("a", "InputMissing", phase="Pending")
    namespace.submit("train", states("train"))
    end_with(namespace, ray_job := namespace.ray_job("train"), report(ray_job, 3, "row 7: NaN"), "Failed")
    status = namespace.kernels.reaches("a", "InputFailed", phase="Pending", attempt=0)
    assert "'train' that should make it has failed with BadInput: row 7: NaN" in status["message"]
    eventually(lambda: ("InputFailed", "Warning") in events(namespace, "QdpKernelJob"))
    qdp.run(states("train"))
    namespace.kernels.ray_job("a")


def test_a_matrix_that_was_there_before(namespace, start_operator, states, matrix, bucket):
    def empty(name, suffix=""):
        store = open_store(f"{bucket}/{name}")
        store.delete([entry.key for entry in store.entries() if entry.key.endswith(suffix)])

    def outcome(name, spec, reason):
        namespace.kernels.submit(name, spec)
        return namespace.kernels.reaches(name, reason, attempt=0)["message"]

    start_operator()
    namespace.secret()
    for name in ("train", "other"):
        qdp.run(states(name))
    for name in ("matrix", "emptied"):
        qdp.run(KernelJobSpec.parse(matrix("train", output=name)))
    empty("emptied", ".npy")
    assert "missing or cut short" in outcome("emptied", matrix("train", output="emptied"), "OutputConflict")
    assert "kernel.shots" in outcome("shots", matrix("train", kernel={"shots": 5}), "OutputConflict")
    assert "of an encode job" in outcome("states", matrix("train", output="other"), "OutputConflict")
    assert "overlaps" in outcome("inside", matrix("train", output="train/k"), "InvalidSpec")
    namespace.submit("matrix", states("matrix"))
    assert "of a kernel job" in namespace.reaches("matrix", "OutputConflict")["message"]

    empty("train")
    outcome("expired", matrix("train"), "Committed")
    namespace.submit("train", states("train"))
    outcome("remade", matrix("train"), "WaitingForInput")
    qdp.run(states("train") | {"encoding": {"method": "angle"}})
    assert "has changed since" in namespace.kernels.reaches("remade", "OutputConflict", attempt=0)["message"]

    put(f"{bucket}/broken", "manifest.json", b"{")
    assert outcome("broken", matrix("broken", output="new"), "InputMissing").startswith("rows: ")


def test_jobs_on_a_volume_wait_for_each_other(namespace, start_operator, tmp_path):
    """The operator cannot read a volume, so it goes by the jobs."""
    start_operator()
    data, kernels = tmp_path / "data", namespace.kernels
    volumes = {"volumes": [{"claimName": "data", "mountPath": str(data)}]}
    train = (
        job(save(data / "in.parquet", {"x": X}), data / "train", steps=[{"type": "standardize"}]) | volumes
    )
    test = train | {"preprocess": {"from": f"{data}/train"}, "output": {"uri": f"{data}/test"}}
    kernels.submit("a", {"rows": f"{data}/train", "output": {"uri": f"{data}/matrix"}} | volumes)
    kernels.ray_job("a")

    # The kernel job started for want of any sign of its input, and now gives its pods back.
    namespace.submit("test", test)
    namespace.submit("train", train)
    kernels.reaches("a", "WaitingForInput", phase="Pending", retries=0)
    assert "preprocess.from" in namespace.reaches("test", "WaitingForInput", attempt=0)["message"]
    ray_job = namespace.ray_job("train")
    eventually(
        lambda: [r["metadata"]["name"] for r in namespace.items("rayjobs")] == [ray_job["metadata"]["name"]]
    )

    qdp.run(train)
    said = json.loads(report(ray_job, 0)) | {
        "manifest": ManifestSummary.of(committed(data / "train")).model_dump()
    }
    end_with(namespace, ray_job, json.dumps(said), "Complete")
    assert kernels.ray_job("a", attempt=2)
    assert namespace.ray_job("test")


@pytest.mark.slow
def test_the_driver_waits_for_an_input_that_the_operator_cannot_see(
    namespace, start_operator, matrix, bucket, tmp_path
):
    start_operator()
    namespace.secret()
    data, kernels = tmp_path / "data", namespace.kernels
    train = job(save(data / "in.parquet", {"x": X}), data / "train")
    volumes = [{"claimName": "data", "mountPath": str(data), "readOnly": True}]
    kernels.submit("a", matrix("") | {"rows": f"{data}/train", "volumes": volumes})
    with ThreadPoolExecutor(1) as pool:
        pods = pool.submit(run_for_real, kernels, "a", tmp_path)
        try:
            status = kernels.reaches("a", "WaitingForInput", 240, phase="Running")
        finally:
            qdp.run(train)
        pods.result()
    assert f"rows: no output is committed at {data}/train" in status["message"]
    assert (
        kernels.reaches("a", "Committed", attempt=1)["manifest"]["digest"]
        == committed(f"{bucket}/matrix").digest
    )


def test_the_crd_and_the_rights_for_kernel_jobs_may_come_late(tmp_path):
    """As when the operator's image is upgraded before the rest."""
    (earlier := tmp_path / "crd.yaml").write_text(yaml.safe_dump(next(yaml.safe_load_all(CRD.read_text()))))
    encode, log = job("s3://data/in", "s3://data/out"), tmp_path / "operator.log"
    with control_plane(tmp_path, [earlier, ray_job_crd()]) as plane:
        namespace = Namespace(plane, "test")
        kubeconfig = namespace.grant()
        role = json.loads(namespace.kubectl("get", "role", "qdp-operator", "-ojson"))
        rules = [r | {"resources": [n for n in r["resources"] if "kernel" not in n]} for r in role["rules"]]
        namespace.kubectl("replace", "-f-", document=role | {"rules": rules})

        with operator(namespace, kubeconfig, tmp_path / "stopped.log", *QUICK) as running:
            running.process.send_signal(signal.SIGTERM)
            assert running.process.wait(60) == 0
        with operator(namespace, kubeconfig, log, *QUICK) as running:
            namespace.submit("without-crd", encode)
            namespace.ray_job("without-crd")
            assert "The QdpKernelJob CRD is not installed" in log.read_text()
            plane.install(CRD)
            namespace.kernels.submit("a", KERNEL_BASE)
            eventually(lambda: "may not watch QdpKernelJobs in the namespace 'test'" in log.read_text())
            namespace.submit("without-rights", encode)
            namespace.ray_job("without-rights")
            namespace.kubectl("apply", "-f", ROOT / "manifests/rbac/role.yaml")
            namespace.kernels.ray_job("a")
            assert "queue_depth" in running.page("healthz")
    assert "has no rights" not in log.read_text()
    # For a moment after a CRD is made, the API server answers 429, and Kopf logs that it tries again.
    errors = [line for line in log.read_text().splitlines() if '"severity": "error"' in line]
    assert [line for line in errors if "status=429" not in line] == []
