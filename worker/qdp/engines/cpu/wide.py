"""The widest vectors that the processor has, for the circuit kernel. Real and imaginary parts lie apart."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.cgutils import get_or_insert_function
from numba.core.codegen import get_host_cpu_features

from qdp.engines.cpu.llvm import INT, Definition, Vector, converted, define, gathered, loaded, put, shuffled


def _target_has(feature: str, *levels: str) -> bool:
    """Asks of the processor that Numba compiles for, which is also what its cache is kept by."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return f"+{feature}" in features.split(",") or config.CPU_NAME in levels


#: The size of a vector, and the instruction, if there is one, that permutes its 32-bit words as another vector says.
WIDE_BYTES, _PERMUTE = 32, ""
if _target_has("avx512f", "x86-64-v4"):
    WIDE_BYTES, _PERMUTE = 64, "llvm.x86.avx512.permvar.sf.512"
elif _target_has("avx2", "x86-64-v3"):
    _PERMUTE = "llvm.x86.avx2.permps"


def _count(pointer: Any) -> int:
    return int(WIDE_BYTES * 8 // pointer.dtype.bitwidth)


def _filled(builder: Any, value: Any, count: int) -> Any:
    one = gathered(builder, [value])
    return shuffled(builder, one, one, [0] * count)


def _lane_numbers(builder: Any, vector: Any, *values: Any) -> list[Any]:
    """0, 1, 2 and so on, and then each value in every lane, as integers as wide as the vector's numbers."""
    integer = ir.IntType(vector.dtype.bitwidth)
    numbers = ir.VectorType(integer, vector.count)(list(range(vector.count)))
    return [numbers, *(_filled(builder, builder.trunc(value, integer), vector.count) for value in values)]


def _zipped(builder: Any, a: Any, b: Any) -> list[Any]:
    count = a.type.count
    order = [k // 2 + k % 2 * count for k in range(2 * count)]
    return [shuffled(builder, a, b, order[:count]), shuffled(builder, a, b, order[count:])]


@define
def width(pointer: Any) -> Definition:
    """How many of a pointer's numbers a wide vector holds."""
    return types.int64, lambda builder, p: ir.IntType(64)(_count(pointer))


@define
def load(pointer: Any, index: Any) -> Definition:
    return Vector(pointer.dtype, _count(pointer)), lambda b, p, i: loaded(b, p, i, _count(pointer))


@define
def load_as(like: Any, pointer: Any, index: Any) -> Definition:
    """A vector of the type of the pointer `like`, from float64 numbers."""
    count = _count(like)
    return Vector(like.dtype, count), lambda b, _, p, i: converted(b, loaded(b, p, i, count), like.dtype)


@define
def splat(like: Any, value: Any) -> Definition:
    """A vector of the type of the pointer `like`, with one number in every lane."""

    def instructions(builder: Any, _: Any, v: Any) -> Any:
        one = converted(builder, gathered(builder, [v]), like.dtype)
        return shuffled(builder, one, one, [0] * _count(like))

    return Vector(like.dtype, _count(like)), instructions


@define
def where(mask: Any, wanted: Any, chosen: Any, otherwise: Any) -> Definition:
    """`chosen` in each lane k for which k & mask == wanted."""

    def instructions(builder: Any, m: Any, w: Any, a: Any, b: Any) -> Any:
        lanes, m, w = _lane_numbers(builder, chosen, m, w)
        return builder.select(builder.icmp_unsigned("==", builder.and_(lanes, m), w), a, b)

    return chosen, instructions


@define
def flipped(vector: Any, mask: Any) -> Definition:
    """Lane k takes lane k ^ mask."""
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
    """Two vectors of complex numbers, as NumPy keeps them."""

    def instructions(builder: Any, a: Any, b: Any) -> Any:
        pair = ir.ArrayType(a.type, 2)(ir.Undefined)
        for place, half in enumerate(_zipped(builder, a, b)):
            pair = builder.insert_value(pair, half, place)
        return pair

    return types.UniTuple(real, 2), instructions


@define
def apart(first: Any, second: Any) -> Definition:
    """The reverse of `interleaved`."""

    def instructions(builder: Any, a: Any, b: Any) -> Any:
        pair = ir.ArrayType(a.type, 2)(ir.Undefined)
        for part in (0, 1):
            pair = builder.insert_value(pair, shuffled(builder, a, b, range(part, 2 * first.count, 2)), part)
        return pair

    return types.UniTuple(first, 2), instructions


@define
def ones(word: Any) -> Definition:
    """How many bits of a 64-bit integer are set."""
    return types.int64, lambda builder, bits: builder.ctpop(bits)


@define
def lane_sum(vector: Any) -> Definition:
    """The sum of a vector's numbers, added in pairs."""

    def instructions(builder: Any, v: Any) -> Any:
        while half := v.type.count // 2:
            v = builder.fadd(*(shuffled(builder, v, v, range(start, start + half)) for start in (0, half)))
        return builder.extract_element(v, INT(0))

    return vector.dtype, instructions


@define
def transpose(pointer: Any) -> Definition:
    """Transpose, in place, a square of as many vectors as a vector has lanes."""
    count = _count(pointer)

    def instructions(builder: Any, p: Any) -> None:
        rows = [loaded(builder, p, INT(k * count), count) for k in range(count)]
        for _ in range(count.bit_length() - 1):
            rows = [v for k in range(count // 2) for v in _zipped(builder, rows[k], rows[k + count // 2])]
        for k, row in enumerate(rows):
            put(builder, p, INT(k * count), row)

    return types.none, instructions
