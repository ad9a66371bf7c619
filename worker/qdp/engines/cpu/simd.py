"""Gives kernels pointers and 32-byte vectors, which LLVM maps to AVX on x86 and to register pairs on Arm.

Left to itself the compiler does not vectorise complex products or sums, nor store past the cache. A vector of
complex numbers is interleaved, as in memory.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numpy.typing import DTypeLike, NDArray

from qdp.engines.cpu.compiler import step
from qdp.engines.cpu.llvm import (
    INT,
    Definition,
    Vector,
    address,
    converted,
    define,
    fused,
    gathered,
    loaded,
    put,
    shuffled,
)

VECTOR_BYTES = 32


def aligned_empty(count: int, dtype: DTypeLike, edge: int = 64) -> NDArray[Any]:
    """Return a flat array that starts on a multiple of `edge` bytes, which by default is a cache line."""
    size = count * np.dtype(dtype).itemsize
    raw = np.empty(size + edge, np.uint8)
    start = -raw.ctypes.data % edge
    return raw[start : start + size].view(dtype)


def as_reals(array: NDArray[Any]) -> NDArray[Any]:
    """Return a view in which each complex number is two real numbers, side by side."""
    return array.view(array.real.dtype)


def _count(pointer: Any) -> int:
    return int(VECTOR_BYTES * 8 // pointer.dtype.bitwidth)


def _parts(builder: Any, number: Any) -> list[Any]:
    return [builder.extract_value(number, place) for place in (0, 1)]


@define
def start_of(array: Any) -> Definition:
    """Return a pointer to an array's first element. Indexing it has no check for a negative index."""
    field = default_manager[array].get_field_position("data")
    return types.CPointer(array.dtype), lambda builder, value: builder.extract_value(value, field)


@define
def advance(pointer: Any, count: Any) -> Definition:
    return pointer, lambda builder, p, i: builder.gep(p, [i])


@define
def lanes(pointer: Any) -> Definition:
    """Return how many of a pointer's numbers a vector holds."""
    return types.int64, lambda builder, p: ir.IntType(64)(_count(pointer))


@define
def load(pointer: Any, index: Any) -> Definition:
    count = _count(pointer)
    return Vector(pointer.dtype, count), lambda builder, p, i: loaded(builder, p, i, count)


@define
def load_doubles(pointer: Any, index: Any) -> Definition:
    """Load four numbers, and convert them to float64."""
    return Vector(types.float64, 4), lambda b, p, i: converted(b, loaded(b, p, i, 4), types.float64)


@define
def store(pointer: Any, index: Any, vector: Any) -> Definition:
    """Store a vector, converted to the pointer's type."""
    return types.none, lambda b, p, i, v: put(b, p, i, converted(b, v, pointer.dtype))


@define
def emit(pointer: Any, index: Any, vector: Any, stream: Any) -> Definition:
    """Store a vector. With `stream` it goes past the cache, which saves reading a line to overwrite it.

    Streaming needs an address that is a multiple of 16, and a `fence` before another thread reads it.
    """

    def instructions(builder: Any, p: Any, i: Any, v: Any, streaming: Any) -> None:
        v, count = converted(builder, v, pointer.dtype), _count(pointer) // 2
        with builder.if_else(streaming) as (then, otherwise):
            with then:
                for first in range(0, vector.count, count):
                    place = address(builder, p, builder.add(i, i.type(first)), count)
                    piece = builder.store(shuffled(builder, v, v, range(first, first + count)), place, 16)
                    piece.set_metadata("nontemporal", builder.module.add_metadata([INT(1)]))
            with otherwise:
                put(builder, p, i, v)

    return types.none, instructions


@define
def fence() -> Definition:
    return types.none, lambda builder: builder.fence("seq_cst")


@define
def prefetch(pointer: Any, index: Any) -> Definition:
    """Start reading a cache line. An address outside the array is harmless."""

    def instructions(builder: Any, p: Any, i: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        place = builder.bitcast(builder.gep(p, [i]), cgutils.voidptr_t)
        builder.call(function, [place, INT(0), INT(2), INT(1)])

    return types.none, instructions


@define
def repeat(pointer: Any, value: Any) -> Definition:
    """Return a vector of the pointer's type, filled with a float64 or with a complex128's two parts."""

    def instructions(builder: Any, p: Any, v: Any) -> Any:
        parts = _parts(builder, v) if isinstance(value, types.Complex) else [v]
        few = converted(builder, gathered(builder, parts), pointer.dtype)
        return shuffled(builder, few, few, (lane % len(parts) for lane in range(_count(pointer))))

    return Vector(pointer.dtype, _count(pointer)), instructions


@define
def doubles(value: Any) -> Definition:
    """Return a vector that holds a float64 four times."""
    return Vector(types.float64, 4), lambda builder, v: gathered(builder, [v] * 4)


@define
def total(vector: Any) -> Definition:
    def instructions(builder: Any, v: Any) -> Any:
        return functools.reduce(
            builder.fadd, (builder.extract_element(v, INT(i)) for i in range(vector.count))
        )

    return vector.dtype, instructions


@define
def fma(a: Any, b: Any, c: Any) -> Definition:
    """Return a * b + c for three floats or three vectors. It is always fused if the processor can fuse it."""
    return a, fused


@define
def as_complex(pointer: Any, vector: Any) -> Definition:
    """Convert real numbers to the pointer's type, and put a zero after each as its imaginary part."""

    def instructions(builder: Any, p: Any, v: Any) -> Any:
        v = converted(builder, v, pointer.dtype)
        order = (lane // 2 + lane % 2 * vector.count for lane in range(2 * vector.count))
        return shuffled(builder, v, v.type(None), order)

    return Vector(pointer.dtype, 2 * vector.count), instructions


@define
def real_parts(vector: Any) -> Definition:
    """Replace each complex number a + ib by the pair (a, a), for `times_parts`."""
    return vector, lambda builder, v: shuffled(builder, v, v, (i & ~1 for i in range(vector.count)))


@define
def imaginary_parts(vector: Any) -> Definition:
    """Replace each complex number a + ib by the pair (-b, b), for `times_parts`."""

    def instructions(builder: Any, v: Any) -> Any:
        places, width = range(vector.count), vector.dtype.bitwidth
        # Flipping sign bits costs less than subtracting in some lanes and adding in the others.
        bits = ir.VectorType(ir.IntType(width), vector.count)
        twice = builder.bitcast(shuffled(builder, v, v, (i | 1 for i in places)), bits)
        return builder.bitcast(builder.xor(twice, bits([~i % 2 << width - 1 for i in places])), v.type)

    return vector, instructions


@define
def times_parts(vector: Any, real: Any, imaginary: Any) -> Definition:
    """Multiply complex numbers by others that are given as their `real_parts` and `imaginary_parts`."""

    def instructions(builder: Any, v: Any, re: Any, im: Any) -> Any:
        cross = builder.fmul(shuffled(builder, v, v, (i ^ 1 for i in range(vector.count))), im)
        # Not left to the `contract` flag, under which two copies of one loop may round differently.
        return fused(builder, v, re, cross)

    return vector, instructions


@step
def complex_product(a: Any, b: Any) -> Any:
    return times_parts(a, real_parts(b), imaginary_parts(b))
