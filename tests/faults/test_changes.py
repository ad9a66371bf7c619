"""Appenders, replacers, repairs, readers and `clean` race on one output, under the faults of `test_protocol.py`."""

import os
import shutil

import numpy as np
import pytest

from qdp.dataset.files import ShardFiles
from qdp.dataset.verify import verify
from qdp.errors import OutputError
from qdp.format import keys, sweep
from qdp.format.committed import Committed
from qdp.format.damage import note_damage
from qdp.spec.job import JobSpec
from tests.faults.simulation import FAULTS, SCHEDULES, Simulation
from tests.rig.jobs import job, save

FILES, ROWS = 5, 2


@pytest.fixture
def make_world(tmp_path):
    """Each row's one feature is its number, and features are stored as they are."""
    for n in range(FILES):
        save(tmp_path / f"coming/{n}.parquet", {"x": np.arange(n * ROWS, (n + 1) * ROWS, dtype=float)})
    return lambda *arguments, **options: World(tmp_path, *arguments, **options)


class World:
    def __init__(self, folder, seed, first_mode):
        """Unless `first_mode` is None, the first file is committed already. `create` leaves it in format 1."""
        self._folder, self.arrived = folder, 0
        self.simulation = Simulation(seed, 1 << 20, lambda call: None)
        #: The rows of each snapshot when it first appeared, and the bytes of its document.
        self.rows, self._documents, self._keys = {}, {}, set()
        #: The snapshots below this one may have been freed.
        self._freed_below = 0
        shutil.rmtree(folder / "in", ignore_errors=True)
        (folder / "in").mkdir()
        self.arrive()
        if first_mode:
            self.write(first_mode)
            self.settle()
        self.simulation.calls = 0

    def arrive(self):
        if self.arrived < FILES:
            os.link(*(self._folder / f"{part}/{self.arrived}.parquet" for part in ("coming", "in")))
            self.arrived += 1

    def write(self, mode, shard_size=24):
        places = self._folder / "in", self._folder / "out"
        spec = JobSpec.parse(job(*places, "angle", store="features", shard_size=shard_size, mode=mode))

        def work(process):
            waiting = self.arrived
            output = self.simulation.drive(spec, process)
            assert {*range(waiting * ROWS)} <= {*self.rows[output.number]}, "a job left out rows"
            return output

        return self.simulation.spawn(work)

    def read(self):
        def work(process):
            if output := Committed.find(process):
                try:
                    assert rows_of(output) == self.rows[output.number], "a reader got other rows"
                except OutputError:
                    assert output.number < self._freed_below, "a reader lost its files"

        return self.simulation.spawn(work)

    def clean(self, keep):
        def work(process):
            if output := Committed.find(process):
                self._freed_below = max(self._freed_below, output.number + 1 - keep if keep else 0)
                sweep.sweep(output, keep)

        return self.simulation.spawn(work)

    def ask_for_repair(self):
        def work(process):
            if output := Committed.find(process):
                note_damage(output, [receipt.states.path for receipt in output.receipts()[::2]])

        return self.simulation.spawn(work)

    def settle(self):
        self.simulation.run(self._check)

    def _check(self, simulation):
        objects = simulation.store.objects
        has_lost, self._keys = not self._keys <= objects.keys(), set(objects)
        for key, data in self._documents.items():
            assert objects.get(key) == data, "a snapshot was lost or changed"
        if not (newest := Committed.find(simulation.store)):
            return
        if newest.key != keys.MANIFEST:
            self._documents[newest.key] = objects[newest.key]
        if newest.number not in self.rows:
            self._record(newest)
        for number in self.rows if has_lost else ():
            if number >= self._freed_below or not newest.at(number).is_freed():
                assert whole_rows_of(newest.at(number)) == self.rows[number], "a snapshot's rows changed"

    def _record(self, output):
        rows, before = whole_rows_of(output), self.rows.get(output.number - 1)
        assert len({*rows}) == len(rows), "a row is there twice"
        if output.manifest.change in ("append", "repair"):
            assert rows[: len(rows) - output.manifest.added_rows] == before, "earlier rows were lost"
        self.rows[output.number] = rows

    def finish_and_check(self):
        self.settle()
        self.simulation.fault_at, self.simulation.zombies = lambda call: None, 0
        while self.arrived < FILES:
            self.arrive()
        now = Committed.find(store := self.simulation.store)
        last = self.write("append", now.manifest.spec["output"]["shardSize"] if now else 24)
        self.settle()
        assert last.result, "the last append failed"
        assert self.rows[last.result.number] == list(range(FILES * ROWS))
        self.clean(keep=1)
        self.settle()
        output = Committed.require(store)
        assert not any(verify(output))
        may_resume = keys.plans_for(output.folder, output.number + 1)
        data = [key for key in store.objects if "/data/" in key and not key.startswith(may_resume)]
        assert len(data) == 2 * output.manifest.shard_count


