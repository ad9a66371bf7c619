"""A job's status. The phase and all conditions follow from one reason."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, Self

from qdp.document import Document
from qdp.errors import printable
from qdp.format.reports import ManifestSummary, Progress

Phase = Literal["Pending", "Running", "Suspended", "Succeeded", "Failed"]
_MOST_MESSAGE = 2000


class Reason(StrEnum):
    CHECKING = "Checking"
    SECRET_MISSING = "SecretMissing"
    SECRET_NOT_LABELLED = "SecretNotLabelled"
    SECRET_INVALID = "SecretInvalid"
    ENDPOINT_NOT_ALLOWED = "EndpointNotAllowed"
    STORE_UNAVAILABLE = "StoreUnavailable"
    INPUT_MISSING = "InputMissing"
    WAITING_FOR_INPUT = "WaitingForInput"
    INPUT_FAILED = "InputFailed"
    KUBERAY_MISSING = "KubeRayMissing"
    CHILD_REFUSED = "ChildRefused"
    QUEUED = "Queued"
    PREEMPTED = "Preempted"
    STARTING = "Starting"
    UNSCHEDULABLE = "Unschedulable"
    IMAGE_PULL_FAILED = "ImagePullFailed"
    POD_FAILED = "PodFailed"
    OUT_OF_MEMORY = "OutOfMemory"
    WAITING_FOR_WORKERS = "WaitingForWorkers"
    ENCODING = "Encoding"
    RETRYING = "Retrying"
    DRAINING = "Draining"
    SUSPENDED = "Suspended"
    COMMITTED = "Committed"
    INVALID_SPEC = "InvalidSpec"
    BAD_INPUT = "BadInput"
    OUTPUT_CONFLICT = "OutputConflict"
    DEADLINE_EXCEEDED = "DeadlineExceeded"
    BACKOFF_LIMIT_EXCEEDED = "BackoffLimitExceeded"

    @property
    def is_routine(self) -> bool:
        return self in (
            "Checking",
            "WaitingForInput",
            "Queued",
            "Starting",
            "Encoding",
            "Draining",
            "Suspended",
            "Committed",
        )


class Condition(Document):
    """One aspect of the job's state."""

    type: str
    """Complete, Failed, Finished, Suspended, Ready, Reconciling or Stalled."""
    status: Literal["True", "False"]
    """Whether it holds."""
    reason: str
    """The job's reason."""
    message: str
    """The job's message."""
    observed_generation: int
    """The generation that it describes."""
    last_transition_time: datetime
    """When it last began or ceased to hold."""


class Status(Document):
    """What has become of the job. Once it is Succeeded or Failed, only observedGeneration changes."""

    phase: Phase | None = None
    """Pending, Running, Suspended, Succeeded or Failed."""
    reason: str | None = None
    """Why, in one word."""
    message: str | None = None
    """Why, in full."""
    observed_generation: int = -1
    """The generation that this describes; -1 until the operator has seen the job."""
    attempt: int = 0
    """The number of the latest attempt. Each is a RayJob of its own."""
    retries: int = 0
    """Failed attempts that were counted against backoffLimit and tried again."""
    last_failure: str | None = None
    """Why the latest failed attempt failed."""
    next_attempt_time: datetime | None = None
    """The earliest time for the next attempt."""
    ray_job: str | None = None
    """The current attempt's RayJob."""
    ray_job_uid: str | None = None
    """Its UID, once it has been seen."""
    image: str | None = None
    """The worker image, pinned at the first attempt."""
    store_recovery_time: datetime | None = None
    """When the store last came back from an outage during the current attempt."""
    unchecked_manifest: bool | None = None
    """The output was already committed, from an input that only the driver can compare."""
    progress: Progress | None = None
    start_time: datetime | None = None
    """When the job started, or last resumed. activeDeadlineSeconds counts from here."""
    completion_time: datetime | None = None
    """When the job succeeded or failed."""
    manifest: ManifestSummary | None = None
    conditions: list[Condition] = []
    """The phase, for kubectl wait and for GitOps tools."""

    @property
    def is_final(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def saying(self, phase: Phase, reason: Reason, message: str) -> Self:
        return self.but(phase=phase, reason=reason.value, message=printable(message[:_MOST_MESSAGE]))

    def stamped(self, generation: int, now: datetime) -> Self:
        """With conditions that agree with the phase."""
        holds = {
            "Complete": self.phase == "Succeeded",
            "Failed": self.phase == "Failed",
            "Finished": self.is_final,
            "Suspended": self.phase == "Suspended",
            "Ready": self.phase == "Succeeded",
            "Reconciling": self.phase in ("Pending", "Running"),
            "Stalled": self.phase == "Failed",
        }
        since = {(c.type, c.status == "True"): c.last_transition_time for c in self.conditions}
        conditions = [
            Condition(
                type=name,
                status="True" if true else "False",
                reason=self.reason or "",
                # Ready's message is what Flux shows, whether it holds or not.
                message=(self.message or "") if true or name == "Ready" else "",
                observed_generation=generation,
                last_transition_time=since.get((name, true), now),
            )
            for name, true in holds.items()
        ]
        return self.but(
            observed_generation=generation,
            conditions=conditions,
            completion_time=(self.completion_time or now) if self.is_final else None,
        )
