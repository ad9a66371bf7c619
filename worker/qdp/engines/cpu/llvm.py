"""Teaches Numba about vectors, and how to make a function for kernels out of LLVM instructions.

A definition takes Numba types, and returns the result's type and a function that emits its instructions.
"""

import inspect
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

INT = ir.IntType(32)
#: A definition returns the result's type, and a function `emit(builder, *arguments)` that emits its instructions.
Definition = tuple[Any, Callable[..., Any]]


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype} x {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_real(vector.dtype), vector.count))


def define(definition: Callable[..., Definition]) -> Callable[..., Any]:
    """Turn a definition into a function that kernels can call."""

    def name() -> None:
        raise TypeError(f"{definition.__name__} can be called only from a kernel.")

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = definition(*signature.args)[1](builder, *arguments)
        return context.get_dummy_value() if signature.return_type == types.none else result

    def typer(*arguments: Any) -> Any:
        return definition(*arguments)[0]

    typer.pysig = inspect.signature(definition)  # type: ignore[attr-defined]
    type_callable(name)(lambda context: typer)
    lower_builtin(name, types.VarArg(types.Any))(lower)
    return name


def _real(dtype: Any) -> Any:
    return ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()


def shuffled(builder: Any, a: Any, b: Any, order: Iterable[int]) -> Any:
    mask = list(order)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(INT, len(mask)), mask))


def gathered(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for place, value in enumerate(values):
        vector = builder.insert_element(vector, value, INT(place))
    return vector


def converted(builder: Any, value: Any, dtype: Any) -> Any:
    target = ir.VectorType(_real(dtype), value.type.count)
    return (builder.fptrunc if dtype.bitwidth == 32 else builder.fpext)(value, target)


def address(builder: Any, pointer: Any, index: Any, count: int) -> Any:
    element = builder.gep(pointer, [index])
    return builder.bitcast(element, ir.VectorType(pointer.type.pointee, count).as_pointer())


def loaded(builder: Any, pointer: Any, index: Any, count: int) -> Any:
    return builder.load(address(builder, pointer, index, count), align=1)


def put(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    builder.store(value, address(builder, pointer, index, value.type.count), align=1)


def fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    if isinstance(a.type, ir.VectorType):
        suffix = f"v{a.type.count}{a.type.element.intrinsic_name}"
    else:
        suffix = a.type.intrinsic_name
    signature = ir.FunctionType(a.type, [a.type] * 3)
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.{suffix}")
    return builder.call(function, [a, b, c])


def _define_operator(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: a if isinstance(a, Vector) and a == b else None)
    lower_builtin(operation, Vector, Vector)(
        lambda context, builder, signature, arguments: getattr(builder, instruction)(*arguments)
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
type_callable(operator.neg)(lambda context: lambda a: a if isinstance(a, Vector) else None)
lower_builtin(operator.neg, Vector)(lambda context, builder, signature, arguments: builder.fneg(*arguments))
