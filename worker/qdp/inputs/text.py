"""Reading columns of text as numbers, dates and booleans."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qdp.spec.comparison import NUMBER
from qdp.storage.partitions import KIND_PATTERNS, TextKind

TYPES: dict[TextKind, pa.DataType] = {
    "int": pa.int64(),
    "float": pa.float64(),
    "date": pa.date32(),
    "bool": pa.bool_(),
    "text": pa.string(),
}
#: The metadata of a field whose whole numbers float64 would round.
NO_FLOAT = {b"float": b"no"}
NULLS = ("", "NA", "N/A", "n/a", "NULL", "null", "None", "#N/A", "<NA>", "nan", "NaN")
#: This matches what a person would call a number, with either decimal mark and with marks between thousands.
ANY_NUMBER = (
    "(?i:[-+\u2212]?(([0-9]+([.,][0-9]*)?|[.,][0-9]+|[0-9]+(,[0-9]{2,3})+([.][0-9]*)?|[0-9]+([.][0-9]{3})+(,[0-9]*)?"
    "|[1-9][0-9]?([ '\u00a0\u202f][0-9]{3})+([.,][0-9]*)?)(e[-+]?[0-9]+)?|inf|infinity|nan)|true|false)"
)
_replace = pc.replace_substring


def fitting(column: pa.Array, kinds: list[TextKind]) -> list[TextKind]:
    """The `kinds` to which every cell of the column can be converted without loss."""

    def fits(kind: TextKind) -> bool:
        with contextlib.suppress(pa.ArrowInvalid):
            return pc.all(_matches(column, KIND_PATTERNS[kind])).as_py() and len(column.cast(TYPES[kind])) > 0
        return False

    return list(filter(fits, kinds))


def field(name: str, kinds: list[TextKind] | None) -> pa.Field:
    """The Arrow field for a column of text that fits these `kinds`. `kinds` is None if it has no values."""
    if kinds is None:
        return pa.field(name, pa.null())
    return pa.field(name, TYPES[kinds[0] if kinds else "text"], True, NO_FLOAT if kinds == ["int"] else None)


def votes(cells: pa.Array, columns: int) -> NDArray[Any]:
    """Count each column's numbers, its other cells that are not null, and those of the others that have a word.

    `cells` holds the columns end to end. A word is any letter or digit. The result has shape (3, columns).
    """
    cells = pc.utf8_trim_whitespace(cells)
    numbers = np.asarray(_matches(cells, ANY_NUMBER))
    texts = np.asarray(without(cells).is_valid()) & ~numbers
    words = np.asarray(pc.match_substring_regex(cells, r"[\pL\pN]")) & texts
    return np.array([found.reshape(columns, -1).sum(axis=1) for found in (numbers, texts, words)])


def without(column: pa.Array, nulls: tuple[str, ...] = NULLS) -> pa.Array:
    return pc.if_else(pc.is_in(column, pa.array(nulls)), None, column)


def plain(column: pa.Array, decimal: str) -> pa.Array:
    """The cells trimmed, with marks such as NA made null, and with a point as the decimal mark.

    Where the decimal mark is a comma, a cell that has a point is spoilt, so that it is not read as a number.
    """
    column = without(pc.utf8_trim_whitespace(column))
    return column if decimal == "." else _replace(_replace(column, ".", "?"), ",", ".")


def to_floats(column: pa.Array, decimal: str) -> pa.Array:
    """The cells as float64, with a null for each cell that is not a number. True and false are 1 and 0."""
    # A cast that fails is slow, as it words an error for each bad cell. So it is tried on a few first.
    with contextlib.suppress(pa.ArrowInvalid):
        if decimal == ".":
            column.take(np.arange(0, len(column), 1 + len(column) // 64)).cast(pa.float64())
            return column.cast(pa.float64())
    column = pc.ascii_lower(_replace(plain(column, decimal), "\u2212", "-"))
    for word, digit in (("true", "1"), ("false", "0")):
        column = pc.if_else(pc.equal(column, word), digit, column)
    return pc.if_else(_matches(column, rf"{NUMBER}|[-+]?(inf|infinity|nan)"), column, None).cast(pa.float64())


def _matches(column: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(column, f"^({pattern})$")
