"""From `helm install` to a committed manifest, on real pods under KubeRay's real controller."""

import contextlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

import qdp
from qdp import software
from qdp.engines.cpu.shots import draw
from qdp.spec.storage import KEY_VARIABLES
from qdp.storage import open_store
from qdp.storage.s3_clients import shared_client
from tests.circuits import reference
from tests.deploy.installs import helm
from tests.docs.pages import blocks, page
from tests.e2e.jobs import CIRCUIT, HEAD, PATIENCE, RING, SMALL, Jobs, X
from tests.rig import images
from tests.rig.http import answers, ask, states_in
from tests.rig.jobs import ROOT, committed, features, job, problems, put, snapshot
from tests.rig.minio import CREDENTIALS, Authority, minio
from tests.rig.processes import eventually
from tests.rig.sandbox import NODE_ADDRESS
from tools.generate import CHART
from tools.programs import program

AMPLITUDE = {"method": "amplitude"}
#: Progress takes about ten seconds to reach the status through the submitter, so a job must last well beyond that.
MORE = features(1600, 16)
KERNELS = ROOT / "manifests/examples/kernels.yaml"


@pytest.fixture
def advertise_gpus(plane):
    """GPU pods then schedule and start, with no device in them."""

    def advertise(count):
        capacity = {"nvidia.com/gpu": str(count)}
        plane.kubectl(
            "patch",
            "node/node",
            "--subresource=status",
            "-p",
            json.dumps({"status": {"capacity": capacity, "allocatable": capacity}}),
        )

    yield advertise
    advertise(0)


def test_the_digits_their_deletion_and_return_and_their_service(cluster, jobs, tmp_path):
    cluster.run_digits()
    output = "s3://states/digits-cpu"
    qdp.run(job(ROOT / "examples/digits.parquet", tmp_path, features=["pixel_*"], keep=["id", "label"]))
    stored, local = qdp.open(output), qdp.open(tmp_path)
    assert_allclose(stored[:], local[:], rtol=0, atol=0)
    assert (stored.rows(), problems(output)) == (local.rows(), [])
    assert jobs.status("digits-cpu")["manifest"]["digest"] == committed(output).digest
    assert stored.manifest.software.commit[:40] == software.commit()[:40]
    eventually(lambda: jobs.items("rayjobs")[0]["status"]["jobDeploymentStatus"] == "Complete", PATIENCE)
    eventually(lambda: not jobs.pods("worker") and not jobs.pods("head"), PATIENCE)

    [kuberay] = jobs.items("networkpolicies")[0]["spec"]["ingress"][1]["from"]  # Helm found its namespace.
    assert kuberay["namespaceSelector"] == {"matchLabels": {"kubernetes.io/metadata.name": "default"}}

    before = snapshot(output)
    jobs.delete_all()
    jobs.kubectl("apply", "-f", ROOT / "manifests/examples/cpu.yaml")
    jobs.becomes("digits-cpu", "Committed", attempt=0)
    assert (jobs.pods(), jobs.items("rayjobs"), snapshot(output)) == ([], [], before)

    service = (ROOT / "manifests/serve/rayservice.yaml").read_text()
    jobs.kubectl("apply", "-f-", document=service.replace("qdp-worker-cpu", images.tag("worker-cpu")))
    jobs.kubectl("wait", "--for=condition=Ready", f"--timeout={PATIENCE}s", "rayservice/digits")
    url = f"http://{jobs.call('GET', 'services/digits-serve-svc')['spec']['clusterIP']}:8000"
    eventually(lambda: answers(url), PATIENCE)
    rows = pq.read_table(ROOT / "examples/digits.parquet").slice(100, 20).to_pylist()
    assert_array_equal(states_in(ask(f"{url}/encode", {"rows": rows})[1]), stored[100:120], strict=True)
    assert ask(f"{url}/encode", [[1, 2]])[0] == 422
    pod = jobs.items("pods?labelSelector=ray.io/node-type=worker")[0]["metadata"]["name"]
    assert jobs.kubectl("exec", pod, "--", "printenv", "LD_LIBRARY_PATH") == "/usr/local/nvidia/lib64\n"


