"""The parts of a job's input that say how files are read, and which of their rows."""

import codecs
import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, WithJsonSchema, model_validator

from qdp.spec.model import Model, refuse

Column = Annotated[str, Field(min_length=1, max_length=1024)]
DateOrder = Literal["dmy", "mdy"]


def _operand(value: Any, info: ValidationInfo) -> int | str:
    value = value.item() if hasattr(value, "item") else value  # NumPy's scalars.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return int(value)
    if isinstance(value, int | str) and not isinstance(value, bool):
        return value
    if not isinstance(value, float | bool | datetime.date):
        raise ValueError(f"expected a number or text, got {value!r:.60}.")
    if not (info.context or {}).get("from_python"):  # The API server takes only whole numbers and text.
        hint = " YAML reads a bare y, n, yes, no, on or off as one." if isinstance(value, bool) else ""
        raise ValueError(f"quote it: a {'boolean' if hint else 'fraction'} is written as text here.{hint}")
    return str(value).lower() if isinstance(value, bool) else str(value)


Operand = Annotated[
    int | str, BeforeValidator(_operand), WithJsonSchema({"x-kubernetes-int-or-string": True})
]


class Filter(Model):
    """Which rows to take, by a column or a partition key. The values say which comparison is meant."""

    column: Column
    """The column's name."""
    values: Annotated[list[Operand], Field(max_length=10_000)] = []
    """Take the rows that have one of these."""
    min: Operand | None = None
    """Take the rows from this value up."""
    max: Operand | None = None
    """Take the rows up to this value."""
    min_inclusive: bool = True
    """Whether a row that equals min is taken."""
    max_inclusive: bool = True
    """Whether a row that equals max is taken."""
    nulls: bool = False
    """Also take the rows where the column is null."""

    @property
    def ends(self) -> list[int | str]:
        return [end for end in (self.min, self.max) if end is not None]

    @property
    def operands(self) -> list[int | str]:
        return [*self.values, *self.ends]

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.values and self.ends) or not (self.values or self.ends or self.nulls):
            raise refuse("values", "give either values, or min and max.")
        return self


def _encoding(name: str) -> str:
    try:
        "".encode(name) if codecs.lookup(name)._is_text_encoding else int(name)
    except (LookupError, ValueError):
        raise ValueError(f"{name!r} is not a known text encoding. Try utf-8, cp1252 or shift_jis.") from None
    return name


class Csv(Model):
    """How to read CSV and TSV. What is left out is worked out from each file."""

    delimiter: Literal[",", ";", "tab", "|", "space"] | None = None
    """What stands between two fields. With space, any run of spaces and tabs does."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    header: bool | None = None
    """Whether the first row holds the columns' names. Without one they are called 0, 1, 2 and so on."""
    quotes: bool = True
    """Whether a field may stand in double quotes. If not, they are text like any other."""
    skip_rows: Annotated[int, Field(ge=0, le=1000)] | None = None
    """How many lines above the header or the data to pass over, blank ones included."""
    encoding: Annotated[str, Field(max_length=32), AfterValidator(_encoding)] | None = None
    """The text's encoding, such as shift_jis. UTF-8, UTF-16 and cp1252 seldom need to be named."""
    nulls: Annotated[list[Annotated[str, Field(max_length=64)]], Field(max_length=16)] = []
    """Cells that count as empty, such as "?" or "-999", besides NA, NULL and the like."""

    @property
    def null_cells(self) -> list[str]:
        """The cells that count as empty: `nulls`, and each whole number among them with decimal zeros.

        In a column of fractions, -999 is written as -999.0.
        """
        whole = [cell for cell in self.nulls if cell.removeprefix("-").isdigit()]
        return [
            *self.nulls,
            *(cell + mark + "0" * n for cell in whole for mark in ".," for n in range(1, 19)),
        ]


class Resize(Model):
    """The size that every image is scaled to, with a bicubic filter."""

    width: Annotated[int, Field(ge=1, le=8192)]
    """In pixels."""
    height: Annotated[int, Field(ge=1, le=8192)]
    """In pixels."""
