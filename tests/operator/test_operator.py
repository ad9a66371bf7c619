"""The operator as a process, against a real API server and MinIO."""

import hashlib
import json
import re
import time
from datetime import UTC, datetime

import pytest
import yaml
from numpy.testing import assert_allclose

import qdp
from qdp.format import keys
from qdp.format.reports import Heartbeat, Progress, Report
from qdp.storage import open_store
from qdp_operator.names import JobRef
from tests.operator.conftest import QUICK
from tests.operator.test_crd import EXAMPLES, KERNELS_EXAMPLE
from tests.rig.control_plane import CRD, control_plane, ray_job_crd
from tests.rig.jobs import committed, features, problems, put, save, snapshot, unit
from tests.rig.minio import CREDENTIALS, Proxy
from tests.rig.operator import IMAGE, Namespace, now, operator
from tests.rig.pods import Pods, expand
from tests.rig.processes import end, eventually

HOSTILE = 'it\'s "$(HOME)" $(AWS_SECRET_ACCESS_KEY) $$ `touch x`; $(touch x)\nline'


def report(ray_job, exit_status, message=""):
    identifier = f"{ray_job['metadata']['name']}-id"
    return (
        Report(submission_id=identifier, outcome="exited", exit_status=exit_status, message=message)
        .as_termination_message()
        .decode()
    )


def end_with(namespace, ray_job, message, state, pod=None):
    pod = pod or namespace.submitter_pod(ray_job)
    namespace.kubelet_says(pod, "Succeeded", terminated={"exitCode": 0, "message": message})
    namespace.kuberay_says(ray_job, state, endTime=now())


def run_for_real(namespace, name, folder):
    ray_job = namespace.ray_job(name)
    with Pods(namespace, ray_job, folder) as pods:
        namespace.kuberay_says(ray_job, "Running")
        pod = namespace.submitter_pod(ray_job)
        message = pods.run_submitter(pod)
    end_with(namespace, ray_job, message, "Failed" if json.loads(message)["exitStatus"] else "Complete", pod)
    return ray_job


def test_a_job_from_apply_to_manifest(namespace, start_operator, spec, bucket, tmp_path):
    x, running = features(40, 4), start_operator()
    put(
        bucket,
        f"{HOSTILE}/a.parquet",
        save(tmp_path / "a.parquet", {HOSTILE: x, "$(A)": range(40)}).read_bytes(),
    )
    output = f"{bucket}/out {HOSTILE}"
    job = spec(workers=[{"name": "a", "env": [{"name": "NOTE", "value": HOSTILE}]}, {"name": "b"}])
    job |= {
        "input": {"uri": f"{bucket}/{HOSTILE}", "features": [HOSTILE], "keep": ["$(A)"]},
        "output": {"uri": output, "shardSize": 256},
    }
    namespace.submit("2026.digits", job)
    assert namespace.reaches("2026.digits", "SecretMissing")["phase"] == "Pending"
    namespace.secret()
    ray_job = run_for_real(namespace, "2026.digits", tmp_path)

    namespace.kubectl("wait", "--for=condition=Complete", "qej/2026.digits")
    status = namespace.status("2026.digits")
    stored = open_store(output).read("manifest.json", 1 << 20)
    assert status["manifest"] == {
        "uri": f"{output}/manifest.json",
        "digest": f"sha256:{hashlib.sha256(stored).hexdigest()}",
        "snapshot": 0,
        "rows": 40,
        "addedRows": 40,
        "skippedRows": 0,
        "shards": 5,
        "bytes": 5 * (128 + 256),
    }
    assert (status["phase"], status["attempt"], status["retries"], status["image"]) == (
        "Succeeded",
        1,
        0,
        IMAGE,
    )
    assert_allclose(qdp.open(output)[:], unit(x), atol=1e-7)
    assert qdp.open(output).rows()["$(A)"].to_pylist() == list(range(40))
    assert (problems(output), len(snapshot(output)), (tmp_path / "x").exists()) == ([], 3 + 3 * 5, False)
    variables = ray_job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"][0][
        "env"
    ]
    assert [expand(v["value"], {"HOME": "/"}) for v in variables if v["name"] == "NOTE"] == [HOSTILE]

    assert re.search(r"2026.digits +Succeeded +Committed +5 +5 +40 +1 ", namespace.kubectl("get", "qej"))
    eventually(
        lambda: {"SecretMissing", "Starting", "Committed"} <= {e["reason"] for e in namespace.items("events")}
    )
    assert f'qdp_jobs{{namespace="{namespace.name}",phase="Succeeded",reason="Committed"}} 1' in running.page(
        "metrics"
    )
    assert json.loads(running.page("healthz")).keys() == {"queue_depth"}
    assert any(json.loads(line).get("reason") == "Committed" for line in running.log.read_text().splitlines())
    shown = (
        json.dumps([status, ray_job, namespace.items("events")]) + running.log.read_text() + stored.decode()
    )
    assert CREDENTIALS["AWS_SECRET_ACCESS_KEY"] not in shown

    # Deleting it takes its children and leaves its output, and applying it again starts nothing.
    namespace.call("DELETE", "qdpencodejobs/2026.digits")
    eventually(lambda: not any(map(namespace.items, ("rayjobs", "networkpolicies", "pods"))))
    namespace.submit("2026.digits", job)
    assert namespace.reaches("2026.digits", "Committed", attempt=0)["manifest"] == status["manifest"]


