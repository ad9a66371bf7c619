"""The pods of an attempt. Each is made of defaults, the job's templates over them, and its other fields on top."""

import re
from collections.abc import Mapping

from qdp.spec.job import GROUP
from qdp.spec.job_file import AnySpec
from qdp.spec.pod_template import MAIN
from qdp.spec.pods import Pod, WorkerGroup
from qdp.spec.storage import CA_VARIABLE, INPUT_PREFIX, KEY_VARIABLES
from qdp_operator.kinds import input_storage
from qdp_operator.kube import Object
from qdp_operator.templates import as_pod, layer_of, merged

GPU = "nvidia.com/gpu"
#: Where NVIDIA's runtime is the node's default, a CUDA base image would otherwise see every GPU of the node.
NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "void"}
_ENVIRONMENT = {
    "CUPY_CACHE_DIR": "/tmp/cupy",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}
_PLACEMENT = ("nodeSelector", "affinity", "tolerations", "runtimeClassName", "priorityClassName")
#: A job's labels that are not copied to its children, because controllers act on them. Kueue's would get
#: round the policy, `created-by` would cut the Ray head off from its Service, kubectl would prune by the
#: applyset's, and a Kubernetes Job's own would make the submitter invalid.
_NOT_PASSED_ON = re.compile(
    rf"([^/]*[.])?({re.escape(GROUP)}|ray[.]io|kueue[.]x-k8s[.]io|(applyset|batch)[.]kubernetes[.]io)/.*"
    "|app[.]kubernetes[.]io/created-by|controller-uid|job-name"
)


def labels_to_pass_on(labels: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in labels.items() if not _NOT_PASSED_ON.fullmatch(name)}


def pod_template(spec: AnySpec, pod: Pod, job_labels: Mapping[str, str], ours: Object) -> Object:
    """Return the template of one pod. `ours` is the top layer, in the form that `layer_of` gives."""
    layers = merged(
        _defaults(spec, pod, job_labels),
        # This layer comes twice, so that a template's variables come after its own and can refer to them.
        _store_access(spec),
        layer_of(spec.pod_template),
        layer_of(pod.pod_template),
        _fields(spec, pod),
        _store_access(spec),
        ours,
    )
    # GPU nodes are commonly tainted, and not every cluster adds the toleration to the pods that need them.
    if _has_gpus(pod) and all(one.get("key") != GPU for one in layers["spec"].get("tolerations", ())):
        toleration = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}
        layers = merged(layers, {"spec": {"tolerations": [toleration]}})
    return as_pod(layers, runs_to_completion=layers["spec"].get("restartPolicy") == "Never")


def variables(values: Mapping[str, str]) -> list[Object]:
    return [{"name": name, "value": value} for name, value in values.items()]


def _has_gpus(pod: Pod) -> bool:
    return isinstance(pod, WorkerGroup) and pod.gpu_count > 0


def _defaults(spec: AnySpec, pod: Pod, job_labels: Mapping[str, str]) -> Object:
    security: Object = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    if any(not volume.read_only for volume in spec.volumes):
        security |= {"fsGroup": 1000, "fsGroupChangePolicy": "OnRootMismatch"}
    return {
        "metadata": {"labels": dict(job_labels)},
        "spec": {
            "volumes": [{"name": "tmp", "emptyDir": {}}],
            "securityContext": security,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            # Ray drains for 30 s on SIGTERM, and would hold its GPUs that long.
            "terminationGracePeriodSeconds": 10,
        },
        MAIN: {
            "env": variables(_ENVIRONMENT if _has_gpus(pod) else _ENVIRONMENT | NO_GPUS),
            "securityContext": {"readOnlyRootFilesystem": True},
            "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        },
    }


def _fields(spec: AnySpec, pod: Pod) -> Object:
    claims = {f"volume-{n}": volume for n, volume in enumerate(spec.volumes)}
    named = {
        "serviceAccountName": spec.service_account_name,
        "imagePullSecrets": [{"name": name} for name in spec.image_pull_secrets],
        "volumes": [
            {"name": name, "persistentVolumeClaim": {"claimName": v.claim_name, "readOnly": v.read_only}}
            for name, v in claims.items()
        ],
    }
    return {
        "metadata": {"labels": pod.labels, "annotations": pod.annotations},
        "spec": {field: value for field, value in named.items() if value}
        | {field: value for field, value in pod.document().items() if field in _PLACEMENT},
        MAIN: {
            # Kubernetes expands $(NAME) in a value, and turns $$ into $.
            "env": variables({variable.name: variable.value.replace("$", "$$") for variable in pod.env}),
            "volumeMounts": [
                {"name": name, "mountPath": v.mount_path, "readOnly": v.read_only}
                for name, v in claims.items()
            ],
        },
    }


def _store_access(spec: AnySpec) -> Object:
    """Return the layer that gives a pod its stores' keys and CAs, in the AWS client's variables."""
    env: list[Object] = []
    volumes, mounts = [], []
    stores = ("", "qdp-ca", spec.storage), (INPUT_PREFIX, "qdp-input-ca", input_storage(spec))
    for prefix, volume, storage in stores:
        if not storage:
            continue
        for variable, (_, key) in zip(KEY_VARIABLES, storage.secret_keys, strict=True):
            reference = {"name": storage.secret_name, "key": key, "optional": variable == KEY_VARIABLES[-1]}
            if storage.secret_name:
                env.append({"name": prefix + variable, "valueFrom": {"secretKeyRef": reference}})
        if source := storage.ca_config_map:
            items = [{"key": source.key, "path": "ca.crt"}]
            volumes.append({"name": volume, "configMap": {"name": source.name, "items": items}})
            mounts.append({"name": volume, "mountPath": f"/etc/{volume}", "readOnly": True})
            env += variables({prefix + CA_VARIABLE: f"/etc/{volume}/ca.crt"})
        elif prefix and spec.storage.ca_config_map:  # Or the input's store would be held to the output's CA.
            env += variables({prefix + CA_VARIABLE: ""})
    return {"spec": {"volumes": volumes}, MAIN: {"env": env, "volumeMounts": mounts}}
