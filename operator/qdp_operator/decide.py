"""A job's life, as a pure function from what was observed to what should be done.

The status is the record of intent: an attempt is named there before its RayJob is created, and a RayJob that it
does not name is deleted. So the operator may die between any two steps.
"""

from datetime import datetime, timedelta
from typing import NamedTuple

from qdp.errors import counted
from qdp.format.describe import truncation
from qdp.format.reports import ManifestSummary, Progress
from qdp.spec.handover import INPUT_NOTICE
from qdp.spec.job_file import AnySpec
from qdp_operator.status import Reason, Status
from qdp_operator.waiting import awaited_input, expects_new_input, grace_end
from qdp_operator.world import Decision, Question, StoreView, Trouble, World

#: The driver's exit statuses that no retry cures.
FINAL_EXITS = {2: Reason.INVALID_SPEC, 3: Reason.BAD_INPUT, 4: Reason.OUTPUT_CONFLICT}
#: How long a submitter may take to report after KubeRay has seen its job end.
REPORT_GRACE = timedelta(seconds=60)
#: How long a RayJob may run on after the commit, while the driver deletes leftovers.
WIND_DOWN = timedelta(seconds=120)
MAX_RETRY_SECONDS = 300


class _Ending(NamedTuple):
    """How an attempt ended, if it turns out to have committed nothing."""

    message: str
    final: Reason | None = None


def question(world: World) -> Question | None:
    """What `decide` needs to know of the store, given the rest of the world."""
    status, ray_job = world.status, world.current
    if status.is_final or isinstance(world.spec, str) or world.spec.suspend:
        return None
    if _is_overdue(world) or (status.ray_job and _ending(world)):
        return Question("finish", status.attempt, world.generation)
    if not status.ray_job:
        return Question("check", status.attempt, world.generation)
    if ray_job and ray_job.state == "Running" and not ray_job.suspended:
        return Question("watch", status.attempt, world.generation)
    return None


def decide(world: World) -> Decision:
    # A finished job's outcome stands, but Flux and Helm wait until its status names the latest generation.
    status = (world.status if world.status.is_final else _next_status(world)).stamped(
        world.generation, world.now
    )
    keep_until = _keep_until(world, status)
    kept = status.ray_job if keep_until is None or world.now < keep_until else None
    unwanted = (r for r in world.ray_jobs if r.name != kept or status.ray_job_uid not in (None, r.uid))
    alarms = [keep_until] if status.is_final else [world.deadline, status.next_attempt_time, grace_end(world)]
    waits = [(time - world.now).total_seconds() for time in alarms if time and time > world.now]
    if status.phase in ("Pending", "Running"):
        waits.append(world.settings.poll_seconds)
    return Decision(
        status=status,
        create=bool(status.ray_job and not status.ray_job_uid and not status.is_final),
        delete=tuple(ray_job for ray_job in unwanted if not ray_job.deleting),
        wake=min(waits, default=None),
    )


def _next_status(world: World) -> Status:
    status, spec, store = world.status, world.spec, world.store
    if isinstance(spec, str):
        return status.saying("Failed", Reason.INVALID_SPEC, spec)
    if spec.suspend:
        message = "Finished shards are kept. Set spec.suspend to false to resume."
        return _close_attempt(status).but(start_time=None).saying("Suspended", Reason.SUSPENDED, message)
    if ray_job := world.current:
        status = status.but(ray_job_uid=ray_job.uid)
    if not question(world):
        return _before_running(world, spec, status)
    if not store:
        waiting = status.phase in ("Pending", "Running")
        return status if waiting else status.saying("Pending", Reason.CHECKING, "Checking the store.")

    ending = _ending(world) if status.ray_job else None
    # The driver's refusal comes first: a manifest of this identity may be of other inputs.
    if ending and ending.final == Reason.OUTPUT_CONFLICT:
        return status.saying("Failed", ending.final, ending.message)
    if manifest := _committed(world, store):
        return _succeed(status, manifest)
    if store.conflict:
        return status.saying("Failed", Reason.OUTPUT_CONFLICT, store.conflict)
    if ending and ending.final:
        return status.saying("Failed", ending.final, ending.message)
    if _is_overdue(world):
        message = f"Not finished within {spec.active_deadline_seconds} s. Last state: {status.message}"
        return status.saying("Failed", Reason.DEADLINE_EXCEEDED, message)
    if store.obstacle:
        return status.saying("Running" if status.phase == "Running" else "Pending", *store.obstacle)
    if awaited := awaited_input(world):
        return _wait_without_pods(status, awaited)
    if not status.ray_job:
        return _open_attempt(world, spec, status, store)
    if status.reason == Reason.STORE_UNAVAILABLE:
        status = status.but(store_recovery_time=world.now)
    if ending := ending or _silence(world, status, store):
        return _retry(world, spec, status, ending)
    return _running(world, status, store)


