"""`helm upgrade` from 0.1.0 on real pods. That release's images need the project's history, so CI leaves it out."""

import pytest

from qdp import software
from tests.deploy.installs import get, helm
from tests.e2e.jobs import LONG, PATIENCE
from tests.rig import images, node
from tests.rig.control_plane import CRD
from tests.rig.jobs import ROOT, committed, features, snapshot
from tests.rig.processes import eventually
from tools.deploy import JOBS
from tools.generate import CHART

RELEASE = ("qdp", "--namespace=qdp-system")
FEW, QUICK = features(100, 16), {"method": "amplitude"}
#: A minute's work or more, to outlast the upgrade.
MANY = features(3200, 16)


def image_values(operator, worker):
    named = {"image": images.tag(operator), "workerImage": images.tag(worker)}
    return {
        key: dict(zip(("repository", "tag"), name.split(":"), strict=True)) for key, name in named.items()
    }


@pytest.fixture
def first_release(cluster, plane):
    """In place of today's, of which nothing is left."""
    node.load("first-operator", "first-worker-cpu")
    helm("uninstall", *RELEASE, plane=plane)
    eventually(lambda: not get(plane, "--namespace=qdp-system", "deployments,replicasets,pods")["items"])
    plane.kubectl("delete", "-f", CRD)
    values = image_values("first-operator", "first-worker-cpu") | {
        "watchNamespaces": [JOBS],
        "storage": {"allowedEndpoints": ["http://minio.minio:9000"]},
        "pollSeconds": 3,
    }
    chart = ROOT / "tests/data/release-0.1.0/qdp-operator-0.1.0.tgz"
    helm("install", *RELEASE, chart, "--wait", "--timeout=2m", values=values, plane=plane)


def ever_scheduled(jobs):
    """The UIDs of pods, gone or not."""
    return {
        event["involvedObject"]["uid"] for event in jobs.items("events") if event["reason"] == "Scheduled"
    }


def writers(name):
    output = committed(f"s3://states/{name}")
    return {part.software.version for part in (output.manifest, *output.receipts())}


def test_a_running_job_goes_on_and_a_finished_one_stays_so(first_release, plane, jobs):
    old_image, new_image = images.tag("first-worker-cpu"), images.tag("worker-cpu")
    jobs.start("finished", FEW, QUICK)
    jobs.finishes("finished", set(), FEW, QUICK, image=old_image)
    eventually(lambda: not jobs.pods("worker") and not jobs.pods("head"), PATIENCE)
    finished, files = jobs.status("finished"), snapshot("s3://states/finished")

    jobs.start("running", MANY, LONG)
    done = jobs.midway("running")
    running = jobs.becomes("running", "Encoding")
    [worker], pods = jobs.pods("worker"), ever_scheduled(jobs)
    assert ("run" in finished, "run" in running, len(pods)) == (False, False, 6)

    upgrade = ("upgrade", *RELEASE, CHART, "--reset-then-reuse-values", "--rollback-on-failure")
    helm(*upgrade, values=image_values("operator", "worker-cpu"), plane=plane)
    [operator] = get(plane, "--namespace=qdp-system", "pods")["items"]
    assert operator["spec"]["containers"][0]["image"] == images.tag("operator")

    # Only the new operator counts runs, so it has taken the job over midway, and follows its progress.
    same = {key: running[key] for key in ("attempt", "retries", "rayJobUid", "image", "startTime")}
    jobs.reaches("running", "Encoding", run=1, **same)
    seen = jobs.status("running").get("progress", {}).get("shards", 0)
    eventually(lambda: jobs.status("running").get("progress", {}).get("shards", 0) > seen, PATIENCE)
    assert jobs.status("running")["reason"] == "Encoding"
    assert jobs.finishes("running", done, MANY, LONG, **same) == {worker["metadata"]["name"]}
    assert (same["attempt"], same["image"], writers("running")) == (1, old_image, {"0.1.0"})

    kept = {key: value for key, value in finished.items() if key not in ("conditions", "manifest")}
    assert finished["manifest"].items() <= jobs.reaches("finished", run=1, **kept)["manifest"].items()
    assert (snapshot("s3://states/finished"), ever_scheduled(jobs)) == (files, pods)

    jobs.start("new", FEW, QUICK)
    jobs.finishes("new", set(), FEW, QUICK, image=new_image, attempt=1)
    assert writers("new") == {software.version()}

    # The retry of an old job is such a one: its pods are made by the new operator, from the old image.
    jobs.start("mixed", FEW, QUICK, image=old_image)
    jobs.finishes("mixed", set(), FEW, QUICK, image=old_image, attempt=1)
    assert writers("mixed") == {"0.1.0"}
