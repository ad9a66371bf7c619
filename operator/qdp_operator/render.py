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
from qdp.spec.pod_template import MAIN
from qdp.spec.pods import Pod, Resources, WorkerGroup
from qdp.spec.quantity import parse_cores
from qdp.spec.uri import S3
from qdp.storage.places import check_kernel_places, check_places
from qdp_operator import names, placement, pods
from qdp_operator.kinds import can_read, places
from qdp_operator.kube import Object
from qdp_operator.names import JobRef
from qdp_operator.settings import Settings
from qdp_operator.templates import CONFINED
from qdp_operator.uses import QUEUE_PRIORITY_LABEL

_DASHBOARD_PORT = 8265
#: Asks Ray's agent about the node's raylet and GCS. KubeRay 1.5 would do so with wget, which the image lacks.
#: Later versions have the kubelet ask at the pod's address, where the agent does not listen if Ray has been
#: given another interface.
_HEALTH_CHECK = (
    r"exec 3<>/dev/tcp/localhost/52365 && printf 'GET /api/healthz HTTP/1.0\r\n\r\n' >&3"
    ' && read -r _ status _ <&3 && [ "$status" = 200 ]'
)


def check_runnable(spec: AnySpec) -> None:
    """Raise a SpecError for a job that a laptop could run but pods cannot."""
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
    if _locality(spec):
        placement.check_affinity(spec.pod_template.spec.affinity.document(), "spec.podTemplate.spec.affinity")
        for n, group in enumerate(spec.workers):
            placement.check_affinity(group.affinity, f"spec.workers[{n}].affinity")
            affinity = group.pod_template.spec.affinity.document()
            placement.check_affinity(affinity, f"spec.workers[{n}].podTemplate.spec.affinity")


def _check_handover_size(spec: JobSpec) -> None:
    """Refuse a job that is too large to hand to a pod.

    Only an encode job has fields that can grow so large.
    """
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
    """Return a NetworkPolicy's peer for a range of addresses, or for all pods of a namespace."""
    if "/" in source:
        return {"ipBlock": {"cidr": source}}
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": source}}}


def ray_job(
    job: JobRef,
    spec: AnySpec,
    attempt: int,
    image: str,
    settings: Settings,
    job_labels: Mapping[str, str] | None = None,
) -> Object:
    name, autoscaled = job.ray_job(attempt), any(group.min_replicas is not None for group in spec.workers)
    given = {handover.VARIABLE: _handover(spec, job.run_id(attempt))}
    relay = {} if can_read(spec, spec.output.uri) else {handover.RELAY_VARIABLE: "1"}
    passed_on = pods.labels_to_pass_on(job_labels or {})

    def template(
        role: str, pod: Pod, resources: Object, environment: Mapping[str, str], **fields: object
    ) -> Object:
        labels = {names.JOB_LABEL: job.uid, names.RAY_JOB_LABEL: name, names.ROLE_LABEL: role}
        ours = {
            "metadata": {"labels": labels, "annotations": job.annotations},
            "spec": fields,
            MAIN: {"name": role, "image": image, "resources": resources, "env": pods.variables(environment)},
        }
        return pods.pod_template(spec, pod, passed_on, ours)

    head = template("head", spec.head, _sized(spec.head.resources, 1, 4), given)
    if autoscaled:  # The autoscaler, beside the head, talks to Kubernetes.
        head["spec"]["automountServiceAccountToken"] = True
    submitter = template(
        "submitter",
        spec.head,
        {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"cpu": "1", "memory": "512Mi"}},
        given | relay,
        restartPolicy="Never",
    )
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
    for rendered in cluster["workerGroupSpecs"]:
        placement.prefer_near_nodes(rendered["template"]["spec"], _locality(spec))
    for rendered in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        placement.bind_to_interface(rendered, spec.network_interface)
        rendered["template"]["spec"]["containers"][0] |= _probes()
    if autoscaled:
        pull_policy = head["spec"]["containers"][0].get("imagePullPolicy")
        cluster |= {
            "enableInTreeAutoscaling": True,
            "autoscalerOptions": {
                "securityContext": CONFINED | {"readOnlyRootFilesystem": True},
                "env": pods.variables(pods.NO_GPUS),
                **({"imagePullPolicy": pull_policy} if pull_policy else {}),
            },
        }
    queue = {"kueue.x-k8s.io/queue-name": spec.queue_name, QUEUE_PRIORITY_LABEL: spec.queue_priority_class}
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": _child(job, name, passed_on | {label: value for label, value in queue.items() if value}),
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
    """Return the probes of a Ray container, with KubeRay's own periods and thresholds."""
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
            count=group.replicas * max(1, group.gpu_count),
            device=group.device or ("cuda" if group.gpu_count else "cpu"),
            cpus=_cores(group) / max(1, group.gpu_count),
            gpus=min(1, group.gpu_count),
            accelerator_type=group.accelerator_type,
        )
        for group in _groups(spec)
    ]
    return _as_variable(Handover.of(spec, actors, run_id).document())


def _as_variable(value: object) -> str:
    """Return a value as JSON with no dollar sign, since Kubernetes expands $(NAME) and $$ in a variable."""
    return json.dumps(value, separators=(",", ":")).replace("$", r"\u0024")


def _resource(group: WorkerGroup) -> str:
    return f"qdp-group-{group.name}"


def _scaling(group: WorkerGroup) -> Object:
    least = group.replicas if group.min_replicas is None else group.min_replicas
    resources = {_resource(group): max(1, group.gpu_count)}
    if group.accelerator_type and group.min_replicas is not None:
        # Ray finds the kind of GPU once a pod runs, but the autoscaler must know it before.
        resources[f"accelerator_type:{group.accelerator_type}"] = 1
    return {
        "groupName": group.name,
        "replicas": least,
        "minReplicas": least,
        "maxReplicas": group.replicas,
        "rayStartParams": _start_params(_cores(group), group.gpu_count, resources),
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
    resources = _sized(group.resources, 4 * group.gpu_count or 2, 8 * group.gpu_count or 4)
    if group.gpus and not group.mig_slice:
        resources["limits"][pods.GPU] = group.gpus
    return resources


def _sized(given: Resources, cores: int, gibibytes: int) -> Object:
    """Return a container's resources. A default applies only to a resource with no request and no limit."""
    defaults = {"cpu": cores, "memory": f"{gibibytes}Gi"}
    defaults = {name: value for name, value in defaults.items() if name not in given.requests | given.limits}
    return {"requests": defaults | given.requests, "limits": defaults | given.limits}
