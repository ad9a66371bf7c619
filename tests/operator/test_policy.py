"""The administrator's policy."""

from dataclasses import replace

import pytest
import yaml

from qdp_operator.decide import decide, question
from qdp_operator.policy import Policy
from qdp_operator.settings import parse_settings
from qdp_operator.status import Status
from qdp_operator.world import RayJob, StoreView, World
from tests.operator.test_pod_templates import SIDE, main, volume
from tests.operator.worlds import JOB, NOW, SETTINGS, job_spec, kernel_spec
from tests.rig.operator import IMAGE, Namespace, operator
from tools.generate import CHART

STRICT = yaml.safe_load((CHART / "values-strict.yaml").read_text())["policy"]
NOTHING = Policy.parse(STRICT | {"secrets": [], "configMaps": [], "volumeClaims": []})
ELSEWHERE = {"name": "AWS_ENDPOINT_URL", "value": "http://a"}
TOKEN = volume("a", projected={"sources": [{"serviceAccountToken": {"path": "token"}}]})


def template(part):
    return {"podTemplate": {"spec": part}}


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        (
            {"serviceAccountName": "admin"},
            "spec.serviceAccountName: the service account 'admin' is not among",
        ),
        (
            {"head": template({"serviceAccountName": "admin"})},
            "spec.head.podTemplate.spec.serviceAccountName",
        ),
        ({"image": "mine"}, "spec.image: the image 'mine' is not among its images (none)."),
        (template({"initContainers": [SIDE]}), "spec.podTemplate.spec.initContainers[0].image"),
        ({"workers": [{"name": "a", "priorityClassName": "high"}]}, "spec.workers[0].priorityClassName"),
        (template({"priorityClassName": "high"}), "spec.podTemplate.spec.priorityClassName"),
        ({"queueName": "a", "queuePriorityClass": "high"}, "spec.queuePriorityClass"),
        ({"head": {"labels": {"kueue.x-k8s.io/priority-class": "high"}}}, "spec.head.labels"),
        ({"storage": {"secretName": "a"}}, "spec.storage.secretName: the Secret 'a'"),
        ({"imagePullSecrets": ["a"]}, "spec.imagePullSecrets[0]"),
        (template(main(envFrom=[{"secretRef": {"name": "a"}}])), "containers[0].envFrom[0]: the Secret 'a'"),
        ({"storage": {"caConfigMap": {"name": "a"}}}, "spec.storage.caConfigMap: the ConfigMap 'a'"),
        (template(volume("a", configMap={"name": "a", "optional": True})), "volumes[0]: the ConfigMap 'a'"),
        ({"volumes": [{"claimName": "a", "mountPath": "/a"}]}, "spec.volumes[0].claimName"),
        (template(volume("a", persistentVolumeClaim={"claimName": "a"})), "the volume claim 'a'"),
        (template(volume("a", csi={"driver": "a"})), "the CSI driver 'a' is not among its csiDrivers"),
        ({"storage": {"endpoint": "http://a/"}}, "the endpoint 'http://a' is not among its endpoints (aws)"),
        ({"head": {"env": [ELSEWHERE]}}, "spec.head.env[0]: the endpoint 'http://a'"),
        (template(main(env=[ELSEWHERE])), "containers[0].env[0]: the endpoint 'http://a'"),
        ({"workers": [{"name": "a", "minReplicas": 0}]}, "minReplicas: autoscaling is not allowed."),
    ],
)
def test_each_way_to_name_something_is_held_to_the_policy(fields, fault):
    for spec in (job_spec(**fields), kernel_spec(**fields)):
        assert fault in NOTHING.denial("team", spec, "default")
        assert Policy(csi_drivers=["a"]).denial("team", spec, "default") is None


def test_what_a_job_gets_by_naming_nothing():
    assert NOTHING.denial("team", job_spec(image="default"), "default") is None
    others = Policy.parse({"serviceAccounts": ["jobs"], "endpoints": ["http://a/"]})
    denial = others.denial("team", job_spec(), "default")
    assert ("the service account 'default'" in denial, "the endpoint 'aws'" in denial) == (True, True)

    account = template({"serviceAccountName": "jobs"})
    on_a_volume = {"input": {"uri": "/a/in"}, "output": {"uri": "/a/out"}, "head": account}
    assert "'default'" in others.denial(
        "team", job_spec(**on_a_volume), "default"
    )  # The workers still have it.
    on_a_volume["workers"] = [{"name": "a", **account}]
    assert others.denial("team", job_spec(**on_a_volume), "default") is None
    for endpoint, is_denied in (("http://a", False), ("http://b", True)):
        source = {"uri": "s3://data/in", "storage": {"endpoint": endpoint}}
        assert (
            bool(others.denial("team", job_spec(**on_a_volume | {"input": source}), "default")) == is_denied
        )


