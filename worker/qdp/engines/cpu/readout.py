"""Reduces states to expectations or probabilities, while they are still in the cache.

As in the circuit kernel, a tile has its real and imaginary parts apart. Its lanes are different rows if the states
are small, and otherwise it is a piece of one state. Sums within a tile have the precision of the states, and have a
few hundred terms at most. Sums across tiles are float64.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.circuits import readout as at
from qdp.circuits.readout import Readout
from qdp.engines.cpu import blocks
from qdp.engines.cpu.compiler import kernel, step
from qdp.engines.cpu.simd import advance, aligned_empty, as_reals, fma, start_of, store
from qdp.engines.cpu.threads import Threads
from qdp.engines.cpu.wide import WIDE_BYTES, apart, lane_sum, load, splat, transpose, where, width

#: Up to this many qubits the lanes are rows.
_ROWS_QUBITS = 8
#: A piece has 2^7 vectors of amplitudes, so that two pieces and their probabilities fit the first cache.
_PIECE_BITS = 7
#: From this many qubits, threads share a state. It is cut into the same parts whatever their number.
SHARED_QUBITS, _PARTS = 21, 32
#: The vectors of a tile or two pieces, and of the probabilities. Two more after them hold a term for each row.
_SCRATCH_VECTORS = 3 << _ROWS_QUBITS


class Reader:
    """Reads the states in one buffer, which its owner fills again and again."""

    def __init__(self, readout: Readout, states: NDArray[Any], threads: Threads) -> None:
        self._readout, self._states, self._threads = readout, as_reals(states), threads
        qubits, self._lanes = states.shape[1].bit_length() - 1, WIDE_BYTES // self._states.itemsize
        self._lane_bits = 0 if qubits <= _ROWS_QUBITS else self._lanes.bit_length() - 1
        self._piece_bits = min(qubits, self._lane_bits + _PIECE_BITS) if self._lane_bits else qubits
        self._pieces = 1 << qubits - self._piece_bits
        self._part = self._pieces // _PARTS if qubits >= SHARED_QUBITS else self._pieces
        self._terms = readout.sums.terms.astype(np.int64)
        if readout.marginal:
            self._places = (
                _outcomes(readout, 0, self._piece_bits),
                _outcomes(readout, self._piece_bits, qubits),
            )

    def write(self, out: NDArray[Any]) -> None:
        """out = the values of the first states."""
        states = self._states[: len(out)]

        def part(start: int, stop: int) -> NDArray[np.float64]:
            sums = np.zeros((len(out), 2 * len(self._terms)))
            if self._readout.marginal:
                _add_outcomes(states, *self._places, start, stop, sums)
            else:
                scratch = aligned_empty((_SCRATCH_VECTORS + 2) * self._lanes, states.dtype)
                _add_terms(states, self._terms, scratch, self._lane_bits, self._piece_bits, start, stop, sums)
            return sums

        # Every part has sums of its own, which for many outcomes would be more work than the state.
        is_long = self._readout.width > 1 << 16
        sums, *others = self._threads.spans(part, self._pieces, self._pieces if is_long else self._part)
        for more in others:
            sums += more
        _pick(sums, self._readout.sums.picks, self._readout.sums.factors, out)


def _outcomes(readout: Readout, low: int, high: int) -> NDArray[np.int64]:
    """For each value of the qubits from `low` up to `high`, the bits that it gives to an outcome."""
    indices = np.arange(1 << high - low) << low
    outcomes = np.zeros_like(indices)
    for bit, qubit in enumerate(readout.marginal):
        outcomes |= (indices >> qubit & 1) << bit
    return outcomes


@kernel
def _pick(sums: Any, picks: Any, factors: Any, out: Any) -> None:
    for row in range(len(out)):
        given, values, scale = start_of(sums[row]), start_of(out[row]), 1 / sums[row, 0]
        for column in range(len(picks)):
            values[column] = min(1.0, max(-1.0, given[picks[column]] * factors[column] * scale)) + 0.0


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
def _add_terms(
    states: Any,
    terms: Any,
    scratch: Any,
    lane_bits: int,
    piece_bits: int,
    first_piece: int,
    end_piece: int,
    sums: Any,
) -> None:
    """Add what some pieces of each state give to each term."""
    tile, (rows, reals), size = start_of(scratch), states.shape, 1 << piece_bits
    w, vectors, lane_mask = width(tile), size >> lane_bits, (1 << lane_bits) - 1
    second, spectrum = advance(tile, w * (2 << _PIECE_BITS)), advance(tile, w * (2 << _ROWS_QUBITS))
    for first in range(0, rows, 1 if lane_bits else w):
        state, totals = (
            advance(start_of(states), first * reals),
            advance(start_of(sums), first * sums.shape[1]),
        )
        count = min(w, rows - first)
        for piece in range(first_piece, end_piece):
            corner, held = piece * size, 0
            if lane_bits:
                _gather_piece(tile, advance(state, 2 * corner), vectors)
            else:
                _gather_rows(tile, state, count, reals)
            _spectrum(tile, spectrum, vectors)
            for k in range(len(terms)):
                flip, signs, fixed = terms[k, at.FLIP], terms[k, at.SIGNS], terms[k, at.FIXED]
                if corner & fixed:
                    continue
                far = flip & -size
                if far != held:
                    _gather_piece(second, advance(state, 2 * (corner ^ far)), vectors)
                    held = far
                odd = signs >> lane_bits & vectors - 1
                if flip:
                    free, moved = vectors - 1 & ~(fixed >> lane_bits), flip >> lane_bits & vectors - 1
                    real, imaginary = _cross(
                        tile, second if far else tile, free, moved, odd, flip & lane_mask
                    )
                else:
                    real, imaginary = load(spectrum, odd * w), splat(tile, 0.0)
                if lane_bits:
                    weights = _lane_weights(tile, _sign(corner & signs), signs & lane_mask, fixed & lane_mask)
                    totals[2 * k] += lane_sum(real * weights)
                    totals[2 * k + 1] += lane_sum(imaginary * weights)
                else:
                    lanes = advance(tile, w * _SCRATCH_VECTORS)
                    blocks.write(lanes, 0, (real, imaginary))
                    for row in range(count):
                        totals[row * sums.shape[1] + 2 * k] = lanes[row]
                        totals[row * sums.shape[1] + 2 * k + 1] = lanes[w + row]


@step
def _gather_piece(tile: Any, state: Any, vectors: int) -> None:
    w = width(tile)
    for k in range(0, 2 * w * vectors, 2 * w):
        blocks.write(tile, k, apart(load(state, k), load(state, k + w)))


@step
def _gather_rows(tile: Any, states: Any, count: int, reals: int) -> None:
    """From `count` rows to rows in lanes. The other lanes repeat the last row."""
    w = width(tile)
    for k in range(0, reals, w):
        for lane in range(w):
            row = advance(states, min(lane, count - 1) * reals)
            if reals >= w:
                store(tile, (k + lane) * w, load(row, k))
            for part in range(reals if reals < w else 0):
                tile[lane * w + part] = row[part]
        transpose(advance(tile, k * w))


@step
def _spectrum(tile: Any, spectrum: Any, vectors: int) -> None:
    """The Hadamard transform of the vectors of probabilities, which holds the sum for every string of Zs."""
    w = width(tile)
    for k in range(0, w * vectors, 2 * w):
        x, y = blocks.read(tile, 2 * k), blocks.read(tile, 2 * k + 2 * w)
        p, q = fma(x[0], x[0], x[1] * x[1]), fma(y[0], y[0], y[1] * y[1])
        blocks.write(spectrum, k, (p + q, p - q))
    gap, end = 2 * w, w * vectors
    while 4 * gap <= end:
        free, k = end - w & ~(3 * gap), 0
        while True:
            a, b = load(spectrum, k), load(spectrum, k + gap)
            c, d = load(spectrum, k + 2 * gap), load(spectrum, k + 3 * gap)
            a, b, c, d = a + b, a - b, c + d, c - d
            store(spectrum, k, a + c)
            store(spectrum, k + gap, b + d)
            store(spectrum, k + 2 * gap, a - c)
            store(spectrum, k + 3 * gap, b - d)
            k = (k - free) & free
            if not k:
                break
        gap *= 4
    for k in range(0, end - gap, w):
        a, b = load(spectrum, k), load(spectrum, k + gap)
        store(spectrum, k, a + b)
        store(spectrum, k + gap, a - b)


@step
def _cross(here: Any, there: Any, free: int, moved: int, odd: int, near: int) -> Any:
    """A term's sum over the vectors whose numbers are made of the bits `free`, lane by lane.

    `moved` and `odd` are its flips and signs among those numbers, and `near` its flips among the lanes.
    """
    scale, zero = 2 * width(here), splat(here, 0.0)
    # Two vectors are taken at a time, so that no multiplication waits for the last. If there is one, it counts twice.
    even = (free & ~odd) * scale
    twin, odd, moved = even & -even, (free & odd) * scale, moved * scale
    even, real, imaginary, key = even ^ twin, zero, zero, 0
    while True:
        a = b = (zero, zero, zero, zero)
        k = 0
        while near:
            a = _add_product(
                a,
                blocks.read(here, key | k),
                blocks.flipped_parts(blocks.read(there, (key | k) ^ moved), near),
            )
            y = blocks.flipped_parts(blocks.read(there, (key | k | twin) ^ moved), near)
            b = _add_product(b, blocks.read(here, key | k | twin), y)
            k = (k - even) & even
            if not k:
                break
        while not near:
            a = _add_product(a, blocks.read(here, key | k), blocks.read(there, (key | k) ^ moved))
            b = _add_product(
                b, blocks.read(here, key | k | twin), blocks.read(there, (key | k | twin) ^ moved)
            )
            k = (k - even) & even
            if not k:
                break
        weight = splat(here, _sign(key) * (1.0 if twin else 0.5))
        real = fma(weight, (a[0] + a[1]) + (b[0] + b[1]), real)
        imaginary = fma(weight, (a[2] - a[3]) + (b[2] - b[3]), imaginary)
        key = (key - odd) & odd
        if not key:
            return real, imaginary


@step
def _add_product(sums: Any, x: Any, y: Any) -> Any:
    """The four real products of conj(y) * x, each added to a sum of its own."""
    return (
        fma(y[0], x[0], sums[0]),
        fma(y[1], x[1], sums[1]),
        fma(y[0], x[1], sums[2]),
        fma(y[1], x[0], sums[3]),
    )


@step
def _lane_weights(like: Any, sign: float, signs: int, fixed: int) -> Any:
    weights = where(fixed, 0, splat(like, sign), splat(like, 0.0))
    while signs:
        weights, signs = where(signs & -signs, 0, weights, -weights), signs & signs - 1
    return weights


@step
def _sign(bits: int) -> float:
    sign = 1.0
    while bits:
        sign, bits = -sign, bits & bits - 1
    return sign
