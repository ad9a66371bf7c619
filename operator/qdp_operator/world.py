"""All that `decide` may know about a job, and all that it may ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from qdp.document import digest_of
from qdp.format.reports import Heartbeat, ManifestSummary, Report
from qdp.spec.job_file import AnySpec
from qdp_operator.names import JobRef, Key
from qdp_operator.settings import Settings
from qdp_operator.status import Disruption, Reason, Status


class Trouble(NamedTuple):
    reason: Reason
    message: str


@dataclass(frozen=True)
class RayJob:
    name: str
    uid: str
    #: KubeRay's jobDeploymentStatus.
    state: str = ""
    #: Whether the RayJob is suspended, as when Kueue holds it back or preempts it.
    suspended: bool = False
    deleting: bool = False
    submission_id: str | None = None
    end_time: datetime | None = None
    message: str = ""
    trouble: Trouble | None = None

    @property
    def ended(self) -> bool:
        return self.state in ("Complete", "Failed", "ValidationFailed")


@dataclass(frozen=True)
class Pod:
    ray_job: str
    #: The pod holds, or is waiting for, a place on a node.
    live: bool = True
    trouble: Trouble | None = None
    disruption: Disruption | None = None
    #: The pod is the Ray head, and its disruption can no longer be called off.
    is_lost_head: bool = False
    #: Only a submitter's pod has this field and those below.
    name: str | None = None
    submission_id: str | None = None
    running_since: datetime | None = None
    report: Report | None = None


@dataclass(frozen=True)
class StoreView:
    """What the output held, at `time` or later."""

    time: datetime
    #: False where the operator has no means to read the output.
    readable: bool = True
    obstacle: Trouble | None = None
    #: Why the manifest that is there is not this job's.
    conflict: str | None = None
    #: A manifest of this job's identity, and whether a driver is known to have nothing to do to it.
    manifest: ManifestSummary | None = None
    inputs_match: bool = False
    #: The manifest's circuit is not from the job's qasmUri. Only the driver can tell if the texts are the same.
    other_circuit_file: bool = False
    #: A digest of the names and versions of all that the job reads, where the operator can see them all.
    inputs_seen: str | None = None
    #: The driver's heartbeat, from the store or else from the submitter's log.
    heartbeat: Heartbeat | None = None
    #: The fields of a kernel job that name an output which was seen to have no manifest.
    absent_inputs: tuple[str, ...] = ()


class Producer(NamedTuple):
    """An encode job whose output another job reads."""

    name: str
    status: Status
    #: The job's mode lets it add snapshots, and the job is not suspended.
    commits_again: bool = False
    #: The job's status does not yet describe its present spec.
    is_edited: bool = False


def settled_digest(inputs_seen: str | None, manifest_digest: str) -> str | None:
    """Return a digest of inputs and an output.

    Once a run has succeeded on such a pair, no driver need look at the pair again.
    """
    return inputs_seen and digest_of([inputs_seen, manifest_digest])[:32]


class Question(NamedTuple):
    """What `decide` needs to know of a job's stores.

    An answer to one question never serves another, so the store is always read after the RayJob.
    """

    stage: Literal["check", "watch", "finish"]
    attempt: int
    generation: int
    run: int = 1
    request: str | None = None
    #: The run began on an empty place that only it can fill, so a manifest there needs no comparing with the input.
    awaits_first_commit: bool = False
    #: This field and the next are copied from the run's `RunRecord`.
    base_digest: str | None = None
    settled: str | None = None
    #: The pod whose log has the heartbeat, for an output that the operator cannot read.
    submitter: str | None = None


@dataclass(frozen=True)
class World:
    now: datetime
    settings: Settings
    job: JobRef
    generation: int
    #: The spec, or what is wrong with it.
    spec: AnySpec | str
    status: Status
    #: The RayJobs that the job owns.
    ray_jobs: tuple[RayJob, ...] = ()
    pods: tuple[Pod, ...] = ()
    #: What the stores hold, or None until the answer to `question` has come.
    store: StoreView | None = None
    #: Why the last try to create the RayJob failed.
    refusal: Trouble | None = None
    #: The jobs that make each input which may not be committed or may be about to change, by its field.
    producers: Mapping[str, tuple[Producer, ...]] = field(default_factory=dict)
    created: datetime | None = None
    #: The value of the annotation that asks for a run.
    request: str | None = None
    #: Another job in the namespace that has the same output.
    rival: Key | None = None

    @property
    def is_suspended(self) -> bool:
        return not isinstance(self.spec, str) and self.spec.suspend

    @property
    def has_live_pods(self) -> bool:
        return any(pod.live for pod in self.pods)

    @property
    def current(self) -> RayJob | None:
        wanted = self.status
        return next(
            (r for r in self.ray_jobs if r.name == wanted.ray_job and wanted.ray_job_uid in (None, r.uid)),
            None,
        )

    @property
    def submitters(self) -> list[Pod]:
        """The submitter pods of the current RayJob, since its latest start."""
        ray_job = self.current
        if not ray_job or not ray_job.submission_id:
            return []
        return [pod for pod in self.pods if pod.submission_id == ray_job.submission_id]

    @property
    def report(self) -> Report | None:
        return next((pod.report for pod in self.submitters if pod.report), None)

    @property
    def pod_trouble(self) -> Trouble | None:
        troubles = [pod.trouble for pod in self.pods if pod.ray_job == self.status.ray_job]
        return min(filter(None, [*troubles, self.current.trouble if self.current else None]), default=None)

    @property
    def deadline(self) -> datetime | None:
        seconds = None if isinstance(self.spec, str) else self.spec.active_deadline_seconds
        return (
            self.status.start_time + timedelta(seconds=seconds)
            if self.status.start_time and seconds
            else None
        )


@dataclass(frozen=True)
class Decision:
    status: Status
    #: Create the RayJob that the status names.
    create: bool = False
    delete: tuple[RayJob, ...] = ()
    #: Seconds until the job should be looked at again, if nothing happens to it sooner.
    wake: float | None = None
