"""The chart, in a real API server."""

import os
import shutil

import pytest
import yaml

from tests.deploy.installs import (
    IMAGES,
    KERNEL_ON_A_VOLUME,
    MANIFESTS,
    ON_A_VOLUME,
    STRICT,
    HelmError,
    arguments_of,
    assert_restricted,
    await_crd,
    container_of,
    get,
    helm,
    mounted_policy,
    new_namespace,
    pod_of,
)
from tests.rig.control_plane import CRD
from tests.rig.jobs import ROOT
from tests.rig.operator import operator_process
from tests.rig.processes import eventually, running
from tools.generate import CHART
from tools.programs import program

JOBS, KERNELS = "qdpencodejobs.qdp-encode.dev", "qdpkerneljobs.qdp-encode.dev"
FOR_ADMINS = MANIFESTS / "rbac/namespace-admins.yaml"
#: Written out, so that the operator gains no right without a change here and in docs/operating.md#security.
RIGHTS = {
    JOBS: {"get", "list", "watch"},
    f"{JOBS}/status": {"update"},
    KERNELS: {"get", "list", "watch"},
    f"{KERNELS}/status": {"update"},
    "rayjobs.ray.io": {"get", "list", "watch", "create", "delete"},
    "networkpolicies.networking.k8s.io": {"get", "create"},
    "pods": {"list", "watch"},
    "pods/log": {"get"},
    "secrets": {"get"},
    "configmaps": {"get"},
    "events": {"create"},
}


@pytest.fixture
def home(plane):
    """The release's namespace."""
    yield (namespace := new_namespace(plane))
    helm("uninstall", "qdp", "-n", namespace.name, "--ignore-not-found", plane=plane)
    plane.kubectl("delete", "--ignore-not-found", "-f", CRD, "-f", FOR_ADMINS)


@pytest.fixture(scope="module")
def built_in_roles(plane, tmp_path_factory):
    """The roles admin, edit and view are empty until this controller fills them."""
    folder = tmp_path_factory.mktemp("aggregation")
    command = [program("kube-controller-manager"), f"--kubeconfig={plane.kubeconfig}", "--secure-port=0"]
    command += ["--leader-elect=false", "--controllers=clusterrole-aggregation"]
    with running(command, folder / "log", env={"HOME": str(folder), "PATH": os.defpath}):
        yield


def install(home, chart=CHART, verb="install", **values):
    notes = helm(verb, "qdp", chart, "-n", home.name, values=IMAGES | values, plane=home.plane)
    await_crd(home.plane, chart / "files/crd.yaml")
    return notes


def rights(namespace, user):
    """The verbs for each resource, less those that everyone has for asking about themselves."""
    lines = namespace.kubectl("auth", "can-i", "--list", "--no-headers", f"--as={user}").splitlines()
    return {
        line.split()[0]: set(line.rpartition("[")[2].strip("] ").split())
        for line in lines
        if not line.startswith((" ", "selfsubject"))
    }


def account(home):
    return f"system:serviceaccount:{home.name}:qdp-operator"


def operator_of(home, log, name="qdp-operator"):
    """The operator with the Deployment's account and arguments, and its policy in a file here."""
    deployment = get(home, "deployment", name)
    token = home.kubectl("create", "token", pod_of(deployment)["serviceAccountName"]).strip()
    arguments = arguments_of(deployment)
    for place, argument in enumerate(arguments):
        if argument.startswith("--policy-file="):
            path = log.with_suffix(".yaml")
            path.write_text(mounted_policy(deployment, get(home, "configmap", f"{name}-policy")))
            arguments[place] = f"--policy-file={path}"
    return operator_process(home.plane.kubeconfig_for(log.name + home.name, token), log, *arguments)


