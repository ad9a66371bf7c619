"""Real drivers and shard writers on a store in memory, run one store call at a time in a seeded order."""

import os
import threading
from concurrent.futures import Future

import numpy as np

from qdp.devices import CPU
from qdp.engines import open_engine
from qdp.errors import QdpError
from qdp.format import keys
from qdp.runner.driver import Driver
from qdp.runner.task import WorkerContext
from qdp.runner.worker import this_worker
from qdp.storage.base import ChangedError, Entry, MissingError, UnavailableError
from qdp.tasks.jobs import task_for
from qdp.tasks.kernel.workspace import TilesConfig, TilesWorkspace
from qdp.tasks.workspace import RowsWorkspace

FAULTS = ("crash before", "crash after", "lost request", "lost reply", "late request", "freeze")
SCHEDULES = int(os.environ.get("QDP_SCHEDULES", 60))
ENGINE = open_engine(CPU, threads=1)


class Crash(BaseException):
    pass


class Memory:
    """Each method is one atomic request."""

    uri = "memory"

    def __init__(self, part_size):
        self.part_size, self.objects, self._uploads = part_size, {}, {}

    def locate(self, key):
        return key

    def free_space(self):
        return None

    def entries(self, folder=""):
        return [self.stat(key) for key in self.objects if key.startswith(folder)]

    def stat(self, key):
        return Entry(key, len(self.objects[key]), "") if key in self.objects else None

    def read(self, key, limit):
        if key not in self.objects:
            raise MissingError(key)
        return self.objects[key][:limit]

    def read_into(self, key, offset, buffer, version=None):
        if len(data := self.read(key, offset + len(buffer))[offset:]) < len(buffer):
            raise ChangedError(key)
        buffer[:] = data

    def put(self, key, data, crc):
        self.objects[key] = data

    def create(self, key, data):
        absent = key not in self.objects
        self.objects.setdefault(key, data)
        return absent

    def delete(self, keys):
        for key in keys:
            self.objects.pop(key, None)

    def begin(self, key):
        self._uploads[key] = {}

    def send(self, key, offset, data):
        self._parts(key)[offset] = data

    def complete(self, key, size, crc):
        self.objects[key] = b"".join(part for _, part in sorted(self._parts(key).items()))
        self.abort_uploads(key)

    def abort_uploads(self, key):
        self._uploads.pop(key, None)

    def _parts(self, key):
        if key not in self._uploads:
            raise MissingError(key)
        return self._uploads[key]


class Process:
    """A thread that runs only when the simulation says so, and its view of the store."""

    def __init__(self, simulation, work):
        self._simulation, self._turn = simulation, threading.Semaphore(0)
        self.frozen = self.crashed = self.ended = False
        self.result = self.bug = None
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def _run(self, work):
        self._turn.acquire()
        try:
            self.result = work(self)
        except (Crash, QdpError):
            pass
        except BaseException as error:
            self.bug = error
        self.ended = True
        self._simulation.turn.release()

    def step(self):
        self._turn.release()
        self._simulation.turn.acquire()
        if self.bug:
            raise self.bug

    def __getattr__(self, name):
        value = getattr(self._simulation.store, name)
        if name in ("uri", "part_size", "locate", "free_space"):
            return value
        return lambda *arguments: self._call(
            value, [bytes(a) if type(a) is memoryview else a for a in arguments]
        )

    def read_into(self, *arguments):
        self._call(self._simulation.store.read_into, arguments)

    def delete(self, keys):
        for key in keys:
            self._call(self._simulation.store.delete, [[key]])

    def begin(self, key):
        self._call(self._simulation.store.begin, [key])
        return _Upload(self, key)

    def _call(self, request, arguments):
        if self.crashed:  # The dead do not tidy up.
            raise Crash
        self._simulation.turn.release()
        self._turn.acquire()
        fault = self._simulation.next_fault()
        if fault == "late request":
            self._simulation.spawn(lambda _: request(*arguments)).frozen = True
        try:
            if fault not in ("crash before", "lost request", "late request"):
                return request(*arguments)
        finally:
            self.frozen, self.crashed = fault == "freeze", bool(fault and fault.startswith("crash"))
            if fault and not self.frozen:
                raise Crash if self.crashed else UnavailableError(fault)


class _Upload:
    def __init__(self, store, key):
        self.send = lambda *arguments: store.send(key, *arguments)
        self.complete = lambda *arguments: store.complete(key, *arguments)
        self.abort = lambda: store.abort_uploads(key)


class InlinePool:
    """One worker, on its driver's thread. It may leave a zombie: a second write that nobody waits for."""

    can_replace, description, lanes, labels = False, "inline", 1, {}

    def __init__(self, simulation, process):
        self._simulation, self._process = simulation, process

    def launch(self, config, most):
        self._config = config
        (ready := Future()).set_result(self)
        return [ready]

    def submit(self, work, shard):
        config = self._config  # A worker keeps its own, though its driver may plan again.
        if self._simulation.random.random() < self._simulation.zombies:
            zombie = self._simulation.spawn(lambda process: self._run(process, config, work, shard))
            zombie.frozen = self._simulation.random.random() < 0.5
        outcome = Future()
        try:
            outcome.set_result(self._run(self._process, config, work, shard))
        except QdpError as error:
            outcome.set_exception(error)
        return outcome

    def _run(self, store, config, work, shard):
        kind = TilesWorkspace if isinstance(config, TilesConfig) else RowsWorkspace
        workspace = kind(config, WorkerContext(ENGINE, this_worker(ENGINE)), store, most_lanes=1)
        return work(workspace, workspace.reserve(shard))

    def check_waiting(self, seconds):
        pass

    def close(self, *, wait):
        pass


class Simulation:
    def __init__(self, seed, part_size, fault_at, zombies=0.0):
        """`fault_at(n)` is what befalls store call n, if anything."""
        self.random, self.store, self.zombies = np.random.default_rng(seed), Memory(part_size), zombies
        self.fault_at, self.calls = fault_at, 0
        self.turn, self._processes = threading.Semaphore(0), []
        #: All that the store held when a manifest first appeared.
        self.at_commit = None

    def next_fault(self):
        self.calls += 1
        return self.fault_at(self.calls - 1)

    def spawn(self, work):
        self._processes.append(process := Process(self, work))
        return process

    def drive(self, spec, process):
        task = task_for(spec)
        task.store = process
        driver = Driver(task)
        return driver.finished() or driver.run(InlinePool(self, process))

    def driver(self, spec):
        return self.spawn(lambda process: self.drive(spec, process).digest)

    def run(self, check):
        """Until every process has ended. Frozen ones thaw now and then, or when no other is left."""
        while live := [process for process in self._processes if not process.ended]:
            awake = [process for process in live if not process.frozen]
            choices = awake if awake and self.random.random() > 0.01 else live
            process = choices[self.random.integers(len(choices))]
            process.frozen = False
            process.step()
            if self.at_commit is None and keys.MANIFEST in self.store.objects:
                self.at_commit = dict(self.store.objects)
            check(self)
            assert self.calls < 5000, "the processes never end"
