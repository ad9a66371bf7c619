"""Prometheus metrics.

No counter has a label that a tenant chooses. Each series is then there at 0 from the start, so that `increase` shows
its first event.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from qdp_operator.kinds import ENCODE, KINDS
from qdp_operator.metrics.health import Health, ends_a_run, health_of
from qdp_operator.metrics.jobs import job_metrics
from qdp_operator.names import Key
from qdp_operator.status import Reason, Status
from qdp_operator.world import StoreView, World

_RUN_BUCKETS = (30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400, 28800, 86400, 259200)
_READ_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics(Collector):
    def __init__(self, queue_depth: Callable[[], int]) -> None:
        self._jobs: dict[Key, Health] = {}
        self.registry = registry = CollectorRegistry()
        self.active = Gauge("qdp_operator_active", "1 in the replica that does the work.", registry=registry)
        self.seconds = Histogram("qdp_reconcile_seconds", "Time taken to reconcile a job.", registry=registry)
        self.errors = Counter("qdp_reconcile_errors", "Reconciles that failed.", registry=registry)
        Gauge("qdp_queue_depth", "Jobs that are due to be reconciled.", registry=registry).set_function(
            queue_depth
        )
        self._runs = Counter("qdp_runs", "Runs that ended.", ("kind", "phase"), registry=registry)
        self._run_seconds = Histogram(
            "qdp_run_seconds",
            "Time taken by a run that made an attempt.",
            ("kind", "phase"),
            buckets=_RUN_BUCKETS,
            registry=registry,
        )
        for kind, phase in product(KINDS, ("Succeeded", "Failed")):
            self._runs.labels(_kind_label(kind), phase)
            self._run_seconds.labels(_kind_label(kind), phase)
        self._read_seconds = Histogram(
            "qdp_store_read_seconds",
            "Time taken to look at a job's stores.",
            buckets=_READ_BUCKETS,
            registry=registry,
        )
        self._store_errors = Counter("qdp_store_errors", "Looks that a store failed.", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def record_job(self, world: World, status: Status) -> None:
        """Update a job's metrics from the status that has just been written."""
        before = self._jobs.get(world.job.key)
        if before and before.uid != world.job.uid:
            before = None
        self._jobs[world.job.key] = health = health_of(world, status, before)
        # The stored status may be one that was written by a reconcile that then failed, and so was not recorded.
        if ends_a_run(before.status if before else world.status, status):
            labels = _kind_label(world.job.kind.name), status.phase
            self._runs.labels(*labels).inc()
            if (seconds := health.run_seconds(world.now)) is not None:
                self._run_seconds.labels(*labels).observe(seconds)

    def record_read(self, view: StoreView, seconds: float) -> None:
        reason = view.obstacle.reason if view.obstacle else None
        if reason == Reason.STORE_UNAVAILABLE:
            self._store_errors.inc()
        # Any other obstacle is met before the store is asked.
        if view.readable and reason in (None, Reason.STORE_UNAVAILABLE, Reason.INPUT_MISSING):
            self._read_seconds.observe(seconds)

    def forget(self, key: Key) -> None:
        self._jobs.pop(key, None)

    def collect(self) -> Iterator[Metric]:
        return job_metrics(self._jobs.copy(), datetime.now(UTC))


def _kind_label(kind: str) -> str:
    """Return the value of the label `kind`.

    It is empty for an encode job, whose other series have no such label. To Prometheus an empty label is the
    same as none.
    """
    return "" if kind == ENCODE.name else kind