def test_install_upgrade_and_uninstall(plane, home, tmp_path):
    # An earlier release, which has no kernel jobs, and whose one CRD lacks a field.
    earlier = shutil.copytree(CHART, tmp_path / "earlier")
    crd = next(yaml.safe_load_all(CRD.read_text()))
    spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    del spec["properties"]["suspend"]
    (earlier / "files/crd.yaml").write_text(yaml.safe_dump(crd))

    def fields():
        (version,) = get(plane, "crd", JOBS)["spec"]["versions"]
        return version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]

    notes = install(home, earlier)
    assert "watches all namespaces" in notes
    assert "KubeRay is not installed" not in notes
    assert "suspend" not in fields()
    uid = home.submit("a", ON_A_VOLUME)["metadata"]["uid"]

    placement = {
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "affinity": {"nodeAffinity": {}},
        "priorityClassName": "system-cluster-critical",
        "imagePullSecrets": [{"name": "registry"}],
    }
    install(home, verb="upgrade", **placement)
    assert "suspend" in fields()
    kernel_uid = home.kernels.submit("a", KERNEL_ON_A_VOLUME)["metadata"]["uid"]
    deployment = get(home, "deployment/qdp-operator")
    assert (deployment["spec"]["replicas"], deployment["spec"]["strategy"]) == (1, {"type": "Recreate"})
    assert placement.items() <= deployment["spec"]["template"]["spec"].items()
    assert_restricted(home, deployment)

    helm("uninstall", "qdp", "-n", home.name, plane=plane)
    kinds = "deployments,services,serviceaccounts,clusterroles,clusterrolebindings"
    assert get(home, kinds, "-l", "app.kubernetes.io/name=qdp-operator")["items"] == []
    assert all("deletionTimestamp" not in get(plane, "crd", name)["metadata"] for name in (JOBS, KERNELS))
    # A new install takes the CRDs back, with their jobs.
    install(home)
    assert [job["metadata"]["uid"] for job in get(home, "qej/a", "qkj/a")["items"]] == [uid, kernel_uid]


def test_listed_namespaces_give_no_rights_elsewhere(plane, home):
    first, second = new_namespace(plane), new_namespace(plane)
    install(home, watchNamespaces=[first.name, second.name])
    assert [rights(namespace, account(home)) for namespace in (first, second, home)] == [RIGHTS, RIGHTS, {}]
    install(home, verb="upgrade", watchNamespaces=[first.name])
    eventually(lambda: rights(second, account(home)) == {})
    assert rights(first, account(home)) == RIGHTS


def test_helm_finds_the_namespace_of_kuberay(plane, home):
    def flags():
        return [flag for flag in arguments_of(get(home, "deployment/qdp-operator")) if "kuberay" in flag]

    assert "Set kuberay.namespace" in install(home)
    assert flags() == []
    binding = ("clusterrolebinding", "kuberay-operator")
    plane.kubectl(
        "create", *binding, "--clusterrole=kuberay-operator", "--serviceaccount=ray:kuberay-operator"
    )
    install(home, verb="upgrade")
    assert flags() == ["--kuberay-namespace=ray"]
    install(home, verb="upgrade", kuberay={"namespace": "named"})
    assert flags() == ["--kuberay-namespace=named"]
    plane.kubectl("delete", *binding)


def test_the_operator_runs_in_all_namespaces_with_the_charts_rights_and_arguments(plane, home, tmp_path):
    install(home)
    assert rights(home, account(home)) == RIGHTS
    with operator_of(home, tmp_path / "log") as up:
        for namespace in (home, new_namespace(plane)):
            namespace.submit("a", ON_A_VOLUME)
            namespace.reaches("a", "Starting", image="example.invalid/qdp-worker:v7")
            namespace.ray_job("a")
            assert len(namespace.items("networkpolicies")) == 1
            eventually(lambda namespace=namespace: namespace.items("events"))
        home.kernels.submit("a", KERNEL_ON_A_VOLUME)
        home.kernels.ray_job("a")
        assert "queue_depth" in up.page("healthz")
    errors = [line for line in up.log.read_text().splitlines() if '"severity": "error"' in line]
    # For a moment after a CRD is made, the API server answers 429, and Kopf logs that it tries again.
    assert [line for line in errors if "status=429" not in line] == []
    assert "forbidden" not in up.log.read_text().lower()


def test_the_built_in_roles_gain_jobs_but_cannot_write_a_status(home, built_in_roles):
    install(home)
    read = {"get", "list", "watch"}
    write = read | {"create", "update", "patch", "delete", "deletecollection"}
    for role, verbs in {"view": read, "edit": write, "admin": write}.items():
        home.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")

        def granted(role=role, verbs=verbs):
            held = rights(home, role)
            return all(
                (held.get(kind), held.get(f"{kind}/status")) == (verbs, read) for kind in (JOBS, KERNELS)
            )

        eventually(granted)


