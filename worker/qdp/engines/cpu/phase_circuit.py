"""The phase-circuit recipe, [H] (D H)^reps |0>.

D is built from each term's phasor exp(i term), since products of phasors lose nothing to large angles. Its
first tile is made by doubling; every other tile is that one times a product state. A layer multiplies one
tile at a time by its part of D and transforms it while it is in the cache, and joins tiles, eight at a time,
as soon as they are ready. Sizes count real numbers, two for each amplitude.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.engines.cpu import simd
from qdp.engines.cpu.compiler import kernel, step
from qdp.engines.cpu.trigonometry import cos_sin
from qdp.engines.threads import Threads
from qdp.maps.recipes import PhaseCircuit

TILE_QUBITS = 11
#: A state up to this size is made in scratch memory. A larger one is made in place, in blocks of this size.
BLOCK_QUBITS = 17
#: The qubits of a tile that its low table covers. Its high table covers the rest, and must be no smaller.
_LOW_QUBITS = 5
_TILE = 2 << TILE_QUBITS
_BLOCK = 2 << BLOCK_QUBITS
_RUN = 2 << _LOW_QUBITS
_TABLE = 1 << TILE_QUBITS - _LOW_QUBITS
# Numba compiles a function again for each of Python's literals that it is given, but not for NumPy's.
_YES, _NO, _ZERO = np.True_, np.False_, np.int64(0)


def write(
    recipe: PhaseCircuit, terms: NDArray[Any], out: NDArray[Any], threads: Threads, stream: bool
) -> None:
    if out[0].nbytes < simd.VECTOR_BYTES:
        # One qubit fills a vector only in complex128.
        wide = np.empty(out.shape, np.complex128)
        write(recipe, terms, wide, threads, stream=False)
        out[:] = wide
        return
    n, states = out.shape[1].bit_length() - 1, simd.as_reals(out)
    cos, sin = cos_sin(terms)
    transforms = recipe.reps - 1 + recipe.final_hadamard
    if n <= BLOCK_QUBITS:
        scratch = simd.aligned_empty(2 * _TILE + states.shape[1], states.dtype)
        _rows(cos, sin, n, recipe.reps, transforms, states, scratch, np.empty(_TABLE, complex), stream)
        return
    for row, state in enumerate(states):
        for layer in range(recipe.reps):
            task = functools.partial(_blocks, cos[row], sin[row], n, layer, layer < transforms, state)
            threads.spans(task, len(state) // _BLOCK, 2)
            for first in range(BLOCK_QUBITS, n if layer < transforms else 0, 3):
                bits = min(3, n - first)
                threads.spans(functools.partial(_join, state, first, bits), len(state) >> bits, _BLOCK // 2)


def _blocks(
    cos: Any, sin: Any, n: int, layer: int, transform: bool, state: Any, start: int, stop: int
) -> None:
    scratch, table = simd.aligned_empty(2 * _TILE, state.dtype), np.empty(_TABLE, complex)
    for block in range(start, stop):
        _block(cos, sin, n, layer, transform, block, state[block * _BLOCK :], scratch, table, state, False)


@kernel
def _rows(
    cos: Any,
    sin: Any,
    n: int,
    reps: int,
    transforms: int,
    states: Any,
    scratch: Any,
    table: Any,
    stream: bool,
) -> None:
    state = scratch[2 * _TILE :]
    source, size = simd.start_of(state), 2 << n
    for row in range(len(states)):
        for layer in range(reps):
            transform, drain = layer < transforms, stream and row > 0 and layer == 0
            _block(
                cos[row], sin[row], n, layer, transform, _ZERO, state, scratch, table, states[row - 1], drain
            )
        if stream and row + 1 < len(states):
            continue
        target, i = simd.advance(simd.start_of(states), row * size), 0
        while i < size:
            simd.emit(target, i, simd.load(source, i), stream)
            i += simd.lanes(source)
    simd.fence()


@kernel
def _block(
    cos: Any,
    sin: Any,
    n: int,
    layer: int,
    transform: bool,
    block: Any,
    state: Any,
    scratch: Any,
    table: Any,
    previous: Any,
    drain: bool,
) -> None:
    """Apply D to one block, which the first layer takes as uniform, and maybe H to the block's own qubits.

    With `drain`, what the block held is streamed to `previous` on the way, so that arithmetic hides the writing.
    """
    tile_qubits, block_qubits = min(n, TILE_QUBITS), min(n, BLOCK_QUBITS)
    size, tiles = 2 << tile_qubits, 1 << block_qubits - tile_qubits
    phasors = simd.start_of(cos), simd.start_of(sin), n
    diagonal, high = simd.start_of(scratch), simd.start_of(table)
    low = simd.advance(diagonal, _TILE)
    halves = n * ((layer == 0) + transform)
    scale = (0.5**0.5 if halves & 1 else 1.0) / (1 << halves // 2)
    # A state of one block finds its first tile of D where the last layer left it.
    if layer == 0 or n > block_qubits:
        _first_tile(phasors, diagonal)
    for tile in range(tiles):
        amplitudes = simd.advance(simd.start_of(state), tile * size)
        sink = simd.advance(simd.start_of(previous), tile * size), drain
        if tiles > 1:
            _tile_ratio(phasors, block * tiles + tile, scale, low, high)
        # Constants give each case its own loop. Given a variable, LLVM transforms first and chooses after.
        if not transform:
            _apply_tile(diagonal, high, n, scale, amplitudes, sink, layer, _NO)
            continue
        _apply_tile(diagonal, high, n, scale, amplitudes, sink, layer, _YES)
        end, done = (tile + 1) * size, _lane_qubits(diagonal)
        while done < block_qubits:
            bits = min(3, (tile_qubits if done < tile_qubits else block_qubits) - done)
            span = max(size, 2 << done + bits)
            if end & span - 1:
                break
            _butterflies(simd.advance(simd.start_of(state), end - span), done, bits, _ZERO, span >> bits)
            done += bits


@kernel
def _join(state: Any, first: int, bits: int, start: int, stop: int) -> None:
    _butterflies(simd.start_of(state), first, bits, start, stop)


@step
def _apply_tile(
    diagonal: Any, high: Any, n: int, scale: float, amplitudes: Any, sink: Any, layer: int, transform: Any
) -> None:
    lanes, low, i = simd.lanes(diagonal), simd.advance(diagonal, _TILE), 0
    if n <= TILE_QUBITS:
        while i < 2 << n:
            _apply(
                simd.load(diagonal, i) * simd.repeat(diagonal, scale), amplitudes, sink, i, layer, transform
            )
            i += lanes
        return
    for run in range(_TABLE):
        factor, j = simd.repeat(low, high[run]), 0
        while j < _RUN:
            i = run * _RUN + j
            ratio = simd.complex_product(simd.load(low, j), factor)
            _apply(simd.complex_product(ratio, simd.load(diagonal, i)), amplitudes, sink, i, layer, transform)
            j += lanes


@step
def _apply(phases: Any, amplitudes: Any, sink: Any, i: int, layer: int, transform: bool) -> None:
    """Multiply one vector of amplitudes by its part of D, and maybe transform the qubits within it."""
    if sink[1]:
        simd.emit(sink[0], i, simd.load(amplitudes, i), _YES)
    values = simd.complex_product(phases, simd.load(amplitudes, i)) if layer else phases
    simd.store(amplitudes, i, simd.hadamard_within(values) if transform else values)


@step
def _butterflies(state: Any, first: int, bits: int, start: Any, stop: int) -> None:
    """Unscaled H on `bits` qubits from `first`. Each of range(start, stop) stands for 2^bits numbers."""
    stride, i = 2 << first, start
    while i < stop:
        place = simd.advance(state, (i & -stride) << bits | i & stride - 1)
        if bits == 3:
            simd.hadamard_8(place, stride)
        elif bits == 2:
            simd.hadamard_4(place, stride)
        else:
            simd.hadamard_2(place, stride)
        i += simd.lanes(state)


@step
def _first_tile(phasors: Any, diagonal: Any) -> None:
    """Write D's first tile, using as much memory again after it."""
    within, ratio = _lane_qubits(diagonal), simd.advance(diagonal, _TILE)
    constant, first = _phasor(phasors, _ZERO), _phasor(phasors, _ZERO + 1)
    second = constant * _phasor(phasors, _ZERO + 2) if within == 2 else constant
    both = second * first * _pair(phasors, _ZERO, _ZERO + 1) if within == 2 else constant
    simd.store(diagonal, 0, simd.complexes(diagonal, constant, constant * first, second, both))
    # Setting qubit k multiplies D by `ratio`, a product state of the qubits below it, also made by doubling.
    for k in range(within, min(phasors[2], TILE_QUBITS)):
        upper, single = simd.advance(diagonal, 2 << k), _phasor(phasors, 1 + k)
        first, second = _pair(phasors, _ZERO, k), single * _pair(phasors, within - 1, k)
        seed = simd.complexes(diagonal, single, single * first, second, second * first)
        simd.store(ratio, 0, seed)
        simd.store(upper, 0, simd.complex_product(simd.load(diagonal, 0), seed))
        for j in range(within, k):
            pair, half, i = simd.repeat(diagonal, _pair(phasors, j, k)), 2 << j, 0
            while i < half:
                value = simd.complex_product(simd.load(ratio, i), pair)
                simd.store(ratio, half + i, value)
                simd.store(upper, half + i, simd.complex_product(value, simd.load(diagonal, half + i)))
                i += simd.lanes(diagonal)


