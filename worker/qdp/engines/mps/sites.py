"""A table from which the tensors of a chain with small bonds are written down directly, with no factorisation.

Each step that crosses a bond adds one bit to the bond's index, which says which of the step's two products is meant.
An entry of a site's tensor is then that site's factors, each chosen by its step's bit, applied to |0>.

Often a step's bit is simply the final value of the step's first qubit, as in a last chain of CX or RZZ gates. Both
states of an overlap have the same value there. So that value need not be in the bond: the next site has a tensor for
each of the two values, which is called its key. That halves the bond, and an overlap takes a quarter of the work.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qdp.circuits.chain import Chain, Terms, projectors
from qdp.circuits.fusion import Factor
from qdp.circuits.gates import GATES, PAULIS
from qdp.engines.mps.run import FREE_BOND


def _fixed(name: str) -> Factor:
    return Factor(-1, np.asarray(GATES[name].terms, np.complex128)[:, None])


#: Gates that take the two values along an axis to |0> and |1>. They act last on every state, so they change
#: no fidelity.
_TO_Z = {"X": _fixed("h"), "Y": _fixed("sx")}
_IDENTITY = _fixed("id")
#: Keys will not make a bond small if more steps than this cross it.
_MOST_CROSSINGS = 8


@dataclass(frozen=True, eq=False)
class Sites:
    #: The number of keys: 2 if each site has a tensor for either value of the qubit before it, and otherwise 1.
    keys: int
    #: The size of the bond before each site, and of the one after the last. Those at the ends are 1.
    bonds: NDArray[np.int64]
    #: Where each site's factors start, and where the last site's end.
    starts: NDArray[np.int64]
    #: One row for each factor: its angle or -1, its place in `terms`, and the positions of two bits in an
    #: entry's index (key, left, right). The first bit chooses the product. The entry is zero unless the
    #: second bit equals the first.
    factors: NDArray[np.int64]
    #: The terms of each distinct factor, with the shape (kinds, products, 3, 2, 2).
    terms: Terms


def sites_of(chain: Chain) -> Sites | None:
    """The table for a chain, or None if a bond would be larger than `FREE_BOND` and so worth factorising."""
    crossings = np.zeros(chain.qubits + 1)
    for step in chain.steps:
        crossings[step.first + 1 : step.last + 1] += 1
    if crossings.max() > _MOST_CROSSINGS:
        return None
    keyed, axes = _keyed_steps(chain)
    plain = 2**crossings
    halved = plain / 2 ** np.bincount([chain.steps[k].first + 1 for k in keyed], minlength=len(plain))
    if 2 * (halved**3).sum() >= (plain**3).sum():
        keyed, axes, halved = set(), {}, plain
    return _table(chain, keyed, axes) if halved.max() <= FREE_BOND else None


def _keyed_steps(chain: Chain) -> tuple[set[int], dict[int, str]]:
    """The steps whose bit is the final value of their first site, and each such site's axis."""
    keyed, axes = set(), {}
    # For each site, the Pauli axes with which all its later factors commute.
    kept = [frozenset(PAULIS)] * chain.qubits
    for place, step in reversed(list(enumerate(chain.steps))):
        for axis in kept[step.first]:
            if step.factors[step.first][0].terms is projectors(axis):
                keyed.add(place)
                axes[step.first] = axis
        for site, factors in step.factors.items():
            kept[site] = kept[site].intersection(*(_axes_kept(factor.terms.tobytes()) for factor in factors))
    return keyed, axes


@functools.cache
def _axes_kept(terms: bytes) -> frozenset[str]:
    matrices = np.frombuffer(terms, np.complex128).reshape(-1, 2, 2)
    return frozenset(
        axis for axis, pauli in PAULIS.items() if np.allclose(matrices @ pauli, pauli @ matrices)
    )


def _table(chain: Chain, keyed: set[int], axes: dict[int, str]) -> Sites:
    # `bits` has, for each bond, the bit of each step in its index. `visits` has, for each site, the steps
    # that reach it or cross it.
    bits: list[dict[int, int]] = [{} for _ in range(chain.qubits + 1)]
    visits: list[list[int]] = [[] for _ in range(chain.qubits)]
    for place, (first, last, _) in enumerate(chain.steps):
        # A keyed step leaves its first site as it is, since that site's value already tells the products apart.
        for site in range(first + (place in keyed), last + 1):
            visits[site].append(place)
            if site < last:
                bits[site + 1][place] = len(bits[site + 1])
    kinds: dict[bytes, int] = {}
    starts, rows = [0], []
    for site, places in enumerate(visits):
        left, right = bits[site : site + 2]
        chosen = []
        for place in places:
            step, own = chain.steps[place], [right[place]] if place in right else []
            if step.first < site:
                own.append(len(right) + left.get(place, len(left)))
            chosen += [(factor, own or [0]) for factor in step.factors.get(site, [_IDENTITY])]
        chosen += [(_TO_Z[axes[site]], [0])] if axes.get(site) in _TO_Z else []
        for factor, own in chosen:
            rows.append((factor.angle, kinds.setdefault(factor.terms.tobytes(), len(kinds)), own[0], own[-1]))
        starts.append(len(rows))
    terms = np.zeros((len(kinds), 2, 3, 2, 2), np.complex128)
    for kind, place in kinds.items():
        terms[place] = np.frombuffer(kind, np.complex128).reshape(3, -1, 2, 2).swapaxes(0, 1)
    bonds, factors = np.array([1 << len(on) for on in bits]), np.array(rows, np.int64).reshape(-1, 4)
    return Sites(2 if keyed else 1, bonds, np.array(starts), factors, terms)
