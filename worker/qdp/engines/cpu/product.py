"""The product recipe: a state is the outer product of a table for its high qubits and one for its low."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.engines.cpu import simd
from qdp.engines.cpu.compiler import kernel, step
from qdp.engines.threads import Threads

#: A state is made in tiles of this many qubits, so that both tables stay in the first-level cache.
TILE_QUBITS = 17
_TABLE = 1 << (TILE_QUBITS + 1) // 2
_TILES_PER_TASK = 8


def write(factors: NDArray[Any], out: NDArray[Any], threads: Threads, stream: bool) -> None:
    states = simd.as_reals(out)
    parts = out.itemsize // states.itemsize

    def fill(start: int, stop: int) -> None:
        table, low = np.empty(_TABLE, factors.dtype), simd.aligned_empty(2 * _TABLE, states.dtype)
        _tiles(factors, states, parts, start, stop, table, low, stream)

    tiles = len(out) << max(0, factors.shape[1] - TILE_QUBITS)
    threads.spans(fill, tiles, tiles if threads.count == 1 else _TILES_PER_TASK)


@kernel
def _tiles(
    factors: Any, states: Any, parts: int, start: int, stop: int, scratch: Any, low_scratch: Any, stream: bool
) -> None:
    n = factors.shape[1]
    tile_qubits = min(n, TILE_QUBITS)
    # Three qubits fill a vector of any type.
    low_qubits = min(n, max(3, (tile_qubits + 1) // 2))
    run, table, low = parts << low_qubits, simd.start_of(scratch), simd.start_of(low_scratch)
    for tile in range(start, stop):
        row = simd.advance(simd.start_of(factors), (tile >> n - tile_qubits) * 2 * n)
        state = simd.advance(simd.start_of(states), tile * parts << tile_qubits)
        table[0] = 1
        for k in range(tile_qubits, n):
            table[0] *= row[2 * k + (tile >> k - tile_qubits & 1)]
        _double(table, row, 0, low_qubits)
        target = state if n == low_qubits else low
        for i in range(1 << low_qubits):
            target[i * parts + parts - 1] = table[i].imag
            target[i * parts] = table[i].real
        if n == low_qubits:
            continue
        table[0] = 1
        _double(table, row, low_qubits, tile_qubits)
        for high in range(1 << tile_qubits - low_qubits):
            factor, i = simd.repeat(low, table[high]), 0
            while i < run:
                values = simd.load(low, i)
                values = (
                    simd.complex_product(values, factor) if isinstance(table[0], complex) else values * factor
                )
                simd.emit(state, high * run + i, values, stream)
                i += simd.lanes(low)
    simd.fence()


@step
def _double(table: Any, factors: Any, first: int, last: int) -> None:
    """Extend table[0] to its Kronecker product with the states of the qubits in range(first, last)."""
    for k in range(first, last):
        size, zero, one = 1 << k - first, factors[2 * k], factors[2 * k + 1]
        for i in range(size):
            value = table[i]
            table[i], table[size + i] = value * zero, value * one
