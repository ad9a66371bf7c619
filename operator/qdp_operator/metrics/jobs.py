"""The metrics of each job. They are read off the statuses, so they show what kubectl shows."""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime

from prometheus_client.core import GaugeMetricFamily, Metric

from qdp_operator.kinds import ENCODE
from qdp_operator.metrics.health import Health
from qdp_operator.names import Key

_GAUGES = {
    "status": "1, with the job's phase and reason.",
    "failed": "1 while a job's failure stands.",
    "stalled_seconds": "How long a job that runs or is held has kept its reason and made no progress.",
    "overdue_seconds": "How long a scheduled job's tick has waited to be served.",
    "run_seconds": "How long the latest run took, or has taken so far.",
    "heartbeat_age_seconds": "The age of the driver's heartbeat when it was last read.",
    "retries": "Retries spent.",
    "shards": "Shards that are done.",
    "total_shards": "Shards in the plan.",
    "rows": "Input rows that are done.",
    "bytes_per_second": "The rate of results written.",
    "last_success_timestamp_seconds": "When a run of a scheduled job last succeeded.",
    "next_run_timestamp_seconds": "When a scheduled job is next due.",
}


def job_metrics(jobs: Mapping[Key, Health], now: datetime) -> Iterator[Metric]:
    counts = GaugeMetricFamily("qdp_jobs", "Jobs.", labels=["namespace", "phase", "reason", "kind"])
    for group, count in Counter(
        (key.namespace, job.status.phase or "", job.status.reason or "", *_kind_label(key).values())
        for key, job in jobs.items()
    ).items():
        counts.add_metric(group, count)
    yield counts
    gauges = {name: GaugeMetricFamily(f"qdp_job_{name}", meaning) for name, meaning in _GAUGES.items()}
    for key, job in jobs.items():
        identity = {"namespace": key.namespace, "name": key.name} | _kind_label(key)
        for name, value, labels in _samples(job, now):
            if value is not None:
                gauges[name].add_sample(gauges[name].name, identity | labels, value)
    yield from gauges.values()


def _samples(job: Health, now: datetime) -> Iterator[tuple[str, float | None, dict[str, str]]]:
    status = job.status
    yield "status", 1, {"phase": status.phase or "", "reason": status.reason or ""}
    if job.failure:
        yield "failed", 1, {"reason": job.failure}
    if stall := job.stall(now):
        inherited = {"inherited": "true"} if stall.inherited else {}
        yield "stalled_seconds", stall.seconds, {"reason": stall.reason} | inherited
    yield "overdue_seconds", job.overdue_seconds(now), {"reason": status.reason or ""}
    yield "run_seconds", job.run_seconds(now), {}
    yield "heartbeat_age_seconds", job.heartbeat_age, {}
    if not status.is_final:
        yield "retries", status.retries, {}
        for field in ("shards", "total_shards", "rows", "bytes_per_second") if status.progress else ():
            yield field, getattr(status.progress, field), {}
    if status.next_run_time:
        yield "next_run_timestamp_seconds", status.next_run_time.timestamp(), {}
        if status.last_success_time:
            yield "last_success_timestamp_seconds", status.last_success_time.timestamp(), {}


def _kind_label(key: Key) -> dict[str, str]:
    """Return the label `kind`.

    An encode job has none, since a new label would end each of its series and begin another.
    """
    return {} if key.kind == ENCODE.name else {"kind": key.kind}
