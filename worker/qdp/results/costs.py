"""Estimates of the nanoseconds that one core takes to measure a row, or to compare two, in each way.

They choose the way and size the shards, so they depend on the circuit alone, and never on the machine or the device.
They are fitted to one server core, and are good to a factor of about three.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.chain import Chain
from qdp.circuits.cones import Cone
from qdp.circuits.readout import Readout
from qdp.engines.mps.run import FREE_BOND

#: Past this, a bond is too large for any machine, and larger numbers would only overflow.
_MOST_DOUBLINGS = 40


def of_state(qubits: int, gates: int, columns: int, readout: Readout) -> float:
    """The nanoseconds to make and measure one state vector that gives `columns` of the readout's values."""
    reading = 1.0 if readout.marginal else 0.03 * columns
    return 30 + 8 * gates + 2 * columns + 2.0**qubits * (0.3 + 0.025 * gates + reading)


def of_cone(cone: Cone, readout: Readout) -> float:
    return of_state(min(len(cone.qubits), _MOST_DOUBLINGS), len(cone.gates), len(cone.columns), readout)


def of_shots(shots: int | None, columns: int, marginal_qubits: int) -> float:
    return 100 * columns + shots / 16 * (marginal_qubits or columns) if shots else 0


def of_doubling(bonds: NDArray[np.float64]) -> float:
    """The nanoseconds of one step, which doubles some bonds to the sizes `bonds` before they are cut."""
    return float(np.where(bonds <= FREE_BOND, 600, 25_000 + bonds * bonds * (250 + 2.2 * bonds)).sum())


def of_chain_pair(bonds: NDArray[np.float64], keys: int = 1) -> float:
    """The nanoseconds of the overlap of two matrix product states. `keys` means the same as in `Sites`."""
    sizes = np.r_[1, bonds, 1]
    left, right = sizes[:-1], sizes[1:]
    return 3 + keys * float((0.3 * left * right * (left + right)).sum())


def held_bytes(bonds: NDArray[np.float64], keys: int = 1) -> int:
    """The bytes of a matrix product state that is kept for comparing."""
    sizes = np.r_[1, bonds, 1]
    return int(32 * keys * (sizes[:-1] * sizes[1:]).sum())


class Bonds:
    """How large a chain's bonds can grow. Bond k lies between the sites k and k + 1."""

    def __init__(self, chain: Chain) -> None:
        self.chain, sites = chain, np.arange(1, chain.qubits)
        #: The ceiling of each bond, since no state needs more than the number of amplitudes on a bond's
        #: shorter side.
        self.most = 2.0 ** np.minimum(np.minimum(sites, sites[::-1]), _MOST_DOUBLINGS)
        #: How many steps cross each bond.
        self.doublings = np.zeros(len(sites))
        for step in chain.steps:
            self.doublings[step.first : step.last] += 1
        self.typical = np.median(self.doublings) if len(sites) else 0
        #: The size of each bond at which no row needs to be truncated.
        self.exact = np.minimum(self.most, 2.0 ** np.minimum(self.doublings, _MOST_DOUBLINGS))

    def nanoseconds(self, largest: float) -> float:
        """The nanoseconds to measure a row whose bonds grow no larger than `largest`."""
        bonds, ceiling, total = np.ones(len(self.most)), np.minimum(self.most, largest), 0.0
        # A longer chain leaves room for fewer rows in a batch, which then share the cost of Python among fewer.
        overhead = 600 + self.chain.qubits
        for first, last, _ in self.chain.steps:
            total += overhead + (of_doubling(2 * bonds[first:last]) if first < last else 0)
            bonds[first:last] = np.minimum(2 * bonds[first:last], ceiling[first:last])
        return total + self._crossings * (overhead + 0.5 * float((bonds**3).sum()) / self.chain.qubits)

    @functools.cached_property
    def _crossings(self) -> int:
        """How often the readout takes an environment across a site."""
        readout, layer, count = self.chain.readout, self.chain.last_layer, 2 * self.chain.qubits
        if layer:
            for support in {tuple(site for site, _ in pauli) for pauli in readout.paulis}:
                reached = [*support, *(other for site in support for other in layer.fans.get(site, ()))]
                count += 4 ** len(support) // 2 * (max(reached) - min(reached) + 4)
            return count
        for site in range(max(readout.marginal, default=-1) + 1):
            count += 2 ** sum(qubit <= site for qubit in readout.marginal)
        return count + sum(pauli[-1][0] - pauli[0][0] + 1 for pauli in readout.paulis)

    def memory(self, largest: float) -> int:
        """The bytes of a row's tensors, environments and factorisations, if no bond is larger than `largest`."""
        squares = np.minimum(self.exact, largest) ** 2
        return int(64 * squares.sum() + 2048 * squares.max(initial=1))
