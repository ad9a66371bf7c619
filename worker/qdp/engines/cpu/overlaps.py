"""The fidelities of matrix product states that lie in bundles. One row meets a whole bundle at a time.

A pair's environment is its overlap over the sites so far, as (key, left state's bond, right state's bond). The parts
of a state on either side of a bond have norms of about 1 at most. So an environment never overflows, and is never
much smaller than the final overlap, which is 1e-150 for a fidelity of 1e-300. Nothing needs rescaling.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.engines.cpu.bundles import ENTRY, LANES, get, plus_product, put, times
from qdp.engines.cpu.compiler import kernel, step
from qdp.engines.cpu.llvm import Definition, define, gathered
from qdp.engines.cpu.simd import advance, aligned_empty, fma, start_of, store
from qdp.engines.cpu.wide import load, splat

#: Every so many sites, an environment's numbers below `NEGLIGIBLE` become zero. They could change no fidelity that
#: float64 holds, and would soon be subnormal, which makes arithmetic many times slower.
FLUSH_SITES, NEGLIGIBLE = 8, 1e-175
#: Overlaps are multiplied by `_SCALE` before they are squared. `_LEAST_SCALED` is the smallest fidelity that
#: is not subnormal, at that scale.
_SCALE, _LEAST_SCALED = 2.0**100, 2.0 ** (200 - 1022)
#: The environments of a tile of pairs take about this many bytes, so that they stay in the first-level cache.
_TILE_BYTES = 32 << 10


def fidelities(
    left: NDArray[np.float64],
    left_bonds: NDArray[np.int64],
    right: NDArray[np.float64],
    right_bonds: NDArray[np.int64],
    keys: int,
) -> NDArray[np.float64]:
    """The fidelity of every lane of the bundles `left` with every lane of the bundles `right`.

    If `left is right`, the values below the diagonal may be left as 0.
    """
    room = keys * int((left_bonds * right_bonds).max()) * ENTRY
    side = max(1, int((_TILE_BYTES / (8 * room * LANES)) ** 0.5))
    environments = aligned_empty(side * side * LANES * room, np.float64).reshape(-1, room)
    halves = aligned_empty(2 * keys * int((left_bonds[1:] * right_bonds[:-1]).max()) * ENTRY, np.float64)
    out = np.zeros((len(left) * LANES, len(right) * LANES))
    _fidelities(left, left_bonds, right, right_bonds, keys, left is right, side, environments, halves, out)
    return out


@define
def _flushed(vector: Any, least: Any) -> Definition:
    """`vector` with zero in each lane whose magnitude is below `least`."""

    def instructions(builder: Any, v: Any, limit: Any) -> Any:
        limits = gathered(builder, [limit] * vector.count)
        below, above = (
            builder.fcmp_ordered("<", v, limits),
            builder.fcmp_ordered(">", v, builder.fneg(limits)),
        )
        return builder.select(builder.and_(below, above), v.type(None), v)

    return vector, instructions


@kernel
def _fidelities(
    left: Any,
    left_bonds: Any,
    right: Any,
    right_bonds: Any,
    keys: int,
    is_same: bool,
    side: int,
    environments: Any,
    halves: Any,
    out: Any,
) -> None:
    """Write the fidelities into `out`, a tile of `side` by `side` bundles at a time.

    All the pairs of a tile go along the chain together, so that each tensor is fetched once.
    """
    left_size, right_size, room = left.shape[1] * ENTRY, right.shape[1] * ENTRY, environments.shape[1]
    first, half = start_of(environments), start_of(halves)
    for top in range(0, len(left), side):
        for start in range(top if is_same else 0, len(right), side):
            rows, bundles = min(side, len(left) - top) * LANES, min(side, len(right) - start)
            a, b = advance(start_of(left), top * left_size), advance(start_of(right), start * right_size)
            tile = rows, bundles, left_size, right_size, first, room, half
            _begin(first, rows * bundles, room, keys)
            for site in range(len(left_bonds) - 1):
                sizes = left_bonds[site], left_bonds[site + 1], right_bonds[site], right_bonds[site + 1]
                _cross_site(tile, a, b, keys, sizes)
                a = advance(a, 2 * keys * sizes[0] * sizes[1] * ENTRY)
                b = advance(b, 2 * keys * sizes[2] * sizes[3] * ENTRY)
                if site % FLUSH_SITES == FLUSH_SITES - 1:
                    _flush(first, rows * bundles, room, keys * sizes[1] * sizes[3])
            for bundle in range(bundles):
                for row in range(rows):
                    place = (top * LANES + row) * out.shape[1] + (start + bundle) * LANES
                    store(start_of(out), place, _closed(advance(first, (bundle * rows + row) * room), keys))


@step
def _begin(environments: Any, count: int, room: int, keys: int) -> None:
    zero, one = splat(environments, 0.0), splat(environments, 1.0)
    for k in range(count):
        put(advance(environments, k * room), keys - 1, (zero, zero))
        put(advance(environments, k * room), 0, (one, zero))


@step
def _flush(environments: Any, count: int, room: int, entries: int) -> None:
    for k in range(count):
        for vector in range(2 * entries):
            place = k * room + vector * LANES
            store(environments, place, _flushed(load(environments, place), NEGLIGIBLE))


@step
def _closed(environment: Any, keys: int) -> Any:
    real, imag = get(environment, 0)
    if keys == 2:
        other = get(environment, 1)
        real, imag = real + other[0], imag + other[1]
    # Scaled up while they are squared, since the smaller part's square may be subnormal even if the sum is not.
    scale = splat(environment, _SCALE)
    real, imag = _flushed(real, NEGLIGIBLE) * scale, _flushed(imag, NEGLIGIBLE) * scale
    return _flushed(fma(imag, imag, real * real), _LEAST_SCALED) * splat(environment, _SCALE**-2)


@step
def _cross_site(tile: Any, a: Any, b: Any, keys: int, sizes: Any) -> None:
    """Take a tile's environments across one site.

    The commonest bond sizes are passed as constants, so that the compiler unrolls their loops.
    """
    size = sizes[0] if sizes[0] == sizes[1] == sizes[2] == sizes[3] else 0
    if size == 1 and keys == 1:
        _cross_tile(tile, a, b, np.int64(1), _four(1), np.bool_(True))
    elif size == 1:
        _cross_tile(tile, a, b, np.int64(2), _four(1), np.bool_(True))
    elif size == 2 and keys == 1:
        _cross_tile(tile, a, b, np.int64(1), _four(2), np.bool_(False))
    elif size == 2:
        _cross_tile(tile, a, b, np.int64(2), _four(2), np.bool_(False))
    elif size == 4:
        _cross_tile(tile, a, b, keys, _four(4), np.bool_(False))
    else:
        _cross_tile(tile, a, b, keys, sizes, np.bool_(False))


@step
def _four(size: int) -> Any:
    return np.int64(size), np.int64(size), np.int64(size), np.int64(size)


@step
def _cross_tile(tile: Any, a: Any, b: Any, keys: Any, sizes: Any, has_no_bonds: Any) -> None:
    rows, bundles, left_size, right_size, environment, room, half = tile
    for bundle in range(bundles):
        ket = advance(b, bundle * right_size)
        for own in range(rows // LANES):
            for lane in range(LANES):
                bra = advance(a, own * left_size + lane)
                if has_no_bonds:
                    _cross_numbers(environment, bra, ket, keys)
                else:
                    _cross_matrices(environment, bra, ket, keys, sizes, half)
                environment = advance(environment, room)


@step
def _cross_numbers(environment: Any, bra: Any, ket: Any, keys: int) -> None:
    """Take an environment across a site whose bonds are all 1.

    With one key, this is the closed form for product states: multiply by the overlap of the two qubits.
    """
    first = get(environment, 0)
    if keys == 1:
        overlap = plus_product(times(_conjugate(bra, 0), get(ket, 0)), _conjugate(bra, 1), get(ket, 1))
        put(environment, 0, times(first, overlap))
        return
    second = get(environment, 1)
    for value in range(2):
        total = times(first, times(_conjugate(bra, 2 * value), get(ket, 2 * value)))
        other = times(_conjugate(bra, 2 * value + 1), get(ket, 2 * value + 1))
        put(environment, value, plus_product(total, second, other))


@step
def _cross_matrices(environment: Any, bra: Any, ket: Any, keys: int, sizes: Any, half: Any) -> None:
    """Take an environment across a site with bonds of any size.

    With two keys, each value of this qubit gives the environment of that key. With one key, the two are
    added.
    """
    bra_in, bra_out, ket_in, ket_out = sizes
    for part in range(2 * keys):
        own = advance(environment, (part & keys - 1) * bra_in * ket_in * ENTRY)
        tensor = advance(bra, part * bra_in * bra_out * ENTRY)
        made = advance(half, part * ket_in * bra_out * ENTRY)
        _multiply(own, tensor, made, bra_in, ket_in, bra_out, np.bool_(True))
    for key in range(keys):
        own = advance(half, 2 * key * ket_in * bra_out * ENTRY)
        tensor = advance(ket, 2 * key * ket_in * ket_out * ENTRY)
        made = advance(environment, key * bra_out * ket_out * ENTRY)
        _multiply(own, tensor, made, 2 * ket_in, bra_out, ket_out, np.bool_(False))


@step
def _multiply(p: Any, q: Any, out: Any, depth: int, height: int, width: int, is_bra: Any) -> None:
    """Write transpose(p) @ q into `out`, two rows by two columns at a time.

    An odd last row or column is computed twice. With `is_bra`, `q` is one row's tensor, which is conjugated.
    """
    zero = splat(out, 0.0), splat(out, 0.0)
    for down in range((height + 1) >> 1):
        for across in range((width + 1) >> 1):
            i, j = 2 * down, 2 * across
            k, m = min(i + 1, height - 1), min(j + 1, width - 1)
            ij = im = kj = km = zero
            for t in range(depth):
                upper, lower = get(p, t * height + i), get(p, t * height + k)
                factor = _conjugate(q, t * width + j) if is_bra else get(q, t * width + j)
                ij, kj = plus_product(ij, upper, factor), plus_product(kj, lower, factor)
                factor = _conjugate(q, t * width + m) if is_bra else get(q, t * width + m)
                im, km = plus_product(im, upper, factor), plus_product(km, lower, factor)
            put(out, i * width + j, ij)
            put(out, i * width + m, im)
            put(out, k * width + j, kj)
            put(out, k * width + m, km)


@step
def _conjugate(lane: Any, index: int) -> Any:
    """The conjugate of one row's entry, repeated in every lane."""
    return splat(lane, lane[index * ENTRY]), -splat(lane, lane[index * ENTRY + LANES])
