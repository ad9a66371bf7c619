"""What the chart makes of its values. No cluster is needed."""

import json
import shutil
import tomllib

import pytest
import yaml

from qdp.spec.storage import ENDPOINT_PATTERN
from qdp_operator.settings import Settings, parse_settings
from tests.deploy.installs import (
    IMAGES,
    MANIFESTS,
    STRICT,
    HelmError,
    arguments_of,
    by_kind,
    container_of,
    helm,
    mounted_policy,
    objects,
    pod_of,
    rendered,
)
from tests.rig.jobs import ROOT
from tools.generate import CHART


def test_the_chart_agrees_with_the_operator():
    deployment = rendered(IMAGES)["Deployment"]
    assert parse_settings(arguments_of(deployment)) == Settings(image="example.invalid/qdp-worker:v7")
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert container["image"] == f"example.invalid:5000/qdp-operator:{version}"
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports == {"metrics": Settings.metrics_port, "health": Settings.health_port}
    storage = json.loads((CHART / "values.schema.json").read_text())["properties"]["storage"]
    assert storage["properties"]["allowedEndpoints"]["items"]["pattern"] == ENDPOINT_PATTERN


def test_every_setting_reaches_the_operator():
    endpoints = ["http://minio.minio:9000", "https://[fd00::1]:9000/"]
    values = {
        "watchNamespaces": ["a", "123"],
        "storage": {"allowedEndpoints": endpoints},
        "kuberay": {"namespace": "ray", "proxySources": ["10.0.0.0/28", "kube-system"]},
        "rayVersion": "2.62.1",
        "pollSeconds": 0.5,
        "heartbeatSeconds": 2_000_000,
        "retrySeconds": 3,
    }
    assert parse_settings(arguments_of(rendered(IMAGES | values)["Deployment"])) == Settings(
        image="example.invalid/qdp-worker:v7",
        namespaces=["a", "123"],
        allowed_endpoints=endpoints,
        kuberay_namespace="ray",
        kuberay_proxy_sources=["10.0.0.0/28", "kube-system"],
        ray_version="2.62.1",
        poll_seconds=0.5,
        heartbeat_seconds=2_000_000,
        retry_seconds=3,
    )


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"image": {"repository": "example.invalid/qdp-operator:v1"}}, "/image/repository"),
        ({"image": {"repository": "a", "tag": 1.1}}, "/image/tag"),
        ({"image": {"repository": "a", "pullPolicy": "never"}}, "/image/pullPolicy"),
        ({"replicas": 2}, "replicas"),
        ({"storage": {"allowedEndpoint": []}}, "allowedEndpoint"),
        ({"storage": {"allowedEndpoints": ["minio:9000"]}}, "/storage/allowedEndpoints/0"),
        ({"watchNamespaces": [""]}, "/watchNamespaces/0"),
        ({"watchNamespaces": ["team-*"]}, "/watchNamespaces/0"),
        ({"watchNamespaces": ["a", "a"]}, "/watchNamespaces"),
        ({"kuberay": {"proxySources": ["10.0.0.1"]}}, "/kuberay/proxySources/0"),
        ({"pollSeconds": 0}, "/pollSeconds"),
        ({"pollSeconds": None}, "pollSeconds"),
        ({"imagePullSecrets": ["name"]}, "/imagePullSecrets/0"),
        ({"replicaCount": 1.5}, "/replicaCount"),
        ({"logLevel": "verbose"}, "/logLevel"),
        ({"fullnameOverride": "a" * 56}, "/fullnameOverride"),
        ({"proxy": {"httpsProxy": "https://proxy.example.com"}}, "/proxy/httpsProxy"),
        ({"proxy": {"httpProxy": "http://user:word@proxy.example.com"}}, "/proxy/httpProxy"),
        ({"policy": {"image": []}}, "/policy.*image"),
        ({"policy": {"endpoints": ["https://*.example.com"]}}, "/policy/endpoints/0"),
        ({"policy": {"namespaces": {"team-*": {}}}}, "team-"),
        ({"policy": {"namespaces": {"a": {"images": "*"}}}}, "/policy/namespaces/a/images"),
        ({"watchNamespaceSelector": {"team": "a"}}, "/watchNamespaceSelector"),
        ({"watchNamespaceSelector": {"matchLabels": {"a": "b,c"}}}, "/matchLabels/a"),
        ({"watchNamespaceSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "values"),
    ],
)
def test_bad_values_are_refused(values, named):
    with pytest.raises(HelmError, match=f"(?s)schema.*{named}"):
        rendered(IMAGES | values)


