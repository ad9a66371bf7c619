"""What a filter means for values that are written as text. Its operands say which comparison is meant.

Cells of a file and partition keys both come here. No array library is used, since the operator must arrive at
the same list of files as the driver.
"""

import contextlib
import datetime
import itertools
import operator
import re
from collections.abc import Iterable
from typing import Any, Literal

import dateutil.parser

from qdp.errors import InputError, printable
from qdp.spec.reading import DateOrder, Filter

#: `dmy` and `mdy` are dates too, in a column that is known to put the day or the month first.
Comparison = Literal["number", "date", "dmy", "mdy", "time", "boolean", "text"]

NUMBER = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?"
_NUMBER = re.compile(rf"{NUMBER}|[-+]?inf(inity)?")
_WHOLE = re.compile(r"([-+]?[0-9]{1,400})(\.0*)?")
#: A whole number that needs no quotes in a job file. In quotes it may be a code.
_CODE = re.compile(r"[-+]?[0-9]{1,18}")
_PLAIN_NUMBER = re.compile(r"-?((0|[1-9][0-9]*)\.[0-9]*[1-9]|[1-9][0-9]{18,})")
_YEAR_LAST = re.compile(r"(?<![-./0-9])([0-9]{1,2})([-./ ]) ?([0-9]{1,2})\2 ?([0-9]{4})(?![0-9])")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(r"[0-9]{1,2}(:[0-9]{2}){1,2}(\.[0-9]+)?\s?([ap]\.?m\.?)?", re.I)
_FINE_TIME = re.compile(r":[0-9]{2}[.,][0-9]{6}([0-9]+)")
_BOOLEANS = {"true": 1, "false": 0}
_NOUNS = {"number": "a number", "time": "a time of day", "boolean": "true or false", "text": "text"}


def number(text: str, decimal: str = ".") -> int | float | None:
    """The number that a text spells, or None. Whole numbers stay exact, and true and false are 1 and 0."""
    text = text.strip().lower().replace("\u2212", "-")
    text = text.replace(".", "?").replace(",", ".") if decimal == "," else text
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    return float(text) if _NUMBER.fullmatch(text) else _BOOLEANS.get(text)


def _moment(text: str, order: str) -> datetime.datetime | None:
    """The date and time that a text spells, or None. A date needs a day, a month and a four-digit year."""
    if parts := _YEAR_LAST.search(text := text.strip()):
        first, second = int(parts[1]), int(parts[3])
        if order == "date" and first != second and max(first, second) <= 12:
            raise InputError(
                f"{text!r:.60} could have the day or the month first. Set input.dateOrder (--date-order) to dmy or mdy."
            )
        day, month = (
            (first, second) if order == "dmy" or (order == "date" and first > 12) else (second, first)
        )
        if month > 12:
            return None
        text = text.replace(parts[0], f"{parts[4]}-{month:02}-{day:02}")
    with contextlib.suppress(ValueError):
        return datetime.datetime.fromisoformat(text)
    # The parser takes what a text lacks from its default, so two defaults show whether anything was lacking.
    one, other = (_parse(text, datetime.datetime(2000 + n, n, n)) for n in (1, 3))
    return one if one and one == other and f"{one.year:04}" in text else None


def _time(text: str) -> datetime.time | None:
    found = _TIME.fullmatch(text.strip()) and _parse(text, datetime.datetime(2000, 1, 1))
    return found.time() if found else None


def _nanoseconds(text: str) -> str:
    """The digits of a time beyond the microseconds, which Python's own types drop."""
    return found[1].rstrip("0") if (found := _FINE_TIME.search(text)) else ""


def _parse(text: str, default: datetime.datetime) -> datetime.datetime | None:
    try:  # With `tzinfos`, a zone's name means the same on every machine.
        return dateutil.parser.parse(text[:200], default=default, tzinfos=lambda _, offset: offset)
    except (ValueError, ArithmeticError):
        return None


def bounds(filter: Filter) -> list[tuple[str, int | str]]:
    """Each end of a filter's range, as the name of a comparison, such as `ge`, and its operand."""
    ends = (("g", filter.min, filter.min_inclusive), ("l", filter.max, filter.max_inclusive))
    return [(side + ("e" if closed else "t"), end) for side, end, closed in ends if end is not None]


