"""How the operator hands a job to its pods. A running job may outlive an upgrade, so these names are kept."""

from typing import Literal, Self

from pydantic import field_validator

from qdp.spec.job import JobSpec
from qdp.spec.job_file import AnySpec
from qdp.spec.kernel import KernelJobSpec
from qdp.spec.model import Model
from qdp.spec.run import RunSettings

#: The environment variable that holds a Handover as JSON.
VARIABLE = "QDP_HANDOVER"
#: The most bytes that `VARIABLE` may hold. Linux allows 128 KiB in one environment variable.
MAX_BYTES = 120_000
#: The variable in which a worker finds what is known of its Kubernetes node's labels, as a JSON object.
NODE_LABELS_VARIABLE = "QDP_NODE_LABELS"
#: A heartbeat's notice starts with this while the driver waits for an input, and not for workers.
INPUT_NOTICE = "The pods are idle."
#: A submitter that has `RELAY_VARIABLE` set copies the heartbeat to its log, with `RELAY_MARK` before each
#: copy.
RELAY_VARIABLE, RELAY_MARK = "QDP_RELAY_HEARTBEAT", "qdp-heartbeat: "
#: The fields of a job that only shape its pods, and that the driver does not need.
_POD_FIELDS = RunSettings.model_fields.keys() - {"storage", "shard_retries", "shard_timeout_seconds"}
DRIVER_COMMAND = ("python", "-m", "qdp.pods.driver")
SUBMITTER_COMMAND = ("python", "-m", "qdp.pods.submitter")


class Actors(Model):
    """The actors of one worker group."""

    #: A custom Ray resource that only the group's pods have, one for each actor.
    resource: str
    count: int
    device: Literal["cpu", "cuda"]
    cpus: float
    gpus: int
    accelerator_type: str | None = None


class Handover(Model):
    """No field names the job's kind. A run keeps its first image, whose model refuses a field that is newer."""

    spec: AnySpec
    actors: list[Actors]
    #: The id that names the run's heartbeat. An earlier operator left it out where it could not read the
    #: output.
    run_id: str | None = None

    @classmethod
    def of(cls, spec: AnySpec, actors: list[Actors], run_id: str | None) -> Self:
        needed = {name: value for name, value in spec if name not in _POD_FIELDS}
        needed["storage"] = spec.storage.as_pods_see_it()
        if isinstance(spec, JobSpec) and (own := spec.input.storage):
            needed["input"] = spec.input.model_copy(update={"storage": own.as_pods_see_it()})
        return cls(spec=type(spec)(**needed), actors=actors, run_id=run_id)

    @field_validator("spec", mode="before")
    @classmethod
    def _parse_by_kind(cls, spec: object) -> object:
        """Parses the spec as the kind of job that its fields show it to be.

        Pydantic's union would report a fault along with every field that the other kind lacks.
        """
        if not isinstance(spec, dict):
            return spec
        return KernelJobSpec.parse(spec) if "rows" in spec else JobSpec.parse(spec)