@pytest.mark.parametrize("bad", [False, True], ids=["good", "bad row"])
@pytest.mark.slow
def test_a_job_on_a_volume_is_judged_by_its_submitter(namespace, start_operator, tmp_path, bad):
    start_operator()
    save(tmp_path / "data/in.parquet", {"a": [1.0, float("nan") if bad else 2.0], "b": [1, 1]})
    job = {
        "input": {"uri": f"{tmp_path}/data/in.parquet"},
        "encoding": {"method": "amplitude"},
        "output": {"uri": f"{tmp_path}/data/out"},
        "volumes": [{"claimName": "data", "mountPath": f"{tmp_path}/data"}],
    }
    namespace.submit("a", job)
    run_for_real(namespace, "a", tmp_path)
    if bad:
        assert (
            "in.parquet: row 1, column a: NaN"
            in namespace.reaches("a", "BadInput", phase="Failed", attempt=1)["message"]
        )
    else:
        assert (
            namespace.reaches("a", "Committed")["manifest"]["digest"]
            == committed(tmp_path / "data/out").digest
        )


def test_kuberay_and_pod_security_accept_every_example(namespace, start_operator, proxy, s3):
    start_operator()
    namespace.secret("minio")
    for name in {"data", "states"} - {b["Name"] for b in s3.list_buckets()["Buckets"]}:
        s3.create_bucket(Bucket=name)
    s3.put_object(Bucket="data", Key="digits/digits.parquet", Body=b"PAR1")
    examples = [path for path in EXAMPLES if path != KERNELS_EXAMPLE]  # Its jobs wait for each other.
    for path in examples:
        namespace.kubectl(
            "apply", "-f-", document=path.read_text().replace("http://minio.minio:9000", proxy.url)
        )
    for path in examples:
        given = yaml.safe_load(path.read_text())
        # The operator creates with strict field validation, so a RayJob that exists has passed it.
        spec = namespace.ray_job(given["metadata"]["name"])["spec"]
        head, groups = spec["rayClusterSpec"]["headGroupSpec"], spec["rayClusterSpec"]["workerGroupSpecs"]
        assert (head["rayStartParams"]["num-cpus"], head["rayStartParams"]["num-gpus"]) == ("0", "0")
        assert "gpu" not in json.dumps(head["template"]["spec"]["containers"][0]["resources"])
        limits = [group["template"]["spec"]["containers"][0]["resources"]["limits"] for group in groups]
        assert [limit.get("nvidia.com/gpu", 0) for limit in limits] == [
            g.get("gpus", 0) for g in given["spec"].get("workers", [{}])
        ]
        for template in (
            spec["submitterPodTemplate"],
            head["template"],
            *(group["template"] for group in groups),
        ):
            template["metadata"]["name"] = "pod"
            namespace.call("POST", "pods?dryRun=All&fieldValidation=Strict", template)
    assert len(namespace.items("networkpolicies")) == len(examples) >= 6


def test_success_without_our_manifest_is_no_success(namespace, start_operator, spec):
    start_operator()
    namespace.secret()
    for name in ("none", "other"):
        namespace.submit(name, spec(name, backoffLimit=1))
    for attempt in (1, 2):
        ray_job = namespace.ray_job("none", attempt)
        assert sum(r["metadata"]["name"].startswith("none") for r in namespace.items("rayjobs")) == 1
        end_with(namespace, ray_job, report(ray_job, 0), "Complete")
    assert "no manifest" in namespace.reaches("none", "BackoffLimitExceeded", phase="Failed")["message"]

    ray_job = namespace.ray_job("other")
    qdp.run(spec("other") | {"encoding": {"method": "amplitude", "qubits": 7}})
    end_with(namespace, ray_job, report(ray_job, 0), "Complete")
    assert "encoding.qubits" in namespace.reaches("other", "OutputConflict", phase="Failed")["message"]


