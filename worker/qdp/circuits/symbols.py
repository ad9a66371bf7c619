"""Stand-ins for a row's features, which record what Python code does with them."""

import math
import numbers
import sys
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from qdp.circuits.angles import OPERATIONS, Angle, Expression, apply, feature
from qdp.errors import SpecError


def _larger(a: Angle, b: Angle) -> Angle:
    """The larger of two angles. The result is exactly a or b, so that arccos can follow a clip to [-1, 1]."""
    share = (1 + apply("sign", a - b)) / 2
    return share * a + (1 - share) * b


def _smaller(a: Angle, b: Angle) -> Angle:
    return -_larger(-a, -b)


def _log(a: Angle) -> Angle:
    return apply("log", a)


def _remainder(a: Angle, b: Angle) -> Angle:
    rest = apply("fmod", a, b)
    return rest + b * _larger(-apply("sign", rest) * apply("sign", b), 0.0)


#: NumPy's functions that can be made of the `OPERATIONS`.
_DERIVED: Mapping[str, Callable[..., Angle]] = {
    "fabs": abs,
    "reciprocal": lambda a: 1 / a,
    "cbrt": lambda a: apply("sign", a) * abs(a) ** (1 / 3),
    "exp2": lambda a: 2**a,
    "expm1": lambda a: apply("exp", a) - 1,
    "log2": lambda a: _log(a) / math.log(2),
    "log10": lambda a: _log(a) / math.log(10),
    "log1p": lambda a: _log(1 + a),
    "arcsinh": lambda a: apply("sign", a) * _log(abs(a) + apply("sqrt", a * a + 1)),
    "arccosh": lambda a: _log(a + apply("sqrt", a - 1) * apply("sqrt", a + 1)),
    "arctanh": lambda a: _log((1 + a) / (1 - a)) / 2,
    "hypot": lambda a, b: apply("sqrt", a * a + b * b),
    **dict.fromkeys(("deg2rad", "radians"), lambda a: a * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda a: a * (180 / math.pi)),
    "maximum": _larger,
    "minimum": _smaller,
    "clip": lambda a, low, high: _smaller(_larger(a, low), high),
    "remainder": _remainder,
}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


def _needs_a_value(*_: Any) -> NoReturn:
    raise SpecError(
        "A feature has no value while the circuit is being built, so it cannot be compared, tested, used as an index "
        "or turned into a number. Use it in angles only, with arithmetic and NumPy's functions: np.sin rather than "
        "math.sin, np.sign(x)[k] or np.clip rather than `if`, and a list rather than an array of floats."
    )


