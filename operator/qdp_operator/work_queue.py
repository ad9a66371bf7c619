"""One queue of job keys. A key is worked on by one thread at a time, and comes again after a failure."""

import heapq
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable

from qdp_operator.names import Key

log = logging.getLogger(__name__)

_MOST_BACKOFF_SECONDS = 60


class WorkQueue:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        #: The heap may hold entries that an earlier time has since replaced; `_due` says which count.
        self._heap: list[tuple[float, Key]] = []
        self._due: dict[Key, float] = {}
        self._active: set[Key] = set()
        self._failures: Counter[Key] = Counter()
        self._turned = time.monotonic()

    def start(self, work: Callable[[Key], float | None], threads: int) -> None:
        """Start threads that call `work` on keys.

        It returns the seconds until it wants the key again, or None.
        """
        for _ in range(threads):
            threading.Thread(target=self._serve, args=(work,), name="reconcile", daemon=True).start()

    def add(self, key: Key, delay: float = 0) -> None:
        with self._changed:
            due = time.monotonic() + delay
            if due < self._due.get(key, float("inf")):
                self._due[key] = due
                heapq.heappush(self._heap, (due, key))
                self._changed.notify()

    def depth(self) -> int:
        with self._changed:
            now = time.monotonic()
            return sum(due <= now for due in self._due.values())

    def silent_seconds(self) -> float:
        """Return the seconds since any thread last looked for work."""
        return time.monotonic() - self._turned

    def _serve(self, work: Callable[[Key], float | None]) -> None:
        while True:
            key = self._take()
            try:
                delay = work(key)
                del self._failures[key]
                log.debug("Looked at the job.", extra=key.log_fields | {"again_seconds": delay})
            except Exception:
                delay = min(_MOST_BACKOFF_SECONDS, 0.5 * 2 ** min(10, self._failures[key]))
                self._failures[key] += 1
                log.exception("Reconciling failed; again in %g s.", delay, extra=key.log_fields)
            with self._changed:
                self._active.remove(key)
                if key in self._due:  # It was added meanwhile, and `_take` may have passed it over.
                    heapq.heappush(self._heap, (self._due[key], key))
                if delay is not None:
                    self.add(key, delay)

    def _take(self) -> Key:
        with self._changed:
            while True:
                self._turned = now = time.monotonic()
                while self._heap and self._heap[0][0] <= now:
                    due, key = heapq.heappop(self._heap)
                    if self._due.get(key) == due and key not in self._active:
                        del self._due[key]
                        self._active.add(key)
                        return key
                self._changed.wait(min(1, self._heap[0][0] - now) if self._heap else 1)
