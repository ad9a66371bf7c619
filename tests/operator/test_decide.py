"""Every path in a job's life, as a table."""

from dataclasses import replace

import pytest

from qdp.format.reports import Heartbeat, Progress
from qdp_operator.decide import decide, question
from qdp_operator.status import Reason, Status
from qdp_operator.world import Pod, RayJob, StoreView, Trouble, World
from tests.operator.worlds import JOB, MANIFEST, NOW, SETTINGS, at, job_spec, report

FIRST, SECOND = JOB.ray_job(1), JOB.ray_job(2)
EMPTY, UNREADABLE, COMMITTED = (
    StoreView(NOW),
    StoreView(NOW, readable=False),
    StoreView(NOW, manifest=MANIFEST),
)
DOWN = StoreView(NOW, obstacle=Trouble(Reason.STORE_UNAVAILABLE, "down"))
HALFWAY = Progress(total_shards=2, total_rows=10, shards=1, rows=5)
OOM = Pod(FIRST, trouble=Trouble(Reason.OUT_OF_MEMORY, "Out of memory."))

NEW = World(NOW, SETTINGS, JOB, 1, job_spec(), Status(), store=EMPTY)
NAMED = replace(
    NEW, status=Status(phase="Pending", reason="Starting", attempt=1, ray_job=FIRST, image="pinned")
)
RAY_JOB = RayJob(FIRST, "child", "Running", submission_id="id")
SUBMITTER = Pod(FIRST, submission_id="id", running_since=at(-100))
RUNNING = replace(
    NEW,
    status=NAMED.status.but(phase="Running", reason="Encoding", ray_job_uid="child", start_time=at(-100)),
    ray_jobs=(RAY_JOB,),
    pods=(SUBMITTER,),
)
BETWEEN = replace(
    NEW, status=Status(phase="Pending", reason="Retrying", attempt=1, retries=1, image="pinned")
)


def given(world, *, status=None, child=None, said=None, spec=None, **changes):
    if child:
        changes["ray_jobs"] = (replace(RAY_JOB, **child),)
    if said:
        changes["pods"] = (
            Pod(FIRST, live=False, submission_id=said.submission_id, report=said),
            *changes.get("pods", ()),
        )
    spec = spec if isinstance(spec, str) else job_spec(**spec or {})
    return replace(world, status=world.status.but(**status or {}), spec=spec, **changes)


def finished(phase, seconds_ago):
    return {"phase": phase, "reason": "Earlier", "completion_time": at(-seconds_ago)}


