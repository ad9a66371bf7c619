"""When a job waits for the outputs that it reads, as a table."""

# ruff: noqa: E501 (A table, with one case to a line.)

from dataclasses import replace
from types import SimpleNamespace

import pytest

from qdp.format.reports import Heartbeat
from qdp.spec.handover import INPUT_NOTICE
from qdp_operator.decide import decide
from qdp_operator.producers import Producers
from qdp_operator.status import Status
from qdp_operator.world import Pod, Producer, StoreView
from tests.operator.test_decide import COMMITTED, EMPTY, FIRST, HALFWAY, NEW, RAY_JOB, RUNNING, UNREADABLE
from tests.operator.worlds import JOB, MANIFEST, NOW, at, job_spec, kernel_spec, report


def maker(phase=None, reason=None, name="train", **fields):
    return Producer(name, Status(phase=phase, reason=reason, **fields))


AT_WORK, FAILED = maker("Running", "Encoding"), maker("Failed", "BadInput", message="row 7: NaN")
DONE = maker("Succeeded", "Committed", completion_time=at(-60))
MATRIX = MANIFEST.model_copy(update={"rows": 450, "columns": 1347, "skipped_rows": 0})


def seeing(*producers, absent=("columns",), store=EMPTY, **changes):
    """A kernel job whose inputs the operator can read."""
    spec, store = kernel_spec(storage={"secretName": "keys"}), replace(store, absent_inputs=absent)
    return replace(NEW, spec=spec, store=store, producers={"columns": producers}, **changes)


def blind(*producers, world=NEW, **changes):
    """A kernel job with a cloud identity, whose inputs the operator cannot read."""
    defaults = {"spec": kernel_spec(), "store": UNREADABLE, "producers": {"columns": producers}}
    return replace(world, **defaults | changes)


OLD = replace(COMMITTED, manifest=MATRIX, inputs_match=True)
GIVEN_UP = {"delete": [FIRST], "ray_job": None, "retries": 0, "start_time": None}
# name: (world, "Phase/Reason", part of the message, what else is expected). By default nothing is created or deleted.
CASES = {
    "both are committed": (seeing(absent=()), "Pending/Starting", "", {"create": True}),
    "the store outweighs a failed job": (seeing(FAILED, absent=()), "Pending/Starting", "", {"create": True}),
    "its job is at work": (seeing(AT_WORK), "Pending/WaitingForInput", "Waiting for columns (s3://data/train) from the QdpEncodeJob 'train'.", {"attempt": 0, "start_time": None, "wake": 15}),
    "its job is not yet seen": (seeing(maker()), "Pending/WaitingForInput", "'train'.", {}),
    "its job is suspended": (seeing(maker("Suspended")), "Pending/WaitingForInput", "which is suspended", {}),
    "its job has failed": (seeing(FAILED), "Pending/InputFailed", "'train' that should make it has failed with BadInput: row 7: NaN", {}),
    "a second job may still make it": (seeing(FAILED, maker("Pending", name="again")), "Pending/WaitingForInput", "'again'", {}),
    "no job makes it": (seeing(), "Pending/InputMissing", "No QdpEncodeJob in this namespace writes there.", {}),
    "its job may be about to arrive": (seeing(created=at(-1)), "Pending/Checking", "", {"wake": 2}),
    "it was deleted": (seeing(DONE), "Pending/InputMissing", "'train' once made it", {}),
    "it was committed since the store was read": (seeing(maker("Succeeded", completion_time=NOW)), "Pending/WaitingForInput", "", {}),
    "both are named, and the worse leads": (seeing(FAILED, absent=("rows", "columns")), "Pending/InputFailed", "NaN Waiting for rows (s3://data/test)", {}),
    "an old matrix": (seeing(absent=(), store=OLD), "Succeeded/Committed", "Committed a 450 by 1,347 matrix in 2 tiles.", {}),
    "an old matrix whose input has expired": (seeing(DONE, store=OLD), "Succeeded/Committed", "", {}),
    "an old matrix whose input is being made again": (seeing(AT_WORK, store=OLD), "Pending/WaitingForInput", "", {}),
    "blind: its job is at work": (blind(AT_WORK), "Pending/WaitingForInput", "'train'", {"attempt": 0}),
    "blind: its job has failed": (blind(FAILED), "Pending/InputFailed", "row 7", {}),
    "blind: its job has succeeded": (blind(DONE, FAILED), "Pending/Starting", "", {"create": True}),
    "blind: the place held an output already": (blind(maker("Failed", "OutputConflict")), "Pending/Starting", "", {"create": True}),
    "blind: its job may be about to arrive": (blind(created=NOW), "Pending/Checking", "", {"wake": 3}),
    "blind: none came, so the driver looks": (blind(created=at(-3)), "Pending/Starting", "", {"create": True}),
    "blind: its job came after the RayJob": (blind(AT_WORK, world=RUNNING, ray_jobs=(replace(RAY_JOB, state="Initializing"),)), "Pending/WaitingForInput", "", GIVEN_UP),
    "blind: its job came while the driver waits": (blind(AT_WORK, world=RUNNING), "Pending/WaitingForInput", "", GIVEN_UP),
    "blind: a failed job interrupts nothing": (blind(FAILED, world=RUNNING), "Running/Encoding", "", {}),
    "blind: a job with progress has its inputs": (blind(AT_WORK, world=RUNNING, status=RUNNING.status.but(progress=HALFWAY)), "Running/Encoding", "", {}),
    "blind: a commit stands": (blind(AT_WORK, world=RUNNING, pods=(Pod(FIRST, submission_id="id", report=report(0, manifest=MATRIX)),)), "Succeeded/Committed", "", {}),
    "blind: the driver says that it waits": (blind(world=RUNNING, store=StoreView(NOW, heartbeat=Heartbeat(time=NOW, notice=f"{INPUT_NOTICE} rows"))), "Running/WaitingForInput", "rows", {}),
    "blind: suspended": (blind(AT_WORK, spec=kernel_spec(suspend=True)), "Suspended/Suspended", "", {}),
    "blind: an encode job waits for its fit": (blind(spec=job_spec(preprocess={"from": "s3://data/train"}), producers={"preprocess.from": (AT_WORK,)}), "Pending/WaitingForInput", "preprocess.from (s3://data/train)", {}),
    "blind: any other encode job starts at once": (blind(spec=job_spec(), created=NOW), "Pending/Starting", "", {"create": True}),
}  # fmt: skip


