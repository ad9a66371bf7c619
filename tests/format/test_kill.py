import json
import subprocess
import sys

from numpy.testing import assert_allclose

import qdp
from qdp.format.committed import Committed
from qdp.storage import open_store
from tests.rig.jobs import ROOT, committed, features, job, problems, save, snapshot, unit


def test_kill_9_at_every_step(tmp_path, place):
    source = save(tmp_path / "in.parquet", {"x": (x := features(16, 4))})
    command = [sys.executable, "-m", "tests.rig.doomed", json.dumps(job(source, place, shard_size=128))]
    states_seen = set()
    for run in range(int(subprocess.check_output(command, cwd=ROOT))):
        store = open_store(output := f"{place}/{run}")
        done = [
            json.loads(store.read(e.key, 9999))
            for e in snapshot(output)
            if "/receipts/" in e.key and e.key.endswith(".json")
        ]
        was_committed = bool(Committed.find(store))
        assert not was_committed or problems(output) == []
        states_seen.add((min(len(done), 1) + (len(done) == 4), was_committed))

        qdp.run(job(source, output, shard_size=128))
        assert_allclose(qdp.open(output)[:], unit(x), atol=1e-7)
        paths = [receipt.states.path for receipt in committed(output).receipts()]
        assert all(paths[receipt["shard"]] == receipt["states"]["path"] for receipt in done)
        assert was_committed or len(snapshot(output)) == 3 + 3 * 4
    assert states_seen == {(0, False), (1, False), (2, False), (2, True)}


def test_kill_9_at_every_step_of_an_append_to_format_1(tmp_path, place):
    x, source = features(8, 4), tmp_path / "in"
    save(source / "a.parquet", {"x": x[:4]})
    qdp.run(job(source, start := tmp_path / "start"))
    save(source / "b.parquet", {"x": x[4:]})
    command = [sys.executable, "-m", "tests.rig.doomed", json.dumps(job(source, place, mode="append")), start]
    states_seen = set()
    for run in range(int(subprocess.check_output(command, cwd=ROOT))):
        ds = qdp.open(output := f"{place}/{run}")
        assert_allclose(ds[:], unit(x[: 4 + 4 * ds.snapshot]), atol=1e-7)
        states_seen.add((ds.snapshot, ds.output.key == "manifest.json"))
        assert qdp.run(job(source, output, mode="append")).snapshot == 1
        assert_allclose(qdp.open(output)[:], unit(x), atol=1e-7)
    assert states_seen == {(0, True), (0, False), (1, False)}
