"""Argo CD's application controller and repository server, with our argocd-cm, Applications and operator."""

import contextlib
import os
import shutil

import pytest

from qdp_operator.names import RUN_ANNOTATION
from tests.deploy.installs import MANIFESTS, get
from tests.gitops.team import becomes, documents, examples, resource, starts, stays
from tests.operator.test_day_two import after_more_runs, finish
from tests.rig.control_plane import CRD
from tests.rig.jobs import problems
from tests.rig.operator import Namespace
from tests.rig.processes import eventually, free_ports, listening, running
from tools.generate import CHART
from tools.programs import ARGO_CD, go_module, program

pytestmark = pytest.mark.timeout(600, func_only=True)


@pytest.fixture(scope="module")
def programs():
    return {name: program(name) for name in ("argocd", "redis-server", "helm")} | {
        "source": go_module(ARGO_CD)
    }


@pytest.fixture(scope="module")
def argocd(programs, plane, tmp_path_factory):
    """Its namespace. The one program is each of its servers, by the name that it is given."""
    folder, home = tmp_path_factory.mktemp("argocd"), Namespace(plane, "argocd")
    plane.install(*(programs["source"] / "manifests/crds").glob("*-crd.yaml"))
    for settings in ("argocd-cm.yaml", "argocd-secret.yaml"):
        home.kubectl("apply", "-f", programs["source"] / "manifests/base/config" / settings)
    home.call("PATCH", "secrets/argocd-secret", {"stringData": {"server.secretkey": "unused"}})
    home.kubectl(
        "patch", "cm", "argocd-cm", "--type=merge", "--patch-file", MANIFESTS / "argocd/argocd-cm.yaml"
    )
    project = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "AppProject",
        "metadata": {"name": "default"},
        "spec": {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        },
    }
    home.kubectl("apply", "-f-", document=project)
    redis, repositories, *metrics = free_ports(4)
    environment = {
        "HOME": str(folder),
        "TMPDIR": str(folder),
        "PATH": f"{programs['helm'].parent}:{os.defpath}",
        "KUBECONFIG": str(plane.kubeconfig),
        "ARGOCD_FAKE_IN_CLUSTER": "true",
        "ARGOCD_GPG_ENABLED": "false",
        "ARGOCD_ASK_PASS_SOCK": str(folder / "ask.sock"),
        "ARGOCD_PLUGINSOCKFILEPATH": str(tmp_path_factory.mktemp("plugins")),
    }
    with contextlib.ExitStack() as stack:

        def start(name, port, *command):
            own = environment | {"ARGOCD_BINARY_NAME": name}
            stack.enter_context(running(command, folder / f"{name}.log", env=own, cwd=folder))
            eventually(lambda: listening(port), 120)

        start("redis", redis, programs["redis-server"], "--bind", "127.0.0.1", "--port", redis, "--save", "")
        common = (programs["argocd"], f"--redis=127.0.0.1:{redis}")
        start(
            "argocd-repo-server",
            repositories,
            *common,
            *("--address=127.0.0.1", f"--port={repositories}", "--disable-tls"),
            *("--metrics-address=127.0.0.1", f"--metrics-port={metrics[0]}"),
        )
        start(
            "argocd-application-controller",
            metrics[1],
            *common,
            *(f"--repo-server=127.0.0.1:{repositories}", "--repo-server-plaintext"),
            *("--namespace=argocd", f"--metrics-port={metrics[1]}", "--persist-resource-health"),
        )
        yield home


