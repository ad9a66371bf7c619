"""The heartbeat's way from the driver to an operator that cannot read the output, and the driver's wait for a fit."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import qdp
from qdp.format import keys
from qdp.format.reports import Heartbeat, Progress
from qdp.pods.heartbeat import HeartbeatRelay
from qdp.pods.submitter import _added_rows_in
from qdp.spec.handover import DRIVER_COMMAND, INPUT_NOTICE, VARIABLE
from qdp.storage import open_store
from qdp.storage.base import UnavailableError
from qdp_operator.kube import KubeError
from qdp_operator.relay import relayed_heartbeat
from tests.rig.jobs import features, job, put, save, snapshot
from tests.rig.processes import eventually


def test_the_relay_shows_progress_and_silence_but_blames_no_outage_on_the_driver(
    tmp_path, capsys, monkeypatch
):
    log, store = [], open_store(str(tmp_path))

    def heard():
        log.append(capsys.readouterr().out)
        return relayed_heartbeat(SimpleNamespace(log_tail=lambda *_: "".join(log).encode()), "team", "pod")

    def fail(*_):
        raise UnavailableError("down")

    assert heard() is None
    with HeartbeatRelay(store, "run", interval=0.01):
        assert eventually(heard).progress is None
        beat = Heartbeat.now(Progress(total_shards=2, total_rows=9, shards=1), "a\nqdp-heartbeat: {}")
        put(str(tmp_path), keys.run("run"), beat.to_json())
        eventually(lambda: heard() == beat)
        down = datetime.now(UTC)
        with monkeypatch.context() as patch:
            patch.setattr(type(store), "read", fail)
            eventually(lambda: heard().time > down)
        assert (heard().progress, heard().time > down) == (beat.progress, True)


def test_a_log_that_may_not_be_read_is_warned_of_once(caplog):
    def refuse(*_):
        raise KubeError("forbidden", 403)

    kube = SimpleNamespace(log_tail=refuse)
    assert [relayed_heartbeat(kube, "earlier-role", "pod") for _ in range(2)] == [None, None]
    assert ["manifests/rbac/role.yaml" in message for message in caplog.messages] == [True]


def test_the_driver_waits_for_the_fit_that_it_reuses(tmp_path):
    """Its output is there already, so that it needs no Ray once the wait is over."""
    source = save(tmp_path / "in.parquet", {"x": features(9, 4)})
    qdp.run(job(source, tmp_path / "train", steps=[{"type": "standardize"}]))
    qdp.run(spec := job(source, output := str(tmp_path / "test"), preprocess={"from": f"{tmp_path}/train"}))
    (tmp_path / "train").rename(tmp_path / "away")
    before, beat = snapshot(output), tmp_path / "test" / keys.run("run")
    environment = os.environ | {VARIABLE: json.dumps({"spec": spec, "actors": [], "runId": "run"})}
    command = [sys.executable, *DRIVER_COMMAND[1:]]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as driver:
        try:
            eventually(beat.exists)
            notice = Heartbeat.from_json(beat.read_bytes(), "").notice
        finally:
            (tmp_path / "away").rename(tmp_path / "train")
        log = driver.communicate(timeout=60)[0]
    assert notice.startswith(f"{INPUT_NOTICE} Waiting for its input. preprocess.from")
    assert (driver.returncode, _added_rows_in(log), snapshot(output)) == (0, 0, before)
