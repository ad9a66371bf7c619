"""A schedule names the times that it does in a Kubernetes CronJob."""

from datetime import datetime

import pytest

from qdp_operator.observe import read_spec
from qdp_operator.ticks import next_tick
from tests.operator.worlds import job_spec
from tests.rig.jobs import cli, committed, job, job_file, save

# (schedule, time zone, a time in UTC, the ticks after it). 1 January 2026 is a Thursday.
CASES = {
    "UTC by default": ("0 2 * * *", None, "01-01 02:00", ["01-02 02:00", "01-03 02:00"]),
    "a zone": ("0 2 * * *", "Asia/Kolkata", "01-01 00:00", ["01-01 20:30"]),
    "a name": ("@weekly", None, "01-01 00:00", ["01-04 00:00", "01-11 00:00"]),
    "an interval": ("@every 1h30m", None, "01-01 00:07", ["01-01 01:37", "01-01 03:07"]),
    "a question mark is a star": ("0 0 ? feb Mon-TUE", None, "01-01 00:00", ["02-02 00:00", "02-03 00:00"]),
    "either day will do": ("0 0 3 * 1", None, "01-01 00:00", ["01-03 00:00", "01-05 00:00"]),
    "a star with a step too": ("0 0 */10 * 1", None, "01-01 00:00", ["01-05 00:00", "01-11 00:00"]),
    "but not with a step of 1": ("0 0 */1 * 1", None, "01-01 00:00", ["01-05 00:00", "01-12 00:00"]),
    "a week ends on Saturday": ("0 0 * * 1/2", None, "01-01 00:00", ["01-02 00:00", "01-05 00:00"]),
    "a leap day": ("0 0 29 2 *", None, "01-01 00:00", ["2028-02-29 00:00"]),
    "a time that is skipped": ("30 2 * * *", "Europe/Berlin", "03-28 00:00", ["03-28 01:30", "03-30 00:30"]),
    "a time that repeats": ("30 2 * * *", "Europe/Berlin", "10-25 00:00", ["10-25 00:30", "10-25 01:30"]),
}


def utc(text):
    return datetime.fromisoformat(f"{'2026-' * (text.count('-') == 1)}{text}Z")


@pytest.mark.parametrize(("schedule", "zone", "start", "ticks"), CASES.values(), ids=CASES)
def test_ticks(schedule, zone, start, ticks):
    spec = job_spec(schedule=schedule, timeZone=zone)
    assert [next_tick(spec, utc(time)) for time in [start, *ticks[:-1]]] == list(map(utc, ticks))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        *(
            ({"schedule": text}, "spec.schedule: must be a minute")
            for text in ("", "* * * * 7", "0 * * * * *", "0 0 L * *", "*/0 * * * *", "@reboot", "@daily\n")
        ),
        ({"schedule": "0 0 30 2 *"}, "a date that never comes"),
        ({"schedule": "0 5-3 * * *"}, "a range that runs backwards"),
        ({"schedule": "@daily", "timeZone": "europe/berlin"}, "Did you mean 'Europe/Berlin'?"),
        ({"schedule": "@daily", "timeZone": "../UTC"}, "spec.timeZone"),
    ],
)
def test_what_is_refused(fields, message):
    assert message in read_spec(job_spec().document() | fields)


def test_a_laptop_runs_a_scheduled_job_once(tmp_path):
    spec = job(save(tmp_path / "in.parquet", {"a": [1.0], "b": [2.0]}), tmp_path / "out")
    cli("run", job_file(tmp_path / "job.yaml", spec | {"schedule": "* * * * *", "timeZone": "Europe/Berlin"}))
    assert committed(tmp_path / "out").manifest.rows == 1
