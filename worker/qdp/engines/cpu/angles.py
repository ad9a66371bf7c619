"""Works out a circuit's angles for a few rows, in float64, from its table of operations."""

import math
from typing import Any

import numpy as np

from qdp.circuits.angles import OPERATIONS
from qdp.engines.cpu.compiler import step
from qdp.engines.cpu.simd import advance, start_of

_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _POWER, _FMOD, _ARCTAN2, _NEGATIVE, _ABSOLUTE, _SIGN, _FLOOR, _CEIL = (
    range(12)
)
_SQRT, _EXP, _LOG, _SIN, _COS, _TAN, _ARCSIN, _ARCCOS, _ARCTAN, _SINH, _COSH, _TANH = range(
    12, len(OPERATIONS)
)


@step
def work_out(table: Any, x: Any, values: Any, angles: Any) -> None:
    """Fill `angles`, which is (angles, rows), from the rows `x`. `values` has room for (slots, rows)."""
    features, constants, operations, slots = table
    rows, made = len(x), values
    for feature in features:
        for row in range(rows):
            made[row] = x[row, feature]
        made = advance(made, rows)
    for constant in constants:
        for row in range(rows):
            made[row] = constant
        made = advance(made, rows)
    for k in range(len(operations)):
        operation, a, b = operations[k, 0], operations[k, 1], operations[k, 2]
        _operate(operation, advance(values, a * rows), advance(values, b * rows), made, rows)
        made = advance(made, rows)
    made = start_of(angles)
    for slot in slots:
        for row in range(rows):
            made[row] = values[slot * rows + row]
        made = advance(made, rows)


@step
def _operate(operation: int, a: Any, b: Any, made: Any, rows: int) -> None:
    """Apply one operation to every row.

    Nearly every operation is a product or a sum, so those two have loops of their own, which vectorise.
    """
    if operation == _MULTIPLY:
        for row in range(rows):
            made[row] = a[row] * b[row]
    elif operation == _ADD:
        for row in range(rows):
            made[row] = a[row] + b[row]
    else:
        for row in range(rows):
            made[row] = (
                _arithmetic(operation, a[row], b[row]) if operation < _SQRT else _function(operation, a[row])
            )


@step
def _arithmetic(operation: int, a: float, b: float) -> Any:
    if operation == _SUBTRACT:
        return a - b
    if operation == _DIVIDE:
        return a / b
    if operation == _POWER:
        return a**b
    if operation == _FMOD:
        return np.fmod(a, b)
    if operation == _ARCTAN2:
        return math.atan2(a, b)
    if operation == _NEGATIVE:
        return -a
    if operation == _ABSOLUTE:
        return abs(a)
    if operation == _SIGN:
        return np.sign(a)
    return np.floor(a) if operation == _FLOOR else np.ceil(a)


@step
def _function(operation: int, a: float) -> float:
    """Apply one of the mathematical functions to `a`.

    Bad rows are found with NumPy, whose last bit may differ from ours. So an argument that NumPy saw at the
    very edge of a function's domain is clamped to that domain.
    """
    if operation == _SQRT:
        return math.sqrt(max(a, 0.0))
    if operation == _EXP:
        return math.exp(a)
    if operation == _LOG:
        return math.log(a)
    if operation == _SIN:
        return math.sin(a)
    if operation == _COS:
        return math.cos(a)
    if operation == _TAN:
        return math.tan(a)
    if operation == _ARCSIN:
        return math.asin(min(max(a, -1.0), 1.0))
    if operation == _ARCCOS:
        return math.acos(min(max(a, -1.0), 1.0))
    if operation == _ARCTAN:
        return math.atan(a)
    if operation == _SINH:
        return math.sinh(a)
    return math.cosh(a) if operation == _COSH else math.tanh(a)
