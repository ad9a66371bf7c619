"""Pod templates, MIG slices and labels. The API server's own Pod Security admission is the judge of `restricted`."""

import copy
import json
import random

import pytest
import yaml

from qdp.errors import SpecError
from qdp.spec.handover import VARIABLE
from qdp_operator import names, render
from qdp_operator.uses import What, uses
from tests.docs.pages import blocks, section
from tests.operator.test_clusters import templates
from tests.operator.worlds import JOB, SETTINGS, job_spec, kernel_spec
from tests.rig.control_plane import KubectlError

SIDE = {"name": "side", "image": "example.invalid/side"}
SPREAD = {"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
UNCONFINED = {"type": "Unconfined"}


def main(**fields):
    return {"containers": [{"name": "main", **fields}]}


def side(**fields):
    return {"containers": [SIDE | fields]}


def volume(name, **source):
    return {"volumes": [{"name": name, **source}]}


#: Each Secret, image and account has a name of its own, so that a test can tell which of them was overlooked.
ALLOWED = [
    main(env=[{"name": "A", "valueFrom": {"secretKeyRef": {"name": "secret-env", "key": "a"}}}]),
    main(envFrom=[{"secretRef": {"name": "secret-all", "optional": True}}], imagePullPolicy="Always"),
    main(securityContext={"runAsUser": 7, "capabilities": {"add": ["NET_BIND_SERVICE"], "drop": ["KILL"]}}),
    main(securityContext={"readOnlyRootFilesystem": False, "privileged": False, "runAsNonRoot": None}),
    side(envFrom=[{"secretRef": {"name": "secret-side"}}], ports=[{"containerPort": 80, "hostPort": 0}]),
    side(securityContext={"seccompProfile": {"type": "Localhost", "localhostProfile": "a.json"}}),
    {"initContainers": [{"name": "first", "image": "example.invalid/first"}]},
    {"initContainers": [SIDE | {"name": "early", "restartPolicy": "Always"}]},
    {"securityContext": {"runAsUser": 7, "fsGroup": 8, "seLinuxOptions": {"type": "container_t"}}},
    {"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_keepalive_time", "value": "60"}]}},
    {"hostNetwork": False, "hostPID": False, "schedulerName": "other", "topologySpreadConstraints": [SPREAD]},
    {"priorityClassName": "", "runtimeClassName": ""},
    {"serviceAccountName": "account", "imagePullSecrets": [{"name": "secret-pull"}]},
    volume("a", secret={"secretName": "secret-volume"}),
    volume("b", projected={"sources": [{"secret": {"name": "secret-projected"}}]}),
    volume("c", csi={"driver": "example.invalid", "nodePublishSecretRef": {"name": "secret-csi"}}),
    volume("d", ephemeral={"volumeClaimTemplate": {"spec": CLAIM}}),
    volume("tmp", emptyDir={"sizeLimit": "1Gi"}),
]
FORBIDDEN = [
    ("hostNetwork", {"hostNetwork": True}),
    ("hostPID", {"hostPID": True}),
    ("hostIPC", {"hostIPC": True}),
    ("volumes[0].hostPath", volume("a", hostPath={"path": "/"})),
    ("volumes[0].nfs", volume("a", nfs={"server": "example.invalid", "path": "/"})),
    ("securityContext.runAsUser", {"securityContext": {"runAsUser": 0}}),
    ("securityContext.runAsNonRoot", {"securityContext": {"runAsNonRoot": False}}),
    ("securityContext.seccompProfile.type", {"securityContext": {"seccompProfile": UNCONFINED}}),
    ("securityContext.seLinuxOptions.user", {"securityContext": {"seLinuxOptions": {"user": "root"}}}),
    (
        "securityContext.sysctls[0].name",
        {"securityContext": {"sysctls": [{"name": "kernel.sem", "value": "1"}]}},
    ),
    *(
        (f"containers[0].securityContext.{field}", side(securityContext=context))
        for field, context in {
            "privileged": {"privileged": True, "allowPrivilegeEscalation": None},
            "allowPrivilegeEscalation": {"allowPrivilegeEscalation": True},
            "capabilities.add[0]": {"capabilities": {"add": ["NET_RAW"], "drop": ["ALL"]}},
            "runAsUser": {"runAsUser": 0},
            "runAsNonRoot": {"runAsNonRoot": False},
            "appArmorProfile.type": {"appArmorProfile": UNCONFINED},
            "seLinuxOptions.type": {"seLinuxOptions": {"type": "spc_t"}},
            "procMount": {"procMount": "Unmasked"},
        }.items()
    ),
    ("containers[0].ports[0].hostPort", side(ports=[{"containerPort": 80, "hostPort": 80}])),
    ("containers[0].livenessProbe.httpGet.host", side(livenessProbe={"httpGet": {"host": "a", "port": 80}})),
    (
        "containers[0].lifecycle.preStop.httpGet.host",
        side(lifecycle={"preStop": {"httpGet": {"host": "a", "port": 80}}}),
    ),
    (
        "initContainers[0].securityContext.runAsUser",
        {"initContainers": [SIDE | {"securityContext": {"runAsUser": 0}}]},
    ),
]