@pytest.mark.parametrize(("world", "state", "said", "expected"), CASES.values(), ids=CASES)
def test_decide(world, state, said, expected):
    decision, expected = decide(world), {"create": False, "delete": []} | expected
    status, deleted = decision.status, [ray_job.name for ray_job in decision.delete]
    found = dict(status) | {"create": decision.create, "delete": deleted, "wake": decision.wake}
    assert f"{status.phase}/{status.reason}" == state
    assert said in status.message
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize("case", ["its job is at work", "its job has failed", "no job makes it"])
def test_flux_sees_a_waiting_job_as_in_progress(case):
    conditions = decide(CASES[case][0]).status.conditions
    assert [condition.type for condition in conditions if condition.status == "True"] == ["Reconciling"]


def test_a_producer_is_known_by_the_place_and_not_by_its_spelling():
    def job(name, uri, storage=None, mounts=None, **metadata):
        volumes = [{"mountPath": path, "claimName": claim} for path, claim in (mounts or {}).items()]
        spec = {"output": {"uri": uri}, "storage": storage or {}, "volumes": volumes}
        return {"metadata": {"name": name, "uid": name} | metadata, "spec": spec}

    minio = {"endpoint": "http://minio:9000/"}
    jobs = [
        job("same", "s3://data/test/", minio),
        job("on-aws", "s3://data/test"),
        job("longer", "s3://data/test2", minio),
        job("going", "s3://data/test", minio, deletionTimestamp="now"),
        job("itself", "s3://data/test", minio, uid=JOB.uid),
        job("other-mount", "/mnt/./train/", mounts={"/mnt": "states"}),
        job("inner-mount", "/a/b/train", mounts={"/a": "other", "/a/b": "states"}),
        job("other-claim", "/data/train", mounts={"/data": "other"}),
    ]
    spec = kernel_spec(
        columns="/data/train",
        storage={"endpoint": "http://minio:9000"},
        volumes=[{"mountPath": "/data", "claimName": "states"}],
    )
    found = Producers(SimpleNamespace(cached_list=lambda *_: jobs)).of(JOB, spec, spec.inputs)
    assert {field: [producer.name for producer in producers] for field, producers in found.items()} == {
        "rows": ["same"],
        "columns": ["other-mount", "inner-mount"],
    }
