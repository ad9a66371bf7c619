"""Rows that cannot be encoded. Readers, preprocessing steps and feature maps all report them in this form."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qdp.errors import InputError, printable


class Fault(NamedTuple):
    #: The name of an input column, the position of a feature, or None for the row as a whole.
    column: str | int | None
    reason: str

    def __str__(self) -> str:
        """The column and the reason, as the text that follows the row's number in a message."""
        return printable(f"{'' if self.column in (None, '') else f', column {self.column}'}: {self.reason}.")


#: The first fault of each bad row, by the row's number.
BadRows: TypeAlias = dict[int, Fault]


def first_faults(x: NDArray[Any], wrong: NDArray[np.bool_], complaint: str) -> BadRows:
    """The first fault of each row of `x` in which the mask `wrong` is set.

    The reason is "NaN", "infinity", or for a finite value the value followed by `complaint`.
    """
    if not wrong.any():  # Far quicker than by row, when rows are short.
        return {}
    rows = np.flatnonzero(wrong.any(axis=1))
    features = wrong[rows].argmax(axis=1)
    return {
        row: Fault(
            n, "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:.15g} {complaint}"
        )
        for row, n, value in zip(rows.tolist(), features.tolist(), x[rows, features], strict=True)
    }


def bad_rows_error(bad: BadRows, label: Callable[[Any], str] = str, note: str = "") -> InputError:
    """An error that names the first bad row and its fault, and counts the bad rows.

    `note` is put after the row's number, and `label` turns the fault's column into a name.
    """
    column, reason = bad[row := min(bad)]
    count = f" {len(bad):,} rows are bad." if len(bad) > 1 else ""
    fault = Fault(None if column is None else label(column), reason)
    return InputError(f"row {row}{printable(note)}{fault}{count}")
