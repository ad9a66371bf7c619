"""Sharing a range of work among a fixed number of threads."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


class Threads:
    """`count` threads, of which the calling thread is one.

    All callers share one pool for the other threads, so that several callers do not multiply them.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self._pools: dict[int, ThreadPoolExecutor] = {}

    def spans(self, task: Callable[[int, int], Result], total: int, length: int) -> list[Result]:
        """The results of `task(start, stop)` for each span of `length` in range(total), in order."""
        spans = [(start, min(start + length, total)) for start in range(0, total, length)]
        if self.count == 1 or len(spans) == 1:
            return [task(*span) for span in spans]
        # A forked child, such as a data loader's worker, inherits the pool without its threads.
        pool = self._pools.get(os.getpid()) or self._pools.setdefault(
            os.getpid(), ThreadPoolExecutor(self.count - 1, "qdp-cpu")
        )
        futures: list[Future[Result]] = []
        try:
            futures.extend(pool.submit(task, *span) for span in spans)
            # The pool works from the front and the caller from the back, until they meet.
            mine: list[Result] = []
            while futures and futures[-1].cancel():
                futures.pop()
                mine.append(task(*spans[len(futures)]))
            return [future.result() for future in futures] + mine[::-1]
        finally:
            # After an error or Ctrl-C, nothing may go on writing to the caller's buffer.
            wait([future for future in futures if not future.done() and not future.cancel()])


#: Runs everything on the calling thread. It suits work that is already on one of a pool's threads.
THIS_THREAD = Threads(1)


class _BlasLimit:
    """A context manager that holds BLAS to one thread.

    Our own threads already share the rows, and BLAS's threads would make a result's last bits depend on the
    number of cores. The setting belongs to the process, so the first thread to enter sets it and the last to
    leave restores it.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, contextlib.ExitStack()

    @functools.cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


one_blas_thread = _BlasLimit()