def test_the_service_monitor_leads_to_the_metrics_port():
    assert "ServiceMonitor" not in rendered(IMAGES)
    made = rendered(IMAGES | {"serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}}})
    monitor, service, pod = made["ServiceMonitor"], made["Service"], made["Deployment"]["spec"]["template"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    (endpoint,), (port,) = monitor["spec"]["endpoints"], service["spec"]["ports"]
    assert endpoint["port"] == port["name"]
    target = {"name": port["targetPort"], "containerPort": Settings.metrics_port}
    assert target in pod["spec"]["containers"][0]["ports"]


def test_the_gitops_examples_give_the_chart_valid_values():
    source = by_kind((MANIFESTS / "argocd/operator.yaml").read_text())["Application"]["spec"]["source"]
    release = by_kind((MANIFESTS / "flux/operator.yaml").read_text())["HelmRelease"]["spec"]
    assert ROOT / source["path"] == ROOT / release["chart"]["spec"]["chart"] == CHART
    assert rendered(yaml.safe_load(source["helm"]["values"])) == rendered(release["values"])


def test_extras_add_to_the_pods_own():
    values = {
        "extraArgs": ["--store-seconds", "20"],
        "extraEnv": [{"name": "SSL_CERT_FILE", "value": "/etc/store-ca/ca.crt"}],
        "extraEnvFrom": [{"secretRef": {"name": "proxy"}}],
        "extraVolumes": [{"name": "store-ca", "configMap": {"name": "store-ca"}}],
        "extraVolumeMounts": [{"name": "store-ca", "mountPath": "/etc/store-ca"}],
    }
    deployment = rendered(IMAGES | values)["Deployment"]
    container = container_of(deployment)
    assert parse_settings(arguments_of(deployment)).store_seconds == 20
    assert [variable["name"] for variable in container["env"]] == ["WORKER_IMAGE", "SSL_CERT_FILE"]
    assert container["envFrom"] == values["extraEnvFrom"]
    for volumes in (pod_of(deployment)["volumes"], container["volumeMounts"]):
        assert [volume["name"] for volume in volumes] == ["tmp", "store-ca"]


def test_lint_passes_bare_and_with_each_file_of_values():
    files = sorted(CHART.glob("ci/*-values.yaml"))
    assert files
    helm("lint", "--strict", CHART)
    for path in files:
        helm("lint", "--strict", CHART, "--values", path)
        # Lint only warns of a missing value.
        helm("template", CHART, "--values", path)
    helm("lint", "--strict", CHART, "--values", STRICT, "--values", files[0])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {}}, "Set image.repository"),
        ({"workerImage": {}}, "Set workerImage.repository"),
        ({"image": {}, "global": {"imageRegistry": "example.com"}}, "Set image.repository"),
        ({"serviceAccount": {"create": False}}, "Set serviceAccount.name"),
        ({"enabled": False}, "condition: qdp-operator.enabled"),
        ({"watchNamespaces": ["a"], "watchNamespaceSelector": {"matchLabels": {"a": "b"}}}, "but not both"),
    ],
)
def test_a_missing_or_conflicting_value_is_named(values, message):
    with pytest.raises(HelmError, match=message):
        rendered(IMAGES | values)