def pods_of(spec):
    return templates(render.ray_job(JOB, spec, 1, "image", SETTINGS))


def offer(namespace, specs, **metadata):
    """Raises a KubectlError unless the namespace, which enforces `restricted`, would admit them all."""
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"trial-{n}", **metadata}, "spec": spec}
        for n, spec in enumerate(specs)
    ]
    document = {"apiVersion": "v1", "kind": "List", "items": pods}
    namespace.kubectl("create", "--dry-run=server", "-f-", document=document)


def test_a_template_reaches_every_pod_under_what_the_operator_controls(namespace, start_operator, spec):
    start_operator()
    mount = {"name": "settings", "mountPath": "/etc/settings.ini", "subPath": "settings.ini"}
    token = {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "extra", "key": "token"}}}
    own = {"name": "main", "imagePullPolicy": "Always", "volumeMounts": [mount]}
    own["env"] = [token, *({"name": name, "value": "job"} for name in ("A", "B", "C", VARIABLE))]
    own["envFrom"] = [{"configMapRef": {"name": "settings"}}]
    template = {
        "metadata": {"labels": {"tier": "batch", names.JOB_LABEL: "other"}, "annotations": {"a": "b"}},
        "spec": {
            "containers": [SIDE, own],
            "initContainers": [SIDE | {"name": "first"}],
            "volumes": [{"name": "settings", "configMap": {"name": "settings"}}],
            "securityContext": {"runAsUser": 2000},
            "schedulerName": "other",
            "topologySpreadConstraints": [SPREAD],
            "nodeSelector": {"pool": "any", "disk": "ssd"},
        },
    }
    group = {"name": "near", "nodeSelector": {"pool": "near"}, "env": [{"name": "C", "value": "field"}]}
    group["podTemplate"] = {"spec": main(env=[{"name": name, "value": "group"} for name in "BC"])}
    namespace.submit("a", spec(storage={}, podTemplate=template, workers=[group, {"name": "plain"}]))
    assert "Secret 'extra'" in namespace.reaches("a", "SecretMissing")["message"]
    namespace.secret("extra", labelled=False)
    namespace.reaches("a", "SecretNotLabelled")
    namespace.kubectl("label", "secret", "extra", f"{names.STORAGE_LABEL}=true")
    assert "ConfigMap 'settings'" in namespace.reaches("a", "ConfigMapMissing", attempt=0)["message"]
    assert namespace.items("rayjobs") == []
    namespace.kubectl("create", "configmap", "settings")

    pods = templates(ray_job := namespace.ray_job("a"))
    offer(namespace, pods.values())
    for name, pod in pods.items():
        container = pod["containers"][0]
        assert (container["imagePullPolicy"], container["envFrom"]) == ("Always", own["envFrom"])
        assert (mount in container["volumeMounts"], token in container["env"]) == (True, True)
        values = {variable["name"]: variable.get("value") for variable in container["env"]}
        assert [values[key] for key in "ABC"] == (
            ["job", "group", "field"] if name == "near" else ["job"] * 3
        )
        assert pod["nodeSelector"] == {"pool": "near" if name == "near" else "any", "disk": "ssd"}
        assert (pod["schedulerName"], pod["topologySpreadConstraints"]) == ("other", [SPREAD])
        assert (pod["securityContext"]["runAsUser"], pod["automountServiceAccountToken"]) == (2000, False)
    [handover] = (v["value"] for v in pods["head"]["containers"][0]["env"] if v["name"] == VARIABLE)
    assert "podTemplate" not in json.loads(handover)["spec"]

    def containers(pod):
        return [(c["name"], c.get("restartPolicy")) for c in pod["initContainers"] + pod["containers"]]

    assert containers(pods["head"]) == [("first", None), ("head", None), ("side", None)]
    assert containers(pods["submitter"]) == [("first", None), ("side", "Always"), ("submitter", None)]
    metadata = ray_job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["metadata"]
    assert (metadata["labels"]["tier"], metadata["annotations"]["a"]) == ("batch", "b")
    assert metadata["labels"][names.JOB_LABEL] == namespace.job("a")["metadata"]["uid"]

    namespace.edit("a", podTemplate={"spec": {"hostNetwork": True}})
    message = namespace.reaches("a", "InvalidSpec")["message"]
    assert message.startswith("spec.podTemplate.spec.hostNetwork: it is true, and the restricted")


