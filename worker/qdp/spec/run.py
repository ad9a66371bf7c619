"""The fields of a job that say how it runs. None of them changes its result."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from qdp.spec.model import Model, refuse
from qdp.spec.object_names import LabelValue, ObjectName
from qdp.spec.pod_template import OpenPodTemplate, PodTemplate
from qdp.spec.pods import Pod, Volume, WorkerGroup
from qdp.spec.schedule import Schedule, TimeZone
from qdp.spec.storage import Storage

#: A Kueue workload has at most 8 pod sets. The head and the submitter are two of them, under these names.
MAX_QUEUED_GROUPS, KUEUE_POD_SETS = 6, ("head", "submitter")
INTERFACE_PATTERN = r"^[A-Za-z0-9][-A-Za-z0-9_.]{0,14}$"


class RunSettings(Model):
    storage: Storage = Storage()
    shard_retries: Annotated[int, Field(ge=0, le=100)] = 8
    """How often a shard is tried again when its worker is lost or the store is down. The waits double from 1 s."""
    shard_timeout_seconds: Annotated[int, Field(ge=1, le=2**31 - 1)] | None = None
    """A Ray worker that spends longer on a shard is replaced. By default it follows from the finished shards."""

    workers: Annotated[list[WorkerGroup], Field(max_length=16)] = []
    """Groups of worker pods. By default, one CPU pod."""
    head: Pod = Pod()
    pod_template: OpenPodTemplate = PodTemplate()
    """A template for all the job's pods, as in a Deployment. The container called main is the job's own."""
    image: Annotated[str, Field(max_length=512, pattern=r"^[^\s]+$")] | None = None
    """The worker image. By default, the operator's choice."""
    image_pull_secrets: list[ObjectName] = []
    """Names of Secrets for pulling the image."""
    service_account_name: ObjectName | None = None
    """The pods' service account, for a cloud identity in place of a Secret."""
    network_interface: Annotated[str, Field(pattern=INTERFACE_PATTERN)] | None = None
    """The pods' interface whose address Ray takes, such as net1. By default, the pod's own address."""
    volumes: Annotated[list[Volume], Field(max_length=16)] = []
    """Volume claims that hold the input or the output."""
    schedule: Schedule | None = None
    """When to run again, as in a CronJob: "0 2 * * *". The first run starts at once."""
    time_zone: TimeZone | None = None
    """The time zone of the schedule, such as Europe/Berlin. By default, UTC."""
    suspend: bool = False
    """Free the pods, keep the finished shards and start no scheduled run. Set it back to resume."""
    backoff_limit: Annotated[int, Field(ge=0, le=100)] = 3
    """How many failed attempts of a run are retried. Each retry resumes."""
    active_deadline_seconds: Annotated[int, Field(ge=1, le=2**31 - 1)] | None = None
    """Fail a run this long after its first attempt starts. A suspend, or an edit of the pods, restarts the clock."""
    ttl_seconds_after_finished: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    """Delete the RayJob this long after a run ends. The job and its output stay."""
    queue_name: LabelValue | None = None
    """The Kueue LocalQueue to wait in."""
    queue_priority_class: LabelValue | None = None
    """The Kueue WorkloadPriorityClass."""

    @model_validator(mode="after")
    def _workers_suit_the_queue(self) -> Self:
        if len({group.name for group in self.workers}) < len(self.workers):
            raise refuse("workers", "two groups have the same name.")
        if self.queue_name and any(group.min_replicas is not None for group in self.workers):
            raise refuse("queueName", "Kueue does not admit autoscaling jobs: remove it or minReplicas.")
        if self.queue_name and len(self.workers) > MAX_QUEUED_GROUPS:
            raise refuse("workers", f"Kueue admits at most {MAX_QUEUED_GROUPS} worker groups.")
        if self.queue_name and any(group.name in KUEUE_POD_SETS for group in self.workers):
            raise refuse("workers", "Kueue reserves the names head and submitter. Rename the group.")
        return self

    @model_validator(mode="after")
    def _mounts_have_volumes(self) -> Self:
        groups = {f"workers[{n}]": group for n, group in enumerate(self.workers or [Pod()])}
        for at, pod in {"head": self.head, **groups}.items():
            self.pod_template.check_mounts(pod.pod_template, "podTemplate")
            pod.pod_template.check_mounts(self.pod_template, f"{at}.podTemplate")
        return self
