"""The parts of a job that only a Kubernetes cluster gives meaning to. `qdp run` checks them and no more."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from qdp.spec.model import Model, refuse
from qdp.spec.object_names import LabelValue, ObjectName
from qdp.spec.pod_template import OpenPodTemplate, PodTemplate
from qdp.spec.quantity import parse_cores
from qdp.spec.restricted import Annotations

#: The prefix of a MIG slice's resource name. A profile such as 1g.10gb follows it.
MIG_PREFIX = "nvidia.com/mig-"
_QUANTITY = r"^[0-9]+([.][0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$"


def _quantity(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, float) or not re.fullmatch(_QUANTITY, str(value)):
        raise ValueError(f"{value!r} is not a quantity. Write it as 2, 500m, '0.5' or 4Gi.")
    return value


Quantity = Annotated[
    int | str,
    BeforeValidator(_quantity),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _QUANTITY, "minimum": 0, "maxLength": 32}),
]


def _mount_path(path: str) -> str:
    if ".." in path.split("/"):
        raise ValueError("must not contain '..'.")
    return path


class Resources(Model):
    """CPU, memory and other resources of a pod."""

    requests: Annotated[dict[str, Quantity], Field(max_length=16)] = {}
    """What the pod is guaranteed."""
    limits: Annotated[dict[str, Quantity], Field(max_length=16)] = {}
    """What the pod may use."""

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        for name, request in self.requests.items():
            if name in self.limits and parse_cores(request) > parse_cores(self.limits[name]):
                raise refuse(
                    "requests", f"{name} is {request}, which is more than its limit of {self.limits[name]}."
                )
        return self


class Toleration(Model):
    """A taint that the pod tolerates."""

    key: str | None = None
    """The taint's key; every key when absent."""
    operator: Literal["Equal", "Exists"] | None = None
    """How the key relates to the value."""
    value: str | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The taint's effect; every effect when absent."""
    toleration_seconds: int | None = None
    """How long the pod stays on a node that gains a NoExecute taint."""


class Variable(Model):
    """An environment variable."""

    name: Annotated[str, Field(max_length=253, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
    """Its name."""
    value: str = ""
    """Its value, taken as plain text."""


class Pod(Model):
    """Size and placement of the Ray head's pod."""

    resources: Resources = Resources()
    """Requests and limits."""
    node_selector: dict[str, str] = {}
    """Labels that a node must have."""
    tolerations: list[Toleration] = []
    """Taints that the pod tolerates."""
    affinity: dict[str, Any] = {}
    """Node and pod affinity, as in a pod."""
    runtime_class_name: ObjectName | None = None
    """The container runtime, such as nvidia."""
    priority_class_name: ObjectName | None = None
    """The pod's scheduling priority."""
    env: list[Variable] = []
    """Further environment variables."""
    labels: dict[str, str] = {}
    """Further labels on the pod."""
    annotations: Annotations = {}
    """Annotations on the pod."""
    pod_template: OpenPodTemplate = PodTemplate()
    """A template for these pods alone, merged over spec.podTemplate."""

    @model_validator(mode="after")
    def _has_no_gpu_resource(self) -> Self:
        names = self.resources.requests | self.resources.limits
        is_head = not isinstance(self, WorkerGroup)
        if any(name.endswith("gpu") or (is_head and name.startswith(MIG_PREFIX)) for name in names):
            raise refuse("resources", "ask for GPUs with a worker group's gpus. The head takes none.")
        return self


class WorkerGroup(Pod):
    """Identical worker pods."""

    name: Annotated[str, Field(max_length=20, pattern=r"^[a-z]([-a-z0-9]*[a-z0-9])?$")]
    """The group's name, unique within the job."""
    replicas: Annotated[int, Field(ge=1, le=10_000)] = 1
    """The number of pods; with minReplicas, the most."""
    min_replicas: Annotated[int, Field(ge=0, le=10_000)] | None = None
    """Turns on autoscaling: start with this many pods and grow towards replicas."""
    gpus: Annotated[int, Field(ge=0, le=64)] = 0
    """GPUs in each pod. Each gets one actor; a pod with none gets one actor for all its cores."""
    device: Literal["cpu", "cuda"] | None = None
    """The engine. By default cuda where there are gpus, and otherwise cpu."""
    accelerator_type: LabelValue | None = None
    """The kind of GPU that the actors ask Ray for, such as H100. Choose nodes with nodeSelector."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if (self.min_replicas or 0) > self.replicas:
            raise refuse("minReplicas", "cannot be more than replicas.")
        if not self.gpu_count and (self.device == "cuda" or self.accelerator_type):
            raise refuse("gpus", "device: cuda and acceleratorType need 1 or more gpus.")
        return self

    @model_validator(mode="after")
    def _has_at_most_one_slice(self) -> Self:
        """Refuses a pod that has a MIG slice and any other slice or GPU.

        Ray hands out GPUs by index, and CUDA numbers only the first of a pod's slices.
        """
        given = self.resources.requests | self.resources.limits
        slices = {name: str(count) for name, count in given.items() if name.startswith(MIG_PREFIX)}
        if slices and (slices != {self.mig_slice: "1"} or self.gpus > 1):
            advice = f"Write one limit, such as {MIG_PREFIX}1g.10gb: 1, and raise replicas for more."
            raise refuse("resources", f"a pod can use one MIG slice, and no other GPU. {advice}")
        return self

    @property
    def mig_slice(self) -> str | None:
        """The resource name of the pod's MIG slice, or None if the pod has no slice."""
        return next((name for name in self.resources.limits if name.startswith(MIG_PREFIX)), None)

    @property
    def gpu_count(self) -> int:
        return 1 if self.mig_slice else self.gpus


class Volume(Model):
    """A persistent volume claim, mounted in the head and every worker."""

    claim_name: ObjectName
    """The claim. With several nodes it must allow ReadWriteMany or ReadOnlyMany."""
    mount_path: Annotated[str, Field(max_length=256, pattern=r"^(/[^/:]+)+$"), AfterValidator(_mount_path)]
    """Where it is mounted: an absolute path with no slash at its end."""
    read_only: bool = False
    """Mount it read-only."""
