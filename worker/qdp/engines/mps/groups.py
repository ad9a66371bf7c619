"""Makes the states of some rows, and keeps them in groups whose tensors are padded with zeros to one shape."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from qdp.bad_rows import BadRows
from qdp.circuits.chain import Chain
from qdp.engines.cpu import bundles
from qdp.engines.cpu.bundles import LANES
from qdp.engines.mps.run import Limits, Run, rows_at_once, turns
from qdp.engines.mps.sites import Sites
from qdp.engines.mps.state import Complex, Floats
from qdp.engines.threads import Threads

#: Past this bond, BLAS is faster on one pair than our kernel is on a vector of pairs.
LANE_BOND = 16
#: The size of a group, as its rows times its largest bond. At this size, comparing two groups is one short
#: task whose environments fit the cache.
_BUNDLED_SIZE, _STACKED_SIZE = 256, 128
#: The bytes of angles that are worked out at once.
_ANGLE_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class Bundled:
    """A group of states with small bonds, laid out in bundles so that each lane of a vector is a row."""

    #: The numbers of the group's rows, in ascending order.
    rows: NDArray[np.intp]
    #: `bonds` and `keys` mean the same as in `Sites`.
    bonds: NDArray[np.int64]
    keys: int
    data: Floats

    @property
    def nbytes(self) -> int:
        return self.data.nbytes

    @property
    def tensors(self) -> Iterator[Complex]:
        """The tensors in the layout of `Stacked.tensors`, for comparing this group with a `Stacked` one.

        This assumes one key, since states with two keys are never compared with a `Stacked` group.
        """
        for site, start in enumerate(bundles.site_starts(self.bonds, 1)[:-1]):
            left, right = self.bonds[site : site + 2]
            parts = np.ascontiguousarray(self.data[:, start : start + 2 * left * right].transpose(0, 3, 1, 2))
            by_value = parts.view(np.complex128).reshape(-1, 2, left, right)[: len(self.rows)]
            yield np.ascontiguousarray(by_value.transpose(0, 2, 1, 3))


@dataclass(frozen=True, eq=False)
class Stacked:
    """A group of states with large bonds, laid out for BLAS's matrix products."""

    #: The numbers of the group's rows, in ascending order.
    rows: NDArray[np.intp]
    #: Each site's tensor, with the shape (rows, left bond, 2, right bond).
    tensors: list[Complex]

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors)


Group: TypeAlias = Bundled | Stacked


def uncut(chain: Chain, sites: Sites, x: NDArray[Any], threads: Threads) -> list[Group]:
    """The states of the rows `x`, for a chain whose bonds are so small that `sites` gives them directly."""
    row_bytes = 8 * (chain.angles.size + 3 * len(chain.angles.slots))
    at_once = max(1, _ANGLE_BYTES // (LANES * row_bytes + 1))

    def group(start: int, stop: int) -> Group:
        data = bundles.empty(stop - start, sites.bonds, sites.keys)
        # The spare lanes of the last bundle repeat the last row.
        lanes = np.minimum(start + np.arange(len(data) * LANES), stop - 1)
        for first in range(0, len(data), at_once):
            cos, sin = turns(chain, x[lanes[first * LANES : (first + at_once) * LANES]])
            part = data[first : first + at_once]
            bundles.write(sites.keys, sites.bonds, sites.starts, sites.factors, sites.terms, cos, sin, part)
        return Bundled(np.arange(start, stop), sites.bonds, sites.keys, data)

    return threads.spans(group, len(x), _BUNDLED_SIZE // (sites.keys * int(sites.bonds.max())))


class _State(NamedTuple):
    """One row's place in the tensors of a batch."""

    largest_bond: int
    row: int
    place: int
    tensors: list[Complex]


def factorised(
    chain: Chain, x: NDArray[Any], limits: Limits, threads: Threads
) -> tuple[list[Group], Floats, BadRows]:
    """Take the rows `x` through a chain, cutting their bonds as `limits` allow.

    Returns the groups of normalised states, each row's truncation bound as in `Run.bounds`, and the bad rows.
    If any row is bad, the work stops early and no groups are returned.
    """
    states: list[_State] = []
    bounds = np.zeros(len(x))
    bad: BadRows = {}

    def task(start: int, stop: int) -> None:
        if bad:
            return
        run = Run(chain, x[start:stop], limits)
        for batch in run.batches(stop_early=True):
            batch.states.normalize()
            bond, tensors = batch.states.bond(0, chain.qubits), batch.states.tensors
            states.extend(
                [_State(bond, start + row, k, tensors) for k, row in enumerate(batch.rows.tolist())]
            )
        bounds[start:stop] = run.bounds
        bad.update({start + row: fault for row, fault in run.bad.items()})

    threads.spans(task, len(x), rows_at_once(chain, len(x), threads))
    # Rows with like bonds go together, so that there is little padding. The order does not depend on the threads.
    states.sort(key=lambda state: (state.largest_bond, -state.row))
    made: list[Group] = []
    while states and not bad:
        bond = states[-1].largest_bond
        count = _STACKED_SIZE // bond if bond > LANE_BOND else _BUNDLED_SIZE // bond // LANES * LANES
        members = [states.pop() for _ in range(min(max(1, count), len(states)))]
        stacked = _stacked(sorted(members, key=lambda state: state.row))
        made.append(stacked if bond > LANE_BOND else _bundled(stacked))
    return made, bounds, bad


def _stacked(states: list[_State]) -> Stacked:
    tensors = []
    for on_site in zip(*(state.tensors for state in states), strict=True):
        left, right = (max(tensor.shape[axis] for tensor in on_site) for axis in (1, 3))
        tensors.append(np.zeros((len(states), left, 2, right), np.complex128))
        for padded, tensor, state in zip(tensors[-1], on_site, states, strict=True):
            padded[: tensor.shape[1], :, : tensor.shape[3]] = tensor[state.place]
    return Stacked(np.array([state.row for state in states]), tensors)


def _bundled(group: Stacked) -> Bundled:
    bonds, count = np.array([1, *(tensor.shape[3] for tensor in group.tensors)]), len(group.rows)
    data = bundles.empty(count, bonds, 1)
    lanes = np.minimum(np.arange(len(data) * LANES), count - 1)
    for start, tensor in zip(bundles.site_starts(bonds, 1), group.tensors, strict=False):
        by_value = np.ascontiguousarray(tensor.transpose(0, 2, 1, 3)[lanes]).view(np.float64)
        data[:, start : start + tensor[0].size] = by_value.reshape(len(data), LANES, -1, 2).transpose(
            0, 2, 3, 1
        )
    return Bundled(group.rows, bonds, 1, data)
