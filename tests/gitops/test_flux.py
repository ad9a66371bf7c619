"""Flux's kustomize-controller, with our Kustomization and operator. The tests stand in for source-controller."""

import hashlib
import json
import os
import subprocess

import pytest

from qdp_operator.names import RUN_ANNOTATION
from tests.deploy.installs import MANIFESTS, by_kind, get
from tests.gitops.team import becomes, documents, examples, resource, starts, stays
from tests.operator.test_day_two import after_more_runs, finish
from tests.rig.jobs import problems
from tests.rig.operator import Namespace, now
from tests.rig.processes import eventually, free_ports, listening, running
from tools.programs import KUSTOMIZE_CONTROLLER, SOURCE_CONTROLLER, flux_controller, go_module, program

pytestmark = pytest.mark.timeout(600, func_only=True)

READY, WAITING, FAILED = (
    ("True", "ReconciliationSucceeded"),
    ("Unknown", "Progressing"),
    ("False", "HealthCheckFailed"),
)


@pytest.fixture(scope="module")
def programs():
    folders = [go_module(module) / "config/crd/bases" for module in (KUSTOMIZE_CONTROLLER, SOURCE_CONTROLLER)]
    crds = [path for folder in folders for path in folder.glob("*.yaml")]
    return {"controller": flux_controller(KUSTOMIZE_CONTROLLER), "flux": program("flux"), "crds": crds}


@pytest.fixture(scope="module")
def flux(programs, plane, tmp_path_factory):
    """Its namespace."""
    folder, (health,) = tmp_path_factory.mktemp("flux"), free_ports(1)
    plane.install(*programs["crds"])
    flags = ["--metrics-addr=0", f"--health-addr=127.0.0.1:{health}", "--requeue-dependency=1s"]
    environment = {"HOME": str(folder), "TMPDIR": str(folder), "KUBECONFIG": str(plane.kubeconfig)}
    with running([programs["controller"], *flags], folder / "controller.log", env=environment):
        eventually(lambda: listening(health), 120)
        yield Namespace(plane, "flux-system")


class Kustomization:
    """Our example, with the team's repository and namespace."""

    def __init__(self, flux, team):
        self.flux, self.team, self.name = flux, team, team.namespace.name
        self.source, self.document = documents("flux/jobs.yaml")
        self.source["metadata"]["name"] = self.document["metadata"]["name"] = self.name
        self.source["spec"]["url"] = team.url
        self.spec = self.document["spec"]
        self.spec["sourceRef"]["name"] = self.spec["targetNamespace"] = self.name

    def publish(self, *resources):
        """Commits them, and offers the commit's archive in the GitRepository's status."""
        self.team.commit(*resources)
        archive = self.team.repository / ".git" / f"{self.team.revision}.tar.gz"
        self.team.git("archive", f"--output={archive}", "HEAD")
        artifact = {
            "path": archive.name,
            "url": f"{self.team.url}/{archive.name}",
            "revision": f"main@sha1:{self.team.revision}",
            "digest": f"sha256:{hashlib.sha256(archive.read_bytes()).hexdigest()}",
            "lastUpdateTime": now(),
        }
        self.flux.kubectl("apply", "-f-", document=self.source)
        status = json.dumps({"status": {"artifact": artifact}})
        self.flux.kubectl("patch", "gitrepo", self.name, "--subresource=status", "--type=merge", "-p", status)

    def push(self, *resources):
        """Returns when the commit is applied."""
        self.publish(*resources)
        self.flux.kubectl("apply", "-f-", document=self.document)
        eventually(self._is_applied, 120, 0.2)

    def _is_applied(self):
        status = self.status()
        is_checking = any("health checks" in c["message"] for c in status.get("conditions", []))
        is_latest = status.get("lastAttemptedRevision", "").endswith(self.team.revision)
        return is_latest and (is_checking or self.ready() != WAITING)

    def reconcile(self, request):
        annotation = f"reconcile.fluxcd.io/requestedAt={request}"
        self.flux.kubectl("annotate", "--overwrite", "ks", self.name, annotation)
        becomes(lambda: self.status().get("lastHandledReconcileAt"), request)

    def status(self, name=None):
        return get(self.flux, "ks", name or self.name)["status"]

    def condition(self, name=None):
        return next((c for c in self.status(name).get("conditions", []) if c["type"] == "Ready"), {})

    def ready(self, name=None):
        condition = self.condition(name)
        return condition.get("status"), condition.get("reason")


@pytest.fixture
def kustomization(flux, team):
    yield Kustomization(flux, team)
    print(flux.kubectl("get", "ks", "-oyaml"))  # Pytest shows it if the test has failed.
    flux.kubectl("delete", "ks,gitrepo", "--all", "--wait=false")


def test_the_examples_are_valid(flux, programs, plane):
    """The HelmRelease's CRD is the one that the `flux` command has built in."""
    export = [programs["flux"], "install", "--export", "--components=helm-controller"]
    crd = by_kind(subprocess.check_output(export, env={"PATH": os.defpath}))["CustomResourceDefinition"]
    (path := plane.folder / "helm-release.json").write_text(json.dumps(crd))
    plane.install(path)
    created = flux.kubectl("apply", "--dry-run=server", "--validate=strict", "-f", MANIFESTS / "flux")
    assert created.count("created") == 4


