"""Numbers, their types and their arithmetic.

A value is an int, a float, or an `Expression` if it depends on an input. Integers are exact, and everything else is
worked out in float64.
"""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from qdp.circuits.angles import OPERATIONS, Angle, Expression, apply
from qdp.circuits.qasm.errors import ProgramError, undefined
from qdp.errors import counted

Number: TypeAlias = int | float | Expression

CONSTANTS = {"pi": math.pi, "π": math.pi, "tau": math.tau, "τ": math.tau, "euler": math.e, "ℇ": math.e}
CONSTANTS |= {"true": 1, "false": 0}
#: The operation of each symbol.
OPERATORS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "**": "power", "%": "fmod"}
#: The operation of each function. The writer uses the first name that an operation has. Every operation that has no
#: symbol also goes by its own name, since OpenQASM lacks some of them.
FUNCTIONS = {"ceiling": "ceil", "mod": "fmod", "pow": "power", "abs": "absolute"}
FUNCTIONS |= {name: name for name in OPERATIONS if name not in (*OPERATORS.values(), "negative", "absolute")}
FUNCTIONS |= {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "ln": "log"}
FUNCTIONS |= {"fmod": "fmod"}
#: Python's own operators, which are far quicker than NumPy for one number and give the same bits.
_EXACT: Mapping[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
}
#: Any integer of this many bits is a finite float.
_MAX_BITS = 1023


class Truncated(int):
    """An integer that comes of a division with a remainder.

    OpenQASM makes `1/2` zero, and many people who write it in an angle mean a half. So it can be an index or a
    bound, or be stored in an integer, but it is refused in a real number and as the exponent of a gate.
    """

    #: The quotient without truncation, if no other arithmetic has been done since.
    quotient: float | None = None


class IntegerExpression(Expression):
    """An expression whose type is an integer."""

    __slots__ = ()


class Type(NamedTuple):
    name: str
    width: int | None = None

    @property
    def is_real(self) -> bool:
        return self.name in ("float", "angle")

    def store(self, value: Any) -> Number:
        """The value that a variable of this type has once it is given `value`."""
        if self.is_real:
            return real(value)
        if isinstance(value, IntegerExpression):
            return value
        if isinstance(value, Expression):
            raise ProgramError(f"A real number cannot be stored as '{self.name}'. Truncate it with int(...).")
        result, bits = whole(value, f"A value of type '{self.name}'"), self.width or 64
        bits = 1 if self.name in ("bit", "bool") else bits
        signed = self.name == "int"
        if (result < 0 and not signed) or (~result if result < 0 else result).bit_length() + signed > bits:
            raise ProgramError(
                f"{result:.15g} does not fit the type '{self.name}' of {counted(bits, 'bit')}."
            )
        return result

    def cast(self, value: Any) -> Number:
        if self.is_real or isinstance(value, int | IntegerExpression):
            return self.store(value)
        value = real(value)
        if not isinstance(value, Expression):
            return self.store(int(value))
        if self.name in ("bit", "bool"):
            raise ProgramError(f"An input cannot be cast to '{self.name}'.")
        return IntegerExpression("multiply", (apply("sign", value), apply("floor", abs(value))))


def scalar_type(name: str, width: Any) -> Type:
    if width is None:
        return Type(name)
    if (width := whole(width, "The width of a type")) < 1:
        raise ProgramError("The width of a type must be at least 1.")
    return Type(name, width)


def real(value: Any) -> Angle:
    """A value as an angle, or as the argument of a function."""
    kind = type(value)
    if kind is float or kind is Expression:
        return value  # type: ignore[no-any-return]
    if kind is int:
        return float(value)
    if kind is IntegerExpression:
        return Expression(value.operation, value.arguments, value.feature)
    if kind is Truncated:
        raise ProgramError(
            "This uses a division of two integers, which drops the remainder, so that 1/2 is 0. "
            "Write 1.0/2 to get a half, or int(1/2) to drop the remainder."
        )
    raise ProgramError("A number is needed here, not qubits, an array or a set.")