class Application:
    """One of our examples, with the team's repository and namespace."""

    def __init__(self, argocd, team, example):
        (document,) = documents(f"argocd/{example}")
        self.argocd, self.team, self.name = argocd, team, team.namespace.name
        document["metadata"]["name"] = document["spec"]["destination"]["namespace"] = self.name
        document["spec"]["source"]["repoURL"] = team.url
        self.document = document

    def push(self, *resources):
        """Returns when the commit is synced."""
        self.team.commit(*resources)
        self.argocd.kubectl("apply", "-f-", document=self.document)
        self.refresh()
        becomes(lambda: self.sync, ("Synced", self.team.revision))

    def refresh(self):
        """As a webhook would."""
        self.argocd.kubectl("annotate", "--overwrite", "app", self.name, "argocd.argoproj.io/refresh=normal")
        eventually(lambda: "argocd.argoproj.io/refresh" not in self.read()["metadata"]["annotations"], 120)

    def read(self):
        return get(self.argocd, "app", self.name)

    @property
    def sync(self):
        sync = self.read()["status"]["sync"]
        return sync["status"], sync.get("revision")

    def health(self):
        return self.read()["status"]["health"]["status"]

    def resources(self):
        return {(item["kind"], item["name"]): item for item in self.read()["status"]["resources"]}

    def message(self):
        """Argo CD notices a change of health by itself, but not one of the message alone."""
        self.refresh()
        (item,) = self.resources().values()
        return item["health"]["message"]


@pytest.fixture
def app(request, argocd, team):
    yield (application := Application(argocd, team, getattr(request, "param", "jobs.yaml")))
    print(argocd.kubectl("get", "app", "-oyaml"))  # Pytest shows it if the test has failed.
    argocd.kubectl("delete", "app", application.name, "--ignore-not-found")


def test_the_examples_are_valid(argocd):
    files = [f"--filename={MANIFESTS}/argocd/{name}.yaml" for name in ("operator", "jobs")]
    assert argocd.kubectl("apply", "--dry-run=server", "--validate=strict", *files).count("created") == 2


def test_health_follows_a_job_through_its_life(app, team, jobs):
    def push(**fields):
        app.push(resource(jobs, "a", team.spec(jobs, **fields)))

    push(storage={"endpoint": team.endpoint, "secretName": "absent"})
    assert (app.health(), app.message()) == ("Progressing", "Waiting for the operator")
    with team.operator():
        becomes(lambda: app.message().split(":")[0], "SecretMissing")
        assert app.health() == "Progressing"
        push()
        starts(jobs, "a")
        becomes(lambda: (app.message().split(":")[0], app.health()), ("Encoding", "Progressing"))
        push(suspend=True)
        becomes(app.health, "Suspended")
        push()
        starts(jobs, "a", 2)
        becomes(app.health, "Progressing")
        finish(jobs, "a", 2)
        becomes(app.health, "Healthy")

    push(output="second")
    assert jobs.status("a")["phase"] == "Succeeded"
    becomes(app.message, "Waiting for the operator")
    stays(app.health, "Progressing")
    with team.operator():
        finish(jobs, "a", 3)
        becomes(app.health, "Healthy")
        app.push(resource(jobs, "a", team.conflicting(jobs)))
        becomes(app.health, "Degraded")
        assert app.message().startswith("OutputConflict: ")
        push(output="second")
        becomes(app.health, "Healthy")


def test_a_scheduled_job_is_healthy_between_runs(app, team, jobs):
    spec = team.spec(jobs, schedule="@every 2s")
    with team.operator():
        app.push(resource(jobs, "a", spec))
        finish(jobs, "a", 1)
        becomes(app.health, "Healthy")
        since = app.read()["status"]["health"]["lastTransitionTime"]
        after_more_runs(jobs, "a", 4)
        app.refresh()
        assert app.read()["status"]["health"] == {"status": "Healthy", "lastTransitionTime": since}
        app.push(resource(jobs, "a", spec | {"suspend": True}))
        becomes(app.health, "Suspended")
        assert jobs.status("a")["phase"] == "Succeeded"


def test_a_request_for_a_run_is_in_progress_until_it_is_served(app, team, jobs):
    with team.operator():
        app.push(resource(jobs, "a", team.spec(jobs)))
        finish(jobs, "a", 1)
        becomes(app.health, "Healthy")
    app.push(resource(jobs, "a", team.spec(jobs), annotations={RUN_ANNOTATION: "1"}))
    becomes(app.health, "Progressing", 30)
    with team.operator():
        jobs.reaches("a", "Committed", runRequest="1")
        becomes(app.health, "Healthy")