def rows_of(output):
    """A Dataset would not do: before Python 3.12, a process that paused in a cached property blocks all others."""
    return ShardFiles(output).gather(np.arange(output.manifest.rows))[:, 0].astype(int).tolist()


def whole_rows_of(output):
    try:
        output.check_present()
        output.plan()
        return rows_of(output)
    except OutputError as error:
        raise AssertionError(f"a snapshot lost its files: {error}") from None


def run_schedule(make_world, seed):
    random = np.random.default_rng([seed, 2])
    world, rate = (
        make_world(seed, [None, "create", "append"][seed % 3]),
        random.choice([0, 0.003, 0.01, 0.04]),
    )
    actors = [
        *[lambda: world.write("append")] * 6,
        lambda: world.write("replace"),
        lambda: world.write("replace", shard_size=random.choice([24, 32]).item()),
        *[world.read] * 2,
        *[lambda: world.clean([None, 1, 2][random.integers(3)])] * 4,
        world.ask_for_repair,
    ]
    starts = np.cumsum(random.integers(1, random.choice([4, 25, 50]), 11)).tolist()

    def before_call(call):
        if call in starts:
            if random.random() < 0.5:
                world.arrive()
            actors[random.integers(len(actors))]().frozen = random.random() < 0.2
        return random.choice(FAULTS) if random.random() < rate else None

    world.simulation.fault_at, world.simulation.zombies = before_call, 0.2
    while world.simulation.calls <= starts[-1]:
        world.arrive()
        world.write("append")
        world.settle()
    world.finish_and_check()
    return world


def test_random_schedules(make_world):
    changes = set()
    for seed in range(SCHEDULES):
        try:
            newest = Committed.require((world := run_schedule(make_world, seed)).simulation.store)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
        changes |= {newest.at(number).manifest.change for number in world.rows}
    assert changes == {None, "create", "append", "replace", "repair"}


@pytest.mark.parametrize("mode", ["append", "replace"])
@pytest.mark.parametrize("fault", ["crash before", "crash after", "lost reply", "late request"])
def test_a_fault_at_every_step_of_leaving_format_1(make_world, mode, fault):
    def changed(fault_at):
        world = make_world(0, "create")
        assert Committed.require(world.simulation.store).key == keys.MANIFEST
        world.arrive()
        world.simulation.fault_at = fault_at
        world.write(mode)
        world.settle()
        return world

    calls = changed(lambda call: None).simulation.calls
    assert calls > 20
    for call in range(calls):
        changed({call: fault}.get).finish_and_check()


def sweeps_live_plans(output, key):
    return keys.is_ours(key) and key != keys.snapshot(
        output.folder, keys.written_for(output.folder, key) or 0
    )


def sweeps_old_snapshots(output, key, is_dead=sweep._is_dead):
    return is_dead(output, key) or (key < output.key and key.startswith(output.folder))


@pytest.mark.parametrize(
    ("rule", "harm"), [(sweeps_live_plans, "lost its files"), (sweeps_old_snapshots, "was lost or changed")]
)
def test_the_schedules_fail_without_the_rule_for_sweeping(make_world, monkeypatch, rule, harm):
    monkeypatch.setattr(sweep, "_is_dead", rule)
    with pytest.raises(AssertionError, match=harm):
        test_random_schedules(make_world)
