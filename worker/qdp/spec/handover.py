"""How the operator hands a job to its pods. A running job may outlive an upgrade, so these names are kept."""

from typing import Literal

from qdp.spec.job import EncodeFields, JobSpec
from qdp.spec.model import Model

#: The environment variable that holds a Handover as JSON.
VARIABLE = "QDP_HANDOVER"
#: The most that it may hold. Linux allows 128 KiB in one environment variable.
MAX_BYTES = 120_000
#: The variable in which a worker finds what is known of its Kubernetes node's labels, as a JSON object.
NODE_LABELS_VARIABLE = "QDP_NODE_LABELS"
#: The fields of a job that the driver needs. The others only shape pods.
FIELDS = (*EncodeFields.model_fields, "storage", "shard_retries", "shard_timeout_seconds")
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
    #: With FIELDS alone.
    spec: JobSpec
    actors: list[Actors]
    #: Names the heartbeat. Absent where the operator could not read it.
    run_id: str | None = None
