"""A pod template in Kubernetes' own shape. Only the parts that grant something, or name an object, are spelt out."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from qdp.spec.model import refuse
from qdp.spec.object_names import ObjectName, PartName
from qdp.spec.restricted import (
    FORBIDDEN,
    Action,
    Annotations,
    ContainerSecurity,
    Passed,
    PodSecurity,
    Port,
    Shape,
)

#: A template's name for the container that runs the job, whatever a pod calls it.
MAIN = "main"
#: The containers that the operator and KubeRay add.
_OUR_CONTAINERS = ("head", "worker", "submitter", "autoscaler", "wait-gcs-ready")
_OUR_VOLUMES = re.compile("volume-[0-9]+|qdp-.*")
_OPEN_IN_MAIN = ("name", "env", "envFrom", "volumeMounts", "securityContext", "imagePullPolicy", "lifecycle")
_ELSEWHERE = {
    "image": "Set spec.image instead.",
    "resources": "Set the resources of the head or of a worker group instead.",
}
_OURS = "the operator sets it."
_UNSUPPORTED = (
    "ephemeralContainers hostnameOverride os overhead preemptionPolicy readinessGates resourceClaims "
    "setHostnameAsFQDN"
)
_OTHER_VOLUMES = (
    "awsElasticBlockStore azureDisk azureFile cephfs cinder fc flexVolume flocker gcePersistentDisk gitRepo "
    "glusterfs hostPath image iscsi nfs photonPersistentDisk portworxVolume quobyte rbd scaleIO storageos "
    "vsphereVolume"
)

#: A name that may be absent. Charts often write an empty name for none, and Kubernetes reads it that way.
_OptionalName = Annotated[ObjectName | None, BeforeValidator(lambda name: None if name == "" else name)]


class Reference(Shape):
    name: ObjectName
    optional: bool | None = None


class KeyReference(Reference):
    key: str


class Projection(Reference):
    items: list[Passed] = []


class ValueSource(Shape):
    secret_key_ref: KeyReference | None = None
    config_map_key_ref: KeyReference | None = None
    field_ref: Passed | None = None
    resource_field_ref: Passed | None = None


class EnvVar(Shape):
    name: str
    value: str | None = None
    value_from: ValueSource | None = None


class EnvSource(Shape):
    prefix: str | None = None
    secret_ref: Reference | None = None
    config_map_ref: Reference | None = None


class Mount(Shape):
    ONLY = {"mount_propagation": ("None", "HostToContainer")}

    name: str
    mount_path: str
    read_only: bool | None = None
    recursive_read_only: str | None = None
    sub_path: str | None = None
    sub_path_expr: str | None = None
    mount_propagation: str | None = None


class Lifecycle(Shape):
    post_start: Action | None = None
    pre_stop: Action | None = None


class Container(Shape):
    name: PartName
    image: Annotated[str, Field(pattern=r"^[^\s]+$")] | None = None
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    command: list[str] = []
    args: list[str] = []
    working_dir: str | None = None
    env: list[EnvVar] = []
    env_from: list[EnvSource] = []
    resources: Passed = {}
    ports: list[Port] = []
    volume_mounts: list[Mount] = []
    security_context: ContainerSecurity | None = None
    restart_policy: Literal["Always"] | None = None
    lifecycle: Lifecycle | None = None
    startup_probe: Action | None = None
    readiness_probe: Action | None = None
    liveness_probe: Action | None = None
    termination_message_path: str | None = None
    termination_message_policy: str | None = None

    @model_validator(mode="after")
    def _is_main_or_whole(self) -> Self:
        advice = f"To add to the job's own container, name it {MAIN}."
        if self.name in _OUR_CONTAINERS:
            raise refuse("name", f"the pods have a container called {self.name}. {advice}")
        if self.name != MAIN and not self.image:
            raise refuse("image", f"a sidecar or an init container needs one. {advice}")
        for field in self.document() if self.name == MAIN else ():
            if field not in _OPEN_IN_MAIN:
                raise refuse(field, f"in the container {MAIN}, {_OURS} {_ELSEWHERE.get(field, '')}".strip())
        return self


class ConfigMapVolume(Projection):
    default_mode: int | None = None


class SecretVolume(Shape):
    secret_name: ObjectName
    items: list[Passed] = []
    default_mode: int | None = None
    optional: bool | None = None


class ProjectedSource(Shape):
    secret: Projection | None = None
    config_map: Projection | None = None
    downward_api: Annotated[Passed | None, Field(alias="downwardAPI")] = None
    service_account_token: Passed | None = None
    cluster_trust_bundle: Passed | None = None


class ProjectedVolume(Shape):
    sources: list[ProjectedSource] = []
    default_mode: int | None = None


class ClaimVolume(Shape):
    claim_name: ObjectName
    read_only: bool | None = None


class CsiVolume(Shape):
    driver: str
    read_only: bool | None = None
    fs_type: str | None = None
    volume_attributes: dict[str, str] = {}
    node_publish_secret_ref: Reference | None = None


class NewClaim(Shape):
    REFUSED = dict.fromkeys(
        ("dataSource", "dataSourceRef", "volumeName", "selector"),
        "an ephemeral volume must start empty. To read a volume, name its claim.",
    )

    access_modes: list[str]
    resources: Passed
    storage_class_name: str | None = None
    volume_attributes_class_name: str | None = None
    volume_mode: Literal["Filesystem"] | None = None


class Metadata(Shape):
    labels: dict[str, str] = {}
    annotations: Annotations = {}


class ClaimTemplate(Shape):
    metadata: Metadata | None = None
    spec: NewClaim


class EphemeralVolume(Shape):
    volume_claim_template: ClaimTemplate


class PodVolume(Shape):
    REFUSED = dict.fromkeys(_OTHER_VOLUMES.split(), FORBIDDEN)

    name: PartName
    config_map: ConfigMapVolume | None = None
    secret: SecretVolume | None = None
    projected: ProjectedVolume | None = None
    persistent_volume_claim: ClaimVolume | None = None
    csi: CsiVolume | None = None
    ephemeral: EphemeralVolume | None = None
    empty_dir: Passed | None = None
    downward_api: Annotated[Passed | None, Field(alias="downwardAPI")] = None

    @model_validator(mode="after")
    def _has_a_free_name(self) -> Self:
        if _OUR_VOLUMES.fullmatch(self.name):
            raise refuse("name", "the operator's volumes are called volume-N and qdp-*. Choose another name.")
        return self


class PullSecret(Shape):
    name: ObjectName


class Affinity(Shape):
    node_affinity: Passed | None = None
    pod_affinity: Passed | None = None
    pod_anti_affinity: Passed | None = None


class PodSpec(Shape):
    ONLY = dict.fromkeys(("host_network", "host_pid", "host_ipc"), (False,))
    REFUSED = {
        "restartPolicy": _OURS,
        "hostname": _OURS,
        "subdomain": _OURS,
        "activeDeadlineSeconds": "set spec.activeDeadlineSeconds instead.",
        "nodeName": "it would pass over the scheduler. Use nodeSelector.",
        "priority": "use priorityClassName.",
        "serviceAccount": "use serviceAccountName.",
        "resources": "set the resources of the head or of a worker group instead.",
    } | dict.fromkeys(_UNSUPPORTED.split(), "a job's template does not support it.")

    containers: list[Container] = []
    init_containers: list[Container] = []
    volumes: list[PodVolume] = []
    security_context: PodSecurity | None = None
    service_account_name: _OptionalName = None
    automount_service_account_token: bool | None = None
    image_pull_secrets: list[PullSecret] = []
    priority_class_name: _OptionalName = None
    runtime_class_name: _OptionalName = None
    scheduler_name: _OptionalName = None
    scheduling_gates: list[Passed] = []
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: list[Passed] = []
    topology_spread_constraints: list[Passed] = []
    dns_policy: str | None = None
    dns_config: Passed | None = None
    host_aliases: list[Passed] = []
    termination_grace_period_seconds: int | None = None
    enable_service_links: bool | None = None
    share_process_namespace: bool | None = None
    host_users: bool | None = None
    host_network: bool | None = None
    host_pid: Annotated[bool | None, Field(alias="hostPID")] = None
    host_ipc: Annotated[bool | None, Field(alias="hostIPC")] = None

    @model_validator(mode="after")
    def _names_each_part_once(self) -> Self:
        if any(container.name == MAIN for container in self.init_containers):
            raise refuse("initContainers", f"{MAIN} is the job's own container. Put it under containers.")
        lists: dict[str, list[Any]] = {
            "containers": [*self.containers, *self.init_containers],
            "volumes": self.volumes,
        }
        for field, parts in lists.items():
            if len({part.name for part in parts}) < len(parts):
                raise refuse(field, "two have the same name.")
        return self


class PodTemplate(Shape):
    metadata: Metadata = Metadata()
    spec: PodSpec = PodSpec()

    def check_mounts(self, beside: "PodTemplate", at: str) -> None:
        """Checks that each mount names a volume of this template, of `beside`, or of the operator.

        `beside` is the other template that applies to the same pod.
        """
        known = {"tmp", *(volume.name for volume in (*self.spec.volumes, *beside.spec.volumes))}
        for container in (*self.spec.containers, *self.spec.init_containers):
            for name in (mount.name for mount in container.volume_mounts):
                if name not in known and not _OUR_VOLUMES.fullmatch(name):
                    raise refuse(
                        at, f"the container {container.name} mounts {name!r}, which is not among the volumes."
                    )


#: The CRD takes any object here, so that the reason for a refusal is ours, and not just "unknown field".
OpenPodTemplate = Annotated[PodTemplate, WithJsonSchema({"type": "object", "additionalProperties": True})]