def whole(value: Any, what: str) -> int:
    if isinstance(value, int):
        return int(value)
    value = real(value)
    if isinstance(value, Expression):
        raise ProgramError(f"{what} must be known in advance, but it depends on an input or a parameter.")
    if not value.is_integer():
        raise ProgramError(f"{what} must be a whole number, and this one is {value!r}.")
    return int(value)


def operate(symbol: str, *arguments: Any) -> Number:
    """The result of an operator."""
    if symbol in ("<<", ">>"):
        value, places = (whole(argument, "Each side of a shift") for argument in arguments)
        if places < 0:
            raise ProgramError("A shift cannot be negative.")
        result = value >> places if symbol == ">>" else _checked(value << min(places, _MAX_BITS + 1))
        return Truncated(result) if Truncated in map(type, arguments) else result
    return _calculate(OPERATORS.get(symbol, symbol), arguments)


def call(name: str, *arguments: Any) -> Number:
    """The result of a function."""
    if name != "conj" and name not in FUNCTIONS:
        raise undefined("function", name, [*FUNCTIONS, "sizeof"])
    wanted = 1 if name == "conj" else OPERATIONS[FUNCTIONS[name]].nin
    if len(arguments) != wanted:
        raise ProgramError(f"'{name}' takes {counted(wanted, 'argument')}, and is given {len(arguments):,}.")
    first = arguments[0]
    if name == "conj":
        return real(first)
    if name in ("mod", "pow"):
        return _calculate(FUNCTIONS[name], arguments)
    if name == "floor" and type(first) is Truncated and (first.quotient or 0) > 0:
        return float(first)  # Both readings of the division agree.
    return _with_reals(FUNCTIONS[name], arguments)


def _calculate(operation: str, arguments: tuple[Any, ...]) -> Number:
    first, last = arguments[0], arguments[-1]
    if not (isinstance(first, int | IntegerExpression) and isinstance(last, int | IntegerExpression)):
        return _with_reals(operation, arguments)
    if operation == "power" and isinstance(last, int) and last < 0:
        return _with_reals(operation, arguments)
    if isinstance(first, int) and isinstance(last, int):
        result = _checked(
            _EXACT[operation](*arguments) if operation in _EXACT else _integers(operation, first, last)
        )
        return Truncated(result) if type(first) is Truncated or type(last) is Truncated else result
    if operation == "divide":
        raise ProgramError(
            "A division of an integer input would drop the remainder. For an input n, write n / 2.0 to keep "
            "the remainder, or int(n / 2.0) to drop it."
        )
    return IntegerExpression(operation, tuple(map(real, arguments)))


def _integers(operation: str, a: int, b: int) -> int:
    """Division and remainder are those of C: the quotient is rounded towards zero."""
    if operation == "power":
        if abs(a) > 1 and (abs(a).bit_length() - 1) * b > _MAX_BITS:
            raise ProgramError("This power is too large to be a finite number.")
        return int(a ** (b if abs(a) > 1 or b < 2 else 2 + b % 2))
    if not b:
        raise ProgramError("This is a division by zero, which is not a finite number.")
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    remainder = a - quotient * b
    if operation == "fmod":
        return remainder
    if not remainder:
        return quotient
    result = Truncated(quotient)
    result.quotient = a / b
    return result


def _checked(value: int) -> int:
    if value.bit_length() > _MAX_BITS:
        raise ProgramError("This integer is too large to be a finite number.")
    return value


def _with_reals(operation: str, arguments: tuple[Any, ...]) -> Angle:
    angles = tuple(map(real, arguments))
    first, last = angles[0], angles[-1]
    if not (isinstance(first, float) and isinstance(last, float)):
        return Expression(operation, angles)
    if operation in _EXACT:
        result = _EXACT[operation](*angles)
    else:
        result = first / last if operation == "divide" and last else apply(operation, *angles)
    assert isinstance(result, float)
    if not math.isfinite(result):
        given = ", ".join(f"{angle:.15g}" for angle in angles)
        raise ProgramError(f"This is {operation}({given}), which is not a finite number.")
    return result
