"""The RayJob and the NetworkPolicy of an attempt. Users' text goes only where nothing interprets it."""

import json
import math
import posixpath
import shlex
from collections.abc import Mapping, Sequence

from qdp.errors import SpecError
from qdp.spec import handover
from qdp.spec.handover import Actors, Handover
from qdp.spec.input import Locality
from qdp.spec.job import API_VERSION, JobSpec
from qdp.spec.job_file import AnySpec
from qdp.spec.pods import Pod, Resources, WorkerGroup
from qdp.spec.quantity import parse_cores
from qdp.spec.storage import INPUT_PREFIX
from qdp.spec.uri import S3
from qdp.storage.places import check_kernel_places, check_places
from qdp_operator import names, placement
from qdp_operator.kinds import can_read, input_storage, places
from qdp_operator.kube import Object
from qdp_operator.names import JobRef
from qdp_operator.settings import Settings
from qdp_operator.stores import SECRET_KEYS

_DASHBOARD_PORT = 8265
_CONTAINER_SECURITY = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "readOnlyRootFilesystem": True,
}
_ENVIRONMENT = {
    "CUPY_CACHE_DIR": "/tmp/cupy",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}
#: Where NVIDIA's runtime is the node's default, a CUDA base image would otherwise see every GPU of the node.
_NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "void"}
_GPU = "nvidia.com/gpu"
#: Asks Ray's agent about the node's raylet and GCS. KubeRay 1.5 would do so with wget, which the image lacks.
#: Later versions have the kubelet ask at the pod's address, where the agent does not listen if Ray has been
#: given another interface.
_HEALTH_CHECK = (
    r"exec 3<>/dev/tcp/localhost/52365 && printf 'GET /api/healthz HTTP/1.0\r\n\r\n' >&3"
    ' && read -r _ status _ <&3 && [ "$status" = 200 ]'
)


def check_runnable(spec: AnySpec) -> None:
    """A SpecError for what a laptop could run and pods cannot."""
    for name, uri in places(spec).items():
        mounts = (v.mount_path for v in spec.volumes if name != "output.uri" or not v.read_only)
        if not uri.startswith(S3) and not any(
            f"{posixpath.normpath(uri)}/".startswith(f"{m}/") for m in mounts
        ):
            raise SpecError(f"spec.{name}: must be on S3, or under the mountPath of a volume that allows it.")
    if isinstance(spec, JobSpec):
        check_places(spec)
        _check_handover_size(spec)
    else:
        check_kernel_places(spec)
    for n, group in enumerate(spec.workers if _locality(spec) else ()):
        placement.check_affinity(group, f"spec.workers[{n}].affinity")


def _check_handover_size(spec: JobSpec) -> None:
    """Only an encode job has fields that can grow so large."""
    if (size := len(_handover(spec, None))) > handover.MAX_BYTES:
        if len(_as_variable(spec.encoding.qasm)) > size // 2:
            raise SpecError(
                f"spec.encoding.qasm: with this circuit the job takes {size:,} bytes, and a pod can be handed "
                f"{handover.MAX_BYTES:,}. Put the circuit in a file, and name it with encoding.qasmUri."
            )
        if spec.measure and len(_as_variable(spec.measure.observables)) > size // 2:
            raise SpecError(
                "spec.measure.observables: they take more than 120 kB. Write a bare X or ZZ for all qubits at once."
            )
        if len(_as_variable(spec.encoding.pairs)) > size // 2:
            raise SpecError(
                "spec.encoding.pairs: they take more than 120 kB. Use entanglement, or a circuit's file."
            )
        raise SpecError("spec.input: the names of columns and files take more than 120 kB. Use globs.")


def _locality(spec: AnySpec) -> Sequence[Locality]:
    return spec.input.locality if isinstance(spec, JobSpec) else ()


def network_policy(job: JobRef, settings: Settings) -> Object:
    own = {"matchLabels": {names.JOB_LABEL: job.uid}}
    home = _peer(settings.kuberay_namespace) if settings.kuberay_namespace else {"namespaceSelector": {}}
    kuberay = home | {"podSelector": {"matchLabels": {"app.kubernetes.io/component": "kuberay-operator"}}}
    callers = [kuberay, *map(_peer, settings.kuberay_proxy_sources)]
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": _child(job, job.stem, {}),
        "spec": {
            "podSelector": own,
            "policyTypes": ["Ingress"],
            "ingress": [
                {"from": [{"podSelector": own}]},
                {"from": callers, "ports": [{"port": _DASHBOARD_PORT}]},
            ],
        },
    }


def _peer(source: str) -> Object:
    """A range of addresses, or all pods of a namespace."""
    if "/" in source:
        return {"ipBlock": {"cidr": source}}
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": source}}}


