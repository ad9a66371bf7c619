"""Jobs on real Ray actors."""

import os
import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import qdp
from qdp.cluster import session
from qdp.cluster.pool import RayPool
from qdp.errors import ClusterError, InputError, SpecError
from qdp.format.receipt import Receipt
from qdp.format.tiles import TileReceipt
from qdp.runner.driver import Driver
from qdp.spec.job import JobSpec
from qdp.storage import open_store
from qdp.tasks.encode import EncodeTask
from tests.rig.jobs import (
    ROOT,
    cli,
    committed,
    encoded,
    features,
    job,
    job_file,
    kernel_job,
    problems,
    put,
    save,
    unit,
)


def test_the_same_rows_with_any_workers_runner_and_store(cluster, tmp_path, bucket):
    for n in range(3):
        path = save(
            tmp_path / f"in/{n}.parquet", {"x": features(200, 15, n), "id": range(200)}, row_group_size=70
        )
        put(bucket, f"in/{n}.parquet", path.read_bytes())
    results = []
    for root in (tmp_path, bucket):
        for ray in (None, "auto"):
            for workers in (1, 2):
                output = f"{root}/{ray}-{workers}"
                qdp.run(
                    job(f"{root}/in", output, "iqp", shard_size="8Ki", keep=["id"]), ray=ray, workers=workers
                )
                pids = {receipt.worker.pid for receipt in committed(output).receipts()}
                assert (os.getpid() in pids) == (ray is None)
                results.append(qdp.open(output))
    for ds in results:
        assert_array_equal(ds[:], results[0][:])
        assert ds.rows() == results[0].rows()
        assert len(ds) == 600


def test_a_bad_row_arrives_as_itself(cluster, tmp_path):
    source = save(tmp_path / "in.parquet", {"x": [1.0, None]})
    with pytest.raises(InputError, match=r"^/\S+in\.parquet: row 1, column x: null"):
        qdp.run(job(source, tmp_path / "out"), ray="auto")


def test_a_killed_actor_is_replaced(cluster, tmp_path):
    source, output = save(tmp_path / "in.parquet", {"x": (x := features(300, 4))}), tmp_path / "out"

    def kill(progress):
        if progress.shards == 1:
            receipt = Receipt.from_json(next(output.glob("*/receipts/*.json")).read_bytes(), "")
            os.kill(receipt.worker.pid, signal.SIGKILL)

    qdp.run(job(source, output, shard_size=320), ray="auto", workers=1, on_progress=kill)
    assert_allclose(qdp.open(output)[:], unit(x), atol=1e-7)
    assert len({receipt.worker.pid for receipt in committed(output).receipts()}) == 2


def test_resources_that_do_not_exist_are_named(cluster, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("qdp.cluster.pool.LATE_SECONDS", 0.2)
    spec = JobSpec.parse(job(save(tmp_path / "in.parquet", {"x": [1.0]}), tmp_path / "out"))
    with pytest.raises(SpecError, match="No node has 1 GPU"):  # At once, where the cluster cannot grow.
        qdp.run(spec, ray="auto", device="cuda")
    monkeypatch.setattr(session, "is_private", lambda: False)
    said = "Waiting for 1 worker with num_gpus=1, num_cpus=1. No node has 1 GPU: the most is 0."
    with pytest.raises(ClusterError, match=said):
        Driver(EncodeTask(spec)).run(pool := RayPool("auto", "cuda", patience=1), print)
    assert (caplog.messages[-1], pool.notice, (tmp_path / "out").exists()) == (said, said, False)


def test_ray_options_reach_the_actors(cluster, tmp_path):
    spec, here = job(save(tmp_path / "in.parquet", {"x": [1.0]}), tmp_path / "out"), session.this_node()[0]
    options = {
        "num_cpus": 2,
        "memory": 1 << 20,
        "scheduling_strategy": NodeAffinitySchedulingStrategy(here, soft=False),
        "runtime_env": {"env_vars": {"NUMBA_NUM_THREADS": "1"}},
    }
    qdp.run(spec, ray="auto", ray_options=options)
    [receipt] = committed(tmp_path / "out").receipts()
    assert (receipt.worker.device, receipt.worker.node) == ("cpu (1 thread)", here)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"ray_options": {"num_gpu": 1}}, "num_gpu: unknown option. Did you mean 'num_gpus'"),
        ({"ray_options": {"num_cpus": "two"}}, "ray_options: .*num_cpus"),
        ({"ray_options": {"max_restarts": 3}}, "max_restarts cannot be set"),
        ({"ray_options": {"num_gpus": 0}, "device": "cuda"}, "num_gpus is 0"),
        ({"nodes": ["a"], "ray": None}, "need Ray"),
    ],
)
def test_impossible_placement_is_refused(cluster, tmp_path, arguments, said):
    spec = job(save(tmp_path / "in.parquet", {"x": [1.0]}), tmp_path / "out")
    with pytest.raises(SpecError, match=said):
        qdp.run(spec, **{"ray": "auto"} | arguments)


def test_a_whole_job_on_the_cuda_engine_in_actors(tmp_path):
    """The product is unchanged: only `cupy` is the stand-in that runs our kernels on the CPU."""
    source, home = save(tmp_path / "in.parquet", {"x": (x := features(90, 3))}), tmp_path / "home"
    home.mkdir()
    environment = {"PYTHONPATH": str(ROOT / "tests/emulator"), "QDP_EMULATED_GPUS": "2", "HOME": str(home)}
    path = job_file(tmp_path / "job.yaml", job(source.name, "out", "qiskit-zz", shard_size=512))
    cli("run", path, "--ray", "local", env=environment, cwd=tmp_path)
    assert {receipt.worker.device[:4] for receipt in committed(tmp_path / "out").receipts()} == {"cuda"}
    assert_allclose(qdp.open(tmp_path / "out")[:], qdp.encode(x, "qiskit-zz"), atol=2e-6)
    assert problems(tmp_path / "out") == []
    assert [path.name for path in home.iterdir() if "ray" in path.name] == []


def test_a_kernel_job_survives_a_killed_actor(cluster, tmp_path, bucket):
    train = encoded(
        save(tmp_path / "in.parquet", {"x": features(120, 4) / 4}), f"{bucket}/train", "qiskit-zz"
    )
    killed = []

    def kill_one(progress):
        if progress.shards >= 5 and not killed:
            store = open_store(f"{bucket}/K")
            key = next(entry.key for entry in store.entries() if "receipts" in entry.key)
            killed.append(TileReceipt.from_json(store.read(key, 1 << 20), key).worker.pid)
            os.kill(killed[0], signal.SIGKILL)

    qdp.run(kernel_job(train, f"{bucket}/K", tile=12), ray="auto", workers=2, on_progress=kill_one)
    stored = qdp.open(f"{bucket}/K")
    assert_allclose(stored[:], qdp.kernel(train), atol=1e-14)
    assert {receipt.worker.pid for receipt in stored.output.tiles()} - {os.getpid()} > {*killed}


def test_a_kernel_on_ray_is_one_file_or_a_folder_of_tiles(cluster, tmp_path):
    train = encoded(
        save(tmp_path / "in.parquet", {"x": features(30, 4) / 4}), tmp_path / "train", "qiskit-zz"
    )
    for name in ("K.npy", "tiles"):
        made = qdp.kernel(train, output=tmp_path / "out" / name, ray="auto", workers=1)
        assert_allclose(made[:], qdp.kernel(train), atol=1e-14)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["K.npy", "tiles"]
    assert_array_equal(np.load(tmp_path / "out/K.npy"), qdp.open(tmp_path / "out/tiles"))
