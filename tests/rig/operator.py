"""The operator as a process with only the rights that we ship, and a namespace to try it in."""

import contextlib
import copy
import json
import os
import ssl
import sys
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

import urllib3

from qdp_operator import names
from qdp_operator.kinds import ENCODE, KERNEL
from tests.rig.jobs import ROOT
from tests.rig.minio import CREDENTIALS
from tests.rig.processes import eventually, free_ports, listening, running

GROUPS = {
    "qdpencodejobs": "apis/qdp-encode.dev/v1alpha1",
    "qdpkerneljobs": "apis/qdp-encode.dev/v1alpha1",
    "rayjobs": "apis/ray.io/v1",
    "networkpolicies": "apis/networking.k8s.io/v1",
}
IMAGE = "example.invalid/qdp-worker:test"


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Namespace:
    """An administrator's view. There is no KubeRay or kubelet here, so tests write the statuses that those would."""

    def __init__(self, plane, name, create=True):
        self.plane, self.name, self.kind = plane, name, ENCODE
        self._http = urllib3.PoolManager(
            ssl_context=ssl.create_default_context(cafile=plane.certificate), maxsize=8
        )
        if not create:
            return
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.kubectl(
            "create",
            "-f-",
            document={"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}},
        )

    @property
    def kernels(self):
        """The same namespace, in which a job's name means a kernel job."""
        view = copy.copy(self)
        view.kind = KERNEL
        return view

    def kubectl(self, *arguments, **options):
        return self.plane.kubectl("-n", self.name, *arguments, **options)

    def call(self, method, path, body=None):
        """None for a 404."""
        group = GROUPS.get(path.split("/")[0].split("?")[0], "api/v1")
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.plane.token}", "Content-Type": kind}
        url = f"{self.plane.url}/{group}/namespaces/{self.name}/{path}"
        reply = self._http.request(method, url, body=body and json.dumps(body), headers=headers)
        assert reply.status < 300 or (reply.status, method) == (404, "GET"), reply.data
        return reply.json() if reply.status < 300 else None

    def items(self, plural):
        return self.call("GET", plural)["items"]

    def secret(self, name="keys", labelled=True, **data):
        labels = {names.STORAGE_LABEL: "true"} if labelled else {}
        self.call(
            "POST",
            "secrets",
            {"metadata": {"name": name, "labels": labels}, "stringData": CREDENTIALS | data},
        )

    def submit(self, name, spec):
        header = {"apiVersion": "qdp-encode.dev/v1alpha1", "kind": self.kind.name}
        return self.call("POST", self.kind.plural, header | {"metadata": {"name": name}, "spec": spec})

    def job(self, name):
        return self.call("GET", f"{self.kind.plural}/{name}")

    def suspend(self, name, suspend):
        return self.call("PATCH", f"{self.kind.plural}/{name}", {"spec": {"suspend": suspend}})

    def edit(self, name, **fields):
        return self.call("PATCH", f"{self.kind.plural}/{name}", {"spec": fields})

    def ask_for_a_run(self, name, value):
        self.kubectl("annotate", "--overwrite", self.kind.plural, name, f"{names.RUN_ANNOTATION}={value}")

    def status(self, name):
        return self.job(name)["status"]

    def reaches(self, name, reason, seconds=60, **fields):
        wanted = {"reason": reason, **fields}
        try:
            return eventually(
                lambda: wanted.items() <= (status := self.status(name)).items() and status, seconds
            )
        except AssertionError:
            raise AssertionError(f"wanted {wanted}, got {self.status(name) | {'conditions': ...}}") from None

    def ray_job(self, name, attempt=1):
        def seen():
            status = self.status(name)
            return status.get("attempt") == attempt and status.get("rayJobUid") and status["rayJob"]

        return self.call("GET", f"rayjobs/{eventually(seen)}")

    def kuberay_says(self, ray_job, state, **fields):
        status = {"jobDeploymentStatus": state, "jobId": f"{ray_job['metadata']['name']}-id", **fields}
        self.call("PATCH", f"rayjobs/{ray_job['metadata']['name']}/status", {"status": status})

    def submitter_pod(self, ray_job):
        template, name = (
            json.loads(json.dumps(ray_job["spec"]["submitterPodTemplate"])),
            ray_job["metadata"]["name"],
        )
        template["spec"]["containers"][0]["env"].append(
            {"name": "RAY_JOB_SUBMISSION_ID", "value": f"{name}-id"}
        )
        owner = {"apiVersion": "ray.io/v1", "kind": "RayJob", "name": name, "uid": ray_job["metadata"]["uid"]}
        template["metadata"] |= {
            "name": f"{name}-submitter",
            "ownerReferences": [owner | {"blockOwnerDeletion": True}],
        }
        return self.call("POST", "pods", template)

    def kubelet_says(self, pod, phase, **state):
        container = pod["spec"]["containers"][0]
        status = {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": False,
            "restartCount": 0,
        }
        body = {"status": {"phase": phase, "containerStatuses": [status | {"state": state}]}}
        self.call("PATCH", f"pods/{pod['metadata']['name']}/status", body)

    def grant(self, account_in=None):
        """A kubeconfig for the operator's service account. `account_in` grants another namespace's instead."""
        self.kubectl("apply", "-f", ROOT / "manifests/rbac/role.yaml")
        self.kubectl(
            "create",
            "rolebinding",
            "qdp-operator",
            "--role=qdp-operator",
            f"--serviceaccount={account_in or self.name}:qdp-operator",
        )
        if account_in:
            return None
        self.call("POST", "serviceaccounts", {"metadata": {"name": "qdp-operator"}})
        return self.plane.kubeconfig_for(self.name, self.kubectl("create", "token", "qdp-operator").strip())


class Operator:
    def __init__(self, process, log, metrics_port, health_port):
        self.process, self.log, self._ports = process, log, {"metrics": metrics_port, "healthz": health_port}

    def page(self, name):
        with urllib.request.urlopen(f"http://127.0.0.1:{self._ports[name]}/{name}", timeout=10) as reply:
            return reply.read().decode()


def operator(namespace, kubeconfig, log, *flags):
    return operator_process(kubeconfig, log, "--image", IMAGE, "--namespace", namespace.name, *flags)


@contextlib.contextmanager
def operator_process(kubeconfig, log, *flags):
    metrics, health = free_ports(2)
    command = [Path(sys.executable).with_name("qdp-operator")]
    command += ["--bind", "127.0.0.1", "--metrics-port", metrics, "--health-port", health, *flags]
    # It is given working credentials of its own, to show that it never uses them.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KUBERNETES_")}
    with running(command, log, env=environment | {"KUBECONFIG": str(kubeconfig)}) as process:
        eventually(lambda: listening(health) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield Operator(process, log, metrics, health)