def test_a_namespaces_admin_installs_it_after_one_step_by_the_clusters(plane, home, built_in_roles, tmp_path):
    def as_admin(*arguments, values=None):
        return helm(*arguments, "-n", home.name, "--kube-as-user=alice", values=values, plane=plane)

    def install_as_admin(**more):
        own = {
            "watchNamespaces": [home.name],
            "crd": {"install": False},
            "rbac": {"aggregateClusterRoles": False},
        }
        return as_admin("upgrade", "--install", "qdp", CHART, values=IMAGES | own | more)

    plane.install(CRD)
    plane.kubectl("apply", "-f", FOR_ADMINS)
    home.kubectl("create", "rolebinding", "alice", "--clusterrole=admin", "--user=alice")
    eventually(lambda: {JOBS, "secrets", "pods/log"} <= rights(home, "alice").keys())
    with pytest.raises(HelmError, match="attempting to grant RBAC permissions not currently held"):
        install_as_admin()

    home.kubectl("create", "rolebinding", "qdp-installer", "--clusterrole=qdp-installer", "--user=alice")
    assert "Set kuberay.namespace" in install_as_admin()
    assert rights(home, account(home)) == RIGHTS
    install_as_admin(replicaCount=2, policy={"images": []})
    assert rights(new_namespace(plane), "alice") == {}
    with operator_of(home, tmp_path / "log") as up:
        job = {"apiVersion": "qdp-encode.dev/v1alpha1", "kind": "QdpEncodeJob", "metadata": {"name": "a"}}
        home.kubectl("create", "--as=alice", "-f-", document=job | {"spec": ON_A_VOLUME})
        home.ray_job("a")
    assert "forbidden" not in up.log.read_text().lower()
    as_admin("uninstall", "qdp")
    assert rights(home, account(home)) == {}


def test_a_label_chooses_the_namespaces(plane, home, tmp_path):
    selector = {
        "matchLabels": {"example.com/qdp": "on"},
        "matchExpressions": [
            {"key": "tier", "operator": "In", "values": ["gold", "silver"]},
            {"key": "stage", "operator": "NotIn", "values": ["retired"]},
            {"key": "owner", "operator": "Exists"},
            {"key": "frozen", "operator": "DoesNotExist"},
        ],
    }
    text = "example.com/qdp=on,tier in (gold,silver),stage notin (retired),owner,!frozen"
    assert f"namespaces that match {text}." in install(home, watchNamespaceSelector=selector, pollSeconds=1)
    assert rights(home, account(home)) == RIGHTS | {"namespaces": {"list"}}
    chosen, frozen = new_namespace(plane), new_namespace(plane)
    plane.kubectl(
        "label", "namespace", chosen.name, frozen.name, "example.com/qdp=on", "tier=gold", "owner=a"
    )
    plane.kubectl("label", "namespace", frozen.name, "frozen=yes")
    with operator_of(home, tmp_path / "log") as up:
        for namespace in (frozen, chosen):
            namespace.submit("a", ON_A_VOLUME)
        chosen.ray_job("a")
        assert frozen.items("rayjobs") == []
        plane.kubectl("label", "namespace", frozen.name, "frozen-")
        frozen.ray_job("a")
        plane.kubectl("label", "namespace", chosen.name, "owner-")
        eventually(lambda: chosen.name not in up.page("metrics"))
        assert frozen.name in up.page("metrics")
    assert "forbidden" not in up.log.read_text().lower()


def test_two_replicas_share_one_lease_and_no_other(plane, home, tmp_path):
    jobs = new_namespace(plane)
    install(home, replicaCount=2, watchNamespaces=[jobs.name], fullnameOverride="encoder")
    deployment, budget = get(home, "deployment/encoder", "poddisruptionbudget/encoder")["items"]
    assert (deployment["spec"]["replicas"], deployment["spec"]["strategy"]) == (2, {"type": "Recreate"})
    (spread,) = pod_of(deployment)["topologySpreadConstraints"]
    assert spread["whenUnsatisfiable"] == "ScheduleAnyway"
    assert spread["labelSelector"] == budget["spec"]["selector"] == deployment["spec"]["selector"]
    user = f"--as=system:serviceaccount:{home.name}:encoder"
    for namespace, name, allowed in ((home, "encoder", True), (home, "other", None), (jobs, "encoder", None)):
        assert (
            plane.answers("auth", "can-i", "update", f"leases/{name}", "-n", namespace.name, user) is allowed
        )

    def holder():
        return [lease["spec"].get("holderIdentity") for lease in get(home, "leases")["items"]]

    with operator_of(home, tmp_path / "first", "encoder") as first:
        jobs.submit("a", ON_A_VOLUME)
        jobs.ray_job("a")
        (leader,) = holder()
        with operator_of(home, tmp_path / "second", "encoder") as second:
            jobs.submit("meanwhile", ON_A_VOLUME)
            jobs.ray_job("meanwhile")
            pages = first.page("metrics"), second.page("metrics")
            assert [("\nqdp_operator_active 1" in page, "meanwhile" in page) for page in pages] == [
                (1, 1),
                (0, 0),
            ]
            assert holder() == [leader]
            first.process.terminate()
            first.process.wait(60)
            jobs.submit("b", ON_A_VOLUME)
            jobs.ray_job("b")
            assert holder() not in ([leader], [None])
            eventually(lambda: "meanwhile" in second.page("metrics"))
    assert len(jobs.items("rayjobs")) == 3
    assert "forbidden" not in (first.log.read_text() + second.log.read_text()).lower()


