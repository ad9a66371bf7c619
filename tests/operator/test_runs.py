"""What an edit, a request, a tick, an upgrade and a disruption each do to a job, as a table."""

# ruff: noqa: E501 (A table, with one case to a line.)

from dataclasses import replace

import pytest

from qdp.format.reports import Heartbeat
from qdp.spec.job import JobSpec
from qdp.spec.kernel import KernelJobSpec
from qdp_operator.decide import decide, question
from qdp_operator.disruptions import disruption_of
from qdp_operator.edits import digests_of
from qdp_operator.names import Key
from qdp_operator.status import Disruption, RunRecord, Status
from qdp_operator.world import Pod, Producer, StoreView
from tests.operator.test_crd import EVERY_FIELD
from tests.operator.test_decide import (
    COMMITTED,
    EMPTY,
    FIRST,
    HALFWAY,
    NEW,
    RAY_JOB,
    RUNNING,
    SECOND,
    SILENT,
    SUBMITTER,
    UNREADABLE,
    check,
    given,
)
from tests.operator.worlds import JOB, MANIFEST, NOW, at, job_spec, kernel_spec, report

APPEND = {"output": {"uri": "s3://data/out", "mode": "append"}}
HOURLY = APPEND | {"schedule": "@hourly"}
OTHER = {"encoding": {"method": "basis"}}
CURRENT = replace(COMMITTED, inputs_match=True)
GROWN = MANIFEST.model_copy(update={"digest": "sha256:1", "rows": 14, "added_rows": 2})
LOSS = Disruption(time=at(-130), message="Pod a was lost.")
ENDED = replace(RAY_JOB, state="Complete")


def running(spec=None, **status):
    """At generation 1, in its first run."""
    fields = {"run": 1, "observed_generation": 1, "spec_digests": digests_of(job_spec(**spec or {}))}
    return given(RUNNING, spec=spec, status=fields | status)


def ended(phase, spec=None, **status):
    made = (
        {"reason": "Committed", "manifest": MANIFEST}
        if phase == "Succeeded"
        else {"reason": "BadInput", "retries": 2}
    )
    world = running(spec, phase=phase, completion_time=at(-50), **made | status)
    return replace(world, ray_jobs=(ENDED,), pods=(), store=None)


def edited(world, spec, **changes):
    return given(world, spec=spec, generation=2, **changes)


def due(phase="Succeeded", spec=HOURLY, **changes):
    return replace(ended(phase, spec, next_run_time=at(-7200)), **changes)


def released(world, generation=1, spec=None, **changes):
    """With only the fields of status that the first release wrote."""
    status = {"run": 0, "spec_digests": None}
    return given(world, status=status, spec=spec, generation=generation, **changes)


def following(*, store=CURRENT, commits_again=True, is_edited=False, **status):
    """A scheduled kernel job at its tick, and the encode job that makes its rows."""
    spec = kernel_spec(schedule="@hourly", storage={"secretName": "keys"})
    producer = Producer(
        "test", Status(**{"phase": "Succeeded", "completion_time": at(-9)} | status), commits_again, is_edited
    )
    return replace(due(), spec=spec, store=store, producers={"rows": (producer,)})


def lost_head(seconds):
    return Pod(FIRST, disruption=LOSS.model_copy(update={"time": at(seconds)}), is_lost_head=True)


