"""Which shard a worker gets next."""

import heapq
from collections import Counter, deque
from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import dataclass

from qdp.runner.retry import backoff


@dataclass(eq=False)
class _Run:
    """Shards in input order, so that a worker's cursor runs on from one to the next."""

    #: The number of the entry of `input.locality` that these shards fall under.
    locality: int | None
    shards: deque[int]
    owner: Hashable | None = None


class ShardQueue:
    """The shards that no worker has under way."""

    def __init__(self, pending: Iterable[int], locality_of: Callable[[int], int | None]) -> None:
        grouped: dict[int | None, deque[int]] = {}
        for number in pending:
            grouped.setdefault(locality_of(number), deque()).append(number)
        self._runs = [_Run(locality, shards) for locality, shards in grouped.items()]
        self._owned: dict[Hashable, _Run] = {}
        self.failures: Counter[int] = Counter()
        self._waiting: list[tuple[float, int]] = []
        self._due: list[tuple[int, int]] = []

    def take(self, owner: Hashable, near: Container[int]) -> int | None:
        """Take a shard that has not been tried, or return None if there is none.

        A shard whose locality is `near` is preferred, but any other will do, so that `owner` never idles.
        """
        run = self._owned.get(owner) or self._claim(owner, near)
        if not run:
            return None
        number = run.shards.popleft()
        if not run.shards:
            self._runs.remove(self._owned.pop(owner))
        return number

    def release(self, owner: Hashable) -> None:
        if run := self._owned.pop(owner, None):
            run.owner = None

    def put_back(self, number: int, now: float) -> None:
        self.failures[number] += 1
        heapq.heappush(self._waiting, (now + backoff(self.failures[number]), number))

    def take_again(self, now: float) -> int | None:
        """Take the shard that has failed most often, among those that have waited long enough.

        A job that cannot finish then fails soon.
        """
        while self._waiting and self._waiting[0][0] <= now:
            number = heapq.heappop(self._waiting)[1]
            heapq.heappush(self._due, (-self.failures[number], number))
        return heapq.heappop(self._due)[1] if self._due else None

    def _claim(self, owner: Hashable, near: Container[int]) -> _Run | None:
        """Give `owner` a run of shards that no worker owns, or else the later half of the longest run.

        Runs whose locality is `near` come first, and then those that have no locality.
        """
        if not self._runs:
            return None
        run = max(
            self._runs, key=lambda r: (r.locality in near, r.locality is None, r.owner is None, len(r.shards))
        )
        if run.owner is not None and len(run.shards) > 1:
            half = deque(reversed([run.shards.pop() for _ in range(-(-len(run.shards) // 2))]))
            self._runs.append(run := _Run(run.locality, half))
        self._owned.pop(run.owner, None)
        run.owner, self._owned[owner] = owner, run
        return run
