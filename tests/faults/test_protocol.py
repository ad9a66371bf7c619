"""The commit protocol under crashes, lost and late requests, rivals and zombies.

QDP_SCHEDULES sets how many random schedules are tried: `make test-faults` tries 1,000.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from qdp.dataset import dataset_of
from qdp.dataset.verify import verify
from qdp.format import commit, keys
from qdp.format.committed import Committed
from qdp.format.sweep import sweep
from qdp.spec.job import JobSpec
from qdp.spec.kernel import KernelJobSpec
from tests.faults.simulation import FAULTS, SCHEDULES, Simulation
from tests.rig.jobs import encoded, features, job, save, unit

X = features(16, 4)
WHOLE, IN_PARTS = 1 << 20, 128


@pytest.fixture(params=["format 1", "format 2", "kernel"])
def specs(request, tmp_path):
    """A job of three shards, and another job with the same output, which is an encode job in format 1."""
    source = save(tmp_path / "in.parquet", {"x": X, "id": range(len(X))})
    measuring = (
        {"measure": {"probabilities": [0, 1]}, "dtype": "float64"} if request.param == "format 2" else {}
    )
    jobs = {"shard_size": 192, **measuring}, {"shard_size": 256}
    specs = [JobSpec.parse(job(source, tmp_path / "out", keep=["id"], **fields)) for fields in jobs]
    if request.param == "kernel":
        rows = encoded(source, tmp_path / "rows", keep=["id"], dtype="float64").uri
        output = {"uri": str(tmp_path / "out"), "shardSize": 8 * 8 * 8}
        specs[0] = KernelJobSpec.parse({"rows": rows, "output": output})
    return specs


def committed_files_never_change(simulation):
    if not (then := simulation.at_commit):
        return
    now = simulation.store.objects
    assert now.get(keys.MANIFEST) == then[keys.MANIFEST], "the manifest changed"
    output = Committed.require(simulation.store)
    files = [file.path for receipt in output.index() for file in receipt.files]
    for path in [output.key, output.manifest.plan.path, *files]:
        assert now.get(path) == then[path], f"{path} changed"


def finish_and_check(simulation, specs, drivers):
    simulation.run(committed_files_never_change)
    simulation.fault_at, simulation.zombies = lambda call: None, 0
    reruns = []
    for spec in specs:
        reruns.append(simulation.driver(spec))
        simulation.run(committed_files_never_change)
    output = Committed.require(simulation.store)
    assert [rerun.result for rerun in reruns if rerun.result] == [output.digest]
    assert {driver.result for driver in drivers} <= {output.digest, None}
    sweep(output)
    assert not any(verify(output))
    assert dataset_of(output).rows()["id"].to_pylist() == list(range(len(X)))
    made = unit(X) @ unit(X).T if output.manifest.kernel else unit(X)
    assert_allclose(dataset_of(output)[:], made ** (1 if output.manifest.store == "states" else 2), atol=1e-7)
    assert (
        len(simulation.store.objects) <= 2 + output.manifest.format_version + 3 * output.manifest.shard_count
    )


def run_schedule(seed, specs):
    random = np.random.default_rng([seed, 1])
    rate = random.choice([0, 0.01, 0.03, 0.1])
    simulation = Simulation(
        seed,
        random.choice([WHOLE, IN_PARTS]),
        lambda call: random.choice(FAULTS) if random.random() < rate else None,
        zombies=0.3,
    )
    drivers = [simulation.driver(specs[random.random() < 0.2]) for _ in range(random.integers(2, 5))]
    for driver in drivers[1:]:
        driver.frozen = random.random() < 0.4
    finish_and_check(simulation, specs, drivers)
    return simulation.calls


@pytest.mark.parametrize("part_size", [WHOLE, IN_PARTS])
@pytest.mark.parametrize("fault", FAULTS[:-1])
def test_a_fault_at_every_store_call(specs, fault, part_size):
    (calm := Simulation(0, part_size, lambda call: None)).driver(specs[0])
    calm.run(committed_files_never_change)
    assert calm.calls > 20
    for call in range(calm.calls):
        simulation = Simulation(call, part_size, {call: fault}.get)
        finish_and_check(simulation, specs, [simulation.driver(specs[0])])


def test_random_schedules(specs):
    for seed in range(SCHEDULES):
        try:
            run_schedule(seed, specs)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise


def test_a_seed_repeats(specs):
    assert len({run_schedule(5, specs) for _ in range(3)}) == 1


def test_the_schedules_fail_without_the_conditional_write(specs, monkeypatch):
    def overwrite(store, key, data):
        store.put(key, data, 0)
        return data

    monkeypatch.setattr(commit, "create_or_adopt", overwrite)
    with pytest.raises(AssertionError, match="changed"):
        test_random_schedules(specs)
