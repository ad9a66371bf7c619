"""Edits, requests, schedules and disruptions under the operator as a process, with a real API server and MinIO."""

import json

import qdp
from qdp.spec.kernel import KernelJobSpec
from tests.operator.test_circuit_specs import handed_to
from tests.operator.test_operator import end_with, report
from tests.rig.jobs import committed, features, job, put, save
from tests.rig.operator import IMAGE, now
from tests.rig.processes import end, eventually

#: The fields of status that the first release wrote.
RELEASED = (
    "phase reason message observedGeneration attempt retries lastFailure nextAttemptTime rayJob rayJobUid"
)
RELEASED += " image storeRecoveryTime uncheckedManifest progress startTime completionTime manifest conditions"


def finish(jobs, name, attempt):
    """Does that attempt's work in this process, from the spec that its pods were handed."""
    ray_job = jobs.ray_job(name, attempt)
    spec = json.loads(handed_to(ray_job["spec"]["submitterPodTemplate"]))["spec"]
    qdp.run(KernelJobSpec.parse(spec) if "rows" in spec else spec)
    end_with(jobs, ray_job, report(ray_job, 0), "Complete")
    return jobs.reaches(name, "Committed", attempt=attempt)


def after_more_runs(jobs, name, runs=2):
    wanted = jobs.status(name)["run"] + runs
    return eventually(lambda: (status := jobs.status(name))["run"] >= wanted and status)


def test_a_job_is_edited_all_through_its_life(namespace, start_operator, spec, bucket):
    start_operator()
    namespace.secret()
    namespace.submit("a", spec(storage=spec()["storage"] | {"secretName": "typo"}))
    namespace.reaches("a", "SecretMissing")
    namespace.edit("a", storage={"secretName": "keys"})
    namespace.kuberay_says(first := namespace.ray_job("a"), "Running")
    namespace.edit("a", ttlSecondsAfterFinished=999, backoffLimit=0)
    namespace.reaches("a", "Encoding", observedGeneration=3, rayJobUid=first["metadata"]["uid"])

    slow = f"pods/{namespace.submitter_pod(first)['metadata']['name']}"
    namespace.call("PATCH", slow, {"metadata": {"finalizers": ["example.com/slow"]}})
    namespace.edit("a", head={"resources": {"limits": {"memory": "9Gi"}}})
    namespace.reaches("a", "Draining", observedGeneration=4, attempt=1)
    namespace.call("PATCH", slow, {"metadata": {"finalizers": None}})
    second = namespace.ray_job("a", attempt=2)
    assert ("9Gi" in json.dumps(second), len(namespace.items("rayjobs"))) == (True, 1)

    end_with(namespace, second, report(second, 3, "row 7: NaN"), "Failed")
    namespace.reaches("a", "BadInput", run=1, retries=0)
    namespace.edit("a", backoffLimit=1)
    assert {"run": 2, "trigger": "Edited", "addedRows": 1797}.items() <= finish(namespace, "a", 3).items()

    digest = committed(f"{bucket}/out").digest
    namespace.edit("a", encoding={"qubits": 7})
    namespace.reaches("a", "OutputConflict", observedGeneration=6, attempt=3)
    assert committed(f"{bucket}/out").digest == digest
    namespace.edit("a", output={"mode": "replace"})
    assert finish(namespace, "a", 4)["manifest"]["snapshot"] == 1
    assert qdp.open(f"{bucket}/out").shape == (1797, 128)

    namespace.ask_for_a_run("a", "x" * 300)
    namespace.reaches("a", "Committed", run=5, trigger="Requested", attempt=4, addedRows=0)
    namespace.ask_for_a_run("a", "again")
    namespace.kubectl("wait", "--for=jsonpath={.status.runRequest}=again", "qej/a")


def test_scheduled_jobs_follow_new_files_and_otherwise_start_nothing(
    namespace, start_operator, bucket, proxy, tmp_path
):
    def upload(name, rows):
        put(bucket, f"in/{name}.parquet", save(tmp_path / "a.parquet", {"x": features(rows, 4)}).read_bytes())

    running, kernels = start_operator(), namespace.kernels
    common = {"storage": {"endpoint": proxy.url, "secretName": "keys"}, "schedule": "@every 2s"}
    namespace.secret()
    upload("a", 5)
    namespace.submit("a", job(f"{bucket}/in", f"{bucket}/out", mode="append") | common)
    kernels.submit(
        "a", {"rows": f"{bucket}/out", "output": {"uri": f"{bucket}/k", "mode": "replace"}} | common
    )
    finish(namespace, "a", 1)
    finish(kernels, "a", 1)

    upload("b", 3)
    kernels.reaches("a", "WaitingForInput", attempt=1)
    assert {"snapshot": 2, "rows": 8, "addedRows": 3}.items() <= finish(namespace, "a", 2)["manifest"].items()
    assert finish(kernels, "a", 2)["manifest"]["columns"] == 8

    upload("empty", 0)  # Only a driver can see that it has no rows.
    finish(namespace, "a", 3)
    for jobs, attempt in ((namespace, 3), (kernels, 2)):
        status = after_more_runs(jobs, "a")
        assert {"phase": "Succeeded", "attempt": attempt, "addedRows": 0}.items() <= status.items()
        assert status["lastRunTime"] <= status["lastSuccessTime"]
        assert status["lastRunTime"] < status["nextRunTime"]
    assert len(namespace.items("rayjobs")) <= 2
    assert f'qdp_job_last_success_timestamp_seconds{{name="a",namespace="{namespace.name}"}}' in running.page(
        "metrics"
    )
    assert "@every 2s" in namespace.kubectl("get", "qej", "-owide")


