"""Edits, ticks, requests and failures in any order, with stale reads and crashes between any two writes."""

import itertools
import logging
import random
from collections import Counter

import pytest

from tests.operator.simulation import Cluster

ACTS = ("edit_result", "edit_pods", "edit_ttl", "tick", "ask", "add_file")


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR, "qdp_operator")


def play(seed, **options):
    chance = random.Random(seed)
    fields = {"backoffLimit": chance.randrange(5), "activeDeadlineSeconds": chance.choice([None, 900])}
    fields["schedule"] = chance.choice([None, "*/10 * * * *"])
    cluster = Cluster(
        chance.choice(["create", "append", "replace"]), chance.random() < 0.7, seed, **fields, **options
    )
    cluster.step(100)
    return cluster


def test_the_invariants_hold_in_any_order_and_the_last_word_is_heard():
    seen = Counter()
    for seed in range(200):
        cluster = play(seed)
        seen.update({said for status in cluster.statuses for said in (status.reason, status.trigger)})
        cluster.edit(suspend=False)
        cluster.ask()
        status, now = cluster.come_to_rest(), cluster.now
        assert (status.observed_generation, status.run_request) == (now.generation, now.request)
        if cluster.mode == "replace" and status.phase == "Succeeded":
            assert (now.output[:2], status.manifest) == (
                (now.spec.encoding.qubits, now.files),
                now.output.summary,
            )
    outcomes = "Committed BadInput BackoffLimitExceeded DeadlineExceeded OutputConflict Disrupted Restarting"
    assert [said for said in f"{outcomes} Edited Requested Scheduled".split() if not seen[said]] == []


def test_they_break_without_the_precondition_on_status():
    with pytest.raises(
        AssertionError, match=r"two live|pile up|another generation|went back|outcome changed"
    ):
        [play(seed, fenced=False) for seed in range(50)]


@pytest.mark.parametrize("gap", [0, 1, None], ids=["at once", "a step apart", "at rest"])
def test_edits_and_ticks_in_every_order(gap):
    for number, acts in enumerate(itertools.permutations(ACTS)):
        cluster = Cluster("replace", readable=number % 5 > 0, calm=True, schedule="*/10 * * * *")
        cluster.step(2)
        for act in acts:
            getattr(cluster, act)()
            cluster.come_to_rest() if gap is None else cluster.step(gap)
        status, now = cluster.come_to_rest(), cluster.now
        assert (status.phase, status.observed_generation, status.run_request) == (
            "Succeeded",
            4,
            now.request,
        ), acts
        assert (status.manifest, now.output.qubits) == (now.output.summary, 2), acts
        assert now.output.files == 2 or {*acts[acts.index("add_file") :]} <= {
            "add_file",
            "edit_pods",
            "edit_ttl",
        }, acts
        assert (status.run <= 4, status.next_run_time > status.last_run_time) == (True, True), acts


@pytest.mark.parametrize("readable", [True, False])
def test_missed_ticks_collapse_and_only_new_files_start_pods(readable):
    cluster = Cluster("append", readable, calm=True, schedule="*/10 * * * *")
    cluster.come_to_rest()
    cluster.add_file()
    for _ in range(7):
        cluster.tick()
    status = cluster.come_to_rest()
    assert (status.run, status.attempt, status.trigger, status.manifest.rows) == (2, 2, "Scheduled", 2)
    cluster.statuses.clear()
    for _ in range(3):
        cluster.tick()
        status = cluster.come_to_rest()
    assert (status.run, status.attempt, len(cluster.outputs)) == (5, 2 if readable else 5, 2)
    assert ({status.phase for status in cluster.statuses} == {"Succeeded"}) == readable