def _operator(function: np.ufunc, *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Symbol", *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if others and hasattr(others[0], "wires"):
            # PennyLane's operators combine with arrays, and with no class that they do not know.
            names = {"multiply": "mul", "divide": "truediv", "power": "pow", "subtract": "sub"}
            name = names.get(function.__name__, "add")
            return getattr(others[0], f"__{name}__" if reflected else f"__r{name}__")(as_array(self))
        return _call(function, "__call__", operands, {})

    return method


class Symbol:
    """A number that depends on features. It may be complex, as the -1j * t of an evolution is.

    It has no `__array_ufunc__`, since a tensor of pennylane.numpy cannot compute with anything that has.
    """

    shape, ndim, size, dtype = (), 0, 1, np.dtype(object)

    def __init__(self, real: Angle, imaginary: Angle = 0.0) -> None:
        self.parts = real, imaginary

    __add__, __radd__ = _operator(np.add), _operator(np.add, reflected=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, reflected=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, reflected=True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, reflected=True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, reflected=True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, reflected=True)
    __pos__, __neg__, __abs__ = _operator(np.positive), _operator(np.negative), _operator(np.absolute)
    __floor__, __ceil__, conjugate = _operator(np.floor), _operator(np.ceil), _operator(np.conjugate)
    __bool__ = __float__ = __int__ = __index__ = __complex__ = __round__ = item = _needs_a_value
    __lt__ = __le__ = __gt__ = __ge__ = _needs_a_value
    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> Any:
        """NumPy applies a function to an object by calling the method of the same name."""
        if name not in OPERATIONS and name not in _DERIVED:
            raise AttributeError(f"A feature has no attribute '{name}' while the circuit is being built.")
        return lambda *others: _compute(name, self, *others)

    def __eq__(self, other: object) -> bool:
        # qml.dot asks whether a coefficient is 1, only to leave it out if so. Elsewhere any answer could be wrong.
        if sys._getframe(1).f_globals.get("__name__") == "pennylane.ops.functions.dot":
            return False
        _needs_a_value()

    def __repr__(self) -> str:
        return "<a function of the features>"

    def clip(self, low: Any = None, high: Any = None, out: None = None) -> Any:
        value = self if low is None else _compute("maximum", self, low)
        return value if high is None else _compute("minimum", value, high)

    @property
    def real(self) -> Any:
        return _number(self.parts[0])

    @property
    def imag(self) -> Any:
        return _number(self.parts[1])


class Symbols(NDArrayOperatorsMixin, np.ndarray):  # type: ignore[misc]
    """An array of symbols.

    Unlike a plain array of objects, it can be combined with tensors, and np.sign and np.clip work on it
    without comparing its elements.
    """

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _call(ufunc, method, inputs, options)

    def astype(self, dtype: Any, *arguments: Any, **options: Any) -> Any:
        return self.copy() if np.dtype(dtype) == np.float64 else super().astype(dtype, *arguments, **options)

    def unwrap(self) -> NDArray[Any]:
        """The symbols as a plain array. A tensor of pennylane.numpy calls this method on its operands."""
        return np.asarray(self)


def row(features: int) -> Symbols:
    return np.fromiter((Symbol(feature(index)) for index in range(features)), object, features).view(Symbols)


def as_array(value: Any) -> NDArray[Any]:
    """Converts a number, a symbol, a list, a sparse matrix or any framework's tensor to a NumPy array."""
    if isinstance(value, Symbol):
        return np.array(value, object)
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    return np.asarray(value.toarray() if hasattr(value, "toarray") else value)


def parts(value: Any) -> tuple[Angle, Angle]:
    """The real and imaginary parts of one number or symbol, which may lie in an array of no dimensions."""
    while not isinstance(value, Symbol | numbers.Number):
        array = as_array(value)
        if array.ndim:
            raise SpecError(
                f"It was given an array of shape {array.shape} where it needs one number. The function is called "
                "with one row, and cannot broadcast."
            )
        if (item := array.item()) is value:
            raise SpecError(f"It was given a {type(value).__name__} where it needs a number.")
        value = item
    return value.parts if isinstance(value, Symbol) else (complex(value).real, complex(value).imag)  # type: ignore[call-overload]


def _number(real: Angle, imaginary: Angle = 0.0) -> Any:
    if isinstance(real, Expression) or isinstance(imaginary, Expression):
        return Symbol(real, imaginary)
    return complex(real, imaginary) if imaginary else real


def _call(function: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name = function.__name__
    if (
        method == "__call__"
        and not options
        and all(isinstance(value, Symbol | numbers.Number) for value in inputs)
    ):
        return _compute(name, *inputs)
    if function.signature is None:  # A matrix product has one, and NumPy does it with + and *.
        function = np.frompyfunc(
            lambda *values: _compute(name, *values), function.nin, 1, identity=function.identity
        )
    if "out" in options:
        options["out"] = tuple(map(as_array, options["out"]))
    result = getattr(function, method)(*map(as_array, inputs), **options)
    return result.view(Symbols) if isinstance(result, np.ndarray) else result


def _compute(name: str, *values: Any) -> Any:
    """Applies the NumPy function `name` to numbers and symbols.

    A real or imaginary part that is 0 stays a plain 0.0. That is how a result is known to be purely real or
    purely imaginary.
    """
    operands = [parts(value) for value in values]
    match name, operands:
        case "positive", [(a, b)]:
            return _number(a, b)
        case "negative", [(a, b)]:
            return _number(-a, -b)
        case "conjugate", [(a, b)]:
            return _number(a, -b)
        case "square", _:
            return _compute("multiply", *values, *values)
        case "add", [(a, b), (c, d)]:
            return _number(_plus(a, c), _plus(b, d))
        case "subtract", [(a, b), (c, d)]:
            return _number(_minus(a, c), _minus(b, d))
        case "multiply", [(a, b), (c, d)]:
            return _number(_minus(_times(a, c), _times(b, d)), _plus(_times(a, d), _times(b, c)))
        case "divide", [(a, b), (c, 0.0)]:
            return _number(*(0.0 if part == 0.0 else apply("divide", part, c) for part in (a, b)))
    if name in _COMPARISONS:
        _needs_a_value()
    if name not in OPERATIONS and name not in _DERIVED:
        raise SpecError(
            f"np.{name} cannot be applied to a feature. Use arithmetic and the functions in the manual."
        )
    if any(imaginary != 0.0 for _, imaginary in operands):
        raise SpecError(
            f"np.{name} cannot be applied to a complex function of the features. Use real angles."
        )
    reals = [real for real, _ in operands]
    return _number(apply(name, *reals) if name in OPERATIONS else _DERIVED[name](*reals))


def _plus(a: Angle, b: Angle) -> Angle:
    return b if a == 0.0 else a if b == 0.0 else a + b


def _minus(a: Angle, b: Angle) -> Angle:
    return a if b == 0.0 else -b if a == 0.0 else a - b


def _times(a: Angle, b: Angle) -> Angle:
    return 0.0 if a == 0.0 or b == 0.0 else b if a == 1.0 else a if b == 1.0 else a * b
