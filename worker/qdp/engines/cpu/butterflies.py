"""Unscaled Hadamard transforms on wide vectors of complex numbers, which are interleaved as in memory."""

from collections.abc import Callable
from typing import Any

from numba import types

from qdp.engines.cpu.compiler import step
from qdp.engines.cpu.llvm import Definition, define, fused, loaded, put, shuffled
from qdp.engines.cpu.simd import advance
from qdp.engines.cpu.wide import count_of, width


@define
def within(vector: Any) -> Definition:
    """Transform the qubits whose amplitudes share a vector."""

    def instructions(builder: Any, v: Any) -> Any:
        places = range(vector.count)
        for bit in (2 << k for k in range(vector.count.bit_length() - 2)):
            signs = v.type([-1.0 if i & bit else 1.0 for i in places])
            v = fused(builder, v, signs, shuffled(builder, v, v, (i ^ bit for i in places)))
        return v

    return vector, instructions


def _across(bits: int) -> Callable[..., Any]:
    def transform(pointer: Any, stride: Any) -> Definition:
        def instructions(builder: Any, p: Any, gap: Any) -> None:
            places = [builder.mul(gap, gap.type(i)) for i in range(1 << bits)]
            v = [loaded(builder, p, place, count_of(pointer)) for place in places]
            for bit in (1 << k for k in range(bits)):
                v = [
                    builder.fsub(v[i ^ bit], v[i]) if i & bit else builder.fadd(v[i], v[i ^ bit])
                    for i in range(len(v))
                ]
            for place, value in zip(places, v, strict=True):
                put(builder, p, place, value)

        return types.none, instructions

    return define(transform)


#: These transform, in place, 2, 4, 8 or 16 vectors that lie `stride` numbers apart.
across_2, across_4, across_8, across_16 = (_across(bits) for bits in (1, 2, 3, 4))


@step
def sweep(state: Any, first: int, bits: int, start: Any, stop: int) -> None:
    """Transform `bits` qubits, from qubit `first` up. Each of range(start, stop) stands for 2^bits numbers."""
    stride, i = 2 << first, start
    while i < stop:
        place = advance(state, (i & -stride) << bits | i & stride - 1)
        if bits == 4:
            across_16(place, stride)
        elif bits == 3:
            across_8(place, stride)
        elif bits == 2:
            across_4(place, stride)
        else:
            across_2(place, stride)
        i += width(state)