def ray_job(job: JobRef, spec: AnySpec, attempt: int, image: str, settings: Settings) -> Object:
    name, autoscaled = job.ray_job(attempt), any(group.min_replicas is not None for group in spec.workers)
    given = {handover.VARIABLE: _handover(spec, job.run_id(attempt))}
    relay = {} if can_read(spec, spec.output.uri) else {handover.RELAY_VARIABLE: "1"}

    def template(role: str, pod: Pod, resources: Object, environment: Mapping[str, str]) -> Object:
        labels = pod.labels | {names.JOB_LABEL: job.uid, names.RAY_JOB_LABEL: name, names.ROLE_LABEL: role}
        return {
            "metadata": {"labels": labels, "annotations": pod.annotations | job.annotations},
            "spec": _pod_spec(spec, pod, _container(spec, pod, role, image, resources, environment)),
        }

    head = template("head", spec.head, _sized(spec.head.resources, 1, 4), given)
    # The autoscaler, beside the head, is the only container that talks to Kubernetes.
    head["spec"]["automountServiceAccountToken"] = autoscaled
    submitter = template(
        "submitter",
        spec.head,
        {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}},
        given | relay,
    )
    submitter["spec"]["restartPolicy"] = "Never"
    submitter["spec"]["containers"][0]["command"] = list(handover.SUBMITTER_COMMAND)
    cluster: Object = {
        "rayVersion": settings.ray_version,
        "authOptions": {"mode": "token"},
        "headGroupSpec": {"rayStartParams": _start_params(0, 0, {}), "template": head},
        "workerGroupSpecs": [
            _scaling(group) | {"template": template("worker", group, _worker_resources(group), {})}
            for group in _groups(spec)
        ],
    }
    for group, rendered in zip(_groups(spec), cluster["workerGroupSpecs"], strict=True):
        placement.prefer_near_nodes(rendered["template"]["spec"], group, _locality(spec))
    for rendered in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        placement.bind_to_interface(rendered, spec.network_interface)
        rendered["template"]["spec"]["containers"][0] |= _probes()
    if autoscaled:
        cluster |= {
            "enableInTreeAutoscaling": True,
            "autoscalerOptions": {
                "securityContext": _CONTAINER_SECURITY,
                "env": [{"name": variable, "value": value} for variable, value in _NO_GPUS.items()],
            },
        }
    queue = {
        "kueue.x-k8s.io/queue-name": spec.queue_name,
        "kueue.x-k8s.io/priority-class": spec.queue_priority_class,
    }
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": _child(job, name, {label: value for label, value in queue.items() if value}),
        "spec": {
            "entrypoint": shlex.join(handover.DRIVER_COMMAND),
            "submissionMode": "K8sJobMode",
            "submitterPodTemplate": submitter,
            # Retries and the TTL are ours: KubeRay's would keep the GPUs meanwhile.
            "shutdownAfterJobFinishes": True,
            "backoffLimit": 0,
            "suspend": bool(spec.queue_name),
            "rayClusterSpec": cluster,
        },
    }


def _probes() -> Object:
    """With KubeRay's own periods and thresholds."""
    check = {"exec": {"command": ["bash", "-c", _HEALTH_CHECK]}, "periodSeconds": 5, "timeoutSeconds": 5}
    return {
        "readinessProbe": check | {"initialDelaySeconds": 10, "failureThreshold": 10},
        "livenessProbe": check | {"initialDelaySeconds": 30, "failureThreshold": 120},
    }


def _child(job: JobRef, name: str, labels: Mapping[str, str]) -> Object:
    return {
        "name": name,
        "namespace": job.namespace,
        "labels": {**labels, names.JOB_LABEL: job.uid},
        "annotations": job.annotations,
        "ownerReferences": [
            {
                "apiVersion": API_VERSION,
                "kind": job.kind.name,
                "name": job.name,
                "uid": job.uid,
                "controller": True,
            }
        ],
    }


def _groups(spec: AnySpec) -> list[WorkerGroup]:
    return spec.workers or [WorkerGroup(name="cpu")]


def _handover(spec: AnySpec, run_id: str | None) -> str:
    actors = [
        Actors(
            resource=_resource(group),
            count=group.replicas * max(1, group.gpus),
            device=group.device or ("cuda" if group.gpus else "cpu"),
            cpus=_cores(group) / max(1, group.gpus),
            gpus=min(1, group.gpus),
            accelerator_type=group.accelerator_type,
        )
        for group in _groups(spec)
    ]
    return _as_variable(Handover.of(spec, actors, run_id).document())


def _as_variable(value: object) -> str:
    """As JSON with no dollar sign, since Kubernetes expands $(NAME) and $$ in a variable's value."""
    return json.dumps(value, separators=(",", ":")).replace("$", r"\u0024")


def _resource(group: WorkerGroup) -> str:
    return f"qdp-group-{group.name}"


