"""Makes the states of the phase-circuit recipe, [H] (D H)^reps |0>.

D is built from each term's phasor exp(i term), since products of phasors lose nothing to large angles. Its
first tile is made by doubling; every other tile is that one times a product state. A layer multiplies one
run of eight vectors at a time by its part of D and transforms it. It joins runs into tiles, and tiles into a
block, as soon as they are ready. Sizes count real numbers, two for each amplitude.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.engines.cpu import butterflies, simd, wide
from qdp.engines.cpu.compiler import kernel, step
from qdp.engines.cpu.trigonometry import cos_sin
from qdp.engines.threads import Threads
from qdp.maps.recipes import PhaseCircuit

TILE_QUBITS = 11
#: A state up to this size is made in scratch memory. A larger one is made in blocks of this size.
BLOCK_QUBITS = 17
_TILE = 2 << TILE_QUBITS
_BLOCK = 2 << BLOCK_QUBITS
#: Scratch memory starts with D's first tile, and as much again for the tables of product states.
_TABLES = 2 * _TILE
# Numba compiles a function again for each of Python's literals that it is given, but not for NumPy's.
_YES, _NO, _ZERO = np.True_, np.False_, np.int64(0)


def write(
    recipe: PhaseCircuit, terms: NDArray[Any], out: NDArray[Any], threads: Threads, stream: bool
) -> None:
    n, states = out.shape[1].bit_length() - 1, simd.as_reals(out)
    cos, sin = cos_sin(terms)
    transforms = recipe.reps - 1 + recipe.final_hadamard
    if n <= BLOCK_QUBITS:
        scratch = simd.aligned_empty(_TABLES + max(_TILE, states.shape[1]), states.dtype)
        _rows(cos, sin, n, recipe.reps, transforms, states, scratch, stream)
        return
    blocks = 1 << n - BLOCK_QUBITS
    for row, state in enumerate(states):
        for layer in range(recipe.reps):
            task = functools.partial(_blocks, cos[row], sin[row], n, layer, layer < transforms, state)
            threads.spans(task, blocks, blocks if threads.count == 1 else 2)
            for first in range(BLOCK_QUBITS, n if layer < transforms else 0, 3):
                bits = min(3, n - first)
                threads.spans(functools.partial(_join, state, first, bits), len(state) >> bits, _BLOCK // 2)


def _blocks(
    cos: Any, sin: Any, n: int, layer: int, transform: bool, state: Any, start: int, stop: int
) -> None:
    scratch = simd.aligned_empty(_TABLES, state.dtype)
    for block in range(start, stop):
        _block(cos, sin, n, layer, transform, block, state[block * _BLOCK :], scratch, state, False)


@kernel
def _rows(
    cos: Any, sin: Any, n: int, reps: int, transforms: int, states: Any, scratch: Any, stream: bool
) -> None:
    state = scratch[_TABLES:]
    source, size = simd.start_of(state), 2 << n
    for row in range(len(states)):
        for layer in range(reps):
            transform, drain = layer < transforms, stream and row > 0 and layer == 0
            _block(cos[row], sin[row], n, layer, transform, _ZERO, state, scratch, states[row - 1], drain)
        if stream and row + 1 < len(states):
            continue
        target, i = simd.advance(simd.start_of(states), row * size), 0
        while i + simd.lanes(source) <= size:
            simd.emit(target, i, simd.load(source, i), stream)
            i += simd.lanes(source)
        for rest in range(i, size):
            target[rest] = source[rest]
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
    previous: Any,
    drain: bool,
) -> None:
    """Apply D to one block, which the first layer takes as uniform, and maybe H to the block's own qubits.

    With `drain`, what the block held is streamed to `previous` on the way, so that arithmetic hides the writing.
    """
    tile_qubits, block_qubits = min(n, TILE_QUBITS), min(n, BLOCK_QUBITS)
    size, tiles = 2 << tile_qubits, 1 << block_qubits - tile_qubits
    phasors, diagonal = (simd.start_of(cos), simd.start_of(sin), n), simd.start_of(scratch)
    scale, run_qubits = _scale(n, layer, transform, diagonal), _lane_qubits(diagonal) + 3
    # A state of one block finds its first tile of D where the last layer left it.
    if layer == 0 or n > block_qubits:
        _first_tile(phasors, diagonal)
    for tile in range(tiles):
        amplitudes = simd.advance(simd.start_of(state), tile * size)
        sink = simd.advance(simd.start_of(previous), tile * size), drain
        if tiles > 1:
            _tile_ratio(phasors, block * tiles + tile, scale, diagonal)
        # Constants give each case its own loop. Given a variable, LLVM transforms first and chooses after.
        if not transform:
            _apply_tile(diagonal, n, scale, amplitudes, sink, layer, _NO)
            continue
        _apply_tile(diagonal, n, scale, amplitudes, sink, layer, _YES)
        end, done = (tile + 1) * size, run_qubits if n >= run_qubits else _lane_qubits(diagonal)
        while done < block_qubits:
            left = (tile_qubits if done < tile_qubits else block_qubits) - done
            bits = 4 if left == 4 and done < tile_qubits else min(3, left)
            span = max(size, 2 << done + bits)
            if end & span - 1:
                break
            butterflies.sweep(simd.advance(simd.start_of(state), end - span), done, bits, _ZERO, span >> bits)
            done += bits


@kernel
def _join(state: Any, first: int, bits: int, start: int, stop: int) -> None:
    butterflies.sweep(simd.start_of(state), first, bits, start, stop)


@step
def _scale(n: int, layer: int, transform: bool, state: Any) -> float:
    """Return the factor that keeps the state's norm at 1 through a layer.

    A state that is smaller than a vector is repeated to fill it. Every other transform adds up the copies.
    """
    halves = n * ((layer == 0) + transform)
    if transform and layer % 2 == 0:
        halves += 2 * max(0, _lane_qubits(state) - n)
    return (0.5**0.5 if halves & 1 else 1.0) / (1 << halves // 2)


@step
def _apply_tile(
    diagonal: Any, n: int, scale: float, amplitudes: Any, sink: Any, layer: int, transform: Any
) -> None:
    """Multiply a tile by its part of D, and maybe transform the qubits within each run."""
    width, (low, high) = wide.width(diagonal), _tables(diagonal)
    run = 8 * width
    if n <= TILE_QUBITS:
        factor, i = wide.splat(diagonal, scale), 0
        while i < 2 << n:
            _apply(wide.load(diagonal, i) * factor, amplitudes, sink, i, layer, transform)
            i += width
            if transform and i % run == 0:
                butterflies.across_8(simd.advance(amplitudes, i - run), width)
        return
    for k in range(_TILE // run):
        factor = wide.splat_complex(diagonal, complex(high[2 * k], high[2 * k + 1]))
        for j in range(8):
            i = k * run + j * width
            real, imaginary = wide.load(low, j * width), wide.load(low, run + j * width)
            phases = simd.complex_product(simd.times_parts(wide.load(diagonal, i), real, imaginary), factor)
            _apply(phases, amplitudes, sink, i, layer, transform)
        if transform:
            butterflies.across_8(simd.advance(amplitudes, k * run), width)


@step
def _apply(phases: Any, amplitudes: Any, sink: Any, i: int, layer: int, transform: bool) -> None:
    """Multiply one vector of amplitudes by its part of D, and maybe transform the qubits within it."""
    if sink[1]:
        simd.emit(sink[0], i, wide.load(amplitudes, i), _YES)
    values = simd.complex_product(phases, wide.load(amplitudes, i)) if layer else phases
    simd.store(amplitudes, i, butterflies.within(values) if transform else values)


@step
def _first_tile(phasors: Any, diagonal: Any) -> None:
    """Write D's first tile, using as much memory again after it."""
    within, ratio = _lane_qubits(diagonal), simd.advance(diagonal, _TILE)
    first = wide.splat_complex(diagonal, _phasor(phasors, _ZERO))
    # Setting qubit k multiplies D by `ratio`, a product state of the qubits below it, also made by doubling.
    for k in range(min(phasors[2], TILE_QUBITS)):
        upper, seed = simd.advance(diagonal, 2 << k), wide.splat_complex(diagonal, _phasor(phasors, 1 + k))
        for j in range(min(k, within)):
            seed = _times_where_set(seed, j, wide.splat_complex(diagonal, _pair(phasors, j, k)))
        if k < within:
            first = _times_where_set(first, k, seed)
            simd.store(diagonal, 0, first)
            continue
        simd.store(ratio, 0, seed)
        simd.store(upper, 0, simd.complex_product(seed, first))
        for j in range(within, k):
            pair, half, i = wide.splat_complex(diagonal, _pair(phasors, j, k)), 2 << j, 0
            while i < half:
                value = simd.complex_product(wide.load(ratio, i), pair)
                simd.store(ratio, half + i, value)
                simd.store(upper, half + i, simd.complex_product(value, wide.load(diagonal, half + i)))
                i += wide.width(diagonal)


