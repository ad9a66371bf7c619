"""Argo CD's health check, run by a real Lua on jobs as the API server returns them."""

import subprocess

import yaml

import qdp
from qdp.spec.kernel import KernelJobSpec
from tests.deploy.installs import MANIFESTS, get, new_namespace
from tests.rig.control_plane import CRD
from tests.rig.jobs import cli, job, job_file, put, save
from tests.rig.operator import operator
from tests.rig.processes import eventually
from tools.programs import program

PATCH = MANIFESTS / "argocd/argocd-cm.yaml"


def lua(value):
    if isinstance(value, list):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        return "{" + ",".join(f"[{lua(key)}]={lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:03}" for byte in value.encode()) + '"'
    return "nil" if value is None else str(value).lower()


def health(resource):
    """The script sees `obj` and no library, which is no more than Argo CD gives it."""
    data = yaml.safe_load(PATCH.read_text())["data"]
    script = data[f"resource.customizations.health.{resource['apiVersion'].split('/')[0]}_{resource['kind']}"]
    source = f"local h = assert(load({lua(script)}, 'health', 't', {lua({'obj': resource})}))()\n"
    source += "io.write(h.status, ' ', h.message)"
    return tuple(subprocess.check_output([program("lua"), "-"], input=source, text=True).split(" ", 1))


def test_each_phase_has_its_health(plane, bucket, minio_url, tmp_path):
    plane.install(CRD)
    namespace = new_namespace(plane)
    namespace.secret()
    put(bucket, "in/a.parquet", save(tmp_path / "a.parquet", {"a": [1.0], "b": [2.0]}).read_bytes())
    storage = {"storage": {"endpoint": minio_url, "secretName": "keys"}}
    done, other = (job(f"{bucket}/in", f"{bucket}/{output}") | storage for output in ("done", "other"))
    cli("run", job_file(tmp_path / "job.yaml", done))

    def check(name, phase, reason, wanted, jobs=namespace):
        jobs.reaches(name, reason, phase=phase)
        resource = jobs.job(name)
        assert health(resource) == (wanted, f"{reason}: {resource['status']['message']}")

    unseen = ("Progressing", "Waiting for the operator")
    created = namespace.submit("done", done)
    assert health(created) == health(namespace.job("done")) == unseen
    assert health({key: value for key, value in created.items() if key != "status"}) == unseen

    namespace.submit("conflict", done | {"encoding": {"method": "angle"}})
    namespace.submit("waiting", other | {"storage": {"endpoint": minio_url, "secretName": "absent"}})
    namespace.submit("running", other)
    matrix = {"rows": f"{bucket}/done", "output": {"uri": f"{bucket}/matrix"}} | storage
    qdp.run(KernelJobSpec.parse(matrix))
    assert health(namespace.kernels.submit("done", matrix)) == unseen
    namespace.kernels.submit("conflict", matrix | {"kernel": {"shots": 5}})
    namespace.kernels.submit(
        "waiting", matrix | {"rows": f"{bucket}/other", "output": {"uri": f"{bucket}/later"}}
    )
    flags = ("--allow-endpoint", minio_url, "--poll-seconds", "1")
    with operator(namespace, namespace.grant(), tmp_path / "log", *flags):
        check("done", "Succeeded", "Committed", "Healthy")
        check("conflict", "Failed", "OutputConflict", "Degraded")
        check("waiting", "Pending", "SecretMissing", "Progressing")
        check("done", "Succeeded", "Committed", "Healthy", namespace.kernels)
        check("conflict", "Failed", "OutputConflict", "Degraded", namespace.kernels)
        check("waiting", "Pending", "WaitingForInput", "Progressing", namespace.kernels)
        for name, request in (("done", "x" * 257), ("conflict", "x" * 256)):
            namespace.ask_for_a_run(name, request)
            eventually(lambda name=name: namespace.status(name).get("runRequest"))
        check("done", "Succeeded", "Committed", "Healthy")
        check("conflict", "Failed", "OutputConflict", "Degraded")
        namespace.submit("nightly", done | {"schedule": "@every 1s"})
        eventually(lambda: namespace.status("nightly").get("run", 0) > 2)
        check("nightly", "Succeeded", "Committed", "Healthy")
        namespace.suspend("nightly", True)
        namespace.reaches("nightly", "Committed", observedGeneration=2)
        check("nightly", "Succeeded", "Committed", "Suspended")
        namespace.kuberay_says(namespace.ray_job("running"), "Running")
        check("running", "Running", "Encoding", "Progressing")
        namespace.suspend("running", True)
        check("running", "Suspended", "Suspended", "Suspended")

    # With the operator gone, no request for a run is taken up. A suspended schedule would not serve one anyway.
    for name in ("done", "conflict", "nightly"):
        namespace.ask_for_a_run(name, "y" * 256)
    assert health(namespace.job("done")) == health(namespace.job("conflict")) == unseen
    assert health(namespace.job("nightly"))[0] == "Suspended"
    namespace.kernels.ask_for_a_run("done", "")
    assert health(namespace.kernels.job("done"))[0] == "Healthy"

    # These statuses are a generation behind.
    assert health(namespace.suspend("running", False)) == unseen
    assert health(namespace.suspend("done", True)) == health(namespace.suspend("conflict", True)) == unseen


def test_kubectl_patches_in_a_script_for_each_kind(plane):
    namespace = new_namespace(plane)
    namespace.kubectl("create", "configmap", "argocd-cm", "--from-literal=url=kept")
    namespace.kubectl("patch", "configmap", "argocd-cm", "--type=merge", "--patch-file", PATCH)
    scripts = yaml.safe_load(PATCH.read_text())["data"]
    assert (get(namespace, "configmap/argocd-cm")["data"], len(scripts)) == (scripts | {"url": "kept"}, 2)