def test_readiness_follows_a_job_through_its_life(kustomization, team, jobs):
    def push(**fields):
        kustomization.push(resource(jobs, "a", team.spec(jobs, **fields)))

    push()
    stays(kustomization.ready, WAITING, 8)
    with team.operator():
        starts(jobs, "a")
        stays(kustomization.ready, WAITING, 8)
        finish(jobs, "a", 1)
        becomes(kustomization.ready, READY)
    created = jobs.job("a")["metadata"]

    push(output="second")
    edited = jobs.job("a")
    assert (edited["metadata"]["uid"], edited["metadata"]["generation"]) == (created["uid"], 2)
    assert (edited["status"]["phase"], edited["status"]["observedGeneration"]) == ("Succeeded", 1)
    stays(kustomization.ready, WAITING, 8)
    with team.operator():
        finish(jobs, "a", 2)
        becomes(kustomization.ready, READY)
        # This is long before the example's timeout.
        kustomization.push(resource(jobs, "a", team.conflicting(jobs)))
        becomes(kustomization.ready, FAILED, 60)
        assert "failed early due to stalled resources" in kustomization.condition()["message"]
        assert jobs.status("a")["reason"] == "OutputConflict"

    push(output="second")
    stays(kustomization.ready, WAITING, 8)
    with team.operator():
        becomes(kustomization.ready, READY)


def test_a_timeout_does_not_disturb_the_job(kustomization, team, jobs):
    kustomization.spec["timeout"] = "30s"
    with team.operator():
        kustomization.push(resource(jobs, "a", team.spec(jobs)))
        ray_job = starts(jobs, "a")
        # Flux takes up no commit while it waits for a job.
        kustomization.publish(resource(jobs, "a", team.spec(jobs, suspend=True)))
        stays(lambda: jobs.job("a")["spec"].get("suspend", False), False, 8)
        kustomization.push(resource(jobs, "a", team.spec(jobs), labels={"team": "vision"}))
        becomes(kustomization.ready, FAILED)
        assert "timeout waiting for" in kustomization.condition()["message"]
        assert jobs.ray_job("a")["metadata"]["uid"] == ray_job["metadata"]["uid"]
        kustomization.push(resource(jobs, "a", team.spec(jobs, suspend=True)))
        jobs.reaches("a", "Suspended")
        becomes(kustomization.ready, FAILED)
        assert "timeout waiting for" in kustomization.condition()["message"]


def test_a_scheduled_job_is_ready_between_runs(kustomization, team, jobs):
    with team.operator():
        kustomization.push(resource(jobs, "a", team.spec(jobs, schedule="@every 1s")))
        finish(jobs, "a", 1)
        becomes(kustomization.ready, READY)
        for request in "abcd":
            after_more_runs(jobs, "a", 1)
            kustomization.reconcile(request)
            becomes(kustomization.ready, READY, 10)
    assert jobs.job("a")["metadata"]["generation"] == 1


def test_flux_does_not_wait_for_a_request_for_a_run(kustomization, team):
    jobs = team.namespace
    with team.operator():
        kustomization.push(resource(jobs, "a", team.spec(jobs)))
        finish(jobs, "a", 1)
        becomes(kustomization.ready, READY)
    kustomization.push(resource(jobs, "a", team.spec(jobs), annotations={RUN_ANNOTATION: "1"}))
    becomes(kustomization.ready, READY, 30)
    with team.operator():
        jobs.reaches("a", "Committed", runRequest="1")


def test_what_depends_on_the_jobs_waits_for_them(kustomization, team):
    jobs, name = team.namespace, f"{kustomization.name}-later"
    (team.repository / "later").mkdir()
    (team.repository / "later/map.yaml").write_text(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: later}}"
    )
    kustomization.push(resource(jobs, "a", team.spec(jobs)))
    later = kustomization.document | {
        "metadata": {"name": name},
        "spec": kustomization.spec | {"path": "./later", "dependsOn": [{"name": kustomization.name}]},
    }
    kustomization.flux.kubectl("apply", "-f-", document=later)
    with team.operator():
        starts(jobs, "a")
        becomes(lambda: kustomization.ready(name), ("False", "DependencyNotReady"))
        stays(lambda: jobs.call("GET", "configmaps/later"), None, 8)
        finish(jobs, "a", 1)
        eventually(lambda: jobs.call("GET", "configmaps/later"))


def test_pruning_takes_only_a_removed_jobs_children_and_leaves_its_output(kustomization, team, jobs):
    kustomization.spec["wait"] = False
    kept, done, running = (
        resource(jobs, name, team.spec(jobs, name)) for name in ("kept", "done", "running")
    )
    with team.operator():
        kustomization.push(kept, done, running)
        finish(jobs, "done", 1)
        starts(jobs, "running")
        remains = starts(jobs, "kept")["metadata"]
        assert remains["labels"]["kustomize.toolkit.fluxcd.io/name"] == kustomization.name
        kustomization.push(kept)
        becomes(lambda: [item["metadata"]["uid"] for item in jobs.items("rayjobs")], [remains["uid"]])
    assert (jobs.job("done"), jobs.job("running"), problems(f"{team.bucket}/done")) == (None, None, [])
    assert len(kustomization.status()["inventory"]["entries"]) == 1


def test_the_example_jobs_do_not_drift_with_their_defaults_filled_in(kustomization, team):
    def versions():
        return [item["metadata"]["resourceVersion"] for item in get(team.namespace, "qej,qkj")["items"]]

    kustomization.spec["wait"] = False
    kustomization.push(*examples())
    assert (kustomization.ready(), len(before := versions())) == (READY, len(examples()))
    kustomization.reconcile("again")
    becomes(kustomization.ready, READY)
    assert versions() == before