GONE = {"ray_jobs": (), "pods": ()}
APPENDING = running(
    APPEND, unchecked_manifest=True, record=RunRecord(base_digest=MANIFEST.digest, base_rows=9)
)
# name: (world, "Phase/Reason", what else is expected). By default nothing is created or deleted.
CASES = {
    "the first run starts at once": (given(NEW, spec=HOURLY, request="x"), "Pending/Starting", {"create": True, "run": 1, "trigger": "Created", "last_run_time": NOW, "next_run_time": at(3600), "run_request": "x"}),
    "an edit that no pod sees": (edited(running(), {"ttlSecondsAfterFinished": 5, "backoffLimit": 9, "schedule": "@daily"}), "Running/Encoding", {"run": 1, "observed_generation": 2, "next_run_time": at(86400)}),
    "an edit of the pods": (edited(running(retries=2), {"image": "new"}, store=None), "Pending/Restarting", {"delete": [FIRST], "run": 1, "retries": 0, "image": None}),
    "an edit of the pods waits for the old ones": (edited(running(), {"image": "new"}), "Pending/Draining", {"delete": [FIRST]}),
    "and then resumes": (edited(running(), {"image": "new"}, **GONE), "Pending/Starting", {"create": True, "ray_job": SECOND, "image": "new", "run": 1}),
    "an image that is taken out": (edited(running({"image": "own"}), {}, **GONE), "Pending/Starting", {"create": True, "image": "default"}),
    "an edit of the pods cuts a wait short": (edited(given(running(next_attempt_time=at(99), ray_job=None), **GONE), {"shardRetries": 1}), "Pending/Starting", {"create": True}),
    "an edit of the pods after success": (edited(ended("Succeeded"), {"image": "new"}), "Succeeded/Committed", {"run": 1, "observed_generation": 2}),
    "an edit of the result": (edited(running(), OTHER, store=CURRENT), "Pending/Draining", {"delete": [FIRST], "run": 2, "trigger": "Edited"}),
    "an edit of the result after success": (edited(ended("Succeeded"), OTHER), "Pending/Checking", {"delete": [FIRST], "run": 2, "manifest": None, "completion_time": None}),
    "create never overwrites": (edited(ended("Succeeded"), OTHER, store=StoreView(NOW, conflict="x")), "Failed/OutputConflict", {"delete": [FIRST], "attempt": 1}),
    "the last run's manifest is not this one's": (edited(ended("Succeeded"), APPEND, store=COMMITTED, **GONE), "Pending/Starting", {"create": True, "image": "default"}),
    "any edit reopens a failed job": (edited(ended("Failed"), {"ttlSecondsAfterFinished": 5}, store=EMPTY, **GONE), "Pending/Starting", {"create": True, "run": 2, "retries": 0, "attempt": 2}),
    "a suspend too": (edited(ended("Failed"), {"suspend": True}), "Suspended/Suspended", {"delete": [FIRST]}),
    "an edit that is invalid": (edited(running(HOURLY, next_run_time=at(9)), "spec.x: wrong"), "Failed/InvalidSpec", {"delete": [FIRST], "next_run_time": None}),
    "a schedule is added": (edited(ended("Succeeded", APPEND), HOURLY), "Succeeded/Committed", {"run": 1, "next_run_time": at(3600), "wake": 3600}),
    "a schedule is removed": (edited(due(), APPEND), "Succeeded/Committed", {"run": 1, "next_run_time": None, "wake": None}),
    "a request": (replace(ended("Failed"), request="1", store=EMPTY, **GONE), "Pending/Starting", {"create": True, "trigger": "Requested", "run_request": "1"}),
    "a request that has been served": (replace(ended("Failed", run_request="1"), request="1"), "Failed/BadInput", {"run": 1}),
    "an annotation that is removed": (ended("Failed", run_request="1"), "Failed/BadInput", {"run": 1, "run_request": "1"}),
    "a request and a tick wait for the run": (replace(running(HOURLY, next_run_time=at(-1)), request="1"), "Running/Encoding", {"run": 1, "run_request": None, "next_run_time": at(-1)}),
    "a tick, until the store answers": (due(), "Succeeded/Committed", {"run": 1, "wake": 15}),
    "a tick with nothing new": (due(store=CURRENT), "Succeeded/Committed", {"run": 2, "attempt": 1, "added_rows": 0, "ray_job": FIRST, "last_run_time": NOW, "last_success_time": NOW, "next_run_time": at(3600), "completion_time": at(-50), "message": "Committed 9 rows in 2 shards. Skipped 1 bad row. This run added no rows."}),
    "a tick with new files": (due(store=COMMITTED), "Pending/Draining", {"delete": [FIRST], "run": 2, "trigger": "Scheduled", "manifest": MANIFEST}),
    "a tick tries a failed job again": (due("Failed", store=EMPTY, **GONE), "Pending/Starting", {"create": True, "retries": 0}),
    "a suspend holds ticks back": (due(spec=HOURLY | {"suspend": True}, store=COMMITTED), "Succeeded/Committed", {"run": 1, "wake": None}),
    "an append is not done for a manifest's being there": (replace(APPENDING, store=COMMITTED), "Running/Encoding", {}),
    "nor for one that appears": (replace(running(APPEND), store=COMMITTED), "Running/Encoding", {}),
    "the rows of all of a run's snapshots count": (given(APPENDING, spec=APPEND, said=report(0), store=StoreView(NOW, manifest=GROWN)), "Succeeded/Committed", {"added_rows": 5}),
    "a driver that committed nothing": (given(APPENDING, spec=APPEND, said=report(0), store=COMMITTED), "Succeeded/Committed", {"added_rows": 0}),
    "blind: the driver counts the rows": (given(APPENDING, spec=APPEND, said=report(0, manifest=GROWN).model_copy(update={"added_rows": 0}), store=UNREADABLE), "Succeeded/Committed", {"added_rows": 0}),
    "blind: progress": (replace(running(), store=replace(UNREADABLE, heartbeat=Heartbeat(time=NOW, progress=HALFWAY))), "Running/Encoding", {"progress": HALFWAY}),
    "blind: a hung driver": (replace(running(), pods=SILENT, store=replace(UNREADABLE, heartbeat=Heartbeat(time=at(-301)))), "Pending/Retrying", {"delete": [FIRST], "retries": 1}),
    "a kernel job whose inputs are at rest": (following(next_run_time=at(9)), "Succeeded/Committed", {"run": 2}),
    "one whose input is due too": (following(next_run_time=NOW), "Succeeded/Committed", {"run": 1, "wake": 15}),
    "one whose input has just been edited": (following(is_edited=True), "Succeeded/Committed", {"run": 1}),
    "one whose input is being appended to": (following(phase="Running", record=RunRecord(due_time=NOW)), "Pending/WaitingForInput", {"delete": [FIRST], "run": 2}),
    "one whose input began a later run": (following(phase="Running", record=RunRecord(due_time=at(1))), "Succeeded/Committed", {"run": 2}),
    "one whose input cannot change": (following(phase="Running", commits_again=False), "Succeeded/Committed", {"run": 2}),
    "one that read the store too soon": (following(completion_time=NOW), "Succeeded/Committed", {"run": 1}),
    "upgrade: a running job": (released(running()), "Running/Encoding", {"run": 1, "attempt": 1, "image": "pinned"}),
    "upgrade: it commits": (released(running(), store=COMMITTED), "Succeeded/Committed", {"added_rows": 9}),
    "upgrade: a job that succeeded": (released(ended("Succeeded")), "Succeeded/Committed", {"run": 1, "last_success_time": at(-50)}),
    "upgrade: one that failed and was suspended": (released(ended("Failed"), 2, {"suspend": True}), "Failed/BadInput", {"run": 1, "observed_generation": 2}),
    "upgrade: and resumed": (released(ended("Failed"), 3), "Failed/BadInput", {"run": 1, "observed_generation": 3}),
    "upgrade: one that was edited meanwhile": (released(ended("Succeeded"), 2, OTHER), "Pending/Checking", {"delete": [FIRST], "run": 2}),
    "a worker is lost with its node": (replace(running(), pods=(SUBMITTER, Pod(FIRST, disruption=LOSS))), "Running/Encoding", {"disruption": LOSS, "message": "Attempt 1 is running. Pod a was lost. That costs no retry."}),
    "the head is": (given(running(retries=3, disruption=LOSS), said=report(None, "No head.")), "Pending/Disrupted", {"delete": [FIRST], "retries": 3, "disruptions": 1, "disruption": None, "message": "Attempt 1 was lost: Pod a was lost. That costs no retry. No head."}),
    "an evicted head is not waited for": (replace(running(), pods=(SUBMITTER, lost_head(-5))), "Pending/Disrupted", {"delete": [FIRST], "retries": 0}),
    "unless it went before the driver began": (replace(running(), pods=(SUBMITTER, lost_head(-101))), "Running/Encoding", {}),
    "a disruption long ago excuses nothing": (given(running(disruption=LOSS.model_copy(update={"time": at(-601)})), said=report(1)), "Pending/Retrying", {"delete": [FIRST], "retries": 1}),
    "nor does one of an earlier attempt": (given(running(), said=report(1), pods=(Pod("earlier", live=False, disruption=LOSS),)), "Pending/Retrying", {"delete": [FIRST], "retries": 1}),
    "nor is bad input excused": (given(running(disruption=LOSS), said=report(3)), "Failed/BadInput", {}),
    "a shared output stops nothing": (replace(running(), rival=Key("team", "b", "QdpKernelJob")), "Running/Encoding", {"warning": "The QdpKernelJob 'b' has the same output. Give each job an output.uri of its own."}),
}  # fmt: skip