def test_a_killed_worker_and_then_a_killed_operator(jobs, plane):
    near = [{"prefix": "worker", "nodeLabels": {"kubernetes.io/hostname": "node"}}]
    source = {"uri": "s3://data/worker.npy", "locality": near}
    jobs.start("worker", MORE[:800], input=source, networkInterface="eth0")
    done = jobs.midway("worker")
    # While a worker is at hand: it found its kernels compiled, and its cluster wants a token.
    [pod] = jobs.pods("worker")
    jobs.kubectl(
        "exec", pod["metadata"]["name"], "-c", "worker", "--", "diff", "-r", "/opt/qdp/kernels", "/tmp/numba"
    )
    assert {"name": "RAY_AUTH_MODE", "value": "token"} in pod["spec"]["containers"][0]["env"]
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} in pod["spec"]["containers"][0]["env"]
    [preferred] = pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    assert preferred["preference"]["matchExpressions"][0]["values"] == ["node"]
    labels = jobs.kubectl(
        "exec", pod["metadata"]["name"], "-c", "worker", "--", "printenv", "QDP_NODE_LABELS"
    )
    assert json.loads(labels)["kubernetes.io/hostname"] == "node"
    jobs.kill("worker")
    done |= jobs.midway("worker", hosts=2)
    plane.kubectl("-n", "qdp-system", "delete", "pods", "--all", "--grace-period=1", "--wait=false")
    assert len(jobs.finishes("worker", done, MORE[:800], attempt=1)) == 2


def test_a_circuit_job_with_a_killed_head_and_then_a_suspend(jobs):
    jobs.start("head", encoding=(encoding := {"method": "circuit", "qasm": CIRCUIT}))
    done = jobs.midway("head")
    jobs.kill("head")
    done |= jobs.midway("head", hosts=2)
    jobs.call("PATCH", "qdpencodejobs/head", {"spec": {"suspend": True}})
    jobs.becomes("head", "Suspended", attempt=2, retries=1)
    eventually(lambda: not jobs.pods(), PATIENCE)
    jobs.call("PATCH", "qdpencodejobs/head", {"spec": {"suspend": False}})
    assert len(jobs.finishes("head", done, encoding=encoding, attempt=3, retries=1)) == 3
    ds = qdp.open("s3://states/head")
    assert ds.circuit.to_qasm() == CIRCUIT
    assert_allclose(ds[-1:], reference.states(ds.circuit.sequence, X[-1:]), rtol=0, atol=1e-6)


def test_a_measuring_job_on_100_qubits_with_a_killed_worker(jobs):
    """Its ring makes it take matrix product states, which are slow enough to be interrupted."""
    x, encoding = features(480, 100), {"method": "circuit", "qasm": RING}
    # kubectl sends a bare Y as true.
    measure, simulator = {"observables": ["X", True, "Z", "Z0 Z99"], "shots": 1000}, {"type": "mps"}
    jobs.start("measure", x, encoding, measure=measure, simulator=simulator)
    done = jobs.midway("measure")
    [pod] = jobs.pods("worker")
    jobs.kubectl(
        "exec", pod["metadata"]["name"], "-c", "worker", "--", "diff", "-r", "/opt/qdp/kernels", "/tmp/numba"
    )
    jobs.kill("worker")
    status, ds = jobs.becomes("measure", "Committed", attempt=1), qdp.open(uri := "s3://states/measure")
    receipts = ds.output.receipts()
    assert done <= {receipt.states.path for receipt in receipts}
    assert len({receipt.worker.host for receipt in receipts}) == 2
    assert (ds.shape, problems(uri), status["manifest"]["digest"]) == ((480, 301), [], ds.output.digest)
    assert (status["manifest"]["uri"], status["manifest"]["rows"]) == (f"{uri}/{ds.output.key}", 480)
    exact = qdp.measure(x[::40], encoding, ["X", "Y", "Z", "Z0 Z99"])
    draw(exact, 1000, 0, "measure.npy", np.arange(480)[::40], joint=False)
    assert (ds[::40] != exact).mean() < 0.002  # The image's kernels may round a probability otherwise.


