"""Which jobs of a namespace have the same output."""

import threading
from collections import defaultdict
from collections.abc import Callable
from typing import TypeAlias

from qdp_operator.kinds import KINDS, Location, location
from qdp_operator.kube import Kube, KubeError, Object
from qdp_operator.names import Key

_Place: TypeAlias = tuple[str, Location]


class SharedOutputs:
    """An index of jobs by their output.

    Each reconcile updates its own job's entry, so a namespace is listed only once.
    """

    def __init__(self, kube: Kube, notify: Callable[[Key], None]) -> None:
        """`notify` is told of a job when another job begins or ceases to have the same output."""
        self._kube, self._notify, self._lock = kube, notify, threading.Lock()
        self._listed: set[str] = set()
        self._places: dict[Key, _Place] = {}
        self._jobs: defaultdict[_Place, set[Key]] = defaultdict(set)

    def rival_of(self, key: Key, job: Object) -> Key | None:
        with self._lock:
            # Without a listing, after a restart the first job of a pair would lose its warning until the
            # second was seen.
            if key.namespace not in self._listed:
                self._list(key.namespace)
            self._move(key, place := _place_of(job))
            return min(self._jobs[place] - {key}, default=None)

    def forget(self, key: Key) -> None:
        with self._lock:
            self._move(key, None)

    def _list(self, namespace: str) -> None:
        for kind in KINDS.values():
            try:
                jobs = self._kube.cached_list(kind.plural, namespace)
            except KubeError as error:
                if error.status in (403, 404):  # The CRD or the rights for a kind may come late.
                    continue
                raise
            for job in jobs:
                key = Key(namespace, job["metadata"]["name"], kind.name)
                self._move(key, _place_of(job))
                self._notify(key)  # The listing may lag, and the job be gone.
        self._listed.add(namespace)

    def _move(self, key: Key, place: _Place | None) -> None:
        if (old := self._places.get(key)) == place:
            return
        company = set[Key]()
        if old:
            del self._places[key]
            self._jobs[old].remove(key)
            company |= self._jobs[old] or self._jobs.pop(old)
        if place:
            company |= self._jobs[place]
            self._places[key] = place
            self._jobs[place].add(key)
        for other in company:
            self._notify(other)


def _place_of(job: Object) -> _Place:
    return job["metadata"]["namespace"], location(job["spec"], job["spec"]["output"]["uri"])