def test_a_later_wave_waits_for_the_job(app, team):
    jobs, wave = team.namespace, {"argocd.argoproj.io/sync-wave": "1"}
    later = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "later", "annotations": wave}}
    team.commit(resource(jobs, "a", team.spec(jobs)), later)
    app.argocd.kubectl("apply", "-f-", document=app.document)
    with team.operator():
        starts(jobs, "a")
        stays(lambda: jobs.call("GET", "configmaps/later"), None, 10)
        finish(jobs, "a", 1)
        eventually(lambda: jobs.call("GET", "configmaps/later"), 120)


def test_pruning_takes_the_children_and_leaves_the_output(app, team, jobs):
    kept, done, running = (
        resource(jobs, name, team.spec(jobs, name)) for name in ("kept", "done", "running")
    )
    with team.operator():
        app.push(kept, done, running)
        finish(jobs, "done", 1)
        starts(jobs, "running")
        remains = starts(jobs, "kept")["metadata"]["name"]
        app.push(kept)
        becomes(lambda: [item["metadata"]["name"] for item in jobs.items("rayjobs")], [remains])
    assert (jobs.job("done"), jobs.job("running"), problems(f"{team.bucket}/done")) == (None, None, [])


def test_the_example_jobs_are_in_sync_with_their_defaults_filled_in(app):
    app.push(*examples())
    app.refresh()
    assert [item["status"] for item in app.resources().values()] == ["Synced"] * len(examples())


@pytest.fixture
def tracking_by_label(argocd):
    """The default before Argo CD 3."""
    key = "application.resourceTrackingMethod"
    argocd.call("PATCH", "configmaps/argocd-cm", {"data": {key: "label"}})
    yield "app.kubernetes.io/instance"
    argocd.call("PATCH", "configmaps/argocd-cm", {"data": {key: None}})


def test_children_that_carry_the_tracking_label_are_not_pruned(tracking_by_label, app, team):
    jobs, label = team.namespace, {tracking_by_label: app.name}
    document = resource(jobs, "a", team.spec(jobs))
    with team.operator():
        app.push(document)
        assert label.items() <= jobs.job("a")["metadata"]["labels"].items()
        ray_job = starts(jobs, "a")
        pod = jobs.submitter_pod(ray_job)
        children = [f"rayjobs/{ray_job['metadata']['name']}", f"pods/{pod['metadata']['name']}"]
        assert all(label.items() <= child["metadata"]["labels"].items() for child in (ray_job, pod))
        # This has the same label and no owner, so its going shows that Argo CD has pruned.
        jobs.call("POST", "configmaps", {"metadata": {"name": "stray", "labels": label}})
        eventually(lambda: ("ConfigMap", "stray") in app.resources(), 120)
        app.push(document)
        becomes(lambda: jobs.call("GET", "configmaps/stray"), None)
        becomes(lambda: list(app.resources()), [("QdpEncodeJob", "a")])
        assert [jobs.call("GET", path)["metadata"]["uid"] for path in children] == [
            item["metadata"]["uid"] for item in (ray_job, pod)
        ]


@pytest.mark.parametrize("app", ["operator.yaml"], indirect=True)
def test_the_chart_syncs_and_its_crds_outlast_the_application(app, team, plane):
    shutil.copytree(CHART, team.repository / "charts/qdp-operator")
    app.document["metadata"]["finalizers"] = ["resources-finalizer.argocd.argoproj.io"]
    app.push()
    assert [kind for kind, _ in app.resources()].count("CustomResourceDefinition") == 2
    (deployment,) = get(team.namespace, "deployments")["items"]
    assert (
        deployment["spec"]["template"]["spec"]["containers"][0]["image"]
        == "registry.example.com/qdp-operator:v1"
    )
    app.argocd.kubectl("delete", "app", app.name, "--timeout=120s")
    assert get(team.namespace, "deployments")["items"] == []
    assert [crd["metadata"].get("deletionTimestamp") for crd in get(plane, "-f", CRD)["items"]] == [
        None,
        None,
    ]
