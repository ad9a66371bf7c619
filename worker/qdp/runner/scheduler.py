"""Keeping workers busy, with a bound on the shards in flight, even when a worker or the store fails."""

import logging
import queue
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from qdp.errors import QdpError, counted
from qdp.format.plan import P
from qdp.runner.pool import Pool, WorkerHandle, WorkerLostError
from qdp.runner.retry import Deadline, backoff
from qdp.runner.shard_queue import ShardQueue
from qdp.runner.task import T, Task, WorkerConfig
from qdp.spec.run import RunSettings
from qdp.storage.base import UnavailableError

log = logging.getLogger(__name__)

#: With no worker at work, the job fails when one has died this often in a row before it was ready.
MAX_FAILED_STARTS = 4
REVIEW_SECONDS = 0.25


@dataclass(eq=False)
class _WorkerSlot:
    """The scheduler's record of one worker, which passes to each of that worker's replacements."""

    launched: Future[WorkerHandle]
    worker: WorkerHandle | None = None
    #: When each shard was sent.
    in_flight: dict[int, float] = field(default_factory=dict)
    #: Consecutive failures. After one, the slot rests, and then gets one shard at a time until one succeeds.
    failures: int = 0
    failed_at: float = 0
    rests_until: float = 0
    failed_starts: int = 0
    #: The slot's worker died before it was ready, and is to be replaced once the slot has rested.
    vacant: bool = False


