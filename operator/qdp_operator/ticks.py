"""The times that a schedule names. cronsim does the arithmetic, on a CronJob's schedule put into its own dialect."""

import functools
import re
import zoneinfo
from datetime import UTC, datetime, timedelta, tzinfo

from cronsim import CronSim, CronSimError

from qdp.errors import SpecError, suggest
from qdp.spec.run import RunSettings
from qdp.spec.schedule import MACROS

_SECONDS = {"h": 3600, "m": 60, "s": 1}


def next_tick(spec: RunSettings, after: datetime) -> datetime | None:
    """Return the schedule's first time after `after`, or None if the job has no schedule.

    Raises a SpecError for a schedule that names no time, or for an unknown time zone.
    """
    if not spec.schedule:
        return None
    zone = _zone(spec.time_zone)
    if spec.schedule.startswith("@every"):
        parts = re.findall("([0-9.]+)([hms])", spec.schedule)
        return after + timedelta(seconds=max(1, int(sum(float(n) * _SECONDS[unit] for n, unit in parts))))
    minute, hour, day, month, weekday = MACROS.get(spec.schedule, spec.schedule).replace("?", "*").split()
    # Given a field for seconds, cronsim follows the wall clock as a CronJob does: a time that daylight saving skips
    # never comes, and one that it repeats comes twice.
    fields = ("0", minute, hour, _days(day, 1, 31), month, _days(weekday, 0, 6))
    try:
        return next(CronSim(" ".join(fields), after.astimezone(zone))).astimezone(UTC)
    except (CronSimError, StopIteration):
        raise SpecError(
            f"spec.schedule: {spec.schedule!r} has a range that runs backwards, or a date that never comes."
        ) from None


def _days(field: str, first: int, last: int) -> str:
    """Rewrite a field of days, of the month or of the week, so that cronsim reads it as a CronJob does.

    If both fields of days are restricted, a date need match only one, and a CronJob counts `*/2` as
    restricted. A CronJob's weeks also end at 6, so `1/2` leaves out the Sunday that cronsim knows as 7.
    """
    terms = [term.partition("/") for term in field.split(",")]
    if any(start == "*" and int(step or 1) == 1 for start, _, step in terms):
        return "*"
    ranges = (
        (
            f"{first}-{last}" if start == "*" else start if "-" in start or not step else f"{start}-{last}",
            step,
        )
        for start, _, step in terms
    )
    return ",".join(f"{days}/{step}" if step else days for days, step in ranges)


def _zone(name: str | None) -> tzinfo:
    if not name:
        return UTC
    if name not in _zone_names():
        raise SpecError(f"spec.timeZone: {name!r} is not a time zone. {suggest(name, _zone_names())}")
    return zoneinfo.ZoneInfo(name)


@functools.cache
def _zone_names() -> list[str]:
    return sorted(zoneinfo.available_timezones() - {"localtime"})