def test_what_is_missing_only_delays_the_job(namespace, start_operator, spec, proxy, bucket):
    start_operator()
    namespace.secret()
    proxy.tamper = lambda request: "refuse"
    namespace.submit(
        "a", job := spec(backoffLimit=0, input={"uri": f"{bucket}/late", "features": ["pixel_*"]})
    )
    namespace.reaches("a", "StoreUnavailable", phase="Pending")
    proxy.tamper = lambda request: None
    namespace.reaches("a", "InputMissing", phase="Pending", attempt=0)
    put(bucket, "late/a.parquet", open_store(bucket).read("in/digits.parquet", 1 << 20))

    namespace.kuberay_says(first := namespace.ray_job("a"), "Running")
    namespace.reaches("a", "Encoding")
    proxy.tamper = lambda request: "refuse"
    end_with(namespace, first, report(first, 1, "The store failed."), "Failed")
    namespace.reaches("a", "StoreUnavailable", phase="Running")
    proxy.tamper = lambda request: None
    second = namespace.ray_job("a", attempt=2)
    qdp.run(job)
    namespace.kuberay_says(second, "Failed")
    namespace.reaches("a", "Committed", retries=0)


def test_a_job_waits_for_the_fit_that_it_reuses(namespace, start_operator, spec, bucket):
    start_operator()
    namespace.secret()
    test = spec("test", preprocess={"from": f"{bucket}/train"})
    namespace.submit("a", test)
    assert "preprocess.from" in namespace.reaches("a", "InputMissing", phase="Pending", attempt=0)["message"]
    train = spec("train", preprocess={"steps": [{"type": "fill"}, {"type": "minmax", "min": -1, "max": 0.5}]})
    namespace.submit("train", train)
    qdp.run(train)
    assert f"{bucket}/train" in str(namespace.ray_job("a"))
    qdp.run(test)

    open_store(f"{bucket}/train").delete(["manifest.json"])
    qdp.run(train | {"preprocess": {"steps": [{"type": "standardize"}]}})
    namespace.submit("b", test)
    assert "other fitted values" in namespace.reaches("b", "OutputConflict", phase="Failed")["message"]


def test_progress_and_a_silent_driver(namespace, start_operator, spec, bucket):
    running = start_operator("--heartbeat-seconds", "8")
    namespace.secret()
    metadata = namespace.submit("a", spec())["metadata"]
    ray_job = namespace.ray_job("a")
    namespace.kubelet_says(
        pod := namespace.submitter_pod(ray_job), "Pending", waiting={"reason": "ErrImagePull"}
    )
    assert IMAGE in namespace.reaches("a", "ImagePullFailed")["message"]
    namespace.kubelet_says(pod, "Running", running={"startedAt": now()})
    namespace.kuberay_says(ray_job, "Running")
    progress = Progress(total_shards=4, total_rows=1797, shards=1, rows=449, bytes_per_second=7)
    run = keys.run(JobRef(namespace.name, "a", metadata["uid"]).run_id(1))
    put(f"{bucket}/out", run, Heartbeat(time=datetime.now(UTC), progress=progress).to_json())
    namespace.reaches("a", "Encoding", progress=progress.model_dump(exclude_none=True))
    eventually(
        lambda: f'qdp_job_rows{{name="a",namespace="{namespace.name}"}} 449' in running.page("metrics")
    )
    namespace.ray_job("a", attempt=2)
    assert "no heartbeat" in namespace.status("a")["lastFailure"]


def test_suspend_deadline_and_ttl(namespace, start_operator, spec):
    first_operator = start_operator()
    namespace.secret()
    namespace.submit("a", spec(ttlSecondsAfterFinished=3))
    namespace.submit("late", spec("late", activeDeadlineSeconds=2))
    pod = namespace.submitter_pod(first := namespace.ray_job("a"))
    slow = f"pods/{pod['metadata']['name']}"
    namespace.call("PATCH", slow, {"metadata": {"finalizers": ["example.com/slow"]}})
    namespace.call("PATCH", "qdpencodejobs/a", {"spec": {"suspend": True}})
    namespace.kubectl("wait", "--for=condition=Suspended", "qej/a")
    eventually(lambda: "deletionTimestamp" in namespace.call("GET", slow)["metadata"])

    end(first_operator.process)
    start_operator("--image", "example.invalid/upgraded")
    namespace.call("PATCH", "qdpencodejobs/a", {"spec": {"suspend": False}})
    namespace.reaches("a", "Draining", attempt=1)
    namespace.call("PATCH", slow, {"metadata": {"finalizers": None}})
    second = namespace.ray_job("a", attempt=2)
    assert namespace.call("GET", f"rayjobs/{first['metadata']['name']}") is None
    assert second["spec"]["submitterPodTemplate"]["spec"]["containers"][0]["image"] == IMAGE

    qdp.run(spec())
    namespace.kuberay_says(second, "Complete")
    status = namespace.reaches("a", "Committed", retries=0)
    namespace.reaches("late", "DeadlineExceeded", phase="Failed")
    eventually(lambda: not namespace.items("rayjobs"))
    assert (datetime.now(UTC) - datetime.fromisoformat(status["completionTime"])).total_seconds() >= 3
    assert namespace.status("a") == status