class Scheduler:
    """Hands shards to a pool's workers, and hands a shard out again if its worker or the store fails.

    All state changes on the caller's thread: futures only put their handlers on a queue.
    """

    def __init__(self, pool: Pool, settings: RunSettings) -> None:
        self._pool, self._retries = pool, settings.shard_retries
        self._timeout = settings.shard_timeout_seconds
        #: A handler returns the number and the result of a shard that is done, or else None.
        self._events: queue.SimpleQueue[Callable[[], tuple[int, Any] | None]] = queue.SimpleQueue()
        self._left = 0

    def start(self, config: WorkerConfig, most: int) -> None:
        """Launch up to `most` workers, and wait until the first is ready."""
        self._slots = list(map(_WorkerSlot, self._pool.launch(config, most) if most else ()))
        self._reviewed = self._staffed = time.monotonic()
        for slot in self._slots:
            self._await(slot)
        while most and not any(slot.worker for slot in self._slots):
            self._step()

    @property
    def has_gpus(self) -> bool:
        """Whether any worker that is ready has a GPU."""
        return any(slot.worker and slot.worker.description.startswith("cuda") for slot in self._slots)

    def run(self, task: Task[P, T], plan: P, pending: Sequence[int] | None = None) -> Iterator[tuple[int, T]]:
        """Yield each pending shard's number and result as it finishes.

        The same workers can then serve the next task.
        """
        self._shards, self._work = task.shards(plan), task.work(plan)
        pending = range(len(self._shards)) if pending is None else pending
        self._queue, self._left = ShardQueue(pending, self._shards.locality_of), len(pending)
        self._deadline = Deadline(self._timeout, self._shards.cost)
        self._staffed = time.monotonic()
        self._feed(self._slots)
        while self._left:
            if done := self._step():
                yield done

    def _step(self) -> tuple[int, Any] | None:
        if time.monotonic() - self._reviewed >= REVIEW_SECONDS:
            # The review is queued behind earlier events, so that a shard that is done is never called late.
            self._reviewed = time.monotonic()
            self._events.put(partial(self._review, self._reviewed))
        try:
            event = self._events.get(timeout=REVIEW_SECONDS)
        except queue.Empty:
            return None
        return event()

    def _review(self, now: float) -> None:
        for slot in self._slots:
            if slot.vacant and now >= slot.rests_until:
                self._replace(slot)
            elif self._pool.can_replace:
                self._check_deadlines(slot, now)
        if any(slot.worker for slot in self._slots):
            self._staffed = now
        self._pool.check_waiting(now - self._staffed)
        self._feed(self._slots)

    def _check_deadlines(self, slot: _WorkerSlot, now: float) -> None:
        for number, sent in slot.in_flight.items():
            allowed = self._deadline.after(max(slot.failures, self._queue.failures[number]))
            if now - sent > allowed:
                self._lose(slot, WorkerLostError(f"shard {number} took more than {allowed:.0f} s."))
                return

    def _await(self, slot: _WorkerSlot) -> None:
        slot.launched.add_done_callback(lambda _: self._events.put(partial(self._join, slot)))

    def _replace(self, slot: _WorkerSlot) -> None:
        slot.launched, slot.worker, slot.vacant = self._pool.replace(slot.launched), None, False
        self._await(slot)

    def _join(self, slot: _WorkerSlot) -> None:
        try:
            slot.worker = slot.launched.result()
        except WorkerLostError as error:
            # A replacement may be placed on a node that is not yet known to be dead. No shard is to blame.
            slot.failed_starts += 1
            if slot.failed_starts >= MAX_FAILED_STARTS and not any(other.worker for other in self._slots):
                raise
            log.warning("A worker died before it was ready: %s", error)
            slot.vacant, slot.rests_until = True, time.monotonic() + backoff(slot.failed_starts)
            return
        log.info("Worker ready: %s", slot.worker.description)
        slot.failed_starts = 0
        self._feed([slot])

    def _feed(self, slots: Iterable[_WorkerSlot]) -> None:
        # Each worker gets one shard in a round, so that a job of few shards is spread over all workers.
        while self._left and (slots := [slot for slot in slots if self._give_one(slot)]):
            pass

    def _give_one(self, slot: _WorkerSlot) -> bool:
        worker, now = slot.worker, time.monotonic()
        if not worker or now < slot.rests_until:
            return False
        if len(slot.in_flight) >= (1 if slot.failures else worker.lanes):
            return False
        # One bad host must not use up a shard's retries while there are good ones.
        suspect = slot.failures and any(other.worker and not other.failures for other in self._slots)
        number = None if suspect else self._queue.take_again(now)
        near = self._shards.localities_near(worker.labels)
        if number is None and (number := self._queue.take(slot, near)) is None:
            return False
        slot.in_flight[number] = now
        worker.submit(self._work, self._shards[number]).add_done_callback(
            lambda done: self._events.put(partial(self._finish, slot, worker, number, done))
        )
        return True

    def _finish(
        self, slot: _WorkerSlot, worker: WorkerHandle, number: int, done: Future[Any]
    ) -> tuple[int, Any] | None:
        # The worker was given up for lost. If it stored the shard's receipt, the next worker adopts that.
        if worker is not slot.worker:
            return None
        try:
            result = done.result()
        except WorkerLostError as error:
            self._lose(slot, error)
        except UnavailableError as error:
            self._put_back(slot, [number], error)
            log.warning("Shard %d will be tried again: %s", number, error)
        else:
            self._deadline.record(time.monotonic() - slot.in_flight.pop(number))
            slot.failures, self._left = 0, self._left - 1
            self._feed([slot])
            return number, result
        return None

    def _lose(self, slot: _WorkerSlot, error: WorkerLostError) -> None:
        assert slot.worker
        error = WorkerLostError(f"{slot.worker.description}: {error}")
        self._put_back(slot, list(slot.in_flight), error)
        log.warning("Lost a worker, whose shards will be done again. %s", error)
        self._replace(slot)

    def _put_back(self, slot: _WorkerSlot, numbers: list[int], error: QdpError) -> None:
        now = time.monotonic()
        for number in numbers:
            if self._queue.failures[number] >= self._retries:
                tries = counted(self._retries + 1, "attempt")
                raise type(error)(f"Gave up on shard {number} after {tries}. The last: {error}")
            self._queue.put_back(number, now)
            # Shards that were under way together fail together, which counts once against the slot.
            if slot.in_flight.pop(number) > slot.failed_at:
                slot.failures, slot.failed_at = slot.failures + 1, now
                slot.rests_until = now + backoff(slot.failures)
        self._queue.release(slot)