def test_an_account_and_rights_of_ones_own(plane, home):
    def made(kinds):
        found = get(home, kinds, "-l", "app.kubernetes.io/instance=qdp")["items"]
        return [item["metadata"]["name"] for item in found]

    own, roles = {"create": False, "name": "own"}, "roles,rolebindings,clusterroles,clusterrolebindings"
    install(home, serviceAccount=own, rbac={"aggregateClusterRoles": False})
    assert pod_of(get(home, "deployment/qdp-operator"))["serviceAccountName"] == "own"
    assert rights(home, f"system:serviceaccount:{home.name}:own") == RIGHTS
    assert (made("serviceaccounts"), made(roles)) == ([], ["qdp-operator", "qdp-operator"])
    install(home, verb="upgrade", rbac={"create": False}, replicaCount=2)
    assert (made("serviceaccounts"), made(roles)) == (["qdp-operator"], [])


def test_a_platforms_values_with_the_strict_policy(home, tmp_path):
    values = yaml.safe_load((CHART / "ci/platform-values.yaml").read_text())
    values |= yaml.safe_load(STRICT.read_text()) | {"watchNamespaceSelector": {}}
    # This cluster has no Prometheus Operator.
    del values["serviceMonitor"], values["prometheusRule"]
    values["serviceAccount"]["labels"] = {"identity": "used"}
    install(home, **values)
    deployment, made = get(home, "deployment/encoder", "serviceaccount/encoder-account")["items"]
    assert_restricted(home, deployment)
    assert made["metadata"]["labels"]["identity"] == "used"
    assert made["metadata"]["annotations"]["example.com/owner"] == "platform"
    assert {"--log-level=warning", "--use-proxy"} <= set(container_of(deployment)["args"])
    with operator_of(home, tmp_path / "log", "encoder") as up:
        home.submit("refused", ON_A_VOLUME | {"image": "example.com/own:v1"})
        home.submit("a", ON_A_VOLUME)
        home.ray_job("a")
        assert home.status("a")["image"].startswith("mirror.example.com/qdp-worker:")
        eventually(lambda: "example.com/own:v1" in home.job("refused").get("status", {}).get("message", ""))
        assert len(home.items("rayjobs")) == 1
    assert '"severity": "info"' not in up.log.read_text()


def test_an_upgrade_that_reuses_the_first_releases_values(plane, home):
    """Helm then ignores today's values.yaml, so every later value is absent."""
    released = ROOT / "tests/data/release-0.1.0/qdp-operator-0.1.0.tgz"
    values = IMAGES | {
        "image": {"repository": "example.invalid/qdp-operator", "tag": "v7"},
        "imagePullSecrets": [{"name": "registry"}],
        "storage": {"allowedEndpoints": ["http://minio.minio:9000"]},
        "extraEnv": [{"name": "A", "value": "b"}],
        "global": {"domain": "example.com"},
    }
    helm("install", "qdp", released, "-n", home.name, values=values, plane=plane)
    before = get(home, "deployment/qdp-operator")
    upgrade = ("upgrade", "qdp", CHART, "-n", home.name, "--reuse-values")
    helm(*upgrade, plane=plane)
    assert "replicaCount" not in helm("get", "values", "--all", "qdp", "-n", home.name, plane=plane)
    after = get(home, "deployment/qdp-operator")
    after["spec"]["template"]["metadata"]["labels"]["app.kubernetes.io/version"] = "0.1.0"
    assert after["spec"] == before["spec"]
    assert rights(home, account(home)) == RIGHTS
    assert get(plane, "clusterrole/qdp-operator-edit")["rules"][0]["resources"][-1] == "qdpkerneljobs"

    # A section that is given in part gets the defaults of its other keys.
    parts = "serviceAccount.labels.a=b,rbac.aggregateClusterRoles=false,proxy.noProxy=a,replicaCount=2"
    helm(*upgrade, "--set", parts, plane=plane)
    assert get(home, "serviceaccount/qdp-operator")["metadata"]["labels"]["a"] == "b"
    assert RIGHTS.items() < rights(home, account(home)).items()
