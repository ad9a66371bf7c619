"""When a job begins a run: at its creation, after an edit, on request, and at a tick of its schedule.

A run is one pass from the check of the store to Succeeded or Failed, in as many attempts as it takes.
"""

from dataclasses import replace
from datetime import datetime

from qdp_operator.edits import digests_of
from qdp_operator.status import Reason, RunRecord, Status, Trigger
from qdp_operator.ticks import next_tick
from qdp_operator.world import World, settled_digest

_KEPT_FROM_RUN_TO_RUN = (
    "attempt",
    "next_run_time",
    "last_success_time",
    "run_request",
    "manifest",
    "conditions",
    "spec_digests",
)


def caught_up(world: World) -> World:
    """Return the world with the status of the run that should now be under way.

    It is for `decide` to say whether that status is recorded.
    """
    return replace(world, status=after_ticks(world, after_edits(world)))


def after_edits(world: World) -> Status:
    status = world.status
    if not status.phase:
        return _begin(world, status.but(spec_digests=digests_of(world.spec)), "Created")
    if not status.spec_digests:
        status = _adopted(world)
    if status.observed_generation == world.generation:
        return status
    before, now = status.spec_digests, digests_of(world.spec)
    assert before
    status = status.but(spec_digests=now, observed_generation=world.generation)
    if now.schedule != before.schedule:
        status = status.but(next_run_time=_next_tick(world))
    if now.result != before.result:
        return _begin(world, status.but(manifest=None), "Edited")
    if status.phase == "Failed":
        return _begin(world, status, "Edited")
    if now.pods == before.pods or status.is_final:
        return status
    # The edit may be the cure for the failures so far, so the run has its retries and its time again.
    restarted = status.without_attempt().but(image=None, retries=0, next_attempt_time=None, start_time=None)
    if not status.ray_job:
        return restarted
    message = (
        f"The spec has changed, so attempt {status.attempt} gives way to one that resumes from its shards."
    )
    return restarted.saying("Pending", Reason.RESTARTING, message)


def after_ticks(world: World, status: Status) -> Status:
    """Begin a run if the job has finished and a tick or a request is due.

    A tick or a request that comes during a run waits for its end. However many there were, one run follows.
    """
    if not status.is_final or world.is_suspended:
        return status
    if world.request not in (None, status.run_request):
        return _begin(world, status, "Requested")
    if status.next_run_time and status.next_run_time <= world.now:
        return _begin(world, status, "Scheduled")
    return status


def with_ticks_served(world: World, status: Status) -> Status:
    """Return the status with the ticks and the request that are due marked as served.

    This is for a run or an attempt that is about to look at the input, and so does all that they ask for.
    """
    is_ahead = status.next_run_time and status.next_run_time > world.now
    return status.but(
        run_request=world.request or status.run_request,
        next_run_time=status.next_run_time if is_ahead else _next_tick(world),
    )


def checking(status: Status) -> Status:
    return status.saying("Pending", Reason.CHECKING, "Checking the store.")


def _begin(world: World, status: Status, trigger: Trigger) -> Status:
    made = status.manifest if status.phase == "Succeeded" else None
    record = RunRecord(
        earlier_attempts=status.attempt,
        due_time=min(world.now, status.next_run_time or world.now),
        settled=settled_digest(status.record.inputs_seen, made.digest) if made else None,
    )
    begun = Status(
        observed_generation=world.generation,
        run=status.run + 1,
        trigger=trigger,
        last_run_time=world.now,
        record=record,
        **{name: getattr(status, name) for name in _KEPT_FROM_RUN_TO_RUN},
    )
    return checking(with_ticks_served(world, begun))


def _adopted(world: World) -> Status:
    """Upgrade a status from an operator that knew no edits, as the first run of the job's present spec."""
    status, digests = world.status, digests_of(world.spec)
    # That operator's CRD let only `suspend` change. If flipping it explains the generations since, nothing else did.
    flips = world.generation - status.observed_generation
    has_flipped = world.is_suspended != (status.phase == "Suspended")
    is_edited = 0 < flips < world.generation and flips % 2 != has_flipped and not isinstance(world.spec, str)
    return status.but(
        run=1,
        trigger="Created",
        last_run_time=world.created,
        last_success_time=status.completion_time if status.phase == "Succeeded" else None,
        next_run_time=_next_tick(world),
        spec_digests=digests.model_copy(update={"result": ""}) if is_edited else digests,
        observed_generation=status.observed_generation if is_edited else world.generation,
    )


def _next_tick(world: World) -> datetime | None:
    return None if isinstance(world.spec, str) else next_tick(world.spec, world.now)