def _scaling(group: WorkerGroup) -> Object:
    least = group.replicas if group.min_replicas is None else group.min_replicas
    resources = {_resource(group): max(1, group.gpus)}
    if group.accelerator_type and group.min_replicas is not None:
        # Ray finds the kind of GPU once a pod runs, but the autoscaler must know it before.
        resources[f"accelerator_type:{group.accelerator_type}"] = 1
    return {
        "groupName": group.name,
        "replicas": least,
        "minReplicas": least,
        "maxReplicas": group.replicas,
        "rayStartParams": _start_params(_cores(group), group.gpus, resources),
    }


def _start_params(cpus: int, gpus: int, resources: Mapping[str, int]) -> dict[str, str]:
    # Only receipts pass through the object store, so it gets little of the pod's memory.
    params = {"num-cpus": str(cpus), "num-gpus": str(gpus), "object-store-memory": str(100 << 20)}
    # KubeRay splices these into bash. The names in them are limited to letters, digits and `-_.`.
    return params | ({"resources": json.dumps(json.dumps(resources))} if resources else {})


def _cores(group: WorkerGroup) -> int:
    resources = _worker_resources(group)
    return max(1, math.ceil(parse_cores((resources["requests"] | resources["limits"])["cpu"])))


def _worker_resources(group: WorkerGroup) -> Object:
    resources = _sized(group.resources, 4 * group.gpus or 2, 8 * group.gpus or 4)
    if group.gpus:
        resources["limits"][_GPU] = group.gpus
    return resources


def _sized(given: Resources, cores: int, gibibytes: int) -> Object:
    """Defaults fill in only for a resource that has neither a request nor a limit."""
    defaults = {"cpu": cores, "memory": f"{gibibytes}Gi"}
    defaults = {name: value for name, value in defaults.items() if name not in given.requests | given.limits}
    return {"requests": defaults | given.requests, "limits": defaults | given.limits}


def _container(
    spec: AnySpec, pod: Pod, name: str, image: str, resources: Object, ours: Mapping[str, str]
) -> Object:
    defaults = _ENVIRONMENT if _has_gpus(pod) else _ENVIRONMENT | _NO_GPUS
    # Kubernetes expands $(NAME) in a value, and turns $$ into $.
    values = {**defaults, **{v.name: v.value.replace("$", "$$") for v in pod.env}, **ours}
    sources: dict[str, Object] = {variable: {"value": value} for variable, value in values.items()}
    for prefix, storage in (("", spec.storage), (INPUT_PREFIX, input_storage(spec))):
        if storage and storage.secret_name:
            for key in SECRET_KEYS:
                reference = {"name": storage.secret_name, "key": key, "optional": key == SECRET_KEYS[-1]}
                sources[prefix + key] = {"valueFrom": {"secretKeyRef": reference}}
    mounts = [
        {"name": f"volume-{n}", "mountPath": v.mount_path, "readOnly": v.read_only}
        for n, v in enumerate(spec.volumes)
    ]
    return {
        "name": name,
        "image": image,
        "env": [{"name": variable, **source} for variable, source in sources.items()],
        "resources": resources,
        "securityContext": _CONTAINER_SECURITY,
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}, *mounts],
    }


def _has_gpus(pod: Pod) -> bool:
    return isinstance(pod, WorkerGroup) and pod.gpus > 0


def _tolerations(pod: Pod) -> list[Object]:
    """GPU nodes are commonly tainted, and not every cluster adds the toleration to the pods that need them."""
    given = [toleration.document() for toleration in pod.tolerations]
    if _has_gpus(pod) and all(toleration.key != _GPU for toleration in pod.tolerations):
        return [*given, {"key": _GPU, "operator": "Exists", "effect": "NoSchedule"}]
    return given


def _pod_spec(spec: AnySpec, pod: Pod, container: Object) -> Object:
    placement = ("nodeSelector", "affinity", "runtimeClassName", "priorityClassName")
    claims = [
        {"name": f"volume-{n}", "persistentVolumeClaim": {"claimName": v.claim_name, "readOnly": v.read_only}}
        for n, v in enumerate(spec.volumes)
    ]
    security: Object = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    if any(not volume.read_only for volume in spec.volumes):
        security |= {"fsGroup": 1000, "fsGroupChangePolicy": "OnRootMismatch"}
    optional = {
        "tolerations": _tolerations(pod),
        "serviceAccountName": spec.service_account_name,
        "imagePullSecrets": [{"name": name} for name in spec.image_pull_secrets],
    }
    return {
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {}}, *claims],
        "securityContext": security,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # Ray drains for 30 s on SIGTERM, and would hold its GPUs that long.
        "terminationGracePeriodSeconds": 10,
        **{field: value for field, value in optional.items() if value},
        **{field: value for field, value in pod.document().items() if field in placement},
    }