def test_jobs_of_the_first_release_carry_on(namespace, start_operator, spec):
    earlier = start_operator()
    namespace.secret()
    for name in ("running", "done", "failed"):
        namespace.submit(name, spec(name))
    namespace.kuberay_says(ray_job := namespace.ray_job("running"), "Running")
    end_with(namespace, failed := namespace.ray_job("failed"), report(failed, 3, "row 7"), "Failed")
    before = {"running": namespace.reaches("running", "Encoding"), "done": finish(namespace, "done", 1)}
    before["failed"] = namespace.reaches("failed", "BadInput")
    end(earlier.process)
    for name, status in before.items():
        before[name] = {field: status[field] for field in RELEASED.split() if field in status}
        namespace.call("PUT", f"qdpencodejobs/{name}/status", namespace.job(name) | {"status": before[name]})
    namespace.suspend("failed", True)  # That release left the generation of a finished job behind.
    del before["failed"]["observedGeneration"], before["failed"]["conditions"]
    children = namespace.items("rayjobs")

    start_operator("--image", "example.invalid/upgraded")
    for name, status in before.items():
        assert status.items() <= namespace.reaches(name, status["reason"], run=1).items()
    assert namespace.items("rayjobs") == children
    end_with(namespace, ray_job, report(ray_job, 1), "Failed")
    assert IMAGE in json.dumps(namespace.ray_job("running", attempt=2))
    namespace.suspend("failed", False)
    assert "example.invalid/upgraded" in json.dumps(namespace.ray_job("failed", attempt=2))


def test_two_jobs_with_one_output_are_warned_until_one_moves(namespace, start_operator, spec, bucket):
    start_operator()
    namespace.submit("a", spec())
    namespace.reaches("a", "SecretMissing")
    output = {"output": {"uri": f"{bucket}/out/"}, "storage": spec()["storage"]}
    namespace.kernels.submit("b", {"rows": f"{bucket}/rows"} | output)
    eventually(lambda: "The QdpKernelJob 'b' has the same output" in namespace.status("a").get("warning", ""))
    eventually(lambda: "The QdpEncodeJob 'a'" in namespace.kernels.status("b").get("warning", ""))
    eventually(
        lambda: (
            [e["type"] for e in namespace.items("events") if e["reason"] == "SharedOutput"] == ["Warning"] * 2
        )
    )
    namespace.kernels.edit("b", output={"uri": f"{bucket}/matrix"})
    eventually(lambda: "warning" not in namespace.status("a") | namespace.kernels.status("b"))


def test_a_pod_that_vanishes_with_its_node_costs_no_retry(namespace, start_operator, spec):
    start_operator()
    namespace.submit("a", spec(storage={}, backoffLimit=0))
    namespace.kuberay_says(ray_job := namespace.ray_job("a"), "Running")
    namespace.reaches("a", "Encoding")
    # As Kubernetes does to the pods of a node that has been deleted.
    pod = f"pods/{namespace.submitter_pod(ray_job)['metadata']['name']}"
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "DeletionByPodGC",
        "lastTransitionTime": now(),
    }
    namespace.call("PATCH", f"{pod}/status", {"status": {"conditions": [condition]}})
    namespace.call("DELETE", f"{pod}?gracePeriodSeconds=0")
    eventually(lambda: "That costs no retry" in namespace.status("a")["message"])
    namespace.kuberay_says(ray_job, "Failed", endTime=now())
    second = namespace.ray_job("a", attempt=2)
    assert "DeletionByPodGC" in namespace.reaches("a", "Starting", retries=0, disruptions=1)["lastFailure"]
    assert "Disrupted" in {event["reason"] for event in namespace.items("events")}
    namespace.kuberay_says(second, "Failed", endTime=now())
    namespace.reaches("a", "BackoffLimitExceeded")