@step
def _tile_ratio(phasors: Any, tile: int, scale: float, diagonal: Any) -> None:
    """Write the tables whose outer product is a tile of D over the first tile, times `scale`.

    The qubits above a tile are fixed, which makes their terms a constant and their pairs singles.
    """
    constant, run_qubits, (low, high) = complex(scale), _lane_qubits(diagonal) + 3, _tables(diagonal)
    for j in range(TILE_QUBITS, phasors[2]):
        if tile >> j - TILE_QUBITS & 1:
            constant *= _phasor(phasors, 1 + j) * _pairs_above(phasors, tile, j)
    simd.store(low, 0, wide.splat_complex(low, constant))
    simd.store(high, 0, wide.splat_complex(high, 1 + 0j))
    for j in range(TILE_QUBITS):
        table, k = (low, j) if j < run_qubits else (high, j - run_qubits)
        _double(table, k, wide.splat_complex(table, _pairs_above(phasors, tile, j)))
    width = wide.width(low)
    for j in range(8):
        vector = wide.load(low, j * width)
        simd.store(low, j * width, simd.real_parts(vector))
        simd.store(low, (8 + j) * width, simd.imaginary_parts(vector))


@step
def _tables(diagonal: Any) -> Any:
    """Return the low table, which covers the qubits of a run, and the high one for the rest of a tile.

    The low table holds a run of real parts and then a run of imaginary parts, ready to multiply by.
    """
    low = simd.advance(diagonal, _TILE)
    return low, simd.advance(low, 16 * wide.width(diagonal))