RETRY = {"delete": [FIRST], "ray_job": None, "retries": 1, "next_attempt_time": at(10)}
SILENT = (replace(SUBMITTER, running_since=at(-301)),)
# name: (world, "Phase/Reason", what else is expected). Unless a case says so, nothing is created or deleted.
CASES = {
    "the store has not answered": (given(NEW, store=None), "Pending/Checking", {"attempt": 0}),
    "an invalid spec": (given(NEW, spec="spec.x: wrong"), "Failed/InvalidSpec", {"message": "spec.x: wrong"}),
    **{
        f"check: {reason}": (given(NEW, store=StoreView(NOW, obstacle=Trouble(reason, "why"))), f"Pending/{reason}", {"message": "why", "wake": 15})
        for reason in (Reason.SECRET_MISSING, Reason.STORE_UNAVAILABLE, Reason.INPUT_MISSING)
    },
    "check: another job's output": (given(NEW, store=StoreView(NOW, conflict="x")), "Failed/OutputConflict", {}),
    "check: already done": (given(NEW, store=replace(COMMITTED, inputs_match=True)), "Succeeded/Committed", {"attempt": 0, "manifest": MANIFEST, "wake": None}),
    "check: done, but the input cannot be listed": (given(NEW, store=COMMITTED), "Pending/Starting", {"create": True, "unchecked_manifest": True}),
    "the first attempt": (NEW, "Pending/Starting", {"create": True, "attempt": 1, "ray_job": FIRST, "image": "default"}),
    "the job's own image": (given(NEW, spec={"image": "own"}), "Pending/Starting", {"create": True, "image": "own"}),
    "a crash before the create": (NAMED, "Pending/Starting", {"create": True, "attempt": 1}),
    "a refused child": (given(NAMED, refusal=Trouble(Reason.CHILD_REFUSED, "quota")), "Pending/ChildRefused", {"create": True, "start_time": None}),
    "the child appears": (given(NAMED, child={"state": "Initializing"}), "Pending/Starting", {"ray_job_uid": "child", "start_time": NOW}),
    "no GPU to be had": (given(NAMED, child={"state": "Initializing"}, pods=(Pod(FIRST, trouble=Trouble(Reason.UNSCHEDULABLE, "gpu")),)), "Pending/Unschedulable", {"message": "gpu"}),
    "pods refused": (given(NAMED, child={"state": "Initializing", "trouble": Trouble(Reason.POD_FAILED, "quota")}), "Pending/PodFailed", {}),
    "progress": (given(RUNNING, store=StoreView(NOW, heartbeat=Heartbeat(time=NOW, progress=HALFWAY))), "Running/Encoding", {"progress": HALFWAY}),
    "a worker is killed": (given(RUNNING, pods=(SUBMITTER, OOM)), "Running/OutOfMemory", {}),
    "committed while running": (given(RUNNING, store=COMMITTED), "Succeeded/Committed", {"wake": 120}),
    "committed, though the RayJob failed": (given(RUNNING, child={"state": "Failed"}, said=report(1), store=COMMITTED), "Succeeded/Committed", {"manifest": MANIFEST}),
    "success with no manifest": (given(RUNNING, child={"state": "Complete"}, said=report(0, manifest=MANIFEST)), "Pending/Retrying", RETRY),
    "success with another's manifest": (given(RUNNING, said=report(0), store=StoreView(NOW, conflict="x")), "Failed/OutputConflict", {}),
    "ended, and the store is yet to be read": (given(RUNNING, said=report(1), store=None), "Running/Encoding", {}),
    "ended, and the store is down": (given(RUNNING, said=report(1), store=DOWN), "Running/StoreUnavailable", {}),
    "an outage costs no retry": (given(RUNNING, said=report(1), status={"reason": "StoreUnavailable"}), "Pending/Retrying", RETRY | {"retries": 0}),
    "exit 1": (given(RUNNING, said=report(1, "Why."), pods=(OOM,)), "Pending/Retrying", RETRY | {"last_failure": "Why. Out of memory."}),
    "exit 2": (given(RUNNING, said=report(2)), "Failed/InvalidSpec", {}),
    "exit 3": (given(RUNNING, said=report(3, "row 7")), "Failed/BadInput", {"message": "row 7", "retries": 0}),
    "exit 4 beats an old manifest": (given(RUNNING, said=report(4), store=COMMITTED), "Failed/OutputConflict", {}),
    "an unchecked manifest waits for the driver": (given(RUNNING, status={"unchecked_manifest": True}, store=COMMITTED), "Running/Encoding", {}),
    "the driver vouches for it": (given(RUNNING, status={"unchecked_manifest": True}, said=report(0), store=COMMITTED), "Succeeded/Committed", {}),
    "unreadable: the submitter's summary": (given(RUNNING, said=report(0, manifest=MANIFEST), store=UNREADABLE), "Succeeded/Committed", {"manifest": MANIFEST}),
    "unreadable: no summary": (given(RUNNING, said=report(0), store=UNREADABLE), "Pending/Retrying", RETRY),
    "idle GPUs": (given(RUNNING, store=StoreView(NOW, heartbeat=Heartbeat(time=NOW, progress=HALFWAY.model_copy(update={"warning": "Idle."})))), "Running/Encoding", {"message": "Attempt 1 is running. Idle."}),
    "truncation is told": (given(RUNNING, store=replace(COMMITTED, manifest=MANIFEST.model_copy(update={"truncation": 2e-7}))), "Succeeded/Committed", {"message": "Committed 9 rows in 2 shards. Skipped 1 bad row. Truncation changed no value by more than 2e-07."}),
    "no worker can be had": (given(RUNNING, store=StoreView(NOW, heartbeat=Heartbeat(time=NOW, notice="No node has"))), "Running/WaitingForWorkers", {"message": "No node has"}),
    "unreadable: no heartbeat is expected": (given(RUNNING, pods=SILENT, store=UNREADABLE), "Running/Encoding", {}),
    "the report is about to come": (given(RUNNING, child={"state": "Failed", "end_time": at(-5)}), "Running/Encoding", {}),
    "the report never comes": (given(RUNNING, child={"state": "Failed", "end_time": at(-60)}), "Pending/Retrying", RETRY),
    "a lost head": (given(RUNNING, said=report(None, "lost")), "Pending/Retrying", RETRY),
    "a vanished child": (given(RUNNING, ray_jobs=()), "Pending/Retrying", RETRY | {"delete": []}),
    "a child being deleted": (given(RUNNING, child={"deleting": True}), "Pending/Retrying", RETRY | {"delete": []}),
    "KubeRay refuses it": (given(RUNNING, child={"state": "ValidationFailed"}), "Failed/InvalidSpec", {}),
    "no heartbeat": (given(RUNNING, pods=SILENT), "Pending/Retrying", RETRY),
    "a recent heartbeat": (given(RUNNING, pods=SILENT, store=StoreView(NOW, heartbeat=Heartbeat(time=at(-9)))), "Running/Encoding", {}),
    "a heartbeat from before the restart": (given(RUNNING, store=StoreView(NOW, heartbeat=Heartbeat(time=at(-999)))), "Running/Encoding", {}),
    "silence during an outage": (given(RUNNING, pods=SILENT, status={"reason": "StoreUnavailable"}), "Running/Encoding", {"store_recovery_time": NOW}),
    "the wait doubles": (given(RUNNING, said=report(1), status={"retries": 2}), "Pending/Retrying", RETRY | {"retries": 3, "next_attempt_time": at(40)}),
    "no retry left": (given(RUNNING, pods=SILENT, status={"retries": 3}), "Failed/BackoffLimitExceeded", {"delete": [FIRST]}),
    "backing off": (given(BETWEEN, status={"next_attempt_time": at(4)}), "Pending/Retrying", {"wake": 4}),
    "the old RayJob is still there": (given(BETWEEN, child={"deleting": True}), "Pending/Draining", {}),
    "its pods are still there": (given(BETWEEN, pods=(Pod(FIRST),)), "Pending/Draining", {}),
    "the next attempt": (given(BETWEEN, pods=(Pod(FIRST, live=False),)), "Pending/Starting", {"create": True, "ray_job": SECOND, "image": "pinned"}),
    "a late commit": (given(BETWEEN, store=COMMITTED), "Succeeded/Committed", {}),
    "born suspended": (given(NEW, spec={"suspend": True}), "Suspended/Suspended", {"attempt": 0, "wake": None}),
    "suspend": (given(RUNNING, spec={"suspend": True}), "Suspended/Suspended", {"delete": [FIRST], "start_time": None, "retries": 0}),
    "resume": (given(BETWEEN, status={"phase": "Suspended", "retries": 0}), "Pending/Starting", {"create": True, "attempt": 2, "retries": 0}),
    "queued": (given(NAMED, child={"suspended": True}), "Pending/Queued", {"start_time": None}),
    "preempted": (given(RUNNING, child={"suspended": True}, said=report(None)), "Pending/Preempted", {"retries": 0, "start_time": None}),
    "only the current submitter counts": (given(RUNNING, said=report(3, submission_id="earlier")), "Running/Encoding", {}),
    "the deadline nears": (given(RUNNING, spec={"activeDeadlineSeconds": 103}), "Running/Encoding", {"wake": 3}),
    "the deadline passes": (given(RUNNING, spec={"activeDeadlineSeconds": 100}, store=DOWN), "Failed/DeadlineExceeded", {"delete": [FIRST]}),
    "committed just in time": (given(RUNNING, spec={"activeDeadlineSeconds": 100}, store=COMMITTED), "Succeeded/Committed", {}),
    "final, whatever comes": (given(RUNNING, status=finished("Failed", 999), child={"state": "Complete"}, spec={"suspend": True}, store=COMMITTED), "Failed/Earlier", {"wake": None}),
    "before the TTL": (given(RUNNING, status=finished("Succeeded", 5), child={"state": "Complete"}, spec={"ttlSecondsAfterFinished": 9}), "Succeeded/Earlier", {"wake": 4}),
    "after the TTL": (given(RUNNING, status=finished("Succeeded", 9), child={"state": "Complete"}, spec={"ttlSecondsAfterFinished": 9}), "Succeeded/Earlier", {"delete": [FIRST]}),
    "a RayJob that hangs after the commit": (given(RUNNING, status=finished("Succeeded", 120)), "Succeeded/Earlier", {"delete": [FIRST]}),
}  # fmt: skip