@pytest.mark.parametrize(("world", "state", "expected"), CASES.values(), ids=CASES)
def test_decide(world, state, expected):
    check(world, state, expected)


def test_no_answer_serves_two_runs():
    first = due(store=CURRENT)
    second = replace(first, status=decide(first).status, now=at(3600))
    assert None is not question(first) != question(second) != question(replace(second, request="1"))


def test_flux_sees_a_scheduled_job_as_ready_all_through_an_idle_tick():
    world = due()
    before = world.status.stamped(1, at(-50))
    for store in (None, CURRENT):
        conditions = decide(replace(world, status=before, store=store)).status.conditions
        assert {c.type for c in conditions if c.status == "True"} == {"Complete", "Finished", "Ready"}
        assert {c.last_transition_time for c in conditions} == {at(-50)}


@pytest.mark.parametrize("kind", EVERY_FIELD, ids=lambda kind: kind.name)
def test_each_field_has_its_effect(kind):
    whole = EVERY_FIELD[kind]
    base = {JobSpec: job_spec(measure={"observables": ["Z"]}), KernelJobSpec: kernel_spec()}[
        kind.spec
    ].document()
    before, effects = digests_of(kind.spec.parse(base)), {}
    for name, value in whole.items():
        after = digests_of(kind.spec.parse(base | {name: value}))
        effects.setdefault(
            next((part for part, digest in after if digest != getattr(before, part)), None), set()
        ).add(name)
    made = {
        "input",
        "preprocess",
        "encoding",
        "measure",
        "rows",
        "columns",
        "kernel",
        "simulator",
        "output",
        "storage",
    }
    assert effects["result"] == made & whole.keys()
    assert effects["schedule"] == {"schedule", "timeZone"}
    assert effects[None] == {"suspend", "backoffLimit", "activeDeadlineSeconds", "ttlSecondsAfterFinished"}


