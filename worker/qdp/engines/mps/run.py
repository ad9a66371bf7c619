"""Takes rows through a chain's steps as matrix product states, and bounds what truncation does to their values.

A cut that loses the weight w turns the state by the angle arcsin(sqrt(w)). Gates keep angles, so the state ends within
the sum of those angles of the true one, and no expectation or probability is wrong by more than twice that sum.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qdp import machine
from qdp.bad_rows import BadRows, Fault
from qdp.circuits.chain import Chain, Step
from qdp.circuits.fusion import Factor
from qdp.engines.cpu.trigonometry import cos_sin
from qdp.engines.mps import last_layer, readout
from qdp.engines.mps.state import Complex, Floats, States, UnequalRowsError
from qdp.engines.threads import THIS_THREAD, Threads, one_blas_thread

#: Bonds up to this size cost less to carry than to factorise.
FREE_BOND = 8
#: A batch whose tensors outgrow this is halved.
BATCH_BYTES = 32 << 20
_MOST_ROWS = 1024


class Limits(NamedTuple):
    tolerance: float
    max_bond: int


class Outcome(NamedTuple):
    #: The measurements, with the shape (rows, values). The values of a bad row mean nothing.
    values: Floats
    #: For each row, the most by which truncation may have changed any of its values.
    bounds: Floats
    bad: BadRows


@dataclass
class Batch:
    """Rows that have taken the same steps, and whose states have the same bond dimensions."""

    rows: NDArray[np.intp]
    states: States
    #: The index of the next step, and how many of the remaining steps act on more than one site.
    step: int
    joins_left: int
    size: int = 0

    def of_rows(self, chosen: NDArray[Any]) -> "Batch":
        rows = self.rows[chosen]
        size = self.size // len(self.rows) * len(rows)
        return replace(self, rows=rows, states=self.states.of_rows(chosen), size=size)


def measure(chain: Chain, x: NDArray[Any], limits: Limits, memory: int, stop_early: bool = False) -> Outcome:
    """Measure the rows `x` as matrix product states, on all cores if there is memory for that.

    `memory` is the bytes that one row is expected to need. With `stop_early`, other rows may be left undone
    once a bad row is found.
    """
    outcome = Outcome(np.zeros((len(x), chain.readout.width)), np.zeros(len(x)), {})
    threads = _threads() if _threads().count * memory <= machine.available_memory() // 2 else THIS_THREAD

    def task(start: int, stop: int) -> None:
        if not (stop_early and outcome.bad):
            part = Run(chain, x[start:stop], limits).finish(stop_early)
            outcome.values[start:stop], outcome.bounds[start:stop] = part.values, part.bounds
            outcome.bad.update({start + row: fault for row, fault in part.bad.items()})

    threads.spans(task, len(x), rows_at_once(chain, len(x), threads))
    return outcome


def rows_at_once(chain: Chain, rows: int, threads: Threads) -> int:
    """How many rows one `Run` should take, when `threads` share `rows` rows."""
    row_bytes = (
        8 * (chain.angles.size + 3 * len(chain.angles.slots) + chain.readout.width) + 512 * chain.qubits
    )
    return max(1, min(_MOST_ROWS, BATCH_BYTES // row_bytes, -(-rows // threads.count)))


def turns(chain: Chain, x: NDArray[Any]) -> tuple[Floats, Floats]:
    """The cosines and the sines that the chain's factors take, each as (angles, rows)."""
    return cos_sin(chain.angles.values(x)[chain.angles.slots] * chain.scales[:, None])


