"""A pool of QdpTaskActors, as the driver sees it."""

import contextlib
import functools
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import ray
from ray import exceptions

from qdp.cluster import session, shared_paths
from qdp.cluster.sizing import ActorGroup, Node, demand, pin_actors, shortfall, size_actors
from qdp.cluster.task_actor import QdpTaskActor
from qdp.devices import DeviceChoice
from qdp.errors import ClusterError, QdpError, SpecError, counted, printable, suggest
from qdp.runner.pool import Pool, WorkerHandle, WorkerLostError, check_workers
from qdp.runner.task import SharedFile, Work, WorkerConfig

log = logging.getLogger(__name__)
T = TypeVar("T")

#: An actor that is not ready after LATE_SECONDS is reported. The report is then repeated, at the short
#: interval while no actor is ready, and at the long one otherwise.
LATE_SECONDS, _IDLE_REMINDER_SECONDS, _BUSY_REMINDER_SECONDS = 15, 30, 300
_USUAL_OPTIONS = ("num_cpus", "num_gpus", "accelerator_type", "resources", "memory", "runtime_env")
#: A user may not set these options, because the driver restarts actors, bounds their work, and ends them.
_OUR_OPTIONS = {"max_restarts", "max_task_retries", "max_concurrency", "lifetime", "name", "get_if_exists"}


@dataclass
class _Actor:
    handle: Any
    #: Puts a value in the object store once, however many shards it goes with.
    share: Callable[[object], Any]
    description: str
    lanes: int
    labels: Mapping[str, str]

    def submit(self, work: Work[T], shard: object) -> Future[T]:
        return _outcome(self.handle.run.remote(self.share(work), shard), lambda result: result)


class _Launch(NamedTuple):
    handle: Any
    group: int
    time: float


