"""The sums that Pauli strings are made of, over a state in the cache. `circuits/readout.py` defines the terms.

As in the circuit kernel, the real and imaginary parts lie apart, and a vector's lanes are either rows or the low
qubits of one row. A large state is taken a piece at a time. Sums within a piece have the precision of the state and a
few hundred terms at most, and sums across pieces are float64.
"""

from typing import Any

from qdp.circuits import readout as at
from qdp.engines.cpu import blocks
from qdp.engines.cpu.compiler import step
from qdp.engines.cpu.simd import advance, fma, store
from qdp.engines.cpu.wide import apart, lane_sum, load, ones, splat, where, width

#: A piece has this many vectors of amplitudes, so that two pieces and their probabilities fit the first-level
#: cache.
PIECE_VECTORS = 128
#: The vectors of scratch memory that `add_pieces` and `of_rows` need. `of_rows` takes states of up to 10 qubits.
SCRATCH_VECTORS = 1024 + 2


@step
def add_pieces(
    state: Any, is_apart: bool, size: int, start: int, stop: int, terms: Any, scratch: Any, sums: Any
) -> None:
    """Add to `sums` what the amplitudes from `start` up to `stop` give to each term, in pieces of `size`."""
    w, vectors = width(scratch), size // width(scratch)
    first, second, spectrum = scratch, advance(scratch, 2 * size), advance(scratch, 4 * size)
    weight = _most_signs(terms, size - w)
    for corner in range(start, stop, size):
        here = there = _piece(state, corner, is_apart, first, size)
        _spectrum(here, spectrum, vectors, weight)
        held = 0
        for k in range(len(terms)):
            flip, signs, fixed = terms[k, at.FLIP], terms[k, at.SIGNS], terms[k, at.FIXED]
            if corner & fixed:
                continue
            if flip & -size != held:
                held = flip & -size
                there = _piece(state, corner ^ held, is_apart, second, size)
            odd, weights = (
                signs & size - w,
                _lane_weights(here, _sign(corner & signs), signs & w - 1, fixed & w - 1),
            )
            if flip:
                free, moved = size - w & ~fixed, flip & size - w
                real, imaginary = _cross(here, there, 2 * free, 2 * moved, 2 * odd, flip & w - 1)
                sums[2 * k + 1] += lane_sum(imaginary * weights)
            else:
                real = load(spectrum, odd)
            sums[2 * k] += lane_sum(real * weights)


@step
def of_rows(tile: Any, size: int, count: int, terms: Any, scratch: Any, sums: Any) -> None:
    """Fill `sums`, which is (count, 2 * terms), for the states of `size` amplitudes in the first `count` lanes."""
    w = width(tile)
    spectrum = advance(scratch, 2 * w)
    _spectrum(tile, spectrum, size, _most_signs(terms, size - 1))
    for k in range(len(terms)):
        flip, signs, free = terms[k, at.FLIP], terms[k, at.SIGNS], size - 1 & ~terms[k, at.FIXED]
        if flip:
            blocks.write(scratch, 0, _cross(tile, tile, 2 * w * free, 2 * w * flip, 2 * w * signs, 0))
        else:
            blocks.write(scratch, 0, (load(spectrum, signs * w), splat(tile, 0.0)))
        for row in range(count):
            place = 2 * (row * len(terms) + k)
            sums[place], sums[place + 1] = scratch[row], scratch[w + row]


@step
def pick(sums: Any, picks: Any, factors: Any, values: Any) -> None:
    """Write one row's values, from the sums of its terms. Adding 0 turns -0.0 into 0.0."""
    scale = 1 / sums[0]
    for column in range(len(picks)):
        values[column] = min(1.0, max(-1.0, sums[picks[column]] * factors[column] * scale)) + 0.0


@step
def _piece(state: Any, corner: int, is_apart: bool, spare: Any, size: int) -> Any:
    """A pointer to `size` amplitudes from `corner` on, with their real and imaginary parts apart.

    It points into the state if the parts are apart there already. Otherwise the amplitudes are copied to
    `spare`.
    """
    state, w = advance(state, 2 * corner), width(state)
    if is_apart:
        return state
    for k in range(0, 2 * size, 2 * w):
        blocks.write(spare, k, apart(load(state, k), load(state, k + w)))
    return spare


@step
def _most_signs(terms: Any, mask: int) -> int:
    """The most Zs that any string of only Zs has on the qubits in `mask`."""
    most = 0
    for k in range(len(terms)):
        if not terms[k, at.FLIP]:
            most = max(most, ones(terms[k, at.SIGNS] & mask))
    return most


@step
def _spectrum(tile: Any, spectrum: Any, vectors: int, weight: int) -> None:
    """Write the Hadamard transform of the tile's probabilities, which holds the sum for each string of Zs.

    The transform is across vectors, not lanes. It is right only at the indices that have at most `weight`
    bits set.
    """
    w = width(tile)
    gap, end = w, w * vectors
    if ones(vectors - 1) % 2:
        for k in range(0, end, 2 * w):
            p, q = _probability(tile, k), _probability(tile, k + w)
            blocks.write(spectrum, k, (p + q, p - q))
        gap *= 2
    else:
        for k in range(0, end, 4 * w):
            a, b = _probability(tile, k), _probability(tile, k + w)
            _store_four(spectrum, k, w, a, b, _probability(tile, k + 2 * w), _probability(tile, k + 3 * w))
        gap *= 4
    while gap < end:
        for low in range(0, gap, w):
            k = low if ones(low) <= weight else end
            while k < end:
                a, b = load(spectrum, k), load(spectrum, k + gap)
                _store_four(spectrum, k, gap, a, b, load(spectrum, k + 2 * gap), load(spectrum, k + 3 * gap))
                k += 4 * gap
        gap *= 4


@step
def _probability(tile: Any, index: int) -> Any:
    real, imaginary = blocks.read(tile, 2 * index)
    return fma(real, real, imaginary * imaginary)


@step
def _store_four(spectrum: Any, k: int, gap: int, a: Any, b: Any, c: Any, d: Any) -> None:
    a, b, c, d = a + b, a - b, c + d, c - d
    store(spectrum, k, a + c)
    store(spectrum, k + gap, b + d)
    store(spectrum, k + 2 * gap, a - c)
    store(spectrum, k + 3 * gap, b - d)


@step
def _cross(here: Any, there: Any, free: int, moved: int, odd: int, near: int) -> Any:
    """A term's sum, lane by lane, over the vectors at every offset that is made of the bits `free`.

    `moved` and `odd` are its flips and signs among those offsets, and `near` its flips among the lanes.
    """
    zero = splat(here, 0.0)
    # Two vectors are taken at a time, so that no multiplication waits for the one before. If there is only
    # one vector, it is taken twice at half the weight.
    even = free & ~odd
    twin, odd = even & -even, free & odd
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
    """Add each of the four real products in conj(y) * x to a sum of its own."""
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
    return -1.0 if ones(bits) & 1 else 1.0
