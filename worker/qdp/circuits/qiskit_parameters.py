"""Qiskit's parameter expressions as angles.

They are read from the list of steps that Qiskit keeps for its QPY format, though the attribute is private. Both public
forms can give a wrong angle: `str` writes 2 / -(a * b) as 2/-a*b, and `sympify` may take a for a - a + b. The latter
also needs SymPy, and is documented as using `eval`.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any

import qiskit
from qiskit.circuit import Parameter, ParameterExpression
from qiskit.circuit.parameterexpression import op_code_to_method

from qdp.circuits.angles import OPERATIONS, Angle, Expression, apply
from qdp.errors import SpecError, printable

#: The operations whose names in Qiskit are not NumPy's.
_NAMES = {
    "__add__": "add",
    "__sub__": "subtract",
    "__mul__": "multiply",
    "__truediv__": "divide",
    "__pow__": "power",
    "abs": "absolute",
}
_REFLECTED = {"__rsub__": "subtract", "__rtruediv__": "divide", "__rpow__": "power"}


def to_angle(value: Any, known: Mapping[Any, Angle]) -> Angle:
    """Converts a number, a parameter or an expression to an angle. `known` has each parameter's angle."""
    if isinstance(value, ParameterExpression) and not isinstance(value, Parameter):
        _check_version()
        angle = _replay(value, known)
    else:
        angle = _operand(value, known)
    if not isinstance(angle, Expression) and not math.isfinite(angle):
        raise SpecError(f"Its angle is {angle}, which is not a finite number.")
    return angle


def _operand(value: Any, known: Mapping[Any, Angle]) -> Angle:
    if isinstance(value, Parameter):
        if value not in known:
            raise SpecError(
                f"It uses the parameter '{printable(value.name)}', which is not in circuit.parameters. A gate must "
                "list the parameters of its definition in its `params`."
            )
        return known[value]
    if isinstance(value, ParameterExpression):
        return _replay(value, known)
    if (number := complex(value)).imag:
        raise SpecError(
            f"Its angle holds the complex number {number}. Write the angle with real numbers only."
        )
    return number.real


def _replay(expression: Any, known: Mapping[Any, Angle]) -> Angle:
    """Rebuilds an expression as an angle, from the steps that Qiskit recorded for it.

    Each step names its operands, or has None for an operand that an earlier step left on the stack.
    """
    stack: list[Angle] = []
    for step in expression._qpy_replay:
        method = op_code_to_method(step.op)
        name = _REFLECTED.get(method) or _NAMES.get(method, method)
        given = (step.lhs,) if name == "conjugate" else (step.rhs, step.lhs)[-OPERATIONS[name].nin :]
        operands = [stack.pop() if operand is None else _operand(operand, known) for operand in given]
        order = operands if method in _REFLECTED else operands[::-1]
        stack.append(operands[0] if name == "conjugate" else apply(name, *order))
    return stack.pop()


@functools.cache
def _check_version() -> None:
    """Replays a known expression, to check that this release of Qiskit stores its steps as expected.

    A release that stores them in another way must give an error, and never a wrong state.
    """
    a, b = Parameter("a"), Parameter("b")
    probe, values = (2 - a.sin()) / (3 / (a + b) - b) ** (2 ** (a - b)) - b / a, {a: 0.3, b: 0.8}
    try:
        same = math.isclose(_replay(probe, values), float(probe.bind(values)))
    except (AttributeError, LookupError):
        same = False
    if not same:
        raise SpecError(
            f"The parameter expressions of Qiskit {qiskit.__version__} cannot be read. Install Qiskit 2.6, or pass "
            "the text from qiskit.qasm3.dumps to Circuit.from_qasm."
        )
