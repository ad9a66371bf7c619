"""Gives the kernels of circuits and phase circuits the widest vectors that the processor has."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.cgutils import get_or_insert_function
from numba.core.codegen import get_host_cpu_features

from qdp.engines.cpu.llvm import INT, Definition, Vector, converted, define, gathered, loaded, put, shuffled


def _target_has(feature: str, *levels: str) -> bool:
    """Say whether the processor that Numba compiles for has a feature. Numba keeps a cache for each processor."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return f"+{feature}" in features.split(",") or config.CPU_NAME in levels


#: A vector has WIDE_BYTES bytes. _PERMUTE, if there is one, reorders its 32-bit words as another vector says.
WIDE_BYTES, _PERMUTE = 32, ""
if _target_has("avx512f", "x86-64-v4"):
    WIDE_BYTES, _PERMUTE = 64, "llvm.x86.avx512.permvar.sf.512"
elif _target_has("avx2", "x86-64-v3"):
    _PERMUTE = "llvm.x86.avx2.permps"


def count_of(pointer: Any) -> int:
    """Return `width` at compile time, for the type of a pointer."""
    return int(WIDE_BYTES * 8 // pointer.dtype.bitwidth)


def _filled(builder: Any, value: Any, count: int) -> Any:
    one = gathered(builder, [value])
    return shuffled(builder, one, one, [0] * count)


def _lane_numbers(builder: Any, vector: Any, *values: Any) -> list[Any]:
    """Return a vector of 0, 1, 2 and so on, and one filled with each value, as integers of a lane's width."""
    integer = ir.IntType(vector.dtype.bitwidth)
    numbers = ir.VectorType(integer, vector.count)(list(range(vector.count)))
    return [numbers, *(_filled(builder, builder.trunc(value, integer), vector.count) for value in values)]


def _zipped(builder: Any, a: Any, b: Any) -> list[Any]:
    count = a.type.count
    order = [k // 2 + k % 2 * count for k in range(2 * count)]
    return [shuffled(builder, a, b, order[:count]), shuffled(builder, a, b, order[count:])]


@define
def width(pointer: Any) -> Definition:
    """Return how many of a pointer's numbers a wide vector holds."""
    return types.int64, lambda builder, p: ir.IntType(64)(count_of(pointer))


@define
def load(pointer: Any, index: Any) -> Definition:
    return Vector(pointer.dtype, count_of(pointer)), lambda b, p, i: loaded(b, p, i, count_of(pointer))


@define
def load_as(like: Any, pointer: Any, index: Any) -> Definition:
    """Load float64 numbers as a vector of the type of the pointer `like`."""
    count = count_of(like)
    return Vector(like.dtype, count), lambda b, _, p, i: converted(b, loaded(b, p, i, count), like.dtype)


@define
def splat(like: Any, value: Any) -> Definition:
    """Return a vector of the type of the pointer `like`, with one number in every lane."""

    def instructions(builder: Any, _: Any, v: Any) -> Any:
        one = converted(builder, gathered(builder, [v]), like.dtype)
        return shuffled(builder, one, one, [0] * count_of(like))

    return Vector(like.dtype, count_of(like)), instructions


@define
def splat_complex(like: Any, value: Any) -> Definition:
    """Return a vector of the type of the pointer `like`, with a complex number in every two lanes."""

    def instructions(builder: Any, _: Any, v: Any) -> Any:
        parts = [builder.extract_value(v, place) for place in (0, 1)]
        one = converted(builder, gathered(builder, parts), like.dtype)
        return shuffled(builder, one, one, [0, 1] * (count_of(like) // 2))

    return Vector(like.dtype, count_of(like)), instructions


@define
def where(mask: Any, wanted: Any, chosen: Any, otherwise: Any) -> Definition:
    """Take `chosen` in each lane k for which k & mask == wanted, and `otherwise` in the rest."""

    def instructions(builder: Any, m: Any, w: Any, a: Any, b: Any) -> Any:
        lanes, m, w = _lane_numbers(builder, chosen, m, w)
        return builder.select(builder.icmp_unsigned("==", builder.and_(lanes, m), w), a, b)

    return chosen, instructions


@define
def flipped(vector: Any, mask: Any) -> Definition:
    """Return a vector whose lane k holds lane k ^ mask of the given one."""
    words = Vector(types.float32, WIDE_BYTES // 4)

    def at_once(builder: Any, v: Any, m: Any) -> Any:
        sources = builder.xor(
            *_lane_numbers(builder, words, builder.mul(m, m.type(words.count // vector.count)))
        )
        floats = ir.VectorType(ir.FloatType(), words.count)
        function = get_or_insert_function(
            builder.module, ir.FunctionType(floats, [floats, sources.type]), _PERMUTE
        )
        return builder.bitcast(builder.call(function, [builder.bitcast(v, floats), sources]), v.type)

    def bit_by_bit(builder: Any, v: Any, m: Any) -> Any:
        for bit in (1, 2, 4, 8)[: vector.count.bit_length() - 1]:
            is_set = builder.icmp_unsigned("!=", builder.and_(m, m.type(bit)), m.type(0))
            v = builder.select(is_set, shuffled(builder, v, v, (k ^ bit for k in range(vector.count))), v)
        return v

    return vector, at_once if _PERMUTE else bit_by_bit


@define
def interleaved(real: Any, imaginary: Any) -> Definition:
    """Interleave real and imaginary parts into two vectors of complex numbers, as NumPy keeps them."""

    def instructions(builder: Any, a: Any, b: Any) -> Any:
        pair = ir.ArrayType(a.type, 2)(ir.Undefined)
        for place, half in enumerate(_zipped(builder, a, b)):
            pair = builder.insert_value(pair, half, place)
        return pair

    return types.UniTuple(real, 2), instructions


@define
def apart(first: Any, second: Any) -> Definition:
    """Split two vectors of complex numbers into their real parts and their imaginary parts."""

    def instructions(builder: Any, a: Any, b: Any) -> Any:
        pair = ir.ArrayType(a.type, 2)(ir.Undefined)
        for part in (0, 1):
            pair = builder.insert_value(pair, shuffled(builder, a, b, range(part, 2 * first.count, 2)), part)
        return pair

    return types.UniTuple(first, 2), instructions


@define
def ones(word: Any) -> Definition:
    """Count the bits that are set in a 64-bit integer."""
    return types.int64, lambda builder, bits: builder.ctpop(bits)


@define
def lane_sum(vector: Any) -> Definition:
    """Return the sum of a vector's numbers, which are added in pairs."""

    def instructions(builder: Any, v: Any) -> Any:
        while half := v.type.count // 2:
            v = builder.fadd(*(shuffled(builder, v, v, range(start, start + half)) for start in (0, half)))
        return builder.extract_element(v, INT(0))

    return vector.dtype, instructions


@define
def transpose(pointer: Any) -> Definition:
    """Transpose, in place, a square of as many vectors as a vector has lanes."""
    count = count_of(pointer)

    def instructions(builder: Any, p: Any) -> None:
        rows = [loaded(builder, p, INT(k * count), count) for k in range(count)]
        for _ in range(count.bit_length() - 1):
            rows = [v for k in range(count // 2) for v in _zipped(builder, rows[k], rows[k + count // 2])]
        for k, row in enumerate(rows):
            put(builder, p, INT(k * count), row)

    return types.none, instructions
