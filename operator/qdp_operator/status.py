"""A job's status. The phase and all conditions follow from one reason."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, Self

from qdp.document import Document
from qdp.errors import printable
from qdp.format.reports import ManifestSummary, Progress

Phase = Literal["Pending", "Running", "Suspended", "Succeeded", "Failed"]
Trigger = Literal["Created", "Edited", "Requested", "Scheduled"]
_MOST_MESSAGE = 2000


class Reason(StrEnum):
    CHECKING = "Checking"
    SECRET_MISSING = "SecretMissing"
    SECRET_NOT_LABELLED = "SecretNotLabelled"
    SECRET_INVALID = "SecretInvalid"
    CONFIG_MAP_MISSING = "ConfigMapMissing"
    CONFIG_MAP_INVALID = "ConfigMapInvalid"
    POLICY_DENIED = "PolicyDenied"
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
    DISRUPTED = "Disrupted"
    RESTARTING = "Restarting"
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
            "Restarting",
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


class Disruption(Document):
    """The latest loss of one of the current attempt's pods, by no fault of the job."""

    time: datetime
    """When it happened."""
    message: str
    """The pod, and the cause."""


class SpecDigests(Document):
    """Digests of the spec that the status describes. They show the operator what an edit has changed."""

    result: str
    """Of what the job makes, and where. A change starts a new run."""
    pods: str
    """Of all that its pods see. A change starts a new attempt."""
    schedule: str
    """Of the schedule and its time zone."""


class RunRecord(Document):
    """The operator's notes on the latest run."""

    earlier_attempts: int = 0
    """The attempts of the runs before it."""
    due_time: datetime | None = None
    """When it should have begun. That is before lastRunTime if it serves a tick that was missed."""
    base_digest: str | None = None
    """The digest of the output's snapshot before its first attempt."""
    base_rows: int = 0
    """The rows of that snapshot."""
    inputs_seen: str | None = None
    """A digest of the inputs' names and versions, from before its latest attempt."""
    settled: str | None = None
    """A digest of the inputs that the run before had, and of the snapshot that it left."""


class Status(Document):
    """What has become of the job's latest run. An edit, a request or the schedule may begin another."""

    phase: Phase | None = None
    """Pending, Running, Suspended, Succeeded or Failed."""
    reason: str | None = None
    """Why, in one word."""
    message: str | None = None
    """Why, in full."""
    observed_generation: int = -1
    """The generation that this describes; -1 until the operator has seen the job."""
    warning: str | None = None
    """What is amiss although it stops nothing: another job has the same output."""
    run: int = 0
    """The number of the latest run."""
    trigger: Trigger | None = None
    """Why it began: the job was Created or Edited, or the run was Requested or Scheduled."""
    run_request: str | None = None
    """The last value of the annotation qdp-encode.dev/run that a run has served."""
    last_run_time: datetime | None = None
    """When the latest run began."""
    next_run_time: datetime | None = None
    """The schedule's next time. It is in the past while a run or a suspend holds the next run back."""
    last_success_time: datetime | None = None
    """When a run last succeeded, though it may have found nothing to do."""
    added_rows: int | None = None
    """The rows that the latest run added, once it has succeeded."""
    attempt: int = 0
    """The number of the latest attempt, counted over all runs. Each is a RayJob of its own."""
    retries: int = 0
    """The run's failed attempts that were counted against backoffLimit and tried again."""
    disruptions: int = 0
    """The run's attempts that were lost to a disruption, and were not counted."""
    disruption: Disruption | None = None
    last_failure: str | None = None
    """Why the latest failed attempt failed."""
    next_attempt_time: datetime | None = None
    """The earliest time for the next attempt."""
    ray_job: str | None = None
    """The current attempt's RayJob."""
    ray_job_uid: str | None = None
    """Its UID, once it has been seen."""
    image: str | None = None
    """The worker image, pinned at the run's first attempt and after an edit of the pods."""
    store_recovery_time: datetime | None = None
    """When the store last came back from an outage during the current attempt."""
    unchecked_manifest: bool | None = None
    """The output was already committed, from an input that only the driver can compare."""
    progress: Progress | None = None
    start_time: datetime | None = None
    """When the run's pods started, or last resumed. activeDeadlineSeconds counts from here."""
    completion_time: datetime | None = None
    """When the job succeeded or failed. A later run that finds nothing to do leaves it as it is."""
    manifest: ManifestSummary | None = None
    conditions: list[Condition] = []
    """The phase, for kubectl wait and for GitOps tools."""
    spec_digests: SpecDigests | None = None
    record: RunRecord = RunRecord()

    @property
    def is_final(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def has_attempted(self) -> bool:
        """Whether the latest run has begun an attempt."""
        return self.attempt > self.record.earlier_attempts

    def without_attempt(self) -> Self:
        """Return the status with no current attempt. The RayJob that it no longer names is then deleted."""
        progress = self.progress and self.progress.model_copy(update={"bytes_per_second": 0})
        return self.but(
            ray_job=None, ray_job_uid=None, store_recovery_time=None, disruption=None, progress=progress
        )

    def noting(self, **notes: Any) -> Self:
        return self.but(record=self.record.model_copy(update=notes))

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def saying(self, phase: Phase, reason: Reason, message: str) -> Self:
        return self.but(phase=phase, reason=reason.value, message=printable(message[:_MOST_MESSAGE]))

    def stamped(self, generation: int, now: datetime) -> Self:
        """Return the status with its generation set, and with conditions that agree with the phase."""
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
