"""Tries a few rows as matrix product states, to learn how large their bonds grow before any long work starts.

The work is counted by `costs` and not by a clock, so the same rows always give the same answer.
"""

import contextlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qdp.engines.mps.run import FREE_BOND, Batch, Limits, Run
from qdp.results import costs

SAMPLE_ROWS = 8
#: The nanoseconds after which a trial ends: if the bonds look as if they will fit, and in any case.
_ENOUGH, _MOST = 0.5e9, 3e9
#: A step of a single row also pays for its Python.
_STEP_OVERHEAD = 60_000


class Trial(NamedTuple):
    #: The rows that kept within the tolerance to the end, and those that did not.
    passed: int
    failed: int
    #: The largest bond that was reached, and the largest that the rows are expected to need.
    reached: int
    expected: float


class _EnoughError(Exception):
    pass


class _Watch:
    """Follows the bonds of one row at a time, and ends the trial before a step that would be too much work."""

    def __init__(self, bonds: costs.Bonds, max_bond: int) -> None:
        self._bonds, self._max_bond, self._spent = bonds, max_bond, 0.0
        self.reached, self.has_passed = 1, False

    def __call__(self, batch: Batch) -> None:
        steps = self._bonds.chain.steps
        if not batch.step:
            self._sizes, self._doublings = np.ones(len(self._bonds.most)), np.zeros(len(self._bonds.most))
        for first, last, _ in steps[max(0, batch.step - 1) : batch.step]:
            self._sizes[first:last] = [tensor.shape[3] for tensor in batch.states.tensors[first:last]]
            self._doublings[first:last] += 1
            self.reached = max(self.reached, batch.states.bond(first, last))
        for first, last, _ in steps[batch.step : batch.step + 1]:
            self._spent += _STEP_OVERHEAD + costs.of_doubling(2 * self._sizes[first:last])
        if self._spent > _ENOUGH and (
            self._spent > _MOST or self.has_passed or self._trend() <= self._max_bond
        ):
            raise _EnoughError

    def expected(self) -> float:
        """A trend counts against a row only if its bond is near the limit, or has doubled at every step so far."""
        if self.has_passed or not self._sizes.size:
            return self.reached
        bond = self._sizes.argmax()
        is_sure = (
            2 * self.reached >= self._max_bond or FREE_BOND < self._sizes[bond] == 2 ** self._doublings[bond]
        )
        return self._trend() if is_sure else min(self._trend(), self._max_bond)

    def _trend(self) -> float:
        """A typical bond that has been through all its steps stands for the rest. Until then, growth goes on."""
        bonds, is_done = self._bonds, self._doublings == self._bonds.doublings
        if is_done.all() or (is_done & (self._sizes < bonds.most) & (bonds.doublings >= bonds.typical)).any():
            return self.reached
        size = self._sizes[~is_done].max()
        largest = ~is_done & (self._sizes == size)
        doublings = np.log2(size) * (bonds.doublings[largest] / np.maximum(1, self._doublings[largest])).max()
        return max(self.reached, float(2 ** min(doublings, np.log2(bonds.exact.max()))))


def try_rows(bonds: costs.Bonds, x: NDArray[Any], limits: Limits) -> Trial:
    """The rows go one at a time, until all are done or the work has been enough."""
    watch, verdicts = _Watch(bonds, limits.max_bond), []
    with contextlib.suppress(_EnoughError):
        for row in x[:SAMPLE_ROWS]:
            verdicts.append(not Run(bonds.chain, row[None], limits).finish(watch=watch).bad)
            watch.has_passed = any(verdicts)
    expected = watch.expected() if len(x) else limits.max_bond
    return Trial(sum(verdicts), len(verdicts) - sum(verdicts), watch.reached, expected)