def test_what_we_forbid_is_what_the_api_server_forbids(namespace):
    for field, part in FORBIDDEN:
        for at, fields in (
            ("podTemplate", {"podTemplate": {"spec": part}}),
            ("workers[0].podTemplate", {"workers": [{"name": "a", "podTemplate": {"spec": part}}]}),
        ):
            with pytest.raises(SpecError) as refusal:
                kernel_spec(**fields)
            assert str(refusal.value).startswith(f"{at}.spec.{field}: ")
            assert "restricted Pod Security Standard" in str(refusal.value)
        # The same part, written straight into a pod that is otherwise restricted.
        pod, part = pods_of(job_spec())["head"], copy.deepcopy(part)
        for container in (*part.get("containers", ()), *part.get("initContainers", ())):
            container["securityContext"] = pod["containers"][0]["securityContext"] | container.get(
                "securityContext", {}
            )
        for key, value in part.items():
            if isinstance(value, list):
                pod[key] = pod.get(key, []) + value
            else:
                pod[key] = pod[key] | value if isinstance(value, dict) else value
        # Two of them do not even get as far as Pod Security.
        with pytest.raises(
            KubectlError, match=r"violates PodSecurity|privileged: Forbidden|`hostUsers` must be"
        ):
            offer(namespace, [pod])


def test_an_annotation_cannot_lift_apparmor(namespace):
    annotations = {"container.apparmor.security.beta.kubernetes.io/head": "unconfined"}
    with pytest.raises(KubectlError, match="violates PodSecurity"):
        offer(namespace, [pods_of(job_spec())["head"]], annotations=annotations)
    for fields in (
        {"head": {"annotations": annotations}},
        {"podTemplate": {"metadata": {"annotations": annotations}}},
    ):
        with pytest.raises(SpecError, match=r"annotations.container.apparmor\S+: it is 'unconfined'"):
            job_spec(**fields)


def texts_in(value):
    if isinstance(value, dict | list):
        return {
            text for part in (value.values() if isinstance(value, dict) else value) for text in texts_in(part)
        }
    return {value} if isinstance(value, str) else set()


def test_any_mix_of_templates_is_restricted_and_hides_nothing_from_the_policy(namespace):
    rng, made, found = random.Random(0), [], set()

    def template():
        return {"spec": {key: value for part in rng.sample(ALLOWED, 4) for key, value in part.items()}}

    for _ in range(25):
        workers = [{"name": "a", "podTemplate": template()}]
        spec = job_spec(podTemplate=template(), head={"podTemplate": template()}, workers=workers)
        made += (pods := list(pods_of(spec).values()))
        named = {
            text for text in texts_in(pods) if text.startswith(("secret-", "example.invalid", "account"))
        }
        assert named <= {use.name for use in uses(spec)}
        assert all(use.is_awaited for use in uses(spec) if use.what is What.SECRET)
        found |= named
    assert found == {t for t in texts_in(ALLOWED) if t.startswith(("secret-", "example.invalid", "account"))}
    offer(namespace, made)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (main(image="a"), "containers[0].image: in the container main, the operator sets it. Set spec.image"),
        (main(resources={"limits": {"cpu": 1}}), "Set the resources of the head or of a worker group"),
        (main(command=["sh"]), "containers[0].command: in the container main, the operator sets it."),
        (
            {"containers": [{"name": "ray", "env": []}]},
            "needs one. To add to the job's own container, name it main",
        ),
        (side(name="worker"), "containers[0].name: the pods have a container called worker"),
        ({"initContainers": [{"name": "main"}]}, "initContainers: main is the job's own container"),
        ({"containers": [SIDE], "initContainers": [SIDE]}, "containers: two have the same name"),
        (volume("qdp-ca", emptyDir={}), "volumes[0].name: the operator's volumes are called"),
        (
            volume("a", ephemeral={"volumeClaimTemplate": {"spec": CLAIM | {"dataSource": {"name": "b"}}}}),
            "an ephemeral volume must start empty",
        ),
        ({"nodeName": "a"}, "nodeName: it would pass over the scheduler"),
        ({"scheduleName": "a"}, "scheduleName: unknown field. Did you mean 'schedulerName'?"),
        ({"host_network": True}, "host_network: unknown field"),
        ({"ephemeralContainers": [SIDE]}, "ephemeralContainers: a job's template does not support it"),
        (
            main(volumeMounts=[{"name": "a", "mountPath": "/a"}]),
            "the container main mounts 'a', which is not among",
        ),
        (side(name="Log_Shipper"), "containers[0].name: String should match"),
        (main(env=[{"name": "A", "value": 1}]), "env[0].value: expected text, got the number 1: quote it."),
    ],
)
def test_a_refusal_names_the_field_and_the_way_out(part, message):
    with pytest.raises(SpecError) as refusal:
        job_spec(podTemplate={"spec": part})
    assert message in str(refusal.value)


