"""Where shards run: the interface that the driver sees, and the pool of workers in this process."""

import abc
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Protocol

from qdp.calls import whole_number
from qdp.devices import DeviceChoice, Gpu, check_choice, choose_device, cuda
from qdp.errors import ClusterError
from qdp.runner.task import T, Work, WorkerConfig
from qdp.runner.worker import Worker


class WorkerLostError(ClusterError):
    """A worker died. Its shards may succeed on another."""


class WorkerHandle(Protocol):
    """A worker as the driver sees it, in this process or on Ray."""

    description: str
    #: How many shards the worker has under way at once.
    lanes: int
    #: The labels of the Ray node that the worker runs on.
    labels: Mapping[str, str]

    def submit(self, work: Work[T], shard: object) -> Future[T]: ...


class Pool(abc.ABC):
    #: Whether the pool can end a worker from outside. Only then do shards have deadlines.
    can_replace = False

    @abc.abstractmethod
    def launch(self, config: WorkerConfig, most: int) -> list[Future[WorkerHandle]]:
        """Start up to `most` workers. Each future is done when its worker is ready, which may be never."""

    def replace(self, lost: Future[WorkerHandle]) -> Future[WorkerHandle]:
        """Start a worker like the one that was lost.

        A worker in this process cannot die alone, so by default the same worker is returned.
        """
        return lost

    def check_waiting(self, seconds: float) -> None:  # noqa: B027
        """Report what the pool is waiting for, or give up by raising an error.

        The scheduler calls this often. `seconds` is how long no worker has been ready, and is 0 while one is.
        """

    @abc.abstractmethod
    def close(self, *, wait: bool) -> None: ...


def check_workers(device: DeviceChoice, workers: int | None) -> None:
    check_choice(device)
    if workers is not None:
        whole_number("workers", workers, 1)


class LocalPool(Pool):
    """Workers in this process: one for all the cores, or one for each GPU, unless `workers` says how many."""

    def __init__(self, device: DeviceChoice = "auto", workers: int | None = None) -> None:
        self._choice, self._count = device, workers
        self._workers: list[Worker] = []

    def launch(self, config: WorkerConfig, most: int) -> list[Future[WorkerHandle]]:
        devices = [first := choose_device(self._choice)]
        if isinstance(first, Gpu):
            devices = [Gpu((first.index + n) % cuda.device_count()) for n in range(cuda.device_count())]
        count = min(most, self._count or len(devices))
        ready: list[Future[WorkerHandle]] = [Future() for _ in range(count)]
        for n, future in enumerate(ready):
            self._workers.append(Worker(config, devices[n % len(devices)], neighbours=count))
            future.set_result(self._workers[-1])
        return ready

    def close(self, *, wait: bool) -> None:
        for worker in self._workers:
            worker.close(wait=False)
        for worker in self._workers:
            worker.close(wait=wait)
