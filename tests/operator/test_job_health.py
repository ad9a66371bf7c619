"""What the metrics make of a job's statuses, on a clock that the test sets."""

from dataclasses import replace

import pytest

from qdp.format.reports import Heartbeat, Progress
from qdp_operator.metrics import Metrics
from qdp_operator.metrics.health import health_of
from qdp_operator.status import Reason, RunRecord, Status
from qdp_operator.world import StoreView, Trouble, World
from tests.operator.worlds import JOB, SETTINGS, at, job_spec


class Watch:
    """One job's statuses, as an operator writes them."""

    def __init__(self):
        self.status = Status()
        self.restart()

    def restart(self):
        self.health, self.metrics = None, Metrics(lambda: 0)

    def write(self, second, phase, reason, *, store=None, suspend=False, job=JOB, **fields):
        world = World(at(second), SETTINGS, job, 1, job_spec(suspend=suspend), self.status, store=store)
        self.status = self.status.but(**fields).saying(phase, Reason(reason), "").stamped(1, at(second))
        self.health = health_of(world, self.status, self.health)
        self.metrics.record_job(world, self.status)
        return self.health

    def value(self, name, **labels):
        return self.metrics.registry.get_sample_value(name, labels)


def done(shards):
    return Progress(total_shards=9, total_rows=9, shards=shards, rows=shards)


@pytest.mark.parametrize("reason", [Reason.QUEUED, Reason.WAITING_FOR_INPUT, Reason.STARTING])
def test_a_routine_wait_is_no_stall_and_does_not_count_towards_one(reason):
    watch = Watch()
    assert watch.write(0, "Pending", reason).stall(at(9000)) is None
    assert watch.write(9000, "Running", "Encoding").stall(at(9010)) == ("NoProgress", 10, False)


def test_progress_ends_a_stall_that_a_restart_does_not():
    watch = Watch()
    watch.write(0, "Running", "Unschedulable", progress=done(1))
    assert watch.write(50, "Running", "Unschedulable").stall(at(60)) == ("Unschedulable", 60, False)
    watch.restart()
    watch.write(70, "Running", "Unschedulable")
    assert watch.write(80, "Running", "Unschedulable").stall(at(90)) == ("Unschedulable", 20, True)
    stall = watch.write(90, "Running", "Unschedulable", progress=done(2)).stall(at(95))
    assert stall == ("Unschedulable", 5, False)


def test_a_job_that_waits_with_its_pods_is_stalled():
    assert Watch().write(0, "Running", "WaitingForInput").stall(at(7)) == ("WaitingForInput", 7, False)


def test_a_job_whose_progress_cannot_be_seen_is_not_stalled():
    watch, blind = Watch(), StoreView(at(0), readable=False)
    watch.write(0, "Running", "Encoding", store=blind)
    assert watch.write(1, "Running", "Encoding").stall(at(9000)) is None
    relayed = replace(blind, time=at(100), heartbeat=Heartbeat(time=at(-400)))
    assert watch.write(100, "Running", "Encoding", store=relayed).stall(at(200)) == (
        "NoHeartbeat",
        500,
        False,
    )


@pytest.mark.parametrize(
    ("ending", "trigger", "seen", "unseen"),
    [
        (("Failed", "BadInput"), "Scheduled", "BadInput", "Unknown"),
        (("Failed", "BadInput"), "Edited", None, None),
        (("Failed", "BadInput"), "Requested", None, None),
        (("Succeeded", "Committed"), "Scheduled", None, None),
    ],
)
def test_a_failure_stands_through_a_scheduled_run_only(ending, trigger, seen, unseen):
    watch = Watch()
    watch.write(0, "Failed", "DeadlineExceeded")
    watch.write(10, "Pending", "Starting", trigger="Scheduled")
    watch.write(20, *ending)
    watch.write(30, "Pending", "Starting", trigger=trigger)
    assert watch.write(40, "Running", "Encoding").failure == seen
    watch.restart()
    assert watch.write(50, "Running", "Encoding").failure == unseen
    assert watch.write(60, "Suspended", "Suspended", suspend=True).failure is None


@pytest.mark.parametrize(
    ("paused", "resumed"),
    [(("Suspended", "Suspended"), ("Pending", "Checking")), (("Succeeded", "Committed"),) * 2],
)
def test_the_time_of_a_suspension_makes_no_job_overdue(paused, resumed):
    watch = Watch()
    health = watch.write(0, *resumed, next_run_time=at(100))
    assert (health.overdue_seconds(at(99)), health.overdue_seconds(at(130))) == (None, 30)
    assert watch.write(140, *paused, suspend=True).overdue_seconds(at(9000)) is None
    assert watch.write(9000, *resumed).overdue_seconds(at(9002)) == 2


def test_each_run_is_counted_once_and_timed_if_it_made_an_attempt():
    watch, succeeded = Watch(), {"kind": "", "phase": "Succeeded"}

    def counted():
        names = ("qdp_runs_total", "qdp_run_seconds_count", "qdp_run_seconds_sum")
        return [watch.value(name, **succeeded) for name in names]

    watch.write(0, "Running", "Encoding", run=1, attempt=1, last_run_time=at(0))
    assert counted() == [0, 0, 0]
    watch.write(70, "Succeeded", "Committed")
    watch.write(80, "Succeeded", "Committed")
    assert counted() == [1, 1, 70]
    watch.write(90, "Succeeded", "Committed", run=2, record=RunRecord(earlier_attempts=1))
    assert counted() == [2, 1, 70]
    watch.restart()
    watch.write(100, "Succeeded", "Committed")
    assert counted() == [0, 0, 0]

    watch.restart()
    watch.status = watch.status.but(run=0)  # As the first release left it.
    watch.write(110, "Succeeded", "Committed", run=1)
    assert counted() == [0, 0, 0]

    watch.status = Status()  # It is deleted and made again between two reconciles.
    watch.write(120, "Succeeded", "Committed", run=1, job=replace(JOB, uid="another"))
    assert counted() == [1, 0, 0]


def test_only_a_store_that_was_asked_is_timed_or_blamed():
    watch = Watch()
    for seconds, reason in (
        (1, Reason.SECRET_MISSING),
        (2, Reason.STORE_UNAVAILABLE),
        (4, Reason.INPUT_MISSING),
    ):
        watch.metrics.record_read(StoreView(at(0), obstacle=Trouble(reason, "")), seconds)
    watch.metrics.record_read(StoreView(at(0)), 8)
    watch.metrics.record_read(StoreView(at(0), readable=False), 16)
    assert (watch.value("qdp_store_read_seconds_sum"), watch.value("qdp_store_errors_total")) == (14, 1)