def _committed(world: World, store: StoreView) -> ManifestSummary | None:
    report, status = world.report, world.status
    if not store.readable:
        return report.manifest if report else None
    # A manifest that appeared during this job's life is its own. An older one must be shown to be current.
    is_new = status.attempt > 0 and not status.unchecked_manifest and not store.other_circuit_file
    # It outlives inputs that have been deleted, but must be compared with inputs that are being made again.
    is_current = store.inputs_match and not expects_new_input(world)
    return store.manifest if is_new or is_current or (report and report.exit_status == 0) else None


def _succeed(status: Status, manifest: ManifestSummary) -> Status:
    rows = manifest.rows + manifest.skipped_rows
    progress = Progress(total_shards=manifest.shards, total_rows=rows, shards=manifest.shards, rows=rows)
    message = f"Committed {counted(manifest.rows, 'row')} in {counted(manifest.shards, 'shard')}."
    if manifest.columns is not None:
        message = f"Committed a {manifest.rows:,} by {manifest.columns:,} matrix in {counted(manifest.shards, 'tile')}."
    if manifest.skipped_rows:
        message += f" Skipped {counted(manifest.skipped_rows, 'bad row')}."
    message += truncation(manifest.truncation)
    status = status.but(manifest=manifest, progress=progress, next_attempt_time=None)
    return status.saying("Succeeded", Reason.COMMITTED, message)


def _open_attempt(world: World, spec: AnySpec, status: Status, store: StoreView) -> Status:
    if status.next_attempt_time and world.now < status.next_attempt_time:
        return _retrying(status)
    # Two attempts that each held some of the GPUs would wait for each other for ever.
    if world.ray_jobs or any(pod.live for pod in world.pods):
        return status.saying(
            "Pending", Reason.DRAINING, f"Waiting for the pods of attempt {status.attempt} to go."
        )
    status = status.but(
        attempt=status.attempt + 1,
        ray_job=world.job.ray_job(status.attempt + 1),
        image=status.image or spec.image or world.settings.image,
        next_attempt_time=None,
        unchecked_manifest=bool(store.manifest) or None,
    )
    return _starting(status)


def _close_attempt(status: Status) -> Status:
    progress = status.progress and status.progress.model_copy(update={"bytes_per_second": 0})
    return status.but(ray_job=None, ray_job_uid=None, store_recovery_time=None, progress=progress)


def _wait_without_pods(status: Status, awaited: Trouble) -> Status:
    """An attempt that began too soon is given up at no cost, since its pods may hold what the producer needs."""
    return _close_attempt(status).but(start_time=None).saying("Pending", *awaited)


def _starting(status: Status) -> Status:
    return status.saying("Pending", Reason.STARTING, f"Starting the Ray cluster of attempt {status.attempt}.")


def _retrying(status: Status) -> Status:
    return status.saying(
        "Pending", Reason.RETRYING, f"Attempt {status.attempt} failed: {status.last_failure}"
    )


def _before_running(world: World, spec: AnySpec, status: Status) -> Status:
    ray_job = world.current
    if ray_job and ray_job.ended:  # And its submitter is about to say how.
        return status
    if awaited := awaited_input(world):
        return _wait_without_pods(status, awaited)
    if not ray_job:
        return status.saying("Pending", *world.refusal) if world.refusal else _starting(status)
    if ray_job.suspended:
        queue = (
            f"quota in the queue {spec.queue_name!r}" if spec.queue_name else "the RayJob to be unsuspended"
        )
        if status.phase == "Running" or status.reason == Reason.PREEMPTED:
            message = f"Preempted, and waiting for {queue}. Finished shards are kept."
            return status.but(start_time=None).saying("Pending", Reason.PREEMPTED, message)
        return status.but(start_time=None).saying("Pending", Reason.QUEUED, f"Waiting for {queue}.")
    status = status.but(start_time=status.start_time or world.now)
    return status.saying("Pending", *world.pod_trouble) if world.pod_trouble else _starting(status)


