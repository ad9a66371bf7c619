"""Store reads, kept off the threads that reconcile, so that a slow store holds up only its own jobs."""

import logging
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from qdp.spec.job_file import AnySpec
from qdp_operator.kinds import input_storage, places
from qdp_operator.names import JobRef, Key
from qdp_operator.store_reader import StoreReader, can_answer
from qdp_operator.world import Question, StoreView

log = logging.getLogger(__name__)

_THREADS_PER_STORE = 4
#: An answer older than this many polls is not acted on.
_STALE_POLLS = 4


@dataclass
class _Probe:
    job: JobRef
    spec: AnySpec
    question: Question
    answer: StoreView | None = None
    answered: float = 0
    busy: bool = False


class Probes:
    def __init__(
        self,
        reader: StoreReader,
        poll_seconds: float,
        notify: Callable[[JobRef], None],
        record: Callable[[StoreView, float], None],
    ) -> None:
        """`notify` is told of a job whose answer has changed. `record` gets each answer and its seconds."""
        self._reader, self._poll, self._notify, self._record = reader, poll_seconds, notify, record
        self._lock = threading.Lock()
        self._probes: dict[Key, _Probe] = {}
        self._waiting: defaultdict[object, deque[_Probe]] = defaultdict(deque)
        self._threads: Counter[object] = Counter()

    def ask(self, job: JobRef, spec: AnySpec, question: Question) -> StoreView | None:
        """Return the latest answer without waiting, or None if there is no recent one.

        A fresh answer is fetched in the background if it is due, and `notify` is called if it differs.
        """
        if not can_answer(spec, question):
            return StoreView(datetime.now(UTC), readable=False)
        with self._lock:
            probe = self._probes.get(job.key)
            if not probe or (probe.job, probe.question) != (job, question):
                probe = self._probes[job.key] = _Probe(job, spec, question)
            age = time.monotonic() - probe.answered
            if age > _STALE_POLLS * self._poll:
                probe.answer = None
            if not probe.busy and (not probe.answer or age > self._poll / 2):
                self._start(probe)
            return probe.answer

    def forget(self, key: Key) -> None:
        with self._lock:
            self._probes.pop(key, None)

    def _start(self, probe: _Probe) -> None:
        buckets = (uri.split("/")[:3] for uri in places(probe.spec).values())
        endpoints = (s.endpoint for s in (probe.spec.storage, input_storage(probe.spec)) if s)
        store = (probe.job.namespace, *endpoints, *map(tuple, buckets))
        probe.busy = True
        self._waiting[store].append(probe)
        if self._threads[store] < _THREADS_PER_STORE:
            self._threads[store] += 1
            threading.Thread(target=self._serve, args=(store,), name="probe", daemon=True).start()

    def _serve(self, store: object) -> None:
        while probe := self._next(store):
            start = time.monotonic()
            try:
                answer = self._reader.read(probe.job, probe.spec, probe.question)
            except Exception as error:  # The API server failed us. The next poll asks again.
                log.warning(
                    "Cannot read the job's Secrets and ConfigMaps: %s", error, extra=probe.job.key.log_fields
                )
                probe.busy = False
                continue
            self._record(answer, time.monotonic() - start)
            with self._lock:
                changed = not probe.answer or replace(probe.answer, time=answer.time) != answer
                probe.answer, probe.answered, probe.busy = answer, time.monotonic(), False
            if changed:
                self._notify(probe.job)

    def _next(self, store: object) -> _Probe | None:
        with self._lock:
            while self._waiting[store]:
                probe = self._waiting[store].popleft()
                if self._probes.get(probe.job.key) is probe:
                    return probe
            self._threads[store] -= 1
            if not self._threads[store]:
                del self._threads[store], self._waiting[store]
            return None
