"""Draws shots from exact values. Every draw has a key of its own, so none depends on another or on their order.

A shot is a uniform number, and counts if it is below the probability. Only the counts are drawn: those shots that
match the probability's binary digits so far are split by their next digit, which is a random bit for each. So a
probability that moves in its last bits, as between a CPU and a GPU, almost never changes a count.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qdp.engines.cpu.compiler import kernel, step
from qdp.engines.cpu.wide import ones

_U = np.uint64
#: The constants of SplitMix64.
_GAMMA, _FIRST, _SECOND = _U(0x9E3779B97F4A7C15), _U(0xBF58476D1CE4E5B9), _U(0x94D049BB133111EB)
_ONE = _U(1)


def draw(
    values: NDArray[Any], shots: int, seed: int, file: str, rows: NDArray[np.int64], joint: bool
) -> None:
    """Replace each value with its estimate from `shots` shots. `rows` are the rows' numbers in their file.

    The values are expectations, each of which gets shots of its own. With `joint` they are the probabilities
    of outcomes, and all the values of a row share its shots.
    """
    key, rows = _key(f"{seed}/{file}"), np.array(rows, np.uint64)
    if joint:
        _draw_outcomes(values, shots, key, rows, np.empty(2 * values.shape[1]))
    else:
        _draw_signs(values, shots, key, rows)


def draw_fidelities(
    values: NDArray[np.float64], shots: int, seed: int, row: int, column: int, square: bool
) -> None:
    """Replace each fidelity with its estimate from `shots` shots.

    `row` and `column` are the place of `values[0, 0]` in the whole matrix. A `square` matrix compares rows
    with themselves. Its draws differ from those of other matrices, and are made only above its diagonal.
    """
    key = _key(f"{'square' if square else 'oblong'} kernel {seed}")
    for number, line in enumerate(values, row):
        first = max(0, number + 1 - column) if square else 0
        _draw_line(line[first:], shots, key, number, column + first)


def _key(text: str) -> Any:
    return _U(int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8], "little"))


@kernel
def _draw_line(values: Any, shots: int, key: Any, row: int, column: int) -> None:
    own = _child(key, _U(row))
    for k in range(len(values)):
        values[k] = _binomial(_child(own, _U(column + k)), shots, values[k]) / shots


@kernel
def _draw_signs(values: Any, shots: int, key: Any, rows: Any) -> None:
    for row in range(len(values)):
        own = _child(key, rows[row])
        for column in range(values.shape[1]):
            count = _binomial(_child(own, _U(column)), shots, (1.0 + values[row, column]) / 2)
            values[row, column] = (2 * count - shots) / shots


@kernel
def _draw_outcomes(values: Any, shots: int, key: Any, rows: Any, tree: Any) -> None:
    """Deal each row's shots among its outcomes, by splitting them down a binary tree.

    Node k has the children 2k and 2k + 1. A node first holds the probability of the outcomes below it, and
    later their number of shots.
    """
    size = values.shape[1]
    for row in range(len(values)):
        own = _child(key, rows[row])
        for outcome in range(size):
            tree[size + outcome] = values[row, outcome]
        for node in range(size - 1, 1, -1):
            tree[node] = tree[2 * node] + tree[2 * node + 1]
        tree[1] = shots
        for node in range(1, size):
            left, right = tree[2 * node], tree[2 * node + 1]
            count = _binomial(_child(own, _U(node)), int(tree[node]), left / (left + right))
            tree[2 * node], tree[2 * node + 1] = count, tree[node] - count
        for outcome in range(size):
            values[row, outcome] = tree[size + outcome] / shots


@step
def _binomial(key: Any, shots: int, probability: float) -> Any:
    below = 0
    while shots and 0 < probability < 1:
        zeros = _set_bits(_child(key, _U(2)), shots)
        if probability >= 0.5:
            key, below, shots, probability = (
                _child(key, _ONE),
                below + zeros,
                shots - zeros,
                2 * probability - 1,
            )
        else:
            key, shots, probability = _child(key, _U(0)), zeros, 2 * probability
    return below + shots * (probability >= 1)


@step
def _set_bits(key: Any, count: int) -> Any:
    """How many of `count` random bits are 1."""
    total = ones(_child(key, _U(count >> 6)) & (_ONE << _U(count & 63)) - _ONE)
    for word in range(count >> 6):
        total += ones(_child(key, _U(word)))
    return total


@step
def _child(key: Any, number: Any) -> Any:
    """Output `number` of the SplitMix64 generator whose seed is `key`."""
    z = key + (number + _ONE) * _GAMMA
    z = (z ^ z >> _U(30)) * _FIRST
    z = (z ^ z >> _U(27)) * _SECOND
    return z ^ z >> _U(31)
