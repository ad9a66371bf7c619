"""Finding the encode jobs that write the outputs which another job reads."""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

from qdp.spec.job_file import AnySpec
from qdp_operator.kinds import ENCODE, Location, location
from qdp_operator.kube import Kube, Object
from qdp_operator.names import JobRef
from qdp_operator.status import Status
from qdp_operator.world import Producer

#: The jobs of a namespace share a listing for this long. It must be well below `waiting.ARRIVAL_GRACE`.
_LISTING_SECONDS = 1


_Listing: TypeAlias = dict[Location, list[Object]]


class Producers:
    def __init__(self, kube: Kube) -> None:
        self._kube, self._lock = kube, threading.Lock()
        self._listings: dict[str, tuple[float, _Listing]] = {}

    def of(self, job: JobRef, spec: AnySpec, inputs: Mapping[str, str]) -> dict[str, tuple[Producer, ...]]:
        """For each field of `inputs`, the other jobs in the namespace whose output is at its URI."""
        listing, document = self._listing(job.namespace), spec.document()
        found = {field: listing.get(location(document, uri), ()) for field, uri in inputs.items()}
        return {
            field: tuple(_producer(other) for other in jobs if other["metadata"]["uid"] != job.uid)
            for field, jobs in found.items()
        }

    def _listing(self, namespace: str) -> _Listing:
        # Only one thread lists at a time: at a tick every thread asks, and a listing of many jobs takes much
        # memory.
        with self._lock:
            now = time.monotonic()
            self._listings = {n: old for n, old in self._listings.items() if now - old[0] < _LISTING_SECONDS}
            if namespace not in self._listings:
                listing: _Listing = defaultdict(list)
                for job in self._kube.cached_list(ENCODE.plural, namespace):
                    if "deletionTimestamp" not in job["metadata"]:
                        listing[location(job["spec"], job["spec"]["output"]["uri"])].append(job)
                self._listings[namespace] = time.monotonic(), listing
            return self._listings[namespace][1]


def _producer(job: Object) -> Producer:
    metadata, spec, status = job["metadata"], job["spec"], Status.model_validate(job.get("status", {}))
    return Producer(
        metadata["name"],
        status,
        commits_again=spec["output"].get("mode", "create") != "create" and not spec.get("suspend"),
        is_edited=metadata.get("generation") != status.observed_generation,
    )