@pytest.mark.parametrize("part", [TOKEN, {"automountServiceAccountToken": True}])
def test_a_token_needs_a_list_of_accounts(part):
    spec = job_spec(**template(part))
    assert "only where the policy lists serviceAccounts" in Policy().denial("team", spec, "default")
    assert NOTHING.denial("team", spec, "default") is None


def test_a_namespaces_key_replaces_the_general_one_and_no_other():
    rules = {"images": ["a.example.com/*"], "autoscaling": False, "priorityClasses": []}
    policy = Policy.parse(
        rules | {"namespaces": {"team": {"images": ["b.example.com/team/*:v?"]}, "bare": {}}}
    )

    def allowed(namespace, **fields):
        return policy.denial(namespace, job_spec(**fields), "default") is None

    images = ("a.example.com/x/y:v1", "a.example.com.invalid/x", "b.example.com/team/x:v1")
    assert [
        [allowed(namespace, image=image) for image in images] for namespace in ("other", "bare", "team")
    ] == [
        [True, False, False],
        [True, False, False],
        [False, False, True],
    ]
    assert not allowed("team", workers=[{"name": "a", "minReplicas": 0}])
    assert not allowed("team", head={"priorityClassName": "high"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image: []", "image: unknown field. Did you mean 'images'?"),
        ("images: a", "images: expected a list"),
        ("namespaces: {a: {endpoints: ['*']}}", "namespaces.a.endpoints[0]"),
        ("", "expected a mapping"),
        ("{", "policy.yaml"),
    ],
)
def test_a_bad_policy_stops_the_operator(text, message, tmp_path, capsys):
    (path := tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(SystemExit):
        parse_settings(["--image=a", f"--policy-file={path}"])
    assert message in capsys.readouterr().err


def test_a_new_policy_stops_a_ray_job_that_is_yet_to_be_made_and_spares_one_that_runs():
    world = World(NOW, SETTINGS, JOB, 1, job_spec(image="mine"), Status(), store=StoreView(NOW))
    first = decide(world)
    assert first.create
    world = replace(world, status=first.status, settings=replace(SETTINGS, policy=NOTHING), store=None)
    denied = decide(world)
    assert (denied.status.reason, denied.create, question(world)) == ("PolicyDenied", False, None)
    spared = decide(replace(world, ray_jobs=(RayJob(first.status.ray_job, "uid"),)))
    assert (spared.status.reason, spared.delete) == ("Starting", ())


def test_two_tenants_under_the_strict_policy(plane, namespace, spec, proxy, tmp_path):
    other = Namespace(plane, f"{namespace.name}-other")
    kubeconfig = namespace.grant()
    other.grant(account_in=namespace.name)
    own = {"endpoints": [proxy.url], "serviceAccounts": ["default", "optics-*"]}
    (file := tmp_path / "policy.yaml").write_text(
        yaml.safe_dump(STRICT | {"namespaces": {namespace.name: own}})
    )
    flags = ("--namespace", other.name, "--policy-file", file, "--poll-seconds", "1")
    with operator(namespace, kubeconfig, tmp_path / "log", *flags):
        for tenant in (namespace, other):
            tenant.secret()
        other.submit("a", spec())
        namespace.submit("a", spec(serviceAccountName="admin", image="example.invalid/mine"))
        message = other.reaches("a", "PolicyDenied", phase="Pending")["message"]
        assert f"namespace '{other.name}' denies this job. spec.storage.endpoint: " in message
        message = namespace.reaches("a", "PolicyDenied", attempt=0)["message"]
        assert "spec.image: the image 'example.invalid/mine'" in message
        assert "the service account 'admin' is not among its serviceAccounts (default, optics-*)" in message
        assert (proxy.requests, namespace.items("rayjobs"), other.items("rayjobs")) == ([], [], [])

        namespace.edit("a", serviceAccountName="optics-1", image=IMAGE)
        namespace.ray_job("a")
        assert proxy.requests  # The policy's endpoint needs no --allow-endpoint.
        namespace.edit("a", serviceAccountName="admin")
        namespace.reaches("a", "PolicyDenied", attempt=1)
    assert ("PolicyDenied", "Warning") in {
        (event["reason"], event["type"]) for event in other.items("events")
    }
