"""Tries a few rows as matrix product states, to learn how large their bonds grow before any long work starts.

The work is counted by `costs` and not by a clock, so the same rows always give the same answer.
"""

import contextlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qdp.engines.mps.run import FREE_BOND, Batch, Limits, Run
from qdp.engines.threads import one_blas_thread
from qdp.errors import counted
from qdp.results import costs
from qdp.spec.measure import Simulator

#: An exact way that takes longer than this for a row, in nanoseconds, is worth a trial of truncation.
SLOW = 0.25e9
SAMPLE_ROWS = 8
#: A trial ends after `_ENOUGH` nanoseconds if the bonds look as if they will fit, and after `_MOST` in any case.
_ENOUGH, _MOST = 0.5e9, 3e9
#: The nanoseconds that Python adds to each step, which a single row shares with no others.
_STEP_OVERHEAD = 60_000
_ADVICE = (
    "It would help to raise simulator.maxBond or simulator.tolerance, to use fewer layers or gates between nearer "
    "qubits, or to scale the features down"
)


class Trial(NamedTuple):
    #: How many rows kept within the tolerance to the end, and how many did not.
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
        """The largest bond that the rows are expected to need.

        The trend may put this above `max_bond` only if a bond is near that limit, or has doubled at every
        step so far.
        """
        if self.has_passed or not self._sizes.size:
            return self.reached
        bond = self._sizes.argmax()
        is_sure = (
            4 * self.reached >= self._max_bond or FREE_BOND < self._sizes[bond] == 2 ** self._doublings[bond]
        )
        return self._trend() if is_sure else min(self._trend(), self._max_bond)

    def _trend(self) -> float:
        """The largest bond that the row will reach, extrapolated from its growth so far.

        Once a typical bond has been through all its steps, it stands for the rest, and no more growth is
        expected.
        """
        bonds, is_done = self._bonds, self._doublings == self._bonds.doublings
        if is_done.all() or (is_done & (self._sizes < bonds.most) & (bonds.doublings >= bonds.typical)).any():
            return self.reached
        size = self._sizes[~is_done].max()
        largest = ~is_done & (self._sizes == size)
        doublings = np.log2(size) * (bonds.doublings[largest] / np.maximum(1, self._doublings[largest])).max()
        return max(self.reached, float(2 ** min(doublings, np.log2(bonds.exact.max()))))


def try_rows(bonds: costs.Bonds, x: NDArray[Any], limits: Limits) -> Trial:
    """Run the first rows of `x` one at a time, until all are done or the trial has done enough work."""
    watch, verdicts = _Watch(bonds, limits.max_bond), []
    with contextlib.suppress(_EnoughError), one_blas_thread():
        for row in x[:SAMPLE_ROWS]:
            verdicts.append(any(Run(bonds.chain, row[None], limits).batches(watch=watch)))
            watch.has_passed = any(verdicts)
    expected = watch.expected() if len(x) else limits.max_bond
    return Trial(sum(verdicts), len(verdicts) - sum(verdicts), watch.reached, expected)


def problem_of(trial: Trial, simulator: Simulator, skips: bool) -> str | None:
    """The reason why matrix product states will not do, or None if they will.

    A mere forecast of large bonds does not overrule a job that asks for matrix product states.
    """
    limits = f"the tolerance of {simulator.tolerance:g} with bonds of at most {simulator.max_bond:,}"
    # A job that skips bad rows expects some, so it takes a whole sample of them to refuse it.
    if not trial.passed and trial.failed >= (SAMPLE_ROWS if skips else 1):
        tried = "the first row" if trial.failed == 1 else f"each of the first {trial.failed} rows"
        return f"As a matrix product state, {tried} failed to keep within {limits}. {_ADVICE}."
    if trial.expected > simulator.max_bond and simulator.type != "mps":
        return (
            f"The first row's matrix product state reached a bond of {trial.reached:,} and was still growing, too fast "
            f"to keep within {limits}. {_ADVICE}. To try all the same, set simulator.type: mps."
        )
    return None


def finding_of(trial: Trial) -> str:
    """What a trial found, in words for the reason that a plan gives for its way."""
    if trial.passed:
        found = f"a trial of {counted(trial.passed, 'row')} needed bonds of up to {trial.reached:,}"
    elif trial.reached > 1:
        found = f"a trial reached a bond of {trial.reached:,} in part of the first row"
    else:
        found = "no row could be tried to its end"
    return found + (f", and {trial.failed:,} more would be bad rows" if trial.failed else "")
