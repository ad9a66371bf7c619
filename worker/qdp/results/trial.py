"""Tries a few rows as matrix product states, to learn how large their bonds grow before any long work starts.

The work is counted by `costs` and not by a clock, so the same rows always give the same answer.
"""

import contextlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.chain import Step
from qdp.engines.mps.run import Batch, Limits, Run
from qdp.results import costs

SAMPLE_ROWS = 8
#: The nanoseconds after which a trial ends: if the bonds look as if they will fit, and in any case.
_ENOUGH, _MOST = 0.5e9, 4e9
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
    def __init__(self, bonds: costs.Bonds, max_bond: int) -> None:
        self._bonds, self._max_bond, self.spent, self.reached = bonds, max_bond, 0.0, 1
        self.has_verdict = False

    def begin_row(self) -> None:
        self._sizes, self._doublings = np.ones(len(self._bonds.most)), np.zeros(len(self._bonds.most))

    def __call__(self, batch: Batch, step: Step) -> None:
        span = slice(step.first, step.last)
        self.spent += _STEP_OVERHEAD + costs.of_doubling(2 * self._sizes[span])
        self._sizes[span] = [tensor.shape[3] for tensor in batch.states.tensors[span]]
        self._doublings[span] += 1
        self.reached = max(self.reached, int(self._sizes[span].max()))
        if self.spent > _MOST or (
            self.spent > _ENOUGH and (self.has_verdict or self.expected() <= self._max_bond)
        ):
            raise _EnoughError

    def expected(self) -> float:
        """A typical bond that has been through all its steps stands for the rest. Until then, growth goes on."""
        bonds, is_done = self._bonds, self._doublings == self._bonds.doublings
        is_typical = (self._sizes < bonds.most) & (bonds.doublings >= np.median(bonds.doublings))
        if is_done.all() or (is_done & is_typical).any():
            return self.reached
        bond = np.where(is_done, 0, self._sizes).argmax()
        doublings = np.log2(self._sizes[bond]) * bonds.doublings[bond] / max(1, self._doublings[bond])
        return max(self.reached, float(2 ** min(doublings, np.log2(bonds.exact.max()))))


def try_rows(bonds: costs.Bonds, x: NDArray[Any], limits: Limits) -> Trial:
    """The rows go one at a time, until all are done or the work has been enough."""
    watch, verdicts = _Watch(bonds, limits.max_bond), []
    with contextlib.suppress(_EnoughError):
        for row in x[:SAMPLE_ROWS]:
            watch.begin_row()
            verdicts.append(not Run(bonds.chain, row[None], limits).finish(watch=watch).bad)
            watch.has_verdict = any(verdicts)
    expected = watch.reached if any(verdicts) else watch.expected() if len(x) else limits.max_bond
    return Trial(sum(verdicts), len(verdicts) - sum(verdicts), watch.reached, expected)
