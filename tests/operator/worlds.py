"""Builders of what `decide` sees."""

from datetime import UTC, datetime, timedelta

from qdp.format.reports import ManifestSummary, Report
from qdp.spec.job import JobSpec
from qdp.spec.kernel import KernelJobSpec
from qdp_operator.names import JobRef
from qdp_operator.settings import Settings

NOW = datetime(2026, 1, 1, tzinfo=UTC)
JOB = JobRef("team", "digits", "uid")
SETTINGS = Settings(image="default")
MANIFEST = ManifestSummary(
    uri="s3://data/out/manifest.json", digest="sha256:0", rows=9, skipped_rows=1, shards=2, bytes=99
)


def at(seconds):
    return NOW + timedelta(seconds=seconds)


def job_spec(**fields):
    base = {
        "input": {"uri": "s3://data/in"},
        "encoding": {"method": "angle"},
        "output": {"uri": "s3://data/out"},
    }
    return JobSpec.parse(base | fields)


def kernel_spec(**fields):
    base = {"rows": "s3://data/test", "columns": "s3://data/train", "output": {"uri": "s3://data/out"}}
    return KernelJobSpec.parse(base | fields)


def report(exit_status, message="", *, submission_id="id", manifest=None):
    outcome = "head-lost" if exit_status is None else "exited"
    return Report(
        submission_id=submission_id,
        outcome=outcome,
        exit_status=exit_status,
        message=message,
        manifest=manifest,
    )
