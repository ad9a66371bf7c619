"""The ways to use Ray, side by side, and what each puts through its object store. The goal: under 0.1%."""

import pickle
import shutil
import tempfile
import time
from pathlib import Path
from unittest import mock

import ray
from ray._private import internal_api

import qdp
from benchmarks import report
from qdp import machine
from qdp.cluster import QdpWorkerActor, pool, session
from qdp.cluster.data import StateEncoder, StateSink, encode_parquet
from tests.rig.jobs import committed, features, job, save

METHOD, QUBITS, FILES, ROWS = "qiskit-zz", 14, 16, 1024
WRITTEN, GOAL_PERCENT = FILES * ROWS * (8 << QUBITS), 0.1
ACTORS = "`encode_batch` on reused actors"


def stored_bytes():
    state = internal_api.get_state_from_address(ray.get_runtime_context().gcs_address)
    return internal_api.get_memory_info_reply(state).store_stats.cumulative_created_bytes


def batches_a_second(submit, batches):
    started = time.monotonic()
    ray.get([submit(n, batch) for n, batch in enumerate(batches)])
    return len(batches) / (time.monotonic() - started)


def tasks_against_actors():
    batch, cores = features(256, 10), machine.usable_cores()
    qdp.encode(batch, METHOD)
    actors = [QdpWorkerActor.options(num_cpus=1).remote({"method": METHOD}, "cpu") for _ in range(cores)]
    rates = {}
    for _ in ("warm up", "count"):
        rates[ACTORS] = batches_a_second(lambda n, x: actors[n % cores].encode_batch.remote(x), [batch] * 100)
    for actor in actors:
        ray.kill(actor)
    for name, calls, count in (
        ("a task, in a process that Ray reuses, as it does on CPUs", 0, 100),
        ("a task, in a new process, as Ray does by default on GPUs", 1, 8),
    ):
        task = ray.remote(max_calls=calls)(lambda x: qdp.encode(x, METHOD))
        for _ in range(1 if calls else 2):
            rates[name] = batches_a_second(lambda n, x, task=task: task.remote(x), [batch] * count)
    rows = [[name, report.figure(rate), report.figure(rate / rates[ACTORS])] for name, rate in rates.items()]
    report.publish_table("ray-batches", ["A batch goes to", "Batches a second", "Ratio"], rows)


def core_against_data(folder):
    source, output = folder / "in", folder / "out"
    for n in range(FILES):
        save(source / f"{n}.parquet", {"x": features(ROWS, QUBITS, n)})
    read = ray.data.read_parquet(str(source), override_num_blocks=FILES)
    encoder = {
        "fn_constructor_args": (METHOD, "x"),
        "compute": ray.data.ActorPoolStrategy(size=1),
        "batch_size": 256,
    }
    ways = {
        "Ray Core: `qdp.run`": lambda: qdp.run(job(source, output, METHOD), ray="auto"),
        "`encode_parquet`, and Ray Data's start to count the references": lambda: encode_parquet(
            source, output, METHOD
        ).count(),
        "`read_parquet`, `StateSink`": lambda: read.write_datasink(StateSink(output, METHOD)),
        "`read_parquet`, `StateEncoder`, `write_numpy`": lambda: read.map_batches(
            StateEncoder, **encoder
        ).write_numpy(str(output), column="state"),
    }
    read.count(), read.take(1)
    seconds, rows = [], []
    for name, way in ways.items():
        before, started = stored_bytes(), time.monotonic()
        with mock.patch.object(pool._Actor, "submit", autospec=True, side_effect=pool._Actor.submit) as sent:
            way()
        seconds.append(time.monotonic() - started)
        # Ray sends small values inside its messages, past the store. They are counted all the same.
        inline = [
            *(call.args[2] for call in sent.call_args_list),
            *(committed(output).receipts() if sent.called else ()),
        ]
        passed = stored_bytes() - before + sum(len(pickle.dumps(value)) for value in inline)
        percent = 100 * passed / WRITTEN
        # The goal is for the first two ways, in which our own workers read the input.
        share = (
            report.under(percent, GOAL_PERCENT, f"{percent:.4f}%") if len(seconds) <= 2 else f"{percent:.4f}%"
        )
        rows.append([name, report.figure(seconds[-1]), report.figure(seconds[0] / seconds[-1]), share])
        shutil.rmtree(output)
    report.publish_table("ray-ways", ["Way", "Seconds", "Speed", "Through the object store"], rows)


def main():
    with tempfile.TemporaryDirectory() as folder, session.connected("local", 0, object_store=4 << 30):
        ray.data.DataContext.get_current().enable_progress_bars = False
        tasks_against_actors()
        core_against_data(Path(folder))


if __name__ == "__main__":
    main()