def test_four_jobs_applied_together_end_in_an_svm_though_a_worker_is_killed(jobs):
    for name in ("digits-train.parquet", "digits-test.parquet"):
        put("s3://data", f"svm/{name}", (ROOT / "examples" / name).read_bytes())
    documents = list(yaml.safe_load_all(KERNELS.read_text()))
    for document in documents:
        document["spec"] |= {"head": HEAD, "workers": [{"name": "main", **SMALL}]}
    documents[2]["spec"]["output"]["shardSize"] = "8Ki"  # 946 tiles, so that there is time to interrupt.
    jobs.kubectl("apply", "-f-", document=yaml.safe_dump_all(reversed(documents)))
    kernels, (train, test, fit, predict) = jobs.kernels, (d["spec"]["output"]["uri"] for d in documents)
    for name in ("svm-train", "svm-test"):
        kernels.becomes(name, "WaitingForInput", attempt=0)

    ray_job = kernels.becomes("svm-train", "Encoding")["rayJob"]
    eventually(lambda: any("/receipts/" in entry.key for entry in open_store(fit).entries()), PATIENCE, 0.3)
    jobs.kill("worker", ray_job)
    for name, uri in (("svm-train", fit), ("svm-test", predict)):
        status = kernels.becomes(name, "Committed", attempt=1)
        assert (problems(uri), status["manifest"]["digest"]) == ([], committed(uri).digest)
    assert len({tile.worker.host for tile in committed(fit).tiles()}) == 2

    known, unknown = (qdp.open(uri).rows()["label"].to_numpy() for uri in (train, test))
    model = SVC(kernel="precomputed").fit(qdp.open(fit)[:], known)
    assert model.score(qdp.open(predict)[:], unknown) == pytest.approx(0.953, abs=0.003)


