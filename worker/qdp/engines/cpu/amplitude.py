"""The amplitude recipe: sum a row's squares, then scale it while it is still in the cache."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.engines.cpu import simd
from qdp.engines.cpu.compiler import kernel, step
from qdp.engines.threads import Threads

#: A longer row is cut into pieces of this many values, which threads share. The pieces decide the order of
#: the sum, so their size must not depend on the number of threads.
PIECE = 1 << 20


def write(
    values: NDArray[Any], out: NDArray[Any], threads: Threads, stream: bool, pad: float = 0.0
) -> NDArray[np.float64]:
    """Write each row, filled up with `pad` and divided by its norm, into `out`. Returns the norms."""
    # A complex row is a real row of twice the width.
    x, states = simd.as_reals(values), simd.as_reals(out)
    x.flags.writeable = False
    parts = out.itemsize // states.itemsize if values.dtype.kind == "f" else 1
    # `spare` counts the amplitudes that take `pad`. Zeros do not count, since they are written with the row.
    spare = out.shape[1] - values.shape[1] if pad else 0
    pad = float(pad) if spare else 0.0
    if states.shape[1] > PIECE * parts:
        rows = zip(x, states, out[:, out.shape[1] - spare :], strict=True)
        return np.array([_long_row(*row, parts, pad, threads, stream) for row in rows])
    norms = np.empty(len(x))
    _rows(x, states, parts, pad, spare, stream, norms)
    return norms


def _long_row(
    x: NDArray[Any],
    state: NDArray[Any],
    tail: NDArray[Any],
    parts: int,
    pad: float,
    threads: Threads,
    stream: bool,
) -> float:
    """Normalise one row that threads share, and return its norm.

    `tail` is the end of the state that takes `pad`, as an array of amplitudes.
    """

    def squares(factor: float) -> float:
        pieces = threads.spans(lambda a, b: _piece_squares(x[a:b], factor), len(x), PIECE)
        return sum(pieces) + len(tail) * (pad * factor) * (pad * factor)

    total = squares(1.0)
    factor = _rescue(total)
    root = math.sqrt(total if factor == 1 else squares(factor))
    scale = 1 / root if root else math.nan
    if len(tail):
        state = state[: len(x) * parts]
        threads.spans(lambda a, b: tail[a:b].fill(pad * factor * scale), len(tail), PIECE)
    threads.spans(
        lambda a, b: _piece_scale(x[a:b], state[a * parts : b * parts], parts, factor, scale, stream),
        len(state) // parts,
        PIECE,
    )
    return root / factor


@kernel
def _rows(x: Any, states: Any, parts: int, pad: float, spare: int, stream: bool, norms: Any) -> None:
    # The loop is inlined twice, so that short rows with no padding do not pay for its tests.
    if spare:
        _each_row(x, states, parts, pad, spare, stream, norms)
    else:
        _each_row(x, states, parts, 0.0, 0, stream, norms)
    simd.fence()


@step
def _each_row(x: Any, states: Any, parts: int, pad: float, spare: int, stream: bool, norms: Any) -> None:
    width, size = x.shape[1], states.shape[1]
    end = width * parts if spare else size
    for row in range(len(x)):
        values = simd.advance(simd.start_of(x), row * width)
        total = _squares(values, width, 1.0)
        if spare:
            total += spare * pad * pad
        factor = _rescue(total)
        if factor != 1:
            total = _squares(values, width, factor) + spare * (pad * factor) * (pad * factor)
        root = math.sqrt(total)
        norms[row] = root / factor
        state = simd.advance(simd.start_of(states), row * size)
        _scale(values, width, state, end, parts, factor, 1 / root, stream)
        if spare:
            _pad(simd.advance(state, end), spare, size - end > spare, pad * factor * (1 / root))


@kernel
def _piece_squares(x: Any, factor: float) -> float:
    return _squares(simd.start_of(x), len(x), factor)


@kernel
def _piece_scale(x: Any, state: Any, parts: int, factor: float, scale: float, stream: bool) -> None:
    _scale(simd.start_of(x), len(x), simd.start_of(state), len(state), parts, factor, scale, stream)
    simd.fence()


@kernel
def _rescue(squares: float) -> float:
    """A power of two that brings back into range any row whose squares overflowed or underflowed."""
    return 2.0**600 if squares < 1e-280 else 2.0**-600 if squares > 1e280 else 1.0


@step
def _squares(x: Any, width: int, factor: float) -> float:
    """The sum of (x * factor)^2, in float64."""
    a = b = c = d = simd.doubles(0.0)
    f, whole = simd.doubles(factor), width & -16
    for i in range(0, whole, 16):
        p, q = simd.load_doubles(x, i) * f, simd.load_doubles(x, i + 4) * f
        r, s = simd.load_doubles(x, i + 8) * f, simd.load_doubles(x, i + 12) * f
        a, b, c, d = simd.fma(p, p, a), simd.fma(q, q, b), simd.fma(r, r, c), simd.fma(s, s, d)
    total: float = simd.total((a + b) + (c + d))
    for i in range(whole, width):
        total += (x[i] * factor) * (x[i] * factor)
    return total


@step
def _pad(state: Any, count: int, is_complex: bool, value: float) -> None:
    """Set `count` amplitudes to a real value."""
    if is_complex:
        for i in range(count):
            state[2 * i], state[2 * i + 1] = value, 0
    else:
        for i in range(count):
            state[i] = value


@step
def _scale(
    x: Any, width: int, state: Any, size: int, parts: int, factor: float, scale: float, stream: bool
) -> None:
    """Write x * factor * scale to every `parts`-th of the state's `size` numbers, and zero to the others."""
    f, s, whole = simd.doubles(factor), simd.doubles(scale), width & -4
    for i in range(0, whole, 4):
        # Reading the next row now overlaps it with the writing of this one.
        simd.prefetch(x, width + i)
        values = simd.load_doubles(x, i) * f * s
        if parts == 2:
            simd.emit(state, 2 * i, simd.as_complex(state, values), stream)
        else:
            simd.emit(state, i, values, stream)
    # The ragged end goes through the cache, up to a multiple of four.
    padding = min(size, (width + 3 & -4) * parts)
    for i in range(whole * parts, padding):
        state[i] = 0
    for i in range(whole, width):
        state[i * parts] = x[i] * factor * scale
    for i in range(padding, size, 4):
        simd.emit(state, i, simd.doubles(0.0), stream and whole == width)