class Run:
    """Some rows on their way through a chain. A row's result depends on that row alone, to the last bit."""

    def __init__(self, chain: Chain, x: NDArray[Any], limits: Limits) -> None:
        self._chain, self._limits = chain, limits
        self._cos, self._sin = turns(chain, x)
        #: For each row, twice the sum of the angles by which it has been cut so far.
        self.bounds = np.zeros(len(x))
        self.bad: BadRows = {}

    def finish(self, stop_early: bool = False) -> Outcome:
        values = np.zeros((len(self.bounds), self._chain.readout.width))
        with one_blas_thread():
            for batch in self.batches(stop_early):
                values[batch.rows] = self._values(batch)
        return Outcome(values, self.bounds, self.bad)

    def batches(
        self, stop_early: bool = False, watch: Callable[[Batch], None] = lambda _: None
    ) -> Iterator[Batch]:
        """Take the rows through the chain, and yield each batch of good rows that has passed the last step.

        The caller must hold BLAS to one thread. `watch` is called with a batch before each of its steps and
        after the last, and may raise to end the run.
        """
        chain, count = self._chain, len(self.bounds)
        joins = sum(step.first < step.last for step in chain.steps)
        waiting = [Batch(np.arange(count), States.zeros(count, chain.qubits), 0, joins)]
        while waiting and not (stop_early and self.bad):
            watch(batch := waiting.pop())
            if batch.step < len(chain.steps):
                waiting += reversed(self._advance(batch, chain.steps[batch.step]))
            else:
                yield batch

    def _values(self, batch: Batch) -> Floats:
        chain, tensors = self._chain, batch.states.tensors
        if not chain.last_layer:
            return readout.values(tensors, chain.readout)
        product = functools.partial(self._product, rows=batch.rows)
        return last_layer.values(tensors, chain.last_layer, chain.readout.paulis, product)

    def _advance(self, batch: Batch, step: Step) -> list[Batch]:
        """Take one step, or else divide the batch so that its parts can. Returns the batches that go on."""
        states, (first, last, factors), rows = batch.states, step, batch.rows
        if batch.size > BATCH_BYTES and len(rows) > 1:
            return [batch.of_rows(half) for half in np.array_split(np.arange(len(rows)), 2)]
        matrices = {site: self._product(on_site, rows) for site, on_site in factors.items()}
        if first == last:
            states.turn(first, matrices[first][:, 0])
            batch.step += 1
            return [batch]
        tolerance, max_bond = self._limits
        must_cut, bounds = 2 * states.bond(first, last) > min(FREE_BOND, max_bond), self.bounds
        if must_cut:
            states.centre_on(first, last)
        before, ends = states.tensors[first : last + 1], (states.left, states.right)
        states.branch(first, last, matrices)
        if must_cut:
            # Half of the tolerance is spread over the steps. The rest is kept for cuts that `max_bond` forces.
            allowed = np.maximum(tolerance / 2 - bounds[rows], 0) / (2 * batch.joins_left)
            try:
                lost = states.compress(first, last, allowed * allowed, max_bond)
            except UnequalRowsError as error:
                states.tensors[first : last + 1], (states.left, states.right) = before, ends
                return [batch.of_rows(error.sizes == size) for size in np.unique(error.sizes)]
            bounds[rows] += 2 * np.arcsin(np.sqrt(np.minimum(lost, 1)))
        batch.size += sum(
            new.nbytes - old.nbytes for new, old in zip(states.tensors[first : last + 1], before, strict=True)
        )
        batch.step, batch.joins_left = batch.step + 1, batch.joins_left - 1
        if not (failed := bounds[rows] > tolerance).any():
            return [batch]
        for row in rows[failed].tolist():
            self.bad[row] = Fault(
                None,
                f"its matrix product state needs a bond larger than {max_bond:,} (simulator.maxBond) to keep within "
                f"the tolerance of {tolerance:g} (simulator.tolerance)",
            )
        return [] if failed.all() else [batch.of_rows(~failed)]

    def _product(self, factors: list[Factor], rows: NDArray[np.intp]) -> Complex:
        """Each row's product of the factors, of which the first acts first, as (rows, products, 2, 2)."""
        return functools.reduce(np.matmul, (self._matrices(factor, rows) for factor in reversed(factors)))

    def _matrices(self, factor: Factor, rows: NDArray[np.intp]) -> Complex:
        if factor.angle < 0:
            return np.repeat(factor.terms[:1], len(rows), axis=0)
        fixed, with_cos, with_sin = factor.terms.view(np.float64)
        cos, sin = (values[factor.angle, rows, None, None, None] for values in (self._cos, self._sin))
        matrices: Complex = (fixed + cos * with_cos + sin * with_sin).view(np.complex128)
        return matrices


@functools.cache
def _threads() -> Threads:
    return Threads(machine.usable_cores())