def _running(world: World, status: Status, store: StoreView) -> Status:
    progress = (store.heartbeat and store.heartbeat.progress) or status.progress
    status = status.but(progress=progress, start_time=status.start_time or world.now)
    if world.pod_trouble:
        return status.saying("Running", *world.pod_trouble)
    if notice := store.heartbeat and store.heartbeat.notice:
        reason = Reason.WAITING_FOR_INPUT if notice.startswith(INPUT_NOTICE) else Reason.WAITING_FOR_WORKERS
        return status.saying("Running", reason, notice)
    warning = f" {progress.warning}" if progress and progress.warning else ""
    return status.saying("Running", Reason.ENCODING, f"Attempt {status.attempt} is running.{warning}")


def _ending(world: World) -> _Ending | None:
    ray_job, report = world.current, world.report
    if not ray_job or ray_job.deleting:
        return _Ending("Its RayJob was deleted.") if ray_job or world.status.ray_job_uid else None
    if ray_job.state == "ValidationFailed":
        return _Ending(f"KubeRay refused the RayJob: {ray_job.message}", Reason.INVALID_SPEC)
    if ray_job.suspended and not ray_job.ended:  # Preemption kills the submitter, and that is no failure.
        return None
    if report:
        message = report.message or "The driver succeeded, but there is no manifest."
        return _Ending(message, FINAL_EXITS.get(report.exit_status or 0))
    if not ray_job.ended:
        return None
    if (
        any(pod.live for pod in world.submitters)
        and ray_job.end_time
        and world.now < ray_job.end_time + REPORT_GRACE
    ):
        return None
    return _Ending(f"Its RayJob ended as {ray_job.state}, with no manifest and no report from the submitter.")


def _silence(world: World, status: Status, store: StoreView) -> _Ending | None:
    starts = [pod.running_since for pod in world.submitters if pod.running_since]
    if not store.readable or not starts:
        return None
    signs = [*starts, status.store_recovery_time, store.heartbeat.time if store.heartbeat else None]
    if (store.time - max(filter(None, signs))).total_seconds() <= world.settings.heartbeat_seconds:
        return None
    return _Ending(f"The driver wrote no heartbeat for {world.settings.heartbeat_seconds:g} s.")


def _retry(world: World, spec: AnySpec, status: Status, ending: _Ending) -> Status:
    message = ending.message
    if world.pod_trouble:
        message += f" {world.pod_trouble.message}"
    elif status.reason == Reason.OUT_OF_MEMORY:  # KubeRay soon replaces such a pod.
        message += f" {status.message}"
    # An attempt that met an outage of the store is not held against the job.
    retries = status.retries + (status.store_recovery_time is None)
    if retries > spec.backoff_limit:
        summary = f"Gave up after {counted(retries, 'failed attempt')}. The last: {message}"
        return status.but(last_failure=message).saying("Failed", Reason.BACKOFF_LIMIT_EXCEEDED, summary)
    wait = timedelta(seconds=int(min(MAX_RETRY_SECONDS, world.settings.retry_seconds * 2**status.retries)))
    return _retrying(
        _close_attempt(status).but(retries=retries, last_failure=message, next_attempt_time=world.now + wait)
    )


def _is_overdue(world: World) -> bool:
    return world.deadline is not None and world.now >= world.deadline


def _keep_until(world: World, status: Status) -> datetime | None:
    """When the RayJob that a finished job names is to be deleted."""
    if not status.completion_time or not world.current:
        return None
    if not world.current.ended:
        # A submitter that has reported takes the cluster with it, and its log is worth keeping.
        return status.completion_time + (
            WIND_DOWN if status.phase == "Succeeded" or world.report else timedelta()
        )
    seconds = None if isinstance(world.spec, str) else world.spec.ttl_seconds_after_finished
    return None if seconds is None else status.completion_time + timedelta(seconds=seconds)
