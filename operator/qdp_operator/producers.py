"""Finding the encode jobs that write the outputs which another job reads."""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

from qdp.spec.job_file import AnySpec
from qdp_operator.kinds import ENCODE, Location, location
from qdp_operator.kube import Kube
from qdp_operator.names import JobRef
from qdp_operator.status import Status
from qdp_operator.world import Producer

#: The jobs of a namespace share a listing for this long. It must be well below `waiting.ARRIVAL_GRACE`.
_LISTING_SECONDS = 1


_Listing: TypeAlias = dict[Location, list[tuple[str, Producer]]]


class Producers:
    def __init__(self, kube: Kube) -> None:
        self._kube, self._lock = kube, threading.Lock()
        self._listings: dict[str, tuple[float, _Listing]] = {}

    def of(self, job: JobRef, spec: AnySpec, inputs: Mapping[str, str]) -> dict[str, tuple[Producer, ...]]:
        """For each field of `inputs`, the other jobs in the namespace whose output is at its URI."""
        listing, document = self._listing(job.namespace), spec.document()
        return {
            field: tuple(
                producer for uid, producer in listing.get(location(document, uri), ()) if uid != job.uid
            )
            for field, uri in inputs.items()
        }

    def _listing(self, namespace: str) -> _Listing:
        now = time.monotonic()
        with self._lock:
            self._listings = {n: old for n, old in self._listings.items() if now - old[0] < _LISTING_SECONDS}
            if namespace in self._listings:
                return self._listings[namespace][1]
        listing: _Listing = defaultdict(list)
        for job in self._kube.cached_list(ENCODE.plural, namespace):
            metadata, spec = job["metadata"], job["spec"]
            if "deletionTimestamp" not in metadata:
                status = Status.model_validate(job.get("status", {}))
                producer = Producer(
                    metadata["name"],
                    status,
                    commits_again=spec["output"].get("mode", "create") != "create"
                    and not spec.get("suspend"),
                    is_edited=metadata.get("generation") != status.observed_generation,
                )
                listing[location(spec, spec["output"]["uri"])].append((metadata["uid"], producer))
        with self._lock:
            self._listings[namespace] = now, listing
        return listing