def check(world, state, expected):
    decision = decide(world)
    status, expected = decision.status, {"create": False, "delete": []} | expected
    found = dict(status) | {
        "create": decision.create,
        "delete": [r.name for r in decision.delete],
        "wake": decision.wake,
    }
    assert f"{status.phase}/{status.reason}" == state
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(("world", "state", "expected"), CASES.values(), ids=CASES)
def test_decide(world, state, expected):
    check(world, state, expected)


@pytest.mark.parametrize(
    ("case", "holding"),
    [
        ("progress", {"Reconciling"}),
        ("check: SecretMissing", {"Reconciling"}),
        ("suspend", {"Suspended"}),
        ("committed while running", {"Complete", "Finished", "Ready"}),
        ("exit 3", {"Failed", "Finished", "Stalled"}),
    ],
)
def test_conditions_follow_the_phase_and_then_rest(case, holding):
    world = CASES[case][0]
    status = decide(world).status
    assert {condition.type for condition in status.conditions if condition.status == "True"} == holding
    assert decide(replace(world, status=status, now=at(5))).status == status


def test_an_answer_from_before_the_end_cannot_judge_it():
    assert question(RUNNING) != question(given(RUNNING, child={"state": "Complete"}))


@pytest.mark.parametrize("name", ["2026.digits", "a" * 253, "a" * 31 + "-b"])
def test_any_job_name_gives_a_name_that_kuberay_takes(name):
    child = replace(JOB, name=name).ray_job(99_999)
    assert len(child) <= 47
    assert child[0].isalpha()
    assert "." not in child