def comparison_for(
    filter: Filter, cells: Iterable[str], order: DateOrder | None, decimal: str | None = None
) -> Comparison:
    """Chooses how a filter compares the cells of a column: as numbers, dates, times, booleans or text.

    `cells` are the column's cells, and are read only where the operands leave a doubt. Without a `decimal`
    mark, the file itself declares the column to be text, as Parquet can and CSV cannot.
    """
    operands = [str(operand) for operand in filter.operands]
    cells = (cell.strip() for cell in cells if re.search("[0-9]", cell))
    if all(operand.lower() in _BOOLEANS for operand in operands):
        return "boolean" if operands and decimal else "text"
    are_numbers = all(re.fullmatch(NUMBER, operand) for operand in operands)
    if are_numbers or all(map(_time, operands)):
        first = list(itertools.islice(cells, 1))
        if are_numbers and not _means_numbers(filter, itertools.chain(first, cells), decimal):
            return "text"
        if filter.ends and first and (_ISO_DATE.match(first[0]) or _YEAR_LAST.match(first[0])):
            raise cannot_compare(filter, filter.operands[0], f"dates such as {first[0]!r:.60}")
        return "number" if are_numbers else "time"
    if all(
        (filter.ends or _ISO_DATE.match(operand)) and (_moment(operand, "dmy") or _moment(operand, "mdy"))
        for operand in operands
    ):
        return order or _date_order(filter, cells)
    if filter.ends and (cell := next(cells, "")):
        # The order of the alphabet is not that of numbers or of such dates, so the operand must be a mistake.
        is_number = decimal and re.match("[-+]?[0-9]", operands[0]) and number(cell, decimal) is not None
        if is_number or _YEAR_LAST.match(cell):
            raise cannot_compare(filter, operands[0], f"values such as {cell!r:.60}")
    return "text"


def _means_numbers(filter: Filter, cells: Iterable[str], decimal: str | None) -> bool:
    """Whether operands that look like numbers are to be compared as numbers.

    An operand such as "007" or "1.10" may be a code. It is a number if the column holds plain numbers.
    """
    quoted = [operand for operand in filter.operands if isinstance(operand, str)]
    if filter.ends:
        only_codes = len(quoted) == len(filter.ends) and all(map(_CODE.fullmatch, quoted))
        return not only_codes or bool(decimal and any(number(cell, decimal) is not None for cell in cells))
    if not decimal:
        return not quoted
    return all(map(_PLAIN_NUMBER.fullmatch, quoted)) or all(
        number(cell, decimal) is not None and not re.match("0[0-9]", cell) for cell in cells
    )


def _date_order(filter: Filter, cells: Iterable[str]) -> Comparison:
    """Whether a column puts the day or the month first, or "date" if no cell shows which.

    The order is shown by a cell such as 31/12/2025, which can be read in only one way.
    """
    found: dict[Comparison, str] = {}
    for parts in map(_YEAR_LAST.search, cells):
        if parts and (int(parts[1]) > 12) != (int(parts[3]) > 12):
            found.setdefault("dmy" if int(parts[1]) > 12 else "mdy", parts[0])
    if len(found) > 1:
        raise InputError(
            printable(
                f"column {filter.column!r} has the day first in {found['dmy']!r}, and the month first in "
            )
            + f"{found['mdy']!r}. Write its dates in one way."
        )
    return next(iter(found), "date")


def cannot_compare(filter: Filter, operand: int | str, held: object) -> InputError:
    return InputError(
        printable(
            f"input.filters: {operand!r} cannot be compared with {filter.column!r}, which holds {held}."
        )
    )


class TextTest:
    """Applies a filter to single cells of text."""

    def __init__(
        self, filter: Filter, comparison: Comparison, decimal: str = ".", held: str = "text"
    ) -> None:
        self._comparison, self._decimal = comparison, decimal
        self.operands = [self._read(str(operand), ".") for operand in filter.operands]
        if None in self.operands:
            raise cannot_compare(filter, filter.operands[self.operands.index(None)], held)
        zoned = {bool(getattr(operand, "tzinfo", None)) for operand in self.operands}
        if len(zoned) > 1:
            raise InputError("input.filters: give all of a filter's times an offset, or none of them.")
        keys = [
            (value, _nanoseconds(str(text)))
            for value, text in zip(self.operands, filter.operands, strict=True)
        ]
        self._zoned, self._values = any(zoned), set(keys)
        self._ends = [
            (getattr(operator, name), key) for (name, _), key in zip(bounds(filter), keys, strict=False)
        ]
        #: What a cell must be in order to be compared, such as "a number", for messages.
        self.noun = _NOUNS.get(comparison, "a time with an offset" if self._zoned else "a whole date")

    def __call__(self, cell: str) -> bool | None:
        """Whether the cell passes the filter, or None if the cell cannot be compared."""
        value = self._read(cell, self._decimal)
        if isinstance(value, datetime.datetime) and bool(value.tzinfo) != self._zoned:
            # An operand with no offset is in the zone of each cell.
            value = None if self._zoned else value.replace(tzinfo=None)
        if value is None:
            return None
        key = value, _nanoseconds(cell)
        return all(compare(key, end) for compare, end in self._ends) if self._ends else key in self._values

    def might_pass(self, cell: str) -> bool:
        """Whether a cell that cannot be compared may be a misread value, such as `1,234` or `5 kg`."""
        return bool(re.search("[0-9]", cell) and (self._ends or not re.search(r"[^\W0-9]", cell)))

    def _read(self, text: str, decimal: str) -> Any:
        match self._comparison:
            case "text":
                return text
            case "number":
                return number(text, decimal)
            case "boolean":
                return _BOOLEANS.get(text.strip().lower())
            case "time":
                return _time(text)
        return _moment(text, self._comparison)
