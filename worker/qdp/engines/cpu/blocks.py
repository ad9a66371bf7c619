"""Works out a circuit's coefficients, and applies its blocks to a tile in the cache.

A tile is a run of pairs of vectors, the real parts and the imaginary. The lanes of a vector are either different
rows, when `lane_bits` is 0, or the amplitudes of one row that differ in their `lane_bits` lowest qubits. An entry of
coefficients is four vectors whose lanes are always rows: the parts of `own`, then the parts of `other`.
"""

from typing import Any

from qdp.circuits import stages as at
from qdp.engines.cpu.compiler import step
from qdp.engines.cpu.simd import advance, fma, store
from qdp.engines.cpu.wide import flipped, load, load_as, splat, where, width


@step
def work_out(entries: Any, branch: Any, angles: Any, terms: Any, cos: Any, sin: Any, stride: int) -> None:
    """Multiply a branch's factors together, and write the product into the branch's two entries.

    In `cos` and `sin`, the values of successive angles lie `stride` apart.
    """
    a, b, c, d = _factor(branch[at.FIRST_FACTOR], angles, terms, cos, sin, stride)
    for factor in range(branch[at.FIRST_FACTOR] + 1, branch[at.END_FACTOR]):
        e, f, g, h = _factor(factor, angles, terms, cos, sin, stride)
        a, b, c, d = _dot(e, a, f, c), _dot(e, b, f, d), _dot(g, a, h, c), _dot(g, b, h, d)
    w = width(entries)
    first, second = 4 * w * branch[at.FIRST_ENTRY], 4 * w * branch[at.SECOND_ENTRY]
    write(entries, first, a)
    write(entries, first + 2 * w, b)
    write(entries, second, d)
    write(entries, second + 2 * w, c)


@step
def apply(tile: Any, size: int, outer: int, block: Any, entries: Any, lane_bits: int) -> None:
    """Apply a block to the tile of `size` amplitudes whose first has the local index `outer`."""
    flip, controls, wanted = block[at.FLIP], block[at.CONTROLS], block[at.WANTED]
    if (outer ^ wanted) & controls & -size:
        return
    across, scale = (size - 1) & -(1 << lane_bits), 2 * width(tile) >> lane_bits
    far, near = flip & across, flip & ~across
    # Of each pair of vectors, the one with the lowest far bit clear is visited.
    open_bits = across & ~(controls | far & -far)
    keys = (block[at.KEY_0] | block[at.KEY_1] | block[at.KEY_2]) & open_bits
    free, key = (open_bits & ~keys) * scale, 0
    while True:
        index = key | wanted & across
        here, there = advance(tile, index * scale), advance(tile, (index ^ far) * scale)
        a, b = _coefficients(entries, block, outer | index, lane_bits)
        if far:
            d, c = _coefficients(entries, block, outer | index ^ flip, lane_bits)
            _mix_vectors(here, there, free, near, a, b, c, d)
        else:
            _mix_lanes(here, free, near, a, b)
        key = (key - keys) & keys
        if not key:
            return


@step
def read(numbers: Any, index: int) -> Any:
    return load(numbers, index), load(numbers, index + width(numbers))


@step
def write(numbers: Any, index: int, z: Any) -> None:
    store(numbers, index, z[0])
    store(numbers, index + width(numbers), z[1])


@step
def _factor(factor: int, angles: Any, terms: Any, cos: Any, sin: Any, stride: int) -> Any:
    terms, c = advance(terms, 24 * factor), splat(terms, 0.0)
    s = c
    if angles[factor] >= 0:
        c, s = load_as(terms, cos, angles[factor] * stride), load_as(terms, sin, angles[factor] * stride)
    return _term(terms, 0, c, s), _term(terms, 2, c, s), _term(terms, 4, c, s), _term(terms, 6, c, s)


@step
def _term(t: Any, k: int, cos: Any, sin: Any) -> Any:
    real = fma(cos, splat(t, t[k + 8]), fma(sin, splat(t, t[k + 16]), splat(t, t[k])))
    return real, fma(cos, splat(t, t[k + 9]), fma(sin, splat(t, t[k + 17]), splat(t, t[k + 1])))


@step
def _coefficients(entries: Any, block: Any, index: int, lane_bits: int) -> Any:
    """The coefficients `own` and `other` for each lane of a vector.

    Lane k holds the amplitude whose local index is `index ^ k`.
    """
    w = width(entries)
    if not lane_bits:
        entry = 4 * w * _entry(block, index)
        return read(entries, entry), read(entries, entry + 2 * w)
    keys, key = (block[at.KEY_0] | block[at.KEY_1] | block[at.KEY_2]) & w - 1, 0
    mask, zero = keys | block[at.CONTROLS] & w - 1, splat(entries, 0.0)
    a, b, c, d = splat(entries, 1.0), zero, zero, zero
    while True:
        e, lanes = advance(entries, 4 * w * _entry(block, index ^ key)), key | block[at.WANTED] & w - 1
        a, b = where(mask, lanes, splat(e, e[0]), a), where(mask, lanes, splat(e, e[w]), b)
        c, d = where(mask, lanes, splat(e, e[2 * w]), c), where(mask, lanes, splat(e, e[3 * w]), d)
        key = (key - keys) & keys
        if not key:
            return (a, b), (c, d)


@step
def _entry(block: Any, index: int) -> Any:
    low, middle, high = index & block[at.KEY_0], index & block[at.KEY_1], index & block[at.KEY_2]
    return block[at.ENTRY] + (low != 0) + 2 * (middle != 0) + 4 * (high != 0)


@step
def _mix_vectors(here: Any, there: Any, free: int, near: int, a: Any, b: Any, c: Any, d: Any) -> None:
    """Replace each pair of vectors (x, y) by (a x + b y, c x + d y), at every offset made of the bits `free`."""
    k = 0
    while not near:
        x, y = read(here, k), read(there, k)
        write(here, k, _dot(a, x, b, y))
        write(there, k, _dot(c, x, d, y))
        k = (k - free) & free
        if not k:
            return
    while True:
        x, y = read(here, k), flipped_parts(read(there, k), near)
        write(here, k, _dot(a, x, b, y))
        write(there, k, flipped_parts(_dot(c, x, d, y), near))
        k = (k - free) & free
        if not k:
            return


@step
def _mix_lanes(here: Any, free: int, near: int, own: Any, other: Any) -> None:
    k = 0
    while near:
        x = read(here, k)
        write(here, k, _dot(own, x, other, flipped_parts(x, near)))
        k = (k - free) & free
        if not k:
            return
    negated = splat(here, 0.0) - own[1]
    while True:
        real, imaginary = read(here, k)
        write(here, k, (fma(own[0], real, negated * imaginary), fma(own[0], imaginary, own[1] * real)))
        k = (k - free) & free
        if not k:
            return


@step
def flipped_parts(z: Any, mask: int) -> Any:
    return flipped(z[0], mask), flipped(z[1], mask)


@step
def _dot(a: Any, x: Any, b: Any, y: Any) -> Any:
    """The complex a x + b y, in six multiplications instead of eight.

    The sums of the parts of a and of b are made only once, outside the caller's loop.
    """
    shared = fma(a[0], x[0] + x[1], b[0] * (y[0] + y[1]))
    real = fma(-(a[0] + a[1]), x[1], fma(-(b[0] + b[1]), y[1], shared))
    return real, fma(a[1] - a[0], x[0], fma(b[1] - b[0], y[0], shared))
