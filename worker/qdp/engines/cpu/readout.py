"""Reduces finished states to expectations or probabilities, where the circuit kernel does not do so itself."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.readout import Readout
from qdp.engines.cpu import paulis
from qdp.engines.cpu.compiler import kernel, step
from qdp.engines.cpu.simd import advance, aligned_empty, as_reals, start_of, store
from qdp.engines.cpu.wide import WIDE_BYTES, load, transpose, width
from qdp.engines.threads import Threads

#: Up to this many amplitudes, a vector's lanes are rows.
_ROWS_SIZE = 256
#: From this many qubits, threads share a state. It is cut into the same parts however many threads there are.
SHARED_QUBITS, _PARTS = 21, 32


class Reader:
    """Reads the states in one buffer, which its owner fills again and again."""

    def __init__(self, readout: Readout, states: NDArray[Any], threads: Threads) -> None:
        self._readout, self._states, self._threads = readout, as_reals(states), threads
        self._size, self._lanes = states.shape[1], WIDE_BYTES // self._states.itemsize
        self._piece = min(self._size, self._lanes * paulis.PIECE_VECTORS)
        # Every part has sums of its own, which for very many outcomes would be more work than the state.
        is_shared = self._size >= 1 << SHARED_QUBITS and readout.width <= 1 << 16
        self._part = self._size // _PARTS if is_shared else self._size
        if readout.marginal:
            corners = np.arange(0, self._size, self._piece)
            self._places = _outcomes(readout, np.arange(self._piece)), _outcomes(readout, corners)

    def write(self, out: NDArray[Any]) -> None:
        """Write the values of the buffer's first `len(out)` states into `out`."""
        states, (terms, picks, factors) = self._states[: len(out)], self._readout.sums

        def part(start: int, stop: int) -> NDArray[np.float64]:
            sums = np.zeros((len(out), 2 * len(terms)))
            if self._readout.marginal:
                _add_outcomes(states, *self._places, start // self._piece, stop // self._piece, sums)
            else:
                scratch = aligned_empty((paulis.SCRATCH_VECTORS + 2 * _ROWS_SIZE) * self._lanes, states.dtype)
                _add_terms(states, terms, scratch, self._piece, start, stop, sums)
            return sums

        sums, *others = self._threads.spans(part, self._size, self._part)
        for more in others:
            sums += more
        _pick(sums, picks, factors, out)


def _outcomes(readout: Readout, indices: NDArray[np.int64]) -> NDArray[np.int64]:
    """The outcome of the marginal to which the amplitude at each of `indices` contributes."""
    outcomes = np.zeros_like(indices)
    for bit, qubit in enumerate(readout.marginal):
        outcomes |= (indices >> qubit & 1) << bit
    return outcomes


@kernel
def _pick(sums: Any, picks: Any, factors: Any, out: Any) -> None:
    for row in range(len(out)):
        paulis.pick(start_of(sums[row]), picks, factors, start_of(out[row]))


@kernel
def _add_outcomes(states: Any, low: Any, high: Any, first_piece: int, end_piece: int, sums: Any) -> None:
    for row in range(len(states)):
        outcomes = advance(start_of(sums[row]), 2)
        for piece in range(first_piece, end_piece):
            state = advance(start_of(states[row]), 2 * piece * len(low))
            for k in range(len(low)):
                real, imaginary = np.float64(state[2 * k]), np.float64(state[2 * k + 1])
                outcomes[2 * (high[piece] | low[k])] += real * real + imaginary * imaginary
        for k in range(2, sums.shape[1], 2):
            sums[row, 0] += sums[row, k]


@kernel
def _add_terms(states: Any, terms: Any, scratch: Any, piece: int, start: int, stop: int, sums: Any) -> None:
    spare, (rows, reals) = start_of(scratch), states.shape
    if reals > 2 * _ROWS_SIZE:
        for row in range(rows):
            paulis.add_pieces(
                start_of(states[row]), False, piece, start, stop, terms, spare, start_of(sums[row])
            )
        return
    w = width(spare)
    tile = advance(spare, w * paulis.SCRATCH_VECTORS)
    for first in range(0, rows, w):
        count = min(w, rows - first)
        _gather_rows(tile, start_of(states[first]), count, reals)
        paulis.of_rows(tile, reals // 2, count, terms, spare, start_of(sums[first]))


@step
def _gather_rows(tile: Any, states: Any, count: int, reals: int) -> None:
    """Transpose `count` states into a tile whose lanes are rows. The spare lanes repeat the last row."""
    w = width(tile)
    for k in range(0, reals, w):
        for lane in range(w):
            row = advance(states, min(lane, count - 1) * reals)
            if reals >= w:
                store(tile, (k + lane) * w, load(row, k))
            for part in range(reals if reals < w else 0):
                tile[lane * w + part] = row[part]
        transpose(advance(tile, k * w))
