"""A job's life, as a pure function from what was observed to what should be done.

The status is the record of intent: an attempt is named there before its RayJob is created, and a RayJob that it
does not name is deleted. So the operator may die between any two steps.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal

from qdp.spec.handover import INPUT_NOTICE
from qdp.spec.job_file import AnySpec
from qdp_operator import endings, outcome, runs
from qdp_operator.kinds import can_read
from qdp_operator.status import Reason, Status
from qdp_operator.waiting import awaited_input, grace_end
from qdp_operator.world import Decision, Question, StoreView, Trouble, World

#: How long a RayJob may run on after the commit, while the driver deletes leftovers.
WIND_DOWN = timedelta(seconds=120)


def question(world: World) -> Question | None:
    """Return what `decide` needs to know of the store, or None if it needs nothing."""
    world = runs.caught_up(world)
    status, spec = world.status, world.spec
    if isinstance(spec, str) or not (stage := _stage(world)):
        return None
    relays = (pod.name for pod in world.submitters if pod.running_since)
    return Question(
        stage,
        status.attempt,
        world.generation,
        status.run,
        world.request,
        outcome.awaits_first_commit(spec, status),
        status.record.base_digest,
        status.record.settled,
        next(relays, None) if stage == "watch" and not can_read(spec, spec.output.uri) else None,
    )


def decide(world: World) -> Decision:
    before = runs.after_edits(world)
    world = replace(world, status=runs.after_ticks(world, before))
    status = world.status if world.status.is_final else _next_status(world)
    if before.is_final and status.run != before.run:
        status = _undisturbed(before, status)
    status = status.but(warning=_warning(world)).stamped(world.generation, world.now)

    keep_until = _keep_until(replace(world, status=status))
    kept = status.ray_job if keep_until is None or world.now < keep_until else None
    unwanted = (r for r in world.ray_jobs if r.name != kept or status.ray_job_uid not in (None, r.uid))
    alarms = [world.deadline, status.next_attempt_time, grace_end(world)]
    if status.is_final:
        alarms = [keep_until, status.next_run_time]
    waits = [(time - world.now).total_seconds() for time in alarms if time and time > world.now]
    if status.phase in ("Pending", "Running") or runs.after_ticks(world, status) is not status:
        waits.append(world.settings.poll_seconds)
    return Decision(
        status=status,
        create=bool(status.ray_job and not status.ray_job_uid and not status.is_final),
        delete=tuple(ray_job for ray_job in unwanted if not ray_job.deleting),
        wake=min(waits, default=None),
    )


def _undisturbed(before: Status, status: Status) -> Status:
    """Keep a finished job finished after a tick or a request, until the store shows that there is work.

    The job then stays healthy through a run that finds nothing new, and keeps the RayJob that has its last
    log.
    """
    if status.reason == Reason.CHECKING:
        return before
    if status.phase == before.phase == "Succeeded" and status.manifest == before.manifest:
        kept = ("ray_job", "ray_job_uid", "image", "start_time", "completion_time")
        return status.but(**{name: getattr(before, name) for name in kept})
    return status


def _warning(world: World) -> str | None:
    if not (rival := world.rival):
        return None
    return f"The {rival.kind} {rival.name!r} has the same output. Give each job an output.uri of its own."


def _stage(world: World) -> Literal["check", "watch", "finish"] | None:
    status, ray_job = world.status, world.current
    if status.is_final or world.is_suspended or _denial(world) or _awaits_earlier_spec(world):
        return None
    if _is_overdue(world) or (status.ray_job and endings.ending_of(world)):
        return "finish"
    if not status.ray_job:
        return "check"
    return "watch" if ray_job and ray_job.state == "Running" and not ray_job.suspended else None


def _denial(world: World) -> str | None:
    """Return why the policy forbids creating the job's RayJob, if it does.

    A RayJob that already exists is left to finish.
    """
    if isinstance(world.spec, str) or world.current or world.status.ray_job_uid:
        return None
    return world.settings.policy.denial(world.job.namespace, world.spec, world.settings.image)


def _awaits_earlier_spec(world: World) -> bool:
    """Whether an attempt from before an edit is still running.

    Its pods may yet commit the earlier spec's output, so the store is not judged until they have gone.
    """
    if world.status.trigger != "Edited" or world.status.has_attempted:
        return False
    return world.has_live_pods or not all(ray_job.ended for ray_job in world.ray_jobs)


def _next_status(world: World) -> Status:
    status, spec, store = world.status, world.spec, world.store
    if isinstance(spec, str):
        return status.but(next_run_time=None).saying("Failed", Reason.INVALID_SPEC, spec)
    if spec.suspend:
        message = "Finished shards are kept. Set spec.suspend to false to resume."
        return status.without_attempt().but(start_time=None).saying("Suspended", Reason.SUSPENDED, message)
    if denial := _denial(world):
        return _wait_without_pods(status, Trouble(Reason.POLICY_DENIED, denial))
    if _awaits_earlier_spec(world):
        return _draining(status)
    if ray_job := world.current:
        status = status.but(ray_job_uid=ray_job.uid)
    if status.ray_job:
        status = status.but(disruption=endings.recent_disruption(world, status))
    if not _stage(world):
        return _before_running(world, spec, status)
    if not store:
        return status if status.phase in ("Pending", "Running") else runs.checking(status)

    ending = endings.ending_of(world) if status.ray_job else None
    # The driver's refusal comes first: a manifest of this identity may be of other inputs.
    if ending and ending.final == Reason.OUTPUT_CONFLICT:
        return status.saying("Failed", ending.final, ending.message)
    if manifest := outcome.committed(world, spec, store):
        return outcome.succeed(world, spec, status, store, manifest)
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
    if ending := ending or endings.silence(world, status, store):
        return endings.retry(world, spec, status, ending)
    return _running(world, status, store)


def _open_attempt(world: World, spec: AnySpec, status: Status, store: StoreView) -> Status:
    if status.next_attempt_time and world.now < status.next_attempt_time:
        return endings.retrying(status)
    # Two attempts that each held some of the GPUs would wait for each other for ever.
    if world.ray_jobs or world.has_live_pods:
        return _draining(status)
    if store.manifest and not status.has_attempted:
        status = status.noting(base_digest=store.manifest.digest, base_rows=store.manifest.rows)
    status = runs.with_ticks_served(world, status.noting(inputs_seen=store.inputs_seen)).but(
        attempt=status.attempt + 1,
        ray_job=world.job.ray_job(status.attempt + 1),
        image=status.image or spec.image or world.settings.image,
        next_attempt_time=None,
        unchecked_manifest=bool(store.manifest) or None,
    )
    return _starting(status)


def _wait_without_pods(status: Status, awaited: Trouble) -> Status:
    """Return the status of a job that waits with no pods.

    An attempt that began too soon is given up and costs no retry, since its pods may hold resources that the
    job which makes its input needs.
    """
    return status.without_attempt().but(start_time=None).saying("Pending", *awaited)


def _starting(status: Status) -> Status:
    return status.saying("Pending", Reason.STARTING, f"Starting the Ray cluster of attempt {status.attempt}.")


def _draining(status: Status) -> Status:
    return status.saying(
        "Pending", Reason.DRAINING, f"Waiting for the pods of attempt {status.attempt} to go."
    )


def _before_running(world: World, spec: AnySpec, status: Status) -> Status:
    ray_job = world.current
    if ray_job and ray_job.ended:  # Its submitter is about to report how it ended.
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
    loss = status.disruption and f"{status.disruption.message} That costs no retry."
    said = (f"Attempt {status.attempt} is running.", progress and progress.warning, loss)
    return status.saying("Running", Reason.ENCODING, " ".join(part for part in said if isinstance(part, str)))


def _is_overdue(world: World) -> bool:
    return world.deadline is not None and world.now >= world.deadline


def _keep_until(world: World) -> datetime | None:
    """Return when a finished job's RayJob is to be deleted, or None if no time is set."""
    status = world.status
    if not status.completion_time or not world.current:
        return None
    if not world.current.ended:
        # A submitter that has reported takes the cluster with it, and its log is worth keeping.
        return status.completion_time + (
            WIND_DOWN if status.phase == "Succeeded" or world.report else timedelta()
        )
    seconds = None if isinstance(world.spec, str) else world.spec.ttl_seconds_after_finished
    return None if seconds is None else status.completion_time + timedelta(seconds=seconds)
