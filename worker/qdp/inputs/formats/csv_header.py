"""Which of the first rows of a CSV file are titles, which is its header, and where its data starts."""

import itertools
import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from qdp.errors import InputError
from qdp.inputs.choose import NEVER_ASSUMED
from qdp.inputs.text import ANY_NUMBER, NULLS, votes
from qdp.spec.input import Input

_NUMBER, _YEAR = re.compile(ANY_NUMBER, re.A), re.compile("(1[89]|20)[0-9][0-9]|2100")
Row = list[str]


def find_header(
    rows: list[Row], text: str, offsets: list[int], mark: str, wanted: Input
) -> tuple[int, Row | None]:
    """The number of the first row of data, and the header's cells, or None if there is no header.

    `offsets` are positions in `text`: first where the search starts, and then where each row starts.
    """
    given, width, (start, *starts) = wanted.csv, usual_width(rows), offsets
    # A header may end in delimiters that the rows below it lack, and numpy.savetxt starts one with `# `.
    rows = [row[:width] if all(row[1:width]) and not any(row[width:]) else row for row in rows]
    rows = [row[1:] if given.header and row[0] == "#" and len(row) > width else row for row in rows]
    top = _title_rows(rows, width)
    if given.skip_rows is not None:
        top = min(top, len(rows[0]) == width - 1 and given.header is not False)
    if given.header is False:
        return top, None
    above, row, quoted = rows[top - 1] if top else [], rows[top], [text.startswith('"', at) for at in starts]
    if (is_short := len(above) == width - 1 > 1) and all(above) and any(map(is_number, row)):
        if not any(row[-1] for row in rows[top:]):  # Each row ends in a delimiter, and the header does not.
            return top, [*above, ""]
        if given.header or quoted[top - 1]:  # R gives its row names no name.
            return top, ["", *above]
    alone_in_quotes = top + 1 < len(rows) and quoted[top] and not any(quoted[top + 1 :]) and is_number(row[0])
    # Of a wide table, the columns at each end are enough to tell.
    ends = [row[:500] + row[500:][-500:] for row in rows[top:]]
    is_header = _is_header(ends, min(width, 1000), alone_in_quotes, wanted)
    skip = len(text[: starts[top]].splitlines())
    if is_header is None and not given.header:
        raise InputError(
            f"the first row, {', '.join(row)!r:.80}, could be names or values. Set input.csv.header to true or "
            f"false. If it is neither, set input.csv.skipRows to {skip + 1}."
        )
    # A line that is passed over may be a header that does not fit, and then no row of values may take its place.
    one_column = (mark, width, given.delimiter) == (",", 2, None)
    is_rival = bool(above) and not above[0].startswith("#") and (one_column or sum(map(bool, above)) > 1)
    passed = text[start : starts[top]].splitlines() if given.header else []
    rivals = [line for line in passed if mark in line or len(re.split(r"[\s,;|]+", line.strip())) == width]
    if is_header is not False or not (is_rival or rivals):
        return (top + 1, row) if given.header or is_header else (top, None)
    above = above or rivals[-1].split(mark)
    other = ", and input.csv.header to false if data follows" * bool(given.header)
    other += ". If the commas are decimal marks, set input.csv.delimiter to ';'" * one_column
    other += ". If it is a header and the first field is a row's name, set input.csv.header" * is_short
    raise InputError(
        f"the line {mark.join(above)!r:.80} has {len(above)} of the {width} fields of the rows below. "
        f"To pass over it, set input.csv.skipRows to {skip}{other}."
    )


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _is_text(cell: str) -> bool:
    return cell.strip() not in NULLS and not is_number(cell)


def usual_width(rows: list[Row]) -> int:
    """The most common number of fields in a row.

    Only rows that hold a number count, if there are any, so that a long title does not outvote a short table.
    """
    counts = Counter(len(row) for row in [row for row in rows if any(map(is_number, row[:200]))] or rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def votes_of(rows: list[Row], width: int) -> NDArray[Any]:
    even = [row for row in rows[: max(3, 20_000 // width)] if len(row) == width]
    return votes(pa.array(itertools.chain.from_iterable(zip(*even, strict=True)), pa.string()), width)


def are_numeric(votes: NDArray[Any]) -> list[bool]:
    """Whether each column holds numbers.

    The majority of its cells decides, so that one typing mistake does not drop a column. Text with no letter
    or digit, such as `?`, never drops a column that has no other text.
    """
    return list(map(bool, votes[0] >= np.maximum(1, votes[1] * (votes[2] > 0))))


def _title_rows(rows: list[Row], width: int) -> int:
    """The number of rows of text above the table. A spreadsheet pads such rows to the table's width."""
    for n, (row, below, after) in enumerate(zip(rows, rows[1:], [*rows[2:], []], strict=False)):
        above_names = all(map(_is_text, below[1:]))
        is_padded = not any(row[1:]) and ((above_names and width > 1) or (width > 2 and not any(below[1:])))
        is_caption = above_names and len(below) > 1 and any(map(is_number, after[1:])) and not all(row)
        if not any(map(_is_text, row)) or (len(row) == width and not is_padded and not is_caption):
            return n
    return len(rows) - 1


def _is_header(rows: list[Row], width: int, alone_in_quotes: bool, wanted: Input) -> bool | None:
    """Whether the first row is a header, or None if it could be names as well as values."""
    cells, numeric = [cell.strip() for cell in rows[0]], are_numeric(votes_of(below := rows[1:], width))
    if any(map(_is_text, {*wanted.features, *wanted.keep} & {*cells})):
        return True
    misfits = any(map(_is_text, itertools.compress(cells, numeric)))
    if not (numbers := {n: cell for n, cell in enumerate(cells) if _NUMBER.fullmatch(cell)}):
        return misfits or not any(numeric)
    if all(map(_YEAR.fullmatch, numbers.values())):
        under = [row[n].strip() for row in below if len(row) == len(cells) for n in numbers]
        steps = {*np.diff(list(map(int, numbers.values())))}
        is_series = steps in ({1}, {-1}) or (len(numbers) > 2 and len(steps) == 1 and 0 not in steps)
        if is_series and 2 * len(list(filter(_YEAR.fullmatch, under))) < len(under):
            return True
        if under and not any(len(cell) == 4 and cell.isdigit() for cell in under):
            return None
    misfits |= any(cell.lower() in (*NEVER_ASSUMED, "name", "index") for cell in cells)
    counts_from = [
        n for n in (0, 1) if len(numbers) > 1 and all(c == str(k) for k, c in enumerate(numbers.values(), n))
    ]
    if counts_from and (misfits or not cells[0]):  # As pandas names columns.
        return True
    return None if misfits or alone_in_quotes or not cells[0] or counts_from == [0] else False
