"""Prometheus metrics. Those of jobs are read off their statuses, so they show what kubectl shows."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from qdp_operator.kinds import ENCODE
from qdp_operator.names import Key
from qdp_operator.status import Status

_JOB_LABELS = ("namespace", "name", "kind")
_PROGRESS = {
    "shards": "Shards that are done.",
    "total_shards": "Shards in the plan.",
    "rows": "Input rows that are done.",
    "bytes_per_second": "The rate of results written.",
}
_SCHEDULE_TIMES = {
    "last_success": "When a run of a scheduled job last succeeded.",
    "next_run": "When a scheduled job is next due.",
}


class Metrics(Collector):
    def __init__(self, queue_depth: Callable[[], int]) -> None:
        self.statuses: dict[Key, Status] = {}
        self.registry = registry = CollectorRegistry()
        self.seconds = Histogram("qdp_reconcile_seconds", "Time taken to reconcile a job.", registry=registry)
        self.errors = Counter("qdp_reconcile_errors", "Reconciles that failed.", registry=registry)
        Gauge("qdp_queue_depth", "Jobs that are due to be reconciled.", registry=registry).set_function(
            queue_depth
        )
        self.active = Gauge("qdp_operator_active", "1 in the replica that does the work.", registry=registry)
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        statuses = self.statuses.copy()
        jobs = GaugeMetricFamily("qdp_jobs", "Jobs.", labels=["namespace", "phase", "reason", "kind"])
        for labels, count in Tally(
            (key.namespace, s.phase or "", s.reason or "", *_kind_label(key)) for key, s in statuses.items()
        ).items():
            jobs.add_metric(labels, count)
        yield jobs
        unfinished = {
            (key.namespace, key.name, *_kind_label(key)): status
            for key, status in statuses.items()
            if not status.is_final
        }
        retries = GaugeMetricFamily("qdp_job_retries", "Retries spent.", labels=_JOB_LABELS)
        for job, status in unfinished.items():
            retries.add_metric(job, status.retries)
        yield retries
        for field, meaning in _PROGRESS.items():
            gauge = GaugeMetricFamily(f"qdp_job_{field}", meaning, labels=_JOB_LABELS)
            for job, status in unfinished.items():
                if status.progress:
                    gauge.add_metric(job, getattr(status.progress, field))
            yield gauge
        for name, meaning in _SCHEDULE_TIMES.items():
            gauge = GaugeMetricFamily(f"qdp_job_{name}_timestamp_seconds", meaning, labels=_JOB_LABELS)
            for key, status in statuses.items():
                if status.next_run_time and (time := getattr(status, f"{name}_time")):
                    gauge.add_metric((key.namespace, key.name, *_kind_label(key)), time.timestamp())
            yield gauge


def _kind_label(key: Key) -> tuple[str, ...]:
    """An encode job has none, since a new label would end each of its series and begin another."""
    return () if key.kind == ENCODE.name else (key.kind,)
