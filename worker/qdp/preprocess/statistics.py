"""The statistics of rows that fitting needs, in a form that can be joined with those of other rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
BLOCK_BYTES = 2 << 20


@dataclass(frozen=True)
class Statistics:
    """The count, mean, spread and range of each feature over some rows.

    Sums are taken about the mean, so that features far from zero lose no digits.
    """

    #: The number of values of each feature, not counting NaNs.
    count: NDArray[np.int64]
    mean: Floats
    #: Each feature's sum of squared deviations. With `pairs`, it is a matrix of the summed products of
    #: deviations for each pair of features.
    squares: Floats
    least: Floats
    most: Floats

    @classmethod
    def of(cls, x: Floats, pairs: bool) -> Self:
        present = ~np.isnan(x)
        count, whole = present.sum(axis=0), present.all()
        with np.errstate(all="ignore"):
            mean = (x if whole else np.where(present, x, 0)).sum(axis=0) / np.maximum(count, 1)
            deviations = x - mean if whole else np.where(present, x - mean, 0)
            squares = deviations.T @ deviations if pairs else np.einsum("ij,ij->j", deviations, deviations)
        return cls(count, mean, squares, np.fmin.reduce(x), np.fmax.reduce(x))

    def __add__(self, other: "Statistics") -> "Statistics":
        """The statistics of both sets of rows together, by the formulas of Chan, Golub and LeVeque."""
        count = self.count + other.count
        share = other.count / np.maximum(count, 1)
        with np.errstate(all="ignore"):
            shift = other.mean - self.mean
            weighted = shift * (self.count * share)
            squares = np.outer(weighted, shift) if self.squares.ndim == 2 else weighted * shift
            squares += self.squares
            squares += other.squares
            mean = self.mean + shift * share
        return Statistics(
            count, mean, squares, np.fmin(self.least, other.least), np.fmax(self.most, other.most)
        )


def summarize(batches: Iterable[NDArray[Any]], pairs: bool) -> Statistics | None:
    """The statistics of all the batches' rows, or None if there are no rows.

    The result does not depend on how the rows are divided into batches, to the last bit.
    """
    total = None
    for block in _blocks(batches, pairs):
        total = _joined(total, Statistics.of(block, pairs))
    return total


def join_all(parts: Iterable[tuple[int, Statistics | None]]) -> Statistics | None:
    """Joins parts numbered from 0 in a fixed tree, so that their order of arrival changes no bit.

    Two neighbours are joined as soon as both are there, so few are held at a time.
    """
    waiting: dict[tuple[int, int], Statistics | None] = {}
    for start, statistics in parts:
        size = 1
        while (start ^ size, size) in waiting:
            other = waiting.pop((start ^ size, size))
            statistics = _joined(other, statistics) if start & size else _joined(statistics, other)
            start, size = start & ~size, 2 * size
        waiting[start, size] = statistics
    total = None
    for place in sorted(waiting):
        total = _joined(total, waiting[place])
    return total


def _joined(first: Statistics | None, second: Statistics | None) -> Statistics | None:
    return first + second if first and second else first or second


def _blocks(batches: Iterable[NDArray[Any]], pairs: bool) -> Iterator[Floats]:
    """Regroups the batches' rows into blocks of a fixed size. Every block reuses the same buffer."""
    block, held = None, 0
    for batch in batches:
        if block is None:
            width = batch.shape[1]
            # Joining two matrices costs as much as summarizing a few hundred rows.
            block = np.empty((max(width // 4 if pairs else 0, BLOCK_BYTES // (8 * width), 1), width))
        while len(batch):
            taken, batch = batch[: len(block) - held], batch[len(block) - held :]
            block[held : held + len(taken)] = taken
            held = (held + len(taken)) % len(block)
            if not held:
                yield block
    if block is not None and held:
        yield block[:held]