def test_the_operator_lends_no_rights(namespace, start_operator, spec, proxy, minio_url):
    start_operator()
    namespace.secret()
    namespace.secret("plain", labelled=False)
    namespace.secret("newline", AWS_ACCESS_KEY_ID="qdp-tests\n")
    namespace.secret("wrong", AWS_SECRET_ACCESS_KEY="not the key")
    with Proxy(minio_url) as unlisted:
        namespace.submit("unlisted", spec(storage={"endpoint": unlisted.url, "secretName": "keys"}))
        namespace.submit("no-secret", spec(storage={"endpoint": proxy.url}))
        for name in ("plain", "newline"):
            namespace.submit(name, spec(storage={"endpoint": proxy.url, "secretName": name}))
        namespace.reaches("unlisted", "EndpointNotAllowed")
        namespace.reaches("plain", "SecretNotLabelled")
        namespace.reaches("newline", "SecretInvalid")
        namespace.ray_job("no-secret")
        assert (unlisted.requests, proxy.requests, len(namespace.items("rayjobs"))) == ([], [], 1)
    namespace.submit("wrong", spec(storage={"endpoint": proxy.url, "secretName": "wrong"}))
    assert "SignatureDoesNotMatch" in namespace.reaches("wrong", "StoreUnavailable")["message"]
    namespace.kubectl("label", "secret", "plain", "qdp-encode.dev/storage=true")
    namespace.ray_job("plain")
    assert {method for method, _ in proxy.requests} == {"GET", "HEAD"}


def test_an_idle_operator_writes_nothing(namespace, plane, start_operator, spec, proxy):
    first = start_operator()
    namespace.secret()
    qdp.run(spec("done"))
    jobs = {
        "Committed": spec("done"),
        "Encoding": spec("running"),
        "Suspended": spec(suspend=True),
        "Queued": spec(queueName="q"),
        "SecretMissing": spec(storage={"endpoint": proxy.url, "secretName": "absent"}),
    }
    for reason, job in jobs.items():
        namespace.submit(reason.lower(), job)
    namespace.kuberay_says(namespace.ray_job("encoding"), "Running")
    for reason in jobs:
        namespace.reaches(reason.lower(), reason)
    time.sleep(2)  # For the Event that follows the last status.
    writes, reads = plane.operator_writes(), len(proxy.requests)
    end(first.process)
    start_operator()
    eventually(lambda: len(proxy.requests) > reads + 10)
    assert plane.operator_writes() == writes != []
    assert all(
        job["metadata"].keys().isdisjoint({"annotations", "finalizers"})
        for job in namespace.items("qdpencodejobs")
    )


def test_a_refused_or_foreign_child_is_waited_for(namespace, start_operator, spec):
    namespace.secret()
    namespace.kubectl("create", "quota", "none", "--hard=count/rayjobs.ray.io=0")
    none = {"count/rayjobs.ray.io": "0"}
    namespace.call("PATCH", "resourcequotas/none/status", {"status": {"hard": none, "used": none}})
    uid = namespace.submit("a", spec())["metadata"]["uid"]
    start_operator()
    assert "quota" in namespace.reaches("a", "ChildRefused", phase="Pending")["message"]

    name = JobRef(namespace.name, "a", uid).ray_job(1)
    namespace.call("PATCH", "qdpencodejobs/a", {"spec": {"suspend": True}})
    namespace.reaches("a", "Suspended")
    namespace.kubectl("delete", "quota", "none")
    foreign = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name[:-1] + "2"}, "spec": {}}
    namespace.call("POST", "rayjobs", foreign)
    namespace.call("PATCH", "qdpencodejobs/a", {"spec": {"suspend": False}})
    eventually(lambda: "is not this job's" in namespace.status("a")["message"])
    namespace.call("DELETE", f"rayjobs/{foreign['metadata']['name']}")
    assert namespace.ray_job("a", attempt=2)["metadata"]["ownerReferences"][0]["uid"] == uid


def test_kuberay_may_be_installed_late(tmp_path, spec, proxy):
    with control_plane(tmp_path, [CRD]) as plane:
        namespace = Namespace(plane, "test")
        with operator(
            namespace, namespace.grant(), tmp_path / "operator.log", *QUICK, "--allow-endpoint", proxy.url
        ):
            namespace.secret()
            namespace.submit("a", spec())
            namespace.reaches("a", "KubeRayMissing", phase="Pending")
            plane.install(ray_job_crd())
            namespace.kuberay_says(namespace.ray_job("a"), "Running")
            namespace.reaches("a", "Encoding", retries=0)