def test_it_is_a_subchart_that_can_be_switched_off_and_aliased(tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/qdp-operator")
    own = {"name": "qdp-operator", "version": "*"}
    dependencies = [
        own | {"condition": "qdp-operator.enabled"},
        own | {"alias": "second", "condition": "second.enabled"},
    ]
    parent = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": dependencies}
    (tmp_path / "Chart.yaml").write_text(json.dumps(parent))

    def deployments(first, second):
        shared = {"imageRegistry": "example.com", "domain": "example.com", "mesh": {"enabled": True}}
        made = objects({"global": shared, "qdp-operator": first, "second": second}, chart=tmp_path)
        names = [(item["kind"], item["metadata"]["name"]) for item in made]
        assert len(set(names)) == len(names)
        found = [item for item in made if item["kind"] == "Deployment"]
        assert all(container_of(item)["image"].startswith("example.com/qdp-operator:") for item in found)
        return {
            item["metadata"]["name"]: item["spec"]["selector"]["matchLabels"]["app.kubernetes.io/name"]
            for item in found
        }

    off, other = {"enabled": False}, IMAGES | {"nameOverride": "other", "crd": {"install": False}}
    assert deployments(off, off) == {}
    assert deployments(off, IMAGES | {"enabled": True}) == {"qdp-operator": "qdp-operator"}
    assert deployments(IMAGES, other) == {"qdp-operator": "qdp-operator", "qdp-other": "other"}


@pytest.mark.parametrize(
    ("repository", "path"),
    [
        ("qdp", "qdp"),
        ("team/qdp.v2", "team/qdp.v2"),
        ("registry.example.com/team/qdp", "team/qdp"),
        ("registry:5000/qdp", "qdp"),
        ("localhost/qdp", "qdp"),
    ],
)
def test_the_global_registry_serves_both_images(repository, path):
    image = {"repository": repository, "tag": "v1"}
    values = {"image": image, "workerImage": image, "global": {"imageRegistry": "example.com/mirror/"}}
    deployment = rendered(values)["Deployment"]
    worker = parse_settings(arguments_of(deployment)).image
    assert container_of(deployment)["image"] == worker == f"example.com/mirror/{path}:v1"


def test_global_pull_secrets_come_in_either_shape_and_are_listed_once():
    own = [{"name": "b"}, {"name": "c"}]
    values = {"global": {"imagePullSecrets": ["a", {"name": "b"}]}, "imagePullSecrets": own}
    assert pod_of(rendered(IMAGES | values)["Deployment"])["imagePullSecrets"] == [{"name": "a"}, *own]


def test_no_label_or_annotation_replaces_the_charts_own():
    taken = {"app.kubernetes.io/name": "taken"}
    values = {
        "commonLabels": taken | {"team": "a", "tier": "common"},
        "podLabels": taken | {"tier": "pod"},
        "podAnnotations": {"qdp-encode.dev/worker-image": "taken", "note": "true"},
    }
    made = objects(IMAGES | values, "--values", CHART / "ci/platform-values.yaml")
    (template,) = [item["spec"]["template"] for item in made if item["kind"] == "Deployment"]
    common = {"app.kubernetes.io/name": "qdp-operator", "team": "a", "tier": "common"}
    assert [item["kind"] for item in made if not common.items() <= item["metadata"]["labels"].items()] == []
    assert (common | {"tier": "pod"}).items() <= template["metadata"]["labels"].items()
    annotations = template["metadata"]["annotations"]
    assert annotations["qdp-encode.dev/worker-image"].endswith("/qdp-worker:v7")
    assert annotations["note"] == "true"


def test_security_contexts_are_merged_over_the_charts():
    values = {"podSecurityContext": {"fsGroup": 5}, "securityContext": {"readOnlyRootFilesystem": False}}
    plain, changed = (rendered(IMAGES | more)["Deployment"] for more in ({}, values))
    for part, value in ((pod_of, "podSecurityContext"), (container_of, "securityContext")):
        assert part(changed)["securityContext"] == part(plain)["securityContext"] | values[value]


@pytest.mark.parametrize("count", [0, 1])
def test_fewer_than_two_replicas_need_no_lease(count):
    made = rendered(IMAGES | {"replicaCount": count})
    assert made["Deployment"]["spec"]["replicas"] == count
    assert not {"Role", "PodDisruptionBudget"} & made.keys()
    assert "topologySpreadConstraints" not in pod_of(made["Deployment"])
    assert parse_settings(arguments_of(made["Deployment"])) == Settings(image="example.invalid/qdp-worker:v7")


def test_listed_spread_replaces_the_default_and_gains_the_selector():
    zones = {"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule"}
    others = zones | {"topologyKey": "rack", "labelSelector": {"matchLabels": {"a": "b"}}}
    values = {"replicaCount": 2, "topologySpreadConstraints": [zones, others]}
    deployment = rendered(IMAGES | values)["Deployment"]
    ours = zones | {"labelSelector": deployment["spec"]["selector"]}
    assert pod_of(deployment)["topologySpreadConstraints"] == [ours, others]


DIRECT = "$(KUBERNETES_SERVICE_HOST),.svc,.cluster.local"
PROXY = "http://proxy.example.com:3128"


@pytest.mark.parametrize(
    ("proxy", "variables"),
    [
        ({"httpProxy": PROXY}, {"HTTP_PROXY": PROXY, "NO_PROXY": DIRECT}),
        ({"httpsProxy": PROXY, "noProxy": "a,b"}, {"HTTPS_PROXY": PROXY, "NO_PROXY": f"a,b,{DIRECT}"}),
        ({"noProxy": "a"}, {"NO_PROXY": f"a,{DIRECT}"}),
    ],
)
def test_a_proxy_is_never_used_for_the_cluster(proxy, variables):
    container = container_of(rendered(IMAGES | {"proxy": proxy})["Deployment"])
    assert {variable["name"]: variable["value"] for variable in container["env"][1:]} == variables
    assert ("--use-proxy" in container["args"]) == (PROXY in variables.values())


def test_the_policy_keeps_its_empty_lists_and_a_change_restarts_the_pod():
    policy = {
        "images": [],
        "secrets": ["*"],
        "autoscaling": False,
        "namespaces": {
            "123": {"serviceAccounts": [], "endpoints": ["aws", "http://minio.minio:9000"]},
            "b": {},
        },
    }
    checksums = set()
    for one in (policy, policy | {"images": ["a"]}, {"images": []}):
        made = rendered(IMAGES | {"policy": one})
        assert yaml.safe_load(mounted_policy(made["Deployment"], made["ConfigMap"])) == one
        checksums.add(made["Deployment"]["spec"]["template"]["metadata"]["annotations"]["checksum/policy"])
    assert len(checksums) == 3


def test_the_roles_for_namespace_admins_give_users_what_the_charts_do():
    def aggregated(documents):
        return {
            label: item["rules"]
            for item in documents
            for label in item["metadata"].get("labels", ())
            if "/aggregate-to-" in label
        }

    shipped = aggregated(yaml.safe_load_all((MANIFESTS / "rbac/namespace-admins.yaml").read_text()))
    assert len(shipped) == 3
    assert shipped == aggregated(objects(IMAGES))


def test_the_schema_names_every_value():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    assert values.keys() == json.loads((CHART / "values.schema.json").read_text())["properties"].keys()