def test_a_templates_variable_can_refer_to_the_credentials_and_cannot_replace_them():
    env = [
        {"name": "ALIAS", "value": "$(AWS_ACCESS_KEY_ID)"},
        {"name": "AWS_ACCESS_KEY_ID", "value": "other"},
    ]
    [head] = pods_of(job_spec(storage={"secretName": "a"}, podTemplate={"spec": main(env=env)}))["head"][
        "containers"
    ]
    key, alias = (variable for variable in head["env"] if variable["name"] in texts_in(env))
    assert (key["valueFrom"]["secretKeyRef"]["name"], alias) == ("a", env[0])


def test_the_manuals_examples_run(namespace):
    text = section("jobs.md", "Pod templates") + section("jobs.md", "MIG")
    examples = [yaml.safe_load(block)["spec"] for block in blocks(text, "yaml")]
    offer(namespace, [pod for fields in examples for pod in pods_of(job_spec(**fields)).values()])
    assert len(examples) == 2


def test_a_mig_slice_is_a_workers_gpu(namespace, start_operator, spec):
    start_operator()
    limits = {"nvidia.com/mig-1g.10gb": 1}
    workers = [{"name": "a", "replicas": 3, "device": "cuda", "resources": {"limits": limits}}]
    namespace.submit("a", spec(storage={}, workers=workers))
    pods = templates(ray_job := namespace.ray_job("a"))
    offer(namespace, [pods["a"]])
    [worker], [group] = pods["a"]["containers"], ray_job["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    assert worker["resources"]["limits"] == limits | {"cpu": 4, "memory": "8Gi"}
    assert (group["rayStartParams"]["num-gpus"], pods["a"]["tolerations"][0]["key"]) == (
        "1",
        "nvidia.com/gpu",
    )
    assert "NVIDIA_VISIBLE_DEVICES" not in texts_in(worker["env"])
    [handover] = (v["value"] for v in pods["head"]["containers"][0]["env"] if v["name"] == VARIABLE)
    assert {"count": 3, "device": "cuda", "gpus": 1}.items() <= json.loads(handover)["actors"][0].items()

    with pytest.raises(AssertionError, match="The head takes none"):
        namespace.submit("b", spec(head={"resources": {"limits": limits}}))
    for group in (
        {"resources": {"limits": dict.fromkeys(limits, 2)}},
        {"resources": {"limits": limits | {"nvidia.com/mig-2g.20gb": 1}}},
        {"resources": {"requests": limits}},
        {"resources": {"limits": limits}, "gpus": 2},
    ):
        with pytest.raises(SpecError, match=r"workers\[0\].resources: a pod can use one MIG slice"):
            job_spec(workers=[{"name": "a", **group}])


def test_a_jobs_labels_reach_its_ray_job_and_pods(namespace, start_operator, spec):
    costs = {"team": "optics", "example.com/cost-centre": "42", "app.kubernetes.io/name": "digits"}
    acted_on = {
        "kueue.x-k8s.io/priority-class": "urgent",
        "ray.io/scheduler-name": "other",
        "app.kubernetes.io/created-by": "someone",
        "applyset.kubernetes.io/part-of": "set",
        "job-name": "other",
        names.ROLE_LABEL: "head",
    }
    namespace.submit("a", spec(storage={}, workers=[{"name": "a", "labels": {"team": "own"}}]))
    namespace.call("PATCH", "qdpencodejobs/a", {"metadata": {"labels": costs | acted_on}})
    start_operator()
    ray_job = namespace.ray_job("a")
    cluster = ray_job["spec"]["rayClusterSpec"]
    [worker] = (group["template"] for group in cluster["workerGroupSpecs"])
    for child in (
        ray_job,
        ray_job["spec"]["submitterPodTemplate"],
        cluster["headGroupSpec"]["template"],
        worker,
    ):
        labels = child["metadata"]["labels"]
        foreign = {name: value for name, value in labels.items() if not name.startswith("qdp-encode.dev/")}
        assert foreign == costs | ({"team": "own"} if child is worker else {})
    assert (
        worker["metadata"]["labels"][names.ROLE_LABEL],
        names.ROLE_LABEL in ray_job["metadata"]["labels"],
    ) == (
        "worker",
        False,
    )