def test_an_autoscaled_job_grows(jobs):
    jobs.start("grows", X[:80], worker={"minReplicas": 0, "replicas": 2})
    assert jobs.ray_job("grows")["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["replicas"] == 0
    eventually(lambda: len(jobs.pods("worker")) == 2, PATIENCE)
    jobs.finishes("grows", set(), X[:80], attempt=1)


def test_a_failed_job_is_cured_by_an_edit_and_then_appends_on_a_schedule(jobs):
    def upload(name, rows):
        np.save(data := io.BytesIO(), np.array(rows))
        put("s3://data", f"daily/{name}.npy", data.getvalue())

    upload("a", [[3, 4], [3, np.nan]])
    output = {"uri": "s3://states/daily", "mode": "append"}
    jobs.start("daily", np.eye(2), AMPLITUDE, input={"uri": "s3://data/daily"}, output=output)
    message = jobs.becomes("daily", "BadInput", attempt=1)["message"]
    assert "s3://data/daily/a.npy: row 1, column 1: NaN" in message

    jobs.edit("daily", input={"onBadRow": "skip"}, schedule="@every 5s", timeZone="Europe/Berlin")
    jobs.reaches("daily", "Committed", PATIENCE, attempt=2, observedGeneration=2)
    upload("b", [[0.0, 2], [5, 0]])
    status = jobs.reaches("daily", "Committed", PATIENCE, attempt=3)
    assert_allclose(qdp.open(output["uri"])[:], [[0.6, 0.8], [0, 1], [1, 0]], atol=1e-7)
    assert {"snapshot": 2, "rows": 3, "addedRows": 2}.items() <= status["manifest"].items()

    eventually(lambda: not jobs.pods("worker") and not jobs.pods("head"), PATIENCE)
    later = jobs.status("daily")["run"] + 2
    eventually(lambda: jobs.status("daily")["run"] >= later, PATIENCE)
    jobs.becomes("daily", "Committed", attempt=3, addedRows=0, manifest=status["manifest"])
    assert [ray_job["metadata"]["name"] for ray_job in jobs.items("rayjobs")] == [status["rayJob"]]
    assert (jobs.pods(), problems(output["uri"])) == (jobs.pods("submitter"), [])


def test_a_job_with_no_secret_shows_progress_and_loses_its_head_to_an_eviction(jobs):
    """Its pods have keys that the operator knows nothing of, as with a cloud identity."""
    identity = {"env": [{"name": key, "value": os.environ[key]} for key in KEY_VARIABLES[:2]]}
    storage = {"endpoint": "http://minio.minio:9000"}
    jobs.start("spot", MORE, worker=identity, head=HEAD | identity, storage=storage, backoffLimit=0)
    progress = eventually(
        lambda: (p := jobs.status("spot").get("progress", {})).get("shards") and p, PATIENCE
    )
    assert progress["shards"] < progress["totalShards"]
    done, [head] = jobs.midway("spot"), (pod["metadata"]["name"] for pod in jobs.pods("head"))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": head}}
    jobs.call("POST", f"pods/{head}/eviction", eviction | {"deleteOptions": {"gracePeriodSeconds": 1}})
    jobs.finishes("spot", done, MORE, attempt=2, retries=0, disruptions=1, addedRows=len(MORE))
    assert f"Pod {head} was lost to a disruption (EvictionByEvictionAPI" in jobs.status("spot")["lastFailure"]


def test_a_tenant_under_the_strict_values_reaches_a_minio_with_a_private_ca(
    cluster, plane, monkeypatch, tmp_path
):
    tenant, worker, authority = Jobs(plane, "tenant"), images.tag("worker-cpu"), Authority(tmp_path)
    with minio(tmp_path, NODE_ADDRESS, authority=authority) as url, contextlib.ExitStack() as cleanup:
        for name, value in (
            CREDENTIALS | {"AWS_ENDPOINT_URL": url, "AWS_CA_BUNDLE": authority.certificate}
        ).items():
            monkeypatch.setenv(name, str(value))
        shared_client.cache_clear()
        for bucket in ("data", "states"):
            shared_client(None, None).create_bucket(Bucket=bucket)
        values = {
            "image": {"repository": "localhost/operator", "tag": "test"},
            "workerImage": {"repository": "localhost/worker-cpu", "tag": "test"},
            "crd": {"install": False},
            "watchNamespaces": ["tenant"],
            "pollSeconds": 2,
            "policy": {"namespaces": {"tenant": {"endpoints": [url]}}},
        }
        strict = ("--values", CHART / "values-strict.yaml")
        helm("install", "strict", CHART, "-n", "tenant", *strict, values=values, plane=plane)
        cleanup.callback(helm, "uninstall", "strict", "-n", "tenant", plane=plane)
        cleanup.callback(tenant.kubectl, "delete", "qej", "--all")
        cleanup.callback(lambda: print(tenant.kubectl("get", "qej,rayjobs,pods,events", "-owide")))
        user, password = CREDENTIALS.values()
        tenant.secret("store", **dict.fromkeys(CREDENTIALS, ""), user=user, password=password)
        tenant.kubectl(
            "create", "configmap", "ca", f"--from-file={authority.certificate}", "--from-literal=A=b"
        )

        shared = {"name": "shared", "mountPath": "/shared"}
        main = {
            "name": "main",
            "envFrom": [{"configMapRef": {"name": "ca"}, "prefix": "FROM_"}],
            "env": [{"name": "STORE_USER", "valueFrom": {"secretKeyRef": {"name": "store", "key": "user"}}}],
            "volumeMounts": [shared, {"name": "ca", "mountPath": "/etc/a", "subPath": "A"}],
        }
        helper = {"image": worker, "volumeMounts": [shared]}
        pod = {
            "containers": [
                main,
                helper | {"name": "side", "command": ["sh", "-c", "trap exit TERM; sleep 999 & wait"]},
            ],
            "initContainers": [helper | {"name": "first", "command": ["sh", "-c", "id -u > /shared/user"]}],
            "volumes": [{"name": "shared", "emptyDir": {}}, {"name": "ca", "configMap": {"name": "ca"}}],
            "securityContext": {"runAsUser": 2000},
        }
        storage = {"endpoint": url, "secretName": "store", "caConfigMap": {"name": "ca"}}
        storage["secretKeys"] = {"accessKeyId": "user", "secretAccessKey": "password"}
        tenant.start("a", X, storage=storage, podTemplate={"spec": pod}, serviceAccountName="admin")
        assert "the service account 'admin'" in tenant.becomes("a", "PolicyDenied", attempt=0)["message"]
        labels = {"team": "optics", "app.kubernetes.io/name": "a", "app.kubernetes.io/created-by": "git"}
        tenant.call(
            "PATCH", "qdpencodejobs/a", {"metadata": {"labels": labels}, "spec": {"serviceAccountName": None}}
        )
        done, [name] = tenant.midway("a"), (pod["metadata"]["name"] for pod in tenant.pods("worker"))
        seen = tenant.kubectl(
            "exec",
            name,
            "-c",
            "worker",
            "--",
            "sh",
            "-c",
            "echo $FROM_A $STORE_USER `cat /shared/user /etc/a`",
        )
        assert seen.split() == ["b", user, "2000", "b"]
        assert len(tenant.kubectl("get", "rayjobs,rayclusters,pods", "-lteam=optics", "-oname").split()) == 5
        tenant.finishes("a", done, X, attempt=1)
        # The sidecar does not keep the submitter, and so the cluster, from ending.
        eventually(
            lambda: tenant.items("rayjobs")[0]["status"]["jobDeploymentStatus"] == "Complete", PATIENCE
        )
        assert [pod["status"]["phase"] for pod in tenant.pods("submitter")] == ["Succeeded"]


def test_an_interface_that_a_pod_lacks_is_named(jobs):
    jobs.start("nic", np.eye(2), AMPLITUDE, networkInterface="ib0")
    eventually(
        lambda: "There is no network interface 'ib0'" in jobs.status("nic").get("message", ""), PATIENCE
    )
    assert jobs.status("nic")["reason"] == "PodFailed"


def test_a_gpu_that_is_absent_and_then_only_advertised(jobs, advertise_gpus):
    jobs.start("gpu", np.eye(2), AMPLITUDE, {"gpus": 1}, backoffLimit=0)
    assert "Insufficient nvidia.com/gpu" in jobs.becomes("gpu", "Unschedulable", phase="Pending")["message"]
    advertise_gpus(1)
    assert "A GPU needs CuPy" in jobs.becomes("gpu", "BackoffLimitExceeded")["message"]


def test_kuberay_takes_every_example_and_its_pods_are_admitted(jobs, plane):
    put("s3://data", "digits/digits.parquet", (ROOT / "examples/digits.parquet").read_bytes())
    jobs.call("POST", "serviceaccounts", {"metadata": {"name": "qdp-jobs"}})
    # No pod may start: one example would reach for AWS, and together they do not fit.
    plane.kubectl("cordon", "node")
    try:
        for path in (examples := sorted({*(ROOT / "manifests/examples").glob("*.yaml")} - {KERNELS})):
            jobs.kubectl("apply", "-f-", document=path.read_text().replace("states/digits", "states/example"))
        for path in examples:
            ray_job = jobs.ray_job(f"digits-{path.stem}")
            name, groups = ray_job["metadata"]["name"], ray_job["spec"]["rayClusterSpec"]["workerGroupSpecs"]
            jobs.call("PATCH", f"rayjobs/{name}", {"spec": {"suspend": False}})  # As Kueue would.
            wanted, selector = (
                1 + sum(group["replicas"] for group in groups),
                f"qdp-encode.dev/ray-job={name}",
            )
            eventually(lambda s=selector, n=wanted: len(jobs.items(f"pods?labelSelector={s}")) == n, PATIENCE)
            assert jobs.call("GET", f"rayjobs/{name}")["status"]["jobDeploymentStatus"] == "Initializing"
        jobs.delete_all()
    finally:
        plane.kubectl("uncordon", "node")


def test_the_tutorials_numbered_steps_word_for_word(cluster, plane, tmp_path):
    """It comes last, since it takes the place of the release that the other tests use."""
    helm("uninstall", "qdp", "-n", "qdp-system", plane=plane)
    steps = page("tutorial-cluster.md").partition("\n## 1. ")[2]
    script = "\n".join(blocks(steps, "sh"))
    folders = [
        *(program(name).parent for name in ("helm", "kubectl", "mc")),
        Path(sys.executable).parent,
        os.defpath,
    ]
    environment = {
        "PATH": os.pathsep.join(map(str, folders)),
        "HOME": str(tmp_path),
        "KUBECONFIG": str(plane.kubeconfig),
        "AWS_EC2_METADATA_DISABLED": "true",
        "OPERATOR": "localhost/operator",
        "WORKER": "localhost/worker-cpu",
        "TAG": "test",
    }
    with open(log := tmp_path / "log", "w") as file:
        done = subprocess.run(
            ["bash", "-ec", script], cwd=ROOT, env=environment, stdout=file, stderr=file, timeout=900
        )
    said = log.read_text()
    assert done.returncode == 0, said
    assert [
        text
        for text in ("Succeeded", "1,347 rows", "rows      1,797", "3 runs, 2 attempts")
        if text not in said
    ] == []