@step
def _double(table: Any, k: int, factor: Any) -> None:
    """Extend a product state of k qubits by a qubit in the state |0> + factor |1>."""
    if k < _lane_qubits(table):
        simd.store(table, 0, _times_where_set(wide.load(table, 0), k, factor))
        return
    half, i = 2 << k, 0
    while i < half:
        simd.store(table, half + i, simd.complex_product(wide.load(table, i), factor))
        i += wide.width(table)


@step
def _times_where_set(vector: Any, k: int, factor: Any) -> Any:
    """Multiply by `factor` those amplitudes of a vector in which qubit k is 1."""
    return wide.where(2 << k, 2 << k, simd.complex_product(vector, factor), vector)


@step
def _pairs_above(phasors: Any, tile: int, j: int) -> complex:
    """Return the product of qubit j's pairs with the higher qubits that `tile` sets."""
    product = 1 + 0j
    for k in range(max(j + 1, TILE_QUBITS), phasors[2]):
        if tile >> k - TILE_QUBITS & 1:
            product *= _pair(phasors, j, k)
    return product


@step
def _pair(phasors: Any, j: Any, k: Any) -> complex:
    """Return the phasor of the pair j < k."""
    n = phasors[2]
    return _phasor(phasors, n + (j * (2 * n - j - 3) >> 1) + k)


@step
def _phasor(phasors: Any, term: Any) -> complex:
    """Return a term's phasor. `phasors` is one row's cosines and sines, and its number of qubits."""
    return complex(phasors[0][term], phasors[1][term])


@step
def _lane_qubits(state: Any) -> Any:
    """Return the number of qubits whose amplitudes share a vector."""
    return wide.ones(wide.width(state) // 2 - 1)
