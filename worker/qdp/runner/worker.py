"""A worker: one engine, a workspace, and a thread for each shard that is under way."""

import os
import socket
import threading
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor

from qdp import machine
from qdp.devices import Device
from qdp.engines import Engine, open_engine
from qdp.format.receipt import WorkerInfo
from qdp.runner.task import T, Work, WorkerConfig, WorkerContext


class Worker:
    labels: Mapping[str, str] = {}

    def __init__(self, config: WorkerConfig, device: Device, *ray_node: str, neighbours: int = 1) -> None:
        cores = max(1, machine.usable_cores() // neighbours)
        engine = open_engine(device, cores)
        self._context = WorkerContext(engine, this_worker(engine, *ray_node), cores, neighbours)
        self._workspace = config.open(self._context)
        self.description, self.lanes = engine.description, self._workspace.lanes
        self._threads, self._order = ThreadPoolExecutor(self.lanes, "qdp-lane"), threading.Lock()

    def submit(self, work: Work[T], shard: object) -> Future[T]:
        with self._order:
            return self._threads.submit(work, self._workspace, self._workspace.reserve(shard))

    def close(self, *, wait: bool = True) -> None:
        """Stop the worker. Shards under way stop at their next batch, and leave no receipt."""
        self._context.stopping.set()
        self._threads.shutdown(wait=wait)


def this_worker(engine: Engine, node: str | None = None, address: str | None = None) -> WorkerInfo:
    host, pid = socket.gethostname(), os.getpid()
    return WorkerInfo(host=host, pid=pid, device=engine.description, node=node, address=address)