class RayPool(Pool):
    """A pool of Ray actors. Work starts with the first actor that is ready, and later ones join in."""

    can_replace = True

    def __init__(
        self,
        address: str,
        device: DeviceChoice = "auto",
        workers: int | None = None,
        *,
        nodes: Sequence[str] = (),
        options: Mapping[str, Any] | None = None,
        groups: Sequence[ActorGroup] = (),
        patience: float = 600,
    ) -> None:
        """Without `groups`, the actors are sized to the cluster.

        The pool gives up after `patience` seconds in which no actor is ready.
        """
        check_workers(device, workers)
        self._address, self._device, self._workers = address, device, workers
        self._pins, self._options = [nodes] if isinstance(nodes, str) else nodes, _checked(options or {})
        self._groups, self._patience = groups, patience
        self._actors: dict[Future[WorkerHandle], _Launch] = {}
        self._stack = contextlib.ExitStack()
        self._shared: list[SharedFile] = []
        self._reminded, self._share = 0.0, functools.lru_cache(1)(ray.put)
        #: What the job is waiting for, while it has no worker.
        self.notice: str | None = None

    def launch(self, config: WorkerConfig, most: int) -> list[Future[WorkerHandle]]:
        self._config = config
        gpus = session.local_gpus(self._device) if self._address == "local" else 0
        self._stack.enter_context(session.connected(self._address, gpus))
        nodes = _live_nodes()
        wanted = self._device, self._workers and min(self._workers, most), self._options
        self._groups = (
            self._groups
            or pin_actors(nodes, self._pins, *wanted)
            or [self._to_fit(size_actors(nodes, *wanted))]
        )
        if (private := session.is_private()) and (lack := shortfall(self._groups[0], nodes)):
            raise SpecError(f"A worker asks Ray for {_request(self._groups[0])}. {lack}")
        if not private:
            self._shared = self._stack.enter_context(shared_paths.shared_files(config))
        if len(nodes) > 1:
            hosts = sorted({node.id for group in self._groups for node in group.hosts(nodes)})
            shared_paths.check_nodes(self._shared, hosts, self._options.get("runtime_env"))
        return [self._start(n) for n, group in enumerate(self._groups) for _ in range(min(group.count, most))]

    def replace(self, lost: Future[WorkerHandle]) -> Future[WorkerHandle]:
        launch = self._actors.pop(lost)
        ray.kill(launch.handle)  # One that is only out of reach would keep its GPU from its replacement.
        return self._start(launch.group)

    def check_waiting(self, seconds: float) -> None:
        now, expired = time.monotonic(), seconds >= self._patience
        self.notice = self.notice if seconds else None
        interval = _IDLE_REMINDER_SECONDS if seconds else _BUSY_REMINDER_SECONDS
        if self._reminded and now - self._reminded < interval and not expired:
            return
        late = Counter(
            launch.group
            for ready, launch in self._actors.items()
            if not ready.done() and (expired or now - launch.time >= LATE_SECONDS)
        )
        if not late:
            return
        nodes = _live_nodes()
        message = " ".join(_waiting_for(self._groups[n], count, nodes) for n, count in late.items())
        if expired:
            raise ClusterError(f"No worker was ready for {seconds:.0f} s. {message}")
        log.warning(message if seconds else f"{message} The job goes on with the others.")
        self._reminded, self.notice = now, message if seconds else None

    def close(self, *, wait: bool) -> None:
        with self._stack:
            self._share.cache_clear()
            while self._actors:
                ray.kill(self._actors.popitem()[1].handle)

    def _to_fit(self, group: ActorGroup) -> ActorGroup:
        """Lower the cores that an actor asks for to those that are free, unless the user set `num_cpus`.

        An actor that is sized to a whole node would wait for ever if something else held one of its cores.
        """
        free = int(ray.available_resources().get("CPU", 0))
        if "num_cpus" in self._options or not 0 < free < group.options["num_cpus"]:
            return group
        return replace(group, options={**group.options, "num_cpus": free})

    def _start(self, number: int) -> Future[WorkerHandle]:
        group = self._groups[number]
        handle = QdpTaskActor.options(**group.options).remote(self._config, group.device)  # type: ignore[attr-defined]
        ready: Future[WorkerHandle] = _outcome(
            handle.ready.remote(self._shared), lambda a: _Actor(handle, self._share, *a)
        )
        self._actors[ready] = _Launch(handle, number, time.monotonic())
        return ready


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(options, Mapping):
        raise SpecError('ray_options: expected a mapping, such as {"num_cpus": 4}.')
    options = {name: value for name, value in options.items() if value is not None}
    if taken := sorted(options.keys() & _OUR_OPTIONS):
        raise SpecError(f"ray_options: {taken[0]} cannot be set, because the driver manages the actors.")
    for name, value in options.items():
        try:
            QdpTaskActor.options(**{name: value})  # type: ignore[attr-defined]
        except (TypeError, ValueError) as error:
            unknown = (
                f"unknown option. {suggest(name, _USUAL_OPTIONS)}" if "Invalid option" in str(error) else None
            )
            raise SpecError(printable(f"ray_options: {name}: {unknown or error}")) from None
    return options


def _live_nodes() -> list[Node]:
    return [
        Node(n["Resources"], n["NodeID"], n["NodeManagerAddress"], n["NodeManagerHostname"], n["Labels"])
        for n in ray.nodes()  # type: ignore[no-untyped-call]
        if n["Alive"]
    ]


def _request(group: ActorGroup) -> str:
    return ", ".join(f"{name}={value}" for name, value in group.options.items() if name != "runtime_env")


def _waiting_for(group: ActorGroup, count: int, nodes: Sequence[Node]) -> str:
    if not (cause := shortfall(group, nodes)):
        free = ray.available_resources()
        cause = f"Free in the cluster: {', '.join(f'{free.get(r, 0):g} {r}' for r in demand(group.options))}."
        if ray.get_gpu_ids():
            cause += " This driver itself holds a GPU: run it with none."
    return printable(f"Waiting for {counted(count, 'worker')} with {_request(group)}. {cause}")


def _outcome(reference: Any, convert: Callable[[Any], T]) -> Future[T]:
    """Return a future for a Ray call's result.

    A QdpError keeps the type that the actor raised, and the loss of the actor becomes a WorkerLostError.
    """
    outcome: Future[T] = Future()

    def settle(call: Future[Any]) -> None:
        try:
            outcome.set_result(convert(call.result()))
        except exceptions.RayTaskError as error:
            outcome.set_exception(error.cause if isinstance(error.cause, QdpError) else error)
        except exceptions.RayError as error:
            outcome.set_exception(WorkerLostError(printable(" ".join(str(error).split())[:500])))
        except BaseException as error:  # Whatever it is, the driver must not wait for ever.
            outcome.set_exception(error)

    reference.future().add_done_callback(settle)
    return outcome
