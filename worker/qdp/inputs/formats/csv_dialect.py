"""Working out from the start of a CSV file how it is written. What cannot be told for sure is refused."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from qdp.errors import InputError, counted
from qdp.inputs.formats.csv_header import Row, are_numeric, find_header, is_number, usual_width, votes_of
from qdp.inputs.text import NULLS
from qdp.spec.input import Input

SAMPLE_ROWS = 200
#: If two delimiters fit a file equally well, the earlier one wins.
DELIMITERS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "space": " "}
_DECIMAL = {mark: re.compile(rf"[-+\u2212]?[0-9]*[{mark}][0-9]+([eE][-+]?[0-9]+)?") for mark in ".,"}
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Dialect(NamedTuple):
    delimiter: str
    #: Whether a space follows every delimiter, and so is part of it.
    is_spaced: bool
    decimal: str
    #: The number of characters before the first row of data.
    start: int
    names: list[str]
    #: For each column, how many of its first cells are numbers and how many are text. See `text.votes`.
    votes: NDArray[Any]


def sniff(text: str, wanted: Input, by_name: str, remarks: list[str]) -> Dialect:
    """Work out the dialect from `text`, which is the start of the file and ends with a whole line.

    `by_name` is the delimiter that the file's name suggests. Each assumption is added to `remarks`.
    """
    given, start = wanted.csv, 0
    present = [d for d in DELIMITERS.values() if d in text or d == by_name or (d == " " and "\t" in text)]
    choices = [DELIMITERS[given.delimiter]] if given.delimiter else present
    if given.skip_rows is not None:
        start = sum(map(len, itertools.islice(io.StringIO(text, newline=""), given.skip_rows)))
    elif hint := re.match(r'"?sep=([,;|\t])"?(\r\n|\r|\n)', text):  # Excel's.
        choices, start = [hint[1]], hint.end()
    found = {d: dict(itertools.islice(_records(text, start, d, given.quotes), SAMPLE_ROWS)) for d in choices}
    samples = {d: list(rows.values())[:50] for d, rows in found.items()}
    delimiter = max(choices, key=lambda d: (merit := _merit(samples, d), d == by_name and not merit))
    offsets, rows = [*found[delimiter], len(text)], list(found[delimiter].values())
    if nulls := set(given.null_cells):
        rows = [["NA" if cell.strip() in nulls else cell for cell in row] for row in rows]
    first, header = find_header(rows, text, [start, *offsets], delimiter, wanted) if rows else (0, [""])
    # An unnamed column is called what pandas would call it. numpy.savetxt writes a header as a comment.
    cells = [header[0].removeprefix("# "), *header[1:]] if header else map(str, range(usual_width(rows)))
    names = [cell.strip() or f"Unnamed: {n}" for n, cell in enumerate(cells)]
    if (titles := first - bool(header)) > 0:
        remarks.append(f"Passed over {counted(titles, 'line')} above the table.")
    if not header and given.header is None:
        setting = "header" if len(rows[first]) == len(names) else "skipRows"
        remarks.append(f"The first row is taken for data. If it is not, set input.csv.{setting}.")
    numeric = are_numeric(votes := votes_of(rows[first:], len(names)))
    numbers = [cell.strip() for row in rows[first:] for cell in itertools.compress(row[:5000], numeric)]
    decimal = given.decimal or _decimal_mark(numbers, delimiter)
    bare = re.sub(r'"[^"]*"', '""', text[offsets[first] :][: 1 << 16])
    is_spaced = f"{delimiter} " in bare and not re.search(
        rf'{re.escape(delimiter)}[^ "\r\n{delimiter}]', bare
    )
    return Dialect(delimiter, is_spaced, decimal, offsets[first], names, votes)


def _records(text: str, start: int, delimiter: str, quotes: bool) -> Iterator[tuple[int, Row]]:
    """Yield each row that is not blank, after the offset in `text` at which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    (lines := io.StringIO(text.replace("\t", " ") if delimiter == " " else text, newline="")).seek(start)
    quote = '"' if quotes else None
    for row in csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True):
        if any(cell.strip(" \t") for cell in row):
            is_padded = delimiter == " " and text[start : lines.tell()].rstrip("\r\n").endswith((" ", "\t"))
            yield start, row[:-1] if is_padded and not row[-1] else row
        start = lines.tell()


def _merit(samples: dict[str, list[Row]], delimiter: str) -> float:
    """A score from 0 to 1 for a delimiter. A good one divides the rows evenly, and into numbers."""
    if (width := usual_width(rows := samples[delimiter])) < 2:
        return 0
    even = [row for row in rows if len(row) == width]
    if delimiter == " ":
        # Spaces also stand within fields. So they must leave no other delimiter, and divide rows as well as any.
        fitted = {d: Counter(map(len, other))[max(2, usual_width(other))] for d, other in samples.items()}
        is_tabbed = fitted.get("\t") == len(even) and not all(map(is_number, even[-1]))
        others = (cell for cell in even[-1] if " " not in cell and not _DECIMAL[","].fullmatch(cell))
        if is_tabbed or max(fitted.values()) > len(even) or re.search("[,;|]", "".join(others)):
            return 0
    cells = [cell for row in even for cell in row[:200] if is_number(cell) or cell.strip() not in NULLS]
    # A cell such as `1,200,300` passes for a number only because the comma is not the delimiter.
    numbers = sum(is_number(cell) and cell.count(",") < 2 and cell.count(".") < 2 for cell in cells)
    return numbers / max(1, len(cells)) * (len(even) / len(rows)) ** 2


def _decimal_mark(cells: list[str], delimiter: str) -> str:
    commas = [cell for cell in cells if "," in cell and _DECIMAL[","].fullmatch(cell)]
    points = list(filter(_DECIMAL["."].fullmatch, cells)) if commas or delimiter == ";" else []
    mostly_points = len(points) > len(commas) and not all(map(_THOUSANDS.fullmatch, points))
    mark, marked = (".", points) if mostly_points or not commas else (",", commas)
    # Those who write semicolons between fields write points between thousands.
    if marked and (mark == "," or delimiter == ";") and all(map(_THOUSANDS.fullmatch, marked)):
        raise InputError(
            f"in {marked[0]!r} the {mark!r} could mark decimals or thousands. For decimals, set input.csv.decimal "
            f"to {mark!r}. Thousands must be saved without a mark."
        )
    return mark
