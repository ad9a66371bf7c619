"""The chart, in a real API server."""

import os
import shutil

import pytest
import yaml

from tests.deploy.installs import (
    IMAGES,
    KERNEL_ON_A_VOLUME,
    ON_A_VOLUME,
    arguments_of,
    assert_restricted,
    await_crd,
    get,
    helm,
    new_namespace,
)
from tests.rig.control_plane import CRD
from tests.rig.operator import operator_process
from tests.rig.processes import eventually, running
from tools.generate import CHART
from tools.programs import program

JOBS, KERNELS = "qdpencodejobs.qdp-encode.dev", "qdpkerneljobs.qdp-encode.dev"
#: Written out, so that the operator gains no right without a change here and in docs/security.md.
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
    "events": {"create"},
}


@pytest.fixture
def home(plane):
    """The release's namespace."""
    yield (namespace := new_namespace(plane))
    helm("uninstall", "qdp", "-n", namespace.name, "--ignore-not-found", plane=plane)
    plane.kubectl("delete", "--ignore-not-found", "-f", CRD)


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
    kubeconfig = plane.kubeconfig_for(home.name, home.kubectl("create", "token", "qdp-operator").strip())
    with operator_process(
        kubeconfig, tmp_path / "log", *arguments_of(get(home, "deployment/qdp-operator"))
    ) as up:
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


def test_the_built_in_roles_gain_jobs_but_cannot_write_a_status(plane, home, tmp_path):
    install(home)
    read = {"get", "list", "watch"}
    write = read | {"create", "update", "patch", "delete", "deletecollection"}
    command = [program("kube-controller-manager"), f"--kubeconfig={plane.kubeconfig}", "--secure-port=0"]
    command += ["--leader-elect=false", "--controllers=clusterrole-aggregation"]
    with running(command, tmp_path / "log", env={"HOME": str(tmp_path), "PATH": os.defpath}):
        for role, verbs in {"view": read, "edit": write, "admin": write}.items():
            home.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")

            def granted(role=role, verbs=verbs):
                held = rights(home, role)
                return all(
                    (held.get(kind), held.get(f"{kind}/status")) == (verbs, read) for kind in (JOBS, KERNELS)
                )

            eventually(granted)
