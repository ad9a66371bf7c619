"""Whether a job must wait for an output that another job makes, and what its status then says.

The store has the last word where the operator can read it. Elsewhere the operator goes by the encode jobs in the
namespace that write to that place. If it knows of none, the job starts, and its driver looks for itself.

An output that is committed may be about to get a new snapshot. A run then lets that come first, so that two jobs
with the same schedule do not stay a tick apart.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from qdp_operator.kinds import ENCODE, can_read, upstream_outputs
from qdp_operator.names import RUN_ANNOTATION
from qdp_operator.status import Reason
from qdp_operator.world import Producer, Trouble, World

#: Jobs that are applied together arrive one by one, so a new job allows this long for its producers to appear.
ARRIVAL_GRACE = timedelta(seconds=3)
#: With two inputs, the status takes the reason that comes first here.
_URGENCY = (Reason.INPUT_FAILED, Reason.INPUT_MISSING, Reason.WAITING_FOR_INPUT, Reason.CHECKING)


def doubtful_inputs(world: World) -> dict[str, str]:
    """The outputs that the job reads and that may not be committed, by their fields."""
    spec, status = world.spec, world.status
    if isinstance(spec, str) or spec.suspend or status.is_final:
        return {}
    absent = world.store.absent_inputs if world.store else ()
    # A job that has shown progress has found its inputs.
    return {
        field: uri
        for field, uri in upstream_outputs(spec).items()
        if field in absent or not (can_read(spec, uri) or status.progress)
    }


def inputs_to_look_up(world: World) -> dict[str, str]:
    """Return the inputs whose producers `decide` needs to know of, by their fields."""
    return _followed_inputs(world) or doubtful_inputs(world)


def _followed_inputs(world: World) -> dict[str, str]:
    spec, status = world.spec, world.status
    if isinstance(spec, str) or spec.suspend or status.is_final or status.ray_job or not world.store:
        return {}
    return upstream_outputs(spec)


def awaited_input(world: World) -> Trouble | None:
    """Return why the job should wait for an input with no pods, or None if it need not."""
    waits = sorted(_waits(world), key=lambda wait: _URGENCY.index(wait.reason))
    # An attempt gives way only to a producer that is yet to finish. A failed producer needs no pods, and the
    # output may have been made another way.
    if world.status.ray_job:
        waits = [wait for wait in waits if wait.reason == Reason.WAITING_FOR_INPUT]
    return Trouble(waits[0].reason, " ".join(wait.message for wait in waits)) if waits else None


def expects_new_input(world: World) -> bool:
    """Whether a job is yet to make one of the inputs, as opposed to the input being gone for good."""
    return any(wait.reason != Reason.INPUT_MISSING for wait in _waits(world))


def grace_end(world: World) -> datetime | None:
    is_new = not world.status.attempt and doubtful_inputs(world)
    return world.created + ARRIVAL_GRACE if world.created and is_new else None


def _waits(world: World) -> list[Trouble]:
    doubtful = doubtful_inputs(world)
    waits = (
        (_wait_for(world, field, uri) if field in doubtful else None) or _wait_for_snapshot(world, field, uri)
        for field, uri in inputs_to_look_up(world).items()
    )
    return [wait for wait in waits if wait]


def _wait_for(world: World, field: str, uri: str) -> Trouble | None:
    producers, what = world.producers.get(field, ()), f"{field} ({uri})"
    if not producers and (end := grace_end(world)) and world.now < end:
        return Trouble(Reason.CHECKING, f"Looking for the job that makes {what}.")
    if world.store and field in world.store.absent_inputs:
        return _wait_for_absent(what, producers, world.store.time)
    # A conflict means that the place holds something already, and only the driver can see what.
    if any(
        p.status.manifest or p.status.reason in (Reason.COMMITTED, Reason.OUTPUT_CONFLICT) for p in producers
    ):
        return None
    return _wait_for_producers(what, producers)


def _wait_for_snapshot(world: World, field: str, uri: str) -> Trouble | None:
    """Return a wait for a producer's run that may commit a new snapshot of an input.

    Only a run that was due when this job's run began counts, or a producer that is always busy would hold
    this job up for ever.
    """
    if not (world.store and _followed_inputs(world)):
        return None
    begun, seen = world.status.last_run_time or world.now, world.store.time - timedelta(seconds=1)
    for name, status, commits_again, is_edited in world.producers.get(field, ()):
        if not commits_again:
            continue
        if not status.is_final and (status.record.due_time or begun) <= begun:
            message = f"Waiting for the {ENCODE.name} {name!r} to finish its run on {field} ({uri})."
            return Trouble(Reason.WAITING_FOR_INPUT, message)
        is_due = status.is_final and status.next_run_time and status.next_run_time <= begun
        # The store may have been read just before that job committed.
        is_unread = world.store.readable and status.completion_time and status.completion_time >= seen
        if is_edited or is_due or is_unread:
            return Trouble(Reason.CHECKING, f"Checking whether {field} ({uri}) has a new snapshot.")
    return None


def _wait_for_absent(what: str, producers: Sequence[Producer], seen: datetime) -> Trouble:
    # The store may have been read just before a producer committed. A completion time has whole seconds.
    before = seen - timedelta(seconds=1)
    done = [
        p for p in producers if p.status.phase == "Succeeded" and (p.status.completion_time or seen) < before
    ]
    if wait := _wait_for_producers(what, [p for p in producers if p not in done]):
        return wait
    cause = (
        f"The {ENCODE.name} {done[0].name!r} once made it. Ask it for a run, with the annotation {RUN_ANNOTATION}."
        if done
        else f"No {ENCODE.name} in this namespace writes there."
    )
    return Trouble(Reason.INPUT_MISSING, f"Waiting for {what}, which is not committed. {cause}")


def _wait_for_producers(what: str, producers: Sequence[Producer]) -> Trouble | None:
    if not producers:
        return None
    name, status, *_ = min(
        producers, key=lambda p: (p.status.phase == "Failed", p.status.phase == "Suspended")
    )
    if status.phase == "Failed":
        return Trouble(
            Reason.INPUT_FAILED,
            f"Waiting for {what}, but the {ENCODE.name} {name!r} that should make it has failed with "
            f"{status.reason}: {status.message or '':.500}",
        )
    suspended = ", which is suspended" if status.phase == "Suspended" else ""
    return Trouble(
        Reason.WAITING_FOR_INPUT, f"Waiting for {what} from the {ENCODE.name} {name!r}{suspended}."
    )
