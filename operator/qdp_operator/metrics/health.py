"""Whether a job has failed, is stalled or is overdue. The alerts decide how long is too long."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from qdp_operator.status import Reason, Status
from qdp_operator.world import World

#: The reasons given for a stalled driver while the job's own reason is Encoding.
NO_PROGRESS, NO_HEARTBEAT = "NoProgress", "NoHeartbeat"
#: The reason given for a failure that the status no longer shows, and that this process did not see.
UNKNOWN = "Unknown"
#: A driver writes a heartbeat every five seconds.
_SILENT_SECONDS = 60


class Stall(NamedTuple):
    reason: str
    seconds: float
    #: The stall began before this process first saw the job, so it may have lasted longer.
    inherited: bool


@dataclass(frozen=True)
class Health:
    """A job's status, and what only watching it can tell."""

    uid: str
    status: Status
    #: When the job last changed its reason or made progress, or else when it was first seen.
    moved: datetime
    inherited: bool
    #: Since when the job has been seen not to be suspended.
    unsuspended: datetime | None
    #: The reason of the latest run that failed, until a run succeeds or somebody intervenes.
    failure: str | None
    #: The heartbeat's age at the latest read, so that a store that does not answer is not held against the
    #: driver.
    heartbeat_age: float | None
    #: Neither the output nor the submitter's log can show the job's progress.
    is_blind: bool

    def stall(self, now: datetime) -> Stall | None:
        """Return why and for how long the job has not moved, however briefly.

        Only a job that is running, or is pending for a reason that is not routine, can stall.
        """
        status, seconds = self.status, _seconds(self.moved, now)
        reason = Reason(status.reason or Reason.CHECKING)
        if reason != Reason.ENCODING:
            is_held = status.phase == "Running" or (status.phase == "Pending" and not reason.is_routine)
            return Stall(reason.value, seconds, self.inherited) if is_held else None
        if self.heartbeat_age and self.heartbeat_age > _SILENT_SECONDS:
            return Stall(NO_HEARTBEAT, max(seconds, self.heartbeat_age), self.inherited)
        return None if self.is_blind else Stall(NO_PROGRESS, seconds, self.inherited)

    def overdue_seconds(self, now: datetime) -> float | None:
        """How long a tick has waited to be served. The time for which the job was suspended does not count."""
        status = self.status
        if not status.next_run_time or not self.unsuspended:
            return None
        # A finished job keeps its phase while it is suspended, so its conditions do not say when that ended.
        resumed = self.unsuspended if status.is_final else _changed(status, "Suspended")
        return _seconds(max(status.next_run_time, resumed or status.next_run_time), now) or None

    def run_seconds(self, now: datetime) -> float | None:
        """Return how long the latest run took or has taken so far, or None if it ended without an attempt."""
        status = self.status
        if not status.last_run_time or (status.is_final and not status.has_attempted):
            return None
        return _seconds(status.last_run_time, status.completion_time or now)


def health_of(world: World, status: Status, before: Health | None) -> Health:
    """Return a job's health. `status` has just been written, and `before` is from its last reconcile."""
    moved, inherited = world.now, not before and _position(world.status) == _position(status)
    age, is_blind = None, False
    if before and _position(before.status) == _position(status):
        moved, inherited = before.moved, before.inherited
        age, is_blind = before.heartbeat_age, before.is_blind
    if store := world.store:
        age = _seconds(store.heartbeat.time, store.time) if store.heartbeat else None
        is_blind = not (store.readable or store.heartbeat)
    return Health(
        uid=world.job.uid,
        status=status,
        moved=moved,
        inherited=inherited,
        unsuspended=None if world.is_suspended else (before and before.unsuspended) or world.now,
        failure=_failure(world.status, status, before),
        heartbeat_age=age if status.phase == "Running" else None,
        is_blind=is_blind,
    )


def ends_a_run(before: Status, after: Status) -> bool:
    """Whether a run ended between two statuses.

    A run may begin and end in one step. A status from an operator that did not number runs counts as run 1.
    """
    return after.is_final and (not before.is_final or after.run > max(before.run, 1))


def _position(status: Status) -> tuple[object, ...]:
    done = status.progress and (status.progress.shards, status.progress.rows)
    return max(status.run, 1), status.attempt, status.reason, done


def _failure(stored: Status, status: Status, before: Health | None) -> str | None:
    """Return the reason of the job's failure, if one still stands.

    A tick cures nothing, so a failure stands through the run that the tick begins.
    """
    if status.phase == "Failed":
        return status.reason
    if status.trigger != "Scheduled" or status.phase not in ("Pending", "Running"):
        return None
    if stored.phase == "Failed":
        return stored.reason
    if before:
        return before.failure
    # Both conditions are false now, and the one that ceased to hold later tells how the run before ended.
    failed, complete = _changed(status, "Failed"), _changed(status, "Complete")
    return UNKNOWN if failed and complete and failed > complete else None


def _changed(status: Status, condition: str) -> datetime | None:
    return next((c.last_transition_time for c in status.conditions if c.type == condition), None)


def _seconds(start: datetime, end: datetime) -> float:
    """Return the seconds between two times, or 0 if `start` is later, since another clock may be ahead."""
    return max(0.0, (end - start).total_seconds())