@step
def _tile_ratio(phasors: Any, tile: int, scale: float, low: Any, high: Any) -> None:
    """A tile of D over the first tile, times `scale`, as the outer product of a high and a low table.

    The qubits above a tile are fixed, which makes their terms a constant and their pairs singles.
    """
    high[0] = scale
    for j in range(TILE_QUBITS, phasors[2]):
        if tile >> j - TILE_QUBITS & 1:
            high[0] *= _phasor(phasors, 1 + j) * _pairs_above(phasors, tile, j)
    for j in range(TILE_QUBITS):
        if j == _LOW_QUBITS:
            for i in range(1 << _LOW_QUBITS):
                low[2 * i], low[2 * i + 1] = high[i].real, high[i].imag
            high[0] = 1
        single, half = _pairs_above(phasors, tile, j), 1 << (j if j < _LOW_QUBITS else j - _LOW_QUBITS)
        for i in range(half):
            high[half + i] = high[i] * single


@step
def _pairs_above(phasors: Any, tile: int, j: int) -> complex:
    """The product of qubit j's pairs with the higher qubits that `tile` sets."""
    product = 1 + 0j
    for k in range(max(j + 1, TILE_QUBITS), phasors[2]):
        if tile >> k - TILE_QUBITS & 1:
            product *= _pair(phasors, j, k)
    return product


@step
def _pair(phasors: Any, j: Any, k: Any) -> complex:
    """The phasor of the pair j < k."""
    n = phasors[2]
    return _phasor(phasors, n + (j * (2 * n - j - 3) >> 1) + k)


@step
def _phasor(phasors: Any, term: Any) -> complex:
    """`phasors` is one row's cosines and sines, and its number of qubits."""
    return complex(phasors[0][term], phasors[1][term])


@step
def _lane_qubits(state: Any) -> int:
    """The qubits whose amplitudes share a vector: two in complex64, one in complex128."""
    return 2 if simd.lanes(state) == 8 else 1
