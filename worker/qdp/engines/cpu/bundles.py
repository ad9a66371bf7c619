"""Matrix product states with small bonds, laid out so that each lane of a vector is a row.

A bundle is `LANES` rows. It holds the sites' tensors one after the other, each as (value, key, left bond, right
bond). An entry is a vector of real parts and then a vector of imaginary parts.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.engines.cpu.compiler import kernel, step
from qdp.engines.cpu.simd import advance, aligned_empty, fma, start_of, store
from qdp.engines.cpu.wide import WIDE_BYTES, load, splat

LANES = WIDE_BYTES // 8
#: The number of float64 values in an entry.
ENTRY = 2 * LANES


def site_starts(bonds: NDArray[np.int64], keys: int) -> NDArray[np.int64]:
    """The entry at which each site starts, followed by the entry at which the last site ends."""
    starts: NDArray[np.int64] = np.r_[0, np.cumsum(2 * keys * bonds[:-1] * bonds[1:])]
    return starts


def empty(rows: int, bonds: NDArray[np.int64], keys: int) -> NDArray[np.float64]:
    """Uninitialised bundles for `rows` rows, with the shape (bundles, entries, 2, lanes)."""
    count, entries = -(-rows // LANES), int(site_starts(bonds, keys)[-1])
    return aligned_empty(count * entries * ENTRY, np.float64).reshape(count, entries, 2, LANES)


@kernel
def write(keys: int, bonds: Any, starts: Any, factors: Any, terms: Any, cos: Any, sin: Any, out: Any) -> None:
    """Fill bundles from the fields of a `Sites`. `cos` and `sin` are (angles, rows), with a row for every lane."""
    place = start_of(out)
    zero, one = splat(place, 0.0), splat(place, 1.0)
    for bundle in range(len(out)):
        for site in range(len(bonds) - 1):
            entries = keys * bonds[site] * bonds[site + 1]
            for entry in range(entries):
                low, high = (one, zero), (zero, zero)
                for k in range(starts[site], starts[site + 1]):
                    angle, product = factors[k, 0], entry >> factors[k, 2] & 1
                    if product != entry >> factors[k, 3] & 1:
                        low = high = zero, zero
                        break
                    c = s = zero
                    if angle >= 0:
                        at = angle * cos.shape[1] + bundle * LANES
                        c, s = load(start_of(cos), at), load(start_of(sin), at)
                    matrix = advance(start_of(terms), 12 * (2 * factors[k, 1] + product))
                    low, high = (
                        _row_times(place, matrix, c, s, low, high),
                        _row_times(place, advance(matrix, 2), c, s, low, high),
                    )
                put(place, entry, low)
                put(place, entries + entry, high)
            place = advance(place, 2 * entries * ENTRY)


@step
def _row_times(like: Any, row: Any, cos: Any, sin: Any, low: Any, high: Any) -> Any:
    """One row of a factor's matrix times the amplitudes of a qubit."""
    first = times(_element(like, row, cos, sin), low)
    return plus_product(first, _element(like, advance(row, 1), cos, sin), high)


@step
def _element(like: Any, terms: Any, cos: Any, sin: Any) -> Any:
    fixed, with_cos, with_sin = terms[0], terms[4], terms[8]
    real = fma(sin, splat(like, with_sin.real), fma(cos, splat(like, with_cos.real), splat(like, fixed.real)))
    imag = fma(sin, splat(like, with_sin.imag), fma(cos, splat(like, with_cos.imag), splat(like, fixed.imag)))
    return real, imag


@step
def get(entries: Any, index: int) -> Any:
    return load(entries, index * ENTRY), load(entries, index * ENTRY + LANES)


@step
def put(entries: Any, index: int, value: Any) -> None:
    store(entries, index * ENTRY, value[0])
    store(entries, index * ENTRY + LANES, value[1])


@step
def times(a: Any, b: Any) -> Any:
    return fma(-a[1], b[1], a[0] * b[0]), fma(a[1], b[0], a[0] * b[1])


@step
def plus_product(total: Any, a: Any, b: Any) -> Any:
    return fma(-a[1], b[1], fma(a[0], b[0], total[0])), fma(a[1], b[0], fma(a[0], b[1], total[1]))
