"""The text of `schedule` and `timeZone`, as a Kubernetes CronJob takes them. The operator works out the times."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
#: The pattern of one value in each field: minute, hour, day of the month, month, and day of the week.
_VALUES = (
    "0?[0-9]|[1-5][0-9]",
    "[01]?[0-9]|2[0-3]",
    "0?[1-9]|[12][0-9]|3[01]",
    "0?[1-9]|1[0-2]|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)",
    "0?[0-6]|(?i:sun|mon|tue|wed|thu|fri|sat)",
)
_TERMS = [f"([*?]|({value})(-({value}))?)(/0*[1-9][0-9]*)?" for value in _VALUES]
_FIELDS = " +".join(f"{term}(,{term})*" for term in _TERMS)
_EVERY = "@every ([0-9]{1,6}([.][0-9]+)?[hms]){1,3}"
#: The pattern of a whole schedule. Both Python and the API server check schedules against it.
SCHEDULE_PATTERN = f"^( *{_FIELDS} *|{'|'.join(MACROS)}|{_EVERY})$"
SCHEDULE_FORM = (
    "must be a minute (0-59), an hour (0-23), a day (1-31), a month (1-12) and a weekday (0-6), such as "
    "'0 2 * * *', or a name such as @daily. A time zone goes in timeZone"
)


def _schedule(text: str) -> str:
    if not re.fullmatch(SCHEDULE_PATTERN, text, re.ASCII):
        raise ValueError(f"{SCHEDULE_FORM}.")
    return text


Schedule = Annotated[str, Field(max_length=512), AfterValidator(_schedule)]
TimeZone = Annotated[str, Field(max_length=64, pattern=r"^[A-Za-z][-A-Za-z0-9_+]*(/[-A-Za-z0-9_+]+)*$")]