def test_a_secret_is_no_part_of_the_result_and_a_claim_is():
    def on(claim):
        return digests_of(
            job_spec(output={"uri": "/a/out"}, volumes=[{"claimName": claim, "mountPath": "/a"}])
        )

    assert digests_of(job_spec(storage={"secretName": "a"})).result == digests_of(job_spec()).result
    assert on("one").result != on("two").result


@pytest.mark.parametrize("attempt", [1, 99_999, 100_000, 10**9])
def test_names_stay_short_and_apart_as_attempts_grow(attempt):
    job = replace(JOB, name="a" * 253)
    assert len(job.ray_job(attempt)) <= 47
    assert job.ray_job(attempt).endswith(f"{job.stem[-9:]}-{attempt}")
    assert job.ray_job(attempt).startswith(job.stem) == (attempt < 100_000)


@pytest.mark.parametrize(
    ("conditions", "gates", "cause"),
    [
        ({"DisruptionTarget": "True", "Ready": "True"}, [], "Why"),
        ({"DisruptionTarget": "False", "Ready": "True", "ContainersReady": "True"}, [], None),
        ({"Ready": "False", "ContainersReady": "True"}, [], "its node stopped answering"),
        ({"Ready": "False", "ContainersReady": "True"}, [{"conditionType": "a"}], None),
        ({"Ready": "False", "ContainersReady": "False"}, [], None),
    ],
)
def test_what_counts_as_a_disruption(conditions, gates, cause):
    listed = [
        {"type": t, "status": s, "reason": "Why", "lastTransitionTime": NOW.isoformat()}
        for t, s in conditions.items()
    ]
    pod = {"metadata": {"name": "a"}, "spec": {"readinessGates": gates}, "status": {"conditions": listed}}
    assert disruption_of(pod) == (
        cause and Disruption(time=NOW, message=f"Pod a was lost to a disruption ({cause}).")
    )
