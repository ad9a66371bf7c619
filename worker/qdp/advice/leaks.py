"""Noticing labels and row counters among the features that were chosen for the user.

A model that is given either can score perfectly on the training rows without having learnt anything.
"""

from collections.abc import Mapping, Sequence
from string import digits
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.errors import abridge, words

#: The values are judged on this many rows, in this many columns at each end of the table.
SAMPLE_ROWS, _EDGE_COLUMNS = 2000, 6
_LABEL_WORDS = {
    "label",
    "labels",
    "target",
    "targets",
    "class",
    "outcome",
    "diagnosis",
    "species",
    "survived",
}
_LABEL_NAMES = {"y", "y true", "y train", "y test", "category", "response", "churn", "ground truth"}
_COUNTER_NAMES = {
    "index",
    "row",
    "row index",
    "row number",
    "row num",
    "rownum",
    "rowid",
    "no",
    "serial",
}
_MOST_CLASSES = 30


def sampled(count: int) -> list[int]:
    """The positions of the columns whose values are looked at."""
    return sorted({*range(min(count, _EDGE_COLUMNS)), *range(max(0, count - _EDGE_COLUMNS), count)})


def suspects(names: Sequence[str], values: Mapping[str, NDArray[Any]], is_whole: bool) -> str | None:
    """A sentence about the columns that look like a label or a row counter, or None if no column does.

    `values` are the first rows of some of the columns, in order. `is_whole` says that there are no more rows.
    """
    known = set(names)
    kinds = {stem: _by_name(stem, known) for stem in {name.rstrip(digits) for name in names}}
    found = {name: f"its name is that of {kind}" for name in names if (kind := kinds[name.rstrip(digits)])}
    # Where the rows are sorted by their label, the first of them all have the same one.
    discrete = [name for name, column in values.items() if _is_discrete(column, least=2 if is_whole else 1)]
    for name, column in values.items():
        at_an_end = name in (names[0], names[-1]) and len(discrete) <= len(values) // 3
        if len(column) > 3 and column[0] % 1 == 0 and (np.diff(column) == 1).all():
            found.setdefault(name, "it counts the rows")
        elif name in discrete and len(values) > 1 and (at_an_end or len(discrete) == 1):
            found.setdefault(name, "it holds a few whole numbers, as a label does")
    listed = abridge(f"{name!r} ({reason})" for name, reason in found.items())
    return f"Taken as features, but perhaps a label or a row counter: {listed}." if found else None


def _by_name(name: str, names: set[str]) -> str | None:
    parts = words(name)
    # Beside an x, a y is a coordinate, and `y1` is one of a series.
    is_coordinate = parts == ["y"] and (name not in names or "x" in names or "X" in names)
    if _LABEL_WORDS.intersection(parts) or (" ".join(parts) in _LABEL_NAMES and not is_coordinate):
        return "a label"
    is_counter = " ".join(parts) in _COUNTER_NAMES and name in names and name != "NO"  # That is a gas.
    return "an id" if is_counter or {"id", "idx", "unnamed"} & {*parts[:1], *parts[-1:]} else None


def _is_discrete(column: NDArray[Any], least: int) -> bool:
    classes = np.unique(column[np.isfinite(column)])
    return least <= len(classes) <= min(_MOST_CLASSES, len(column) // 3) and bool((classes % 1 == 0).all())
