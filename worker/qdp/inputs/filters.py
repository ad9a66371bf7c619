"""Applying a job's filters to the columns of a file.

For each row a condition gives true or false, or null if the row is bad.
"""

import contextlib
import math
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from qdp.inputs import text
from qdp.inputs.columns import TEXT, single_values, value_type
from qdp.spec.comparison import Comparison, TextTest, bounds, cannot_compare
from qdp.spec.reading import Filter

_COMPARISONS = {"ge": "greater_equal", "gt": "greater", "le": "less_equal", "lt": "less"}
#: This type holds exactly any whole number or decimal that is likely to be compared.
_EXACT = pa.decimal256(76, 37)
#: Below this, float64 holds every whole number.
_EXACT_IN_FLOAT = 2**53


class Condition:
    """A filter whose operands have been converted to the type of one file's column."""

    #: `needs` says what a cell must be in order to be compared, and `remark` warns of cells that were taken
    #: for null. Only a `TextCondition` has anything to say in them.
    needs = remark = ""

    def __init__(self, filter: Filter, kind: pa.DataType) -> None:
        self.filter, self._kind = filter, _comparable(value_type(kind), filter.operands)
        converted = []
        for operand in filter.operands:
            try:
                converted.append(_scalar(str(operand), self._kind))
            except (pa.ArrowException, ValueError, TypeError, ArithmeticError):
                raise cannot_compare(filter, operand, value_type(kind)) from None
        self._values = pa.array(converted[: len(filter.values)], self._kind)
        self._ends = {name: end for (name, _), end in zip(bounds(filter), converted, strict=False)}

    def passes(self, column: pa.Array) -> pa.Array:
        values = single_values(column).cast(self._kind)
        # Adding zero turns -0.0 into 0.0, which a lookup would tell apart.
        if pa.types.is_floating(self._kind):
            values = pc.add(values, _scalar("0", self._kind))
        passed = self._within(values, values) if self._ends else pc.is_in(values, self._values)
        return pc.if_else(values.is_null(), self.filter.nulls, passed)

    def may_pass(self, least: Any, most: Any) -> bool:
        """Whether any value from `least` to `most` could pass the filter. True if that cannot be told."""
        with contextlib.suppress(pa.ArrowException, ValueError, TypeError, OverflowError):
            low, high = pa.array([least, most]).cast(self._kind)
            if self._ends:
                return self._within(low, high).as_py() is not False or least != least or most != most
            outside = pc.or_(pc.less(self._values, low), pc.greater(self._values, high))
            return not pc.all(outside, min_count=0).as_py()
        return True

    def _within(self, low: Any, high: Any) -> Any:
        tests = [
            pc.call_function(_COMPARISONS[n], [high if n[0] == "g" else low, end])
            for n, end in self._ends.items()
        ]
        return pc.and_(tests[0], tests[-1])


class TextCondition:
    """A filter on a column of text. `decimal` is set only for a CSV column, whose cells are also trimmed."""

    def __init__(self, filter: Filter, comparison: Comparison, decimal: str | None) -> None:
        self.filter, self._comparison, self._decimal = filter, comparison, decimal
        self.test = TextTest(filter, comparison, decimal or ".")
        self.needs, self.remark = f"{self.test.noun}, which a filter needs", ""
        self._quick = None
        if comparison == "text":
            trimmed = filter.model_copy(update={"values": [str(value).strip() for value in filter.values]})
            self._quick = Condition(trimmed if decimal else filter, pa.string())
        elif comparison == "number" and all(abs(operand) < _EXACT_IN_FLOAT for operand in self.test.operands):
            self._quick = Condition(filter, pa.float64())

    def passes(self, column: pa.Array) -> pa.Array:
        cells = single_values(column).cast(pa.large_string())
        if self._decimal:
            # Among words, NA may well be a country. Only a filter for nulls alone takes it for a null.
            is_word = self._comparison == "text" and self.filter.operands
            cells = text.without(pc.utf8_trim_whitespace(cells), ("",) if is_word else text.NULLS)
        if self._quick and self._comparison == "text":
            return self._quick.passes(cells)
        if self._quick:
            values = text.to_floats(cells, self._decimal or ".")
            if values.is_null(nan_is_null=True).true_count == cells.null_count:
                return self._quick.passes(values)
        encoded = cells.dictionary_encode(null_encoding="encode")
        return pa.array(map(self._passes, encoded.dictionary.to_pylist()), pa.bool_()).take(encoded.indices)

    def _passes(self, cell: str | None) -> bool | None:
        if cell and ((passed := self.test(cell)) is not None or self.test.might_pass(cell)):
            return passed
        if cell and not self.remark:
            taken = f"{cell!r:.60}, and any other cell that is not {self.test.noun}"
            self.remark = f"The filter on {self.filter.column!r} takes {taken}, for null."
        return self.filter.nulls


def _comparable(kind: pa.DataType, operands: list[int | str]) -> pa.DataType:
    """The type in which a column is compared: its own, or a wider one if an operand might not fit."""
    if kind in TEXT or pa.types.is_null(kind):
        return pa.large_string()
    if pa.types.is_integer(kind):
        whole = all(isinstance(operand, int) and abs(operand) < 2**63 for operand in operands)
        return pa.int64() if whole and kind != pa.uint64() else _EXACT
    return _EXACT if pa.types.is_decimal(kind) else pa.float32() if kind == pa.float16() else kind


def _scalar(operand: str, kind: pa.DataType) -> pa.Scalar:
    if kind == _EXACT:
        return pa.scalar(Decimal(operand), kind)
    if pa.types.is_time(kind):
        return pa.scalar(f"1970-01-01T{operand}").cast(pa.timestamp(kind.unit)).cast(kind)
    if pa.types.is_timestamp(kind) and kind.tz:
        with contextlib.suppress(pa.ArrowInvalid):  # With no offset of its own, it is in the column's zone.
            return pc.assume_timezone(pa.scalar(operand).cast(pa.timestamp(kind.unit)), kind.tz)
    scalar = pa.scalar(operand).cast(kind)
    if pa.types.is_floating(kind) and math.isnan(scalar.as_py()):
        raise ValueError
    return scalar
