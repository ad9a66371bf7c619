"""From the chart of 0.1.0 to this one, with jobs that its operator left. `make test-upgrade` has real pods."""

import hashlib
import json
import re

import pytest

from qdp import software
from tests.deploy.installs import (
    IMAGES,
    ON_A_VOLUME,
    arguments_of,
    await_crd,
    get,
    helm,
    new_namespace,
    rendered,
)
from tests.rig.control_plane import CRD
from tests.rig.jobs import ROOT
from tests.rig.operator import now, operator_process
from tests.rig.processes import eventually
from tools.generate import CHART

STORED = ROOT / "tests/data/release-0.1.0"
PLURALS = {
    "QdpEncodeJob": "qdpencodejobs",
    "NetworkPolicy": "networkpolicies",
    "RayJob": "rayjobs",
    "Pod": "pods",
}
NEW_IMAGE = "example.invalid/qdp-worker:v8"


@pytest.fixture
def home(plane):
    yield (namespace := new_namespace(plane))
    helm("uninstall", "qdp", "-n", namespace.name, "--ignore-not-found", plane=plane)
    plane.kubectl("delete", "--ignore-not-found", "-f", CRD)


def restore(home):
    """Creates the stored objects. Each gets a new UID, and 0.1.0 names a job's children by a digest of its UID."""
    lines, renamed = (STORED / "objects.jsonl").read_text().splitlines(), {}

    def today(line):
        for old, new in renamed.items():
            line = line.replace(old, new)
        return json.loads(re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", now(), line))

    def digest(uid):
        return hashlib.sha256(uid.encode()).hexdigest()[:8]

    for stored in map(today, lines):
        old = stored["metadata"].pop("uid")
        new = home.call("POST", PLURALS[stored["kind"]], stored)["metadata"]["uid"]
        renamed |= {old: new, digest(old): digest(new)}
    for stored in map(today, lines):
        if status := stored.get("status"):
            path = f"{PLURALS[stored['kind']]}/{stored['metadata']['name']}/status"
            home.call("PATCH", path, {"status": status})


def children(home):
    """A resourceVersion changes with any write."""
    found = (
        item["metadata"] for plural in ("networkpolicies", "rayjobs", "pods") for item in home.items(plural)
    )
    return {(item["name"], item["uid"], item["resourceVersion"]) for item in found}


def outcome(status):
    """Without what a later release adds to a manifest's summary."""
    kept = {key: value for key, value in status.items() if key not in ("conditions", "manifest")}
    holding = {condition["type"] for condition in status["conditions"] if condition["status"] == "True"}
    return kept | {f"manifest.{key}": value for key, value in status.get("manifest", {}).items()}, holding


@pytest.mark.parametrize(
    ("flag", "confined"), [(None, False), ("--reuse-values", True), ("--reset-then-reuse-values", False)]
)
def test_a_running_job_goes_on_and_finished_ones_stay_so(plane, home, tmp_path, flag, confined):
    values = IMAGES | {"pollSeconds": 1, "watchNamespaces": [home.name] if confined else []}
    helm("install", "qdp", STORED / "qdp-operator-0.1.0.tgz", "-n", home.name, values=values, plane=plane)
    eventually(lambda: plane.answers("get", "qej"))
    restore(home)
    before, made = {name: home.status(name) for name in ("running", "succeeded", "failed")}, children(home)
    assert [status["phase"] for status in before.values()] == ["Running", "Succeeded", "Failed"]

    upgrade = ("upgrade", "qdp", CHART, "-n", home.name, "--set=workerImage.tag=v8")
    helm(*upgrade, *filter(None, [flag]), values=None if flag else values, plane=plane)
    await_crd(plane)
    deployment = get(home, "deployment/qdp-operator")
    image = deployment["spec"]["template"]["spec"]["containers"][0]["image"]
    assert image == f"{IMAGES['image']['repository']}:{software.version()}"
    fresh = rendered(values | {"workerImage": IMAGES["workerImage"] | {"tag": "v8"}})["Deployment"]
    assert arguments_of(deployment) == arguments_of(fresh)

    kubeconfig = plane.kubeconfig_for(home.name, home.kubectl("create", "token", "qdp-operator").strip())
    with operator_process(kubeconfig, tmp_path / "log", *arguments_of(deployment)) as up:
        for name, old in before.items():
            # Only the new operator counts runs.
            (fields, holding), (old_fields, held) = (
                outcome(home.reaches(name, old["reason"], run=1)),
                outcome(old),
            )
            assert ({key: fields.get(key) for key in old_fields}, holding) == (old_fields, held)
        # A new job takes the operator several rounds, in which it could have touched the others.
        home.submit("new", ON_A_VOLUME)
        home.ray_job("new")
        assert home.status("new")["image"] == NEW_IMAGE
        assert {child for child in children(home) if not child[0].startswith("new-")} == made

        ray_job = home.ray_job("running")
        pod = home.call("GET", f"pods/{ray_job['metadata']['name']}-submitter")
        manifest = before["succeeded"]["manifest"] | {"uri": "/data/running/manifest.json"}
        said = {
            "submissionId": ray_job["status"]["jobId"],
            "outcome": "exited",
            "exitStatus": 0,
            "manifest": manifest,
        }
        home.kubelet_says(pod, "Succeeded", terminated={"exitCode": 0, "message": json.dumps(said)})
        home.kuberay_says(ray_job, "Complete", endTime=now())
        same = {key: before["running"][key] for key in ("attempt", "retries", "rayJobUid", "image")}
        assert manifest.items() <= home.reaches("running", "Committed", **same)["manifest"].items()
    assert "forbidden" not in up.log.read_text().lower()
