"""Angles as expressions of a row's features.

An angle is a float, or an `Expression` if it depends on a feature. Expressions share their parts, and a long sum
is as deep as it is long, so nothing here or elsewhere may walk them by recursion: use `in_order`.
"""

import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn, TypeAlias

import numpy as np

from qdp.errors import SpecError

#: The operations, by the names of NumPy's functions. The CUDA kernel numbers them in this order.
OPERATIONS: Mapping[str, np.ufunc] = {
    name: getattr(np, name)
    for name in (
        *("add", "subtract", "multiply", "divide", "power", "fmod", "arctan2"),
        *("negative", "absolute", "sign", "floor", "ceil", "sqrt", "exp", "log"),
        *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh"),
    )
}


def _method(operation: str, *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Expression", *others: Any) -> Any:
        # If the other operand is an array, Python then asks NumPy, which applies the operation to each
        # element.
        if not all(isinstance(other, Expression | numbers.Real) for other in others):
            return NotImplemented
        return apply(operation, *((*others, self) if reflected else (self, *others)))

    return method


class Expression:
    """A feature, or an operation on angles of which at least one depends on a feature. It never changes.

    NumPy applies a function to an array of objects by calling the method of the same name, so code that was
    written for numbers also runs on expressions.
    """

    __slots__ = ("arguments", "feature", "operation")

    def __init__(self, operation: str, arguments: "tuple[Angle, ...]" = (), feature: int = -1) -> None:
        self.operation, self.arguments, self.feature = operation, arguments, feature

    __add__, __radd__ = _method("add"), _method("add", reflected=True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", reflected=True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", reflected=True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", reflected=True)
    __pow__, __rpow__ = _method("power"), _method("power", reflected=True)
    __neg__, __abs__, fabs = _method("negative"), _method("absolute"), _method("absolute")
    __floor__, __ceil__, floor, ceil = _method("floor"), _method("ceil"), _method("floor"), _method("ceil")
    fmod, arctan2 = _method("fmod"), _method("arctan2")
    sqrt, exp, log = _method("sqrt"), _method("exp"), _method("log")
    sin, cos, tan = _method("sin"), _method("cos"), _method("tan")
    arcsin, arccos, arctan = _method("arcsin"), _method("arccos"), _method("arctan")
    sinh, cosh, tanh = _method("sinh"), _method("cosh"), _method("tanh")

    def __pos__(self) -> "Expression":
        return self

    def _needs_a_value(self, *_: Any) -> NoReturn:
        raise SpecError(
            "A feature has no value while the circuit is being built, so it cannot be compared, tested or turned "
            "into a number. Use it in angles only, with arithmetic and NumPy's functions."
        )

    __bool__ = __float__ = __int__ = __complex__ = __lt__ = __le__ = __gt__ = __ge__ = _needs_a_value


Angle: TypeAlias = Expression | float


def feature(index: int) -> Expression:
    return Expression("feature", feature=index)


def apply(operation: str, *arguments: Any) -> Angle:
    """Applies one of the `OPERATIONS` to angles. Numbers alone give a number, which may not be finite."""
    angles = tuple(value if isinstance(value, Expression) else float(value) for value in arguments)
    if any(isinstance(angle, Expression) for angle in angles):
        return Expression(operation, angles)
    with np.errstate(all="ignore"):
        return float(OPERATIONS[operation](*angles))


def in_order(angles: Iterable[Angle]) -> list[Expression]:
    """Every expression in the angles, each listed once and after its arguments."""
    done: dict[int, Expression] = {}
    for angle in angles:
        stack = [(angle, False)]
        while stack:
            node, ready = stack.pop()
            if not isinstance(node, Expression) or id(node) in done:
                continue
            if ready:
                done[id(node)] = node
            else:
                stack.append((node, True))
                stack.extend((argument, False) for argument in reversed(node.arguments))
    return list(done.values())
